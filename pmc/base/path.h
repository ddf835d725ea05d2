#pragma once

/* Opens paths that a caller chose. */

#include "pmc/base/error.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

/* An O_PATH descriptor for the root directory that `thread` sees; the daemon's own for 0. */
int root_open(pid_t thread, struct error *err);
/*
 * For caller_call and caller_run jobs: opens an absolute path under `root`. `type` is S_IFREG, to
 * read a file, or S_IFDIR, for an O_PATH descriptor. A path into pmcfs itself is EINVAL.
 */
int path_open(int root, const char *path, mode_t type, struct error *err);
/* openat2 with O_CLOEXEC, tried again after a race. Returns -1 with errno set. */
int path_resolve(int directory, const char *path, uint64_t flags, uint64_t resolve);
/* path_open's steps. path_walk gives an O_PATH handle or -1, and path_reopen consumes either. */
int path_walk(int directory, const char *path, uint64_t resolve, struct error *err);
int path_reopen(int handle, const char *path, mode_t type, struct error *err);
/* Reads /proc/self/fd/FD. For another mount namespace's file, the path may not lead to it. */
int path_of(int fd, char path[PATH_MAX]);
bool files_are_same(int a, int b);
/* Records the device of the daemon's own mount. Call before any thread starts. */
void path_forbid_device(dev_t device);
bool path_device_is_own(dev_t device);
/* Opens a descriptor's file again, checking that file's mode but no directory's. Sets errno. */
int fd_reopen(int handle, int flags);
void close_if_open(int fd);
