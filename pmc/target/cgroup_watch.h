#pragma once

/* Which banks care about a name in cgroupfs, so that a change costs nothing for the others. */

#include "pmc/base/error.h"

#include <stdint.h>

/* In each name along `path`, and in `file` unless that is NULL. It has no effect without a key. */
struct cgroup_watch *cgroup_watch_create(const char *path, const char *file, struct error *err);
/* The key is not 0. */
void cgroup_watch_set_key(struct cgroup_watch *watch, uint64_t key);
/* Accepts NULL. */
void cgroup_watch_destroy(struct cgroup_watch *watch);

/* The name at this depth is in the directory that has this inotify watch. */
void cgroup_watch_set_wd(struct cgroup_watch *watch, size_t depth, int wd);
/* Counters have been opened on another cgroup at the path. */
void cgroup_watch_note_cgroup(struct cgroup_watch *watch);
/* Whether, since the last call, a cgroup on the path was removed that had never been looked into.
 */
bool cgroup_watch_take_unseen(struct cgroup_watch *watch);

/* A directory has been removed from the one with this watch. */
void cgroup_watches_note_removal(const char *name, int wd);
/* Queues each interest in this name, or in any for NULL, and perhaps a few more. */
void cgroup_watches_raise(const char *name);
/* Takes a key off the queue, where each stands once at most. 0 means none. */
uint64_t cgroup_watches_next(void);
bool cgroup_watches_exist(void);
