#pragma once

/* The user behind a request, and threads that act with that user's credentials. */

#include "pmc/base/state.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The uid of a caller with no rights of its own, as when a file's opener and writer differ. */
#define NOBODY ((uid_t)-2)

enum {
	CALLER_TIME_LIMIT_S = 5,
	MAX_STUCK_PER_USER = 4,
	MAX_CALLER_GROUPS = 256,
};

/* The credentials that a FUSE request omits. caller_identify reads them from /proc. */
struct credentials {
	bool known; /* if not, the rest is zero: a user without capabilities or confinement */
	bool is_namespace_root;
	uid_t uid; /* with gid, kept when the caller's ids become NOBODY */
	gid_t gid;
	pid_t process;
	uint32_t label;	      /* a checksum of the security module's label, or 0 if unconfined */
	ino_t user_namespace; /* 0 for the daemon's own */
	uint64_t permitted, effective; /* capabilities in that namespace */
};

/* Supplementary groups. */
struct group_list {
	size_t count;
	gid_t ids[MAX_CALLER_GROUPS];
};

struct caller {
	uid_t uid;
	gid_t gid;
	pid_t thread;	 /* names resolve in its namespaces; 0 means the daemon's */
	bool unseen;	 /* outside the daemon's PID namespace, so `thread` is unknown */
	bool is_daemon;	 /* the line is from -o config, and has no writer */
	bool absent;	 /* root wrote `as USER` for this user, so `thread` is root's */
	bool restoring;	 /* names are from a saved file, and in the daemon's namespaces */
	bool privileged; /* root or the host owner */
	struct credentials credentials;
	const struct group_list *groups; /* if set, in place of those that `thread` has now */
};

/* The ids for the kernel's permission checks. */
static inline uid_t caller_uid(const struct caller *caller)
{
	return caller->credentials.known ? caller->credentials.uid : caller->uid;
}

static inline gid_t caller_gid(const struct caller *caller)
{
	return caller->credentials.known ? caller->credentials.gid : caller->gid;
}

/*
 * Runs `work` on a new thread and waits up to CALLER_TIME_LIMIT_S, since a caller's path can hang,
 * and so can a link in /proc/PID during exec. Hold no lock. The thread has the daemon's credentials
 * until it calls caller_assume. It may outlive the call, so it gets a copy of `data`, which must
 * hold no pointers. `release`, if not NULL, gets that copy if the work succeeds too late.
 */
typedef int caller_work(void *data, const struct caller *caller, struct error *err);
int caller_call(const struct caller *caller, caller_work *work, void (*release)(void *data),
		void *data, size_t size, struct error *err);
/*
 * The same for heap data, which is not copied, and with caller_assume already done. On failure the
 * data is no longer yours: `discard` frees it, at once or when the work ends.
 */
int caller_run(const struct caller *caller, void (*work)(void *data), void (*discard)(void *data),
	       void *data, struct error *err);
/* A thread that waits for a FUSE server looks asleep, but may outlive SIGKILL. */
bool caller_jobs_are_running(void);
/* Irreversibly switches this thread to the caller's ids, groups and capabilities. */
int caller_assume(const struct caller *caller, struct error *err);
/*
 * openat, for a link in /proc/PID. In a job before caller_assume, EACCES is retried with the
 * caller's ids, so a daemon without CAP_SYS_PTRACE still reaches the caller's own processes.
 */
int caller_open_link(int directory, const char *path, int flags);

/* Fails if the caller is unseen. `what` is the kind of name that they gave, as in "a path". */
int caller_check_seen(const struct caller *caller, const char *what, struct error *err);
/* Fails, with errno set, only if the daemon lacks memory or descriptors. */
int caller_read_groups(const struct caller *caller, struct group_list *groups);
/* Also false, with errno set, if the daemon lacks the memory or descriptors to tell. */
bool caller_in_group(const struct caller *caller, gid_t group);
void caller_transfer(struct state_io *io, struct caller *caller);
