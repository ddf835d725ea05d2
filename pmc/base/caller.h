#pragma once

#include "pmc/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* Stands for two different users acting together, who have only what everybody has. */
#define NOBODY ((uid_t)-2)

enum {
	CALLER_TIME_LIMIT_S = 5,
	MAX_STUCK_PER_USER = 4,
	MAX_CALLER_GROUPS = 256,
};

/* On whose behalf the daemon acts. */
struct caller {
	uid_t uid;
	gid_t gid;
	pid_t thread;	 /* 0 if there is none, or none that the daemon can see */
	bool absent;	 /* root speaks for this user, from a saved configuration */
	bool privileged; /* root or the host owner */
};

/*
 * Runs `work(job)` on a thread that has the caller's credentials and no others, for whatever
 * touches a path that the caller chose. Hold no lock. On success the job is done and yours
 * again. On failure it is no longer yours: `discard(job)` frees it, if need be after the work
 * has overrun the time limit.
 */
int caller_run(const struct caller *caller, void (*work)(void *job), void (*discard)(void *job),
	       void *job, struct error *err);

bool caller_in_group(const struct caller *caller, gid_t group);
