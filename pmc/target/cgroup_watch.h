#pragma once

/* Which banks care about a name in cgroupfs, so that a change costs nothing for the others. */

#include "pmc/base/error.h"

#include <stdint.h>

/* In each name along `path`, and in `file` unless that is NULL. It has no effect without a key. */
struct interest *interest_create(const char *path, const char *file, struct error *err);
/* The key is not 0. */
void interest_set_key(struct interest *interest, uint64_t key);
/* Accepts NULL. */
void interest_destroy(struct interest *interest);

/* The name at this depth is in the directory that has this inotify watch. */
void interest_set_watch(struct interest *interest, size_t depth, int watch);
/* Counters have been opened on another cgroup at the path. */
void interest_note_cgroup(struct interest *interest);
/* Whether, since the last call, a cgroup on the path was removed that had never been looked into.
 */
bool interest_take_unseen(struct interest *interest);

/* A directory has been removed from the one with this watch. */
void interests_note_removal(const char *name, int watch);
/* Queues each interest in this name, or in any for NULL, and perhaps a few more. */
void interests_raise(const char *name);
/* Takes a key off the queue, where each stands once at most. 0 means none. */
uint64_t interests_next(void);
bool interests_exist(void);
