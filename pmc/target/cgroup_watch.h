#pragma once

/*
 * Maps names in cgroupfs to the banks that depend on them, so that an inotify event wakes no
 * others.
 */

#include "pmc/base/state.h"

#include <stdint.h>

/* Watches each name in `path`, and `file` unless it is NULL. Inactive until it has a key. */
struct cgroup_watch *cgroup_watch_create(const char *path, const char *file, struct error *err);
/* The key is not 0. */
void cgroup_watch_set_key(struct cgroup_watch *watch, uint64_t key);
/* Accepts NULL. */
void cgroup_watch_destroy(struct cgroup_watch *watch);
/* What it has seen. Load it into a new watch of the same path. */
void cgroup_watch_transfer(struct state_io *io, struct cgroup_watch *watch);

/* Records the inotify watch on the directory that holds the name at this depth. */
void cgroup_watch_set_wd(struct cgroup_watch *watch, size_t depth, int wd);
/* Records that counters have been opened on a new cgroup at the path. */
void cgroup_watch_note_cgroup(struct cgroup_watch *watch);
/*
 * Whether, since the last call, a cgroup on the path came and went without being watched or
 * counted.
 */
bool cgroup_watch_take_unseen(struct cgroup_watch *watch);

/* Records an IN_DELETE. */
void cgroup_watches_note_removal(const char *name, int wd);
/* Queues each watch on this name, or every watch for NULL. Hash collisions may queue others. */
void cgroup_watches_queue(const char *name);
/* Dequeues a watch and returns its key, or 0 if the queue is empty. */
uint64_t cgroup_watches_next(void);
bool cgroup_watches_exist(void);
