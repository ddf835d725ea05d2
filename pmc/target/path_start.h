#pragma once

/* Where a caller's absolute path starts: at their root directory, or at a link in /proc/PID. */

#include "pmc/base/caller.h"

struct path_start {
	int fd;
	bool is_root;	  /* of some process, so that absolute symbolic links start there too */
	const char *rest; /* of the path; empty, or with a slash first */
	char name[96]; /* what the daemon calls it, such as /proc/7/root; empty for its own root */
};

/* For caller_call's work, which has only the caller's credentials from then on. */
int path_start_enter(struct path_start *start, const char *path, const struct caller *caller,
		     struct error *err);
/* The same, from the daemon's root directory. */
int path_start_enter_own(struct path_start *start, const char *path, const struct caller *caller,
			 struct error *err);
/* As path_open, for `rest` or the start of it. */
int path_start_open(const struct path_start *start, const char *rest, mode_t type,
		    struct error *err);
