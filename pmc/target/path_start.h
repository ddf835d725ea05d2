#pragma once

/* Where a caller's absolute path starts: at their root directory, or at a link in /proc/PID. */

#include "pmc/base/caller.h"

struct path_start {
	int fd;
	bool is_root;	  /* a process's root, where absolute symbolic links also start */
	const char *rest; /* the remaining path: empty, or starting with a slash */
	char name[96];	  /* the daemon's path to `fd`, such as /proc/7/root; empty for / */
};

/* Opens the start of `path`. For caller_call jobs; it calls caller_assume. */
int path_start_enter(struct path_start *start, const char *path, const struct caller *caller,
		     struct error *err);
/* As path_open, for `start->rest` or a prefix of it. */
int path_start_open(const struct path_start *start, const char *rest, mode_t type,
		    struct error *err);
