#pragma once

#include "pmc/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Stands for two different users acting together, who have only what everybody has. */
#define NOBODY ((uid_t)-2)

enum {
	CALLER_TIME_LIMIT_S = 5,
	MAX_STUCK_PER_USER = 4,
	MAX_CALLER_GROUPS = 256,
};

/* What the kernel knows of a writer and FUSE does not pass on; see caller_identify. */
struct credentials {
	bool known; /* if not, the rest is zero: a user without capabilities or confinement */
	bool is_namespace_root;
	uid_t uid; /* these two stay when the caller's become NOBODY */
	gid_t gid;
	pid_t process;
	uint32_t label;	      /* a checksum of the security module's label, or 0 if unconfined */
	ino_t user_namespace; /* 0 for the daemon's own */
	uint64_t permitted, effective; /* capabilities in that namespace */
};

/* On whose behalf the daemon acts. */
struct caller {
	uid_t uid;
	gid_t gid;
	pid_t thread;	 /* whose namespaces give names their meaning; 0 for the daemon's */
	bool unseen;	 /* outside the daemon's PID namespace, so that those are not known */
	bool is_daemon;	 /* the line is from -o config, and has no writer */
	bool absent;	 /* root speaks for this user, from a saved configuration */
	bool restoring;	 /* the names are as the daemon saved them, and so are the daemon's */
	bool privileged; /* root or the host owner */
	struct credentials credentials;
};

/* The ids that the kernel would judge the caller by. */
static inline uid_t caller_uid(const struct caller *caller)
{
	return caller->credentials.known ? caller->credentials.uid : caller->uid;
}

static inline gid_t caller_gid(const struct caller *caller)
{
	return caller->credentials.known ? caller->credentials.gid : caller->gid;
}

/*
 * Runs `work(job)` on a thread that has the caller's credentials and no others, for whatever
 * touches a path that the caller chose. Hold no lock. On success the job is done and yours
 * again. On failure it is no longer yours: `discard(job)` frees it, if need be after the work
 * has overrun the time limit.
 */
int caller_run(const struct caller *caller, void (*work)(void *job), void (*discard)(void *job),
	       void *job, struct error *err);

/*
 * Runs `work` under the same time limit, but with the daemon's credentials until it calls
 * caller_assume. That also serves for the links in /proc/PID, which wait for as long as the process
 * is held up in exec. The work has a copy of the job, so that must hold no pointers. `release`, if
 * any, is for a copy whose work succeeded too late.
 */
typedef int caller_work(void *job, const struct caller *caller, struct error *err);
int caller_call(const struct caller *caller, caller_work *work, void (*release)(void *job),
		void *job, size_t size, struct error *err);
/* Gives up the daemon's credentials for the caller's, in this thread and for good. */
int caller_assume(const struct caller *caller, struct error *err);
/*
 * openat, for a link in /proc/PID. In a job before caller_assume, EACCES is retried with the
 * caller's ids, so a daemon without CAP_SYS_PTRACE still reaches the caller's own processes.
 */
int caller_open_link(int directory, const char *path, int flags);

/* Fails if the caller is unseen. `what` is the kind of name that they gave, as in "a path". */
int caller_check_seen(const struct caller *caller, const char *what, struct error *err);
/* If a shortage kept it from finding out, it is false with that in errno. */
bool caller_in_group(const struct caller *caller, gid_t group);
