#include "pmc/base/caller.h"

#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

struct errand {
	struct caller caller;
	void (*work)(void *job);
	void (*discard)(void *job);
	void *job;
	int code;
	bool done, abandoned;
	LIST_ENTRY(errand) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t errand_done = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, errand) stuck_errands;

/* FUSE does not pass supplementary groups, so they come from the thread, if it is the caller's. */
static size_t read_groups(const struct caller *caller, gid_t groups[MAX_CALLER_GROUPS])
{
	uint64_t ids[MAX_CALLER_GROUPS];
	size_t count = 0;
	char *status = status_read(caller->thread);

	if (status && status_numbers(status, "Uid", 10, ids, 4) == 4 && ids[3] == caller->uid)
		count = status_numbers(status, "Groups", 10, ids, MAX_CALLER_GROUPS);
	for (size_t i = 0; i < count; i++)
		groups[i] = (gid_t)ids[i];
	free(status);
	return count;
}

bool caller_in_group(const struct caller *caller, gid_t group)
{
	gid_t groups[MAX_CALLER_GROUPS];

	if (caller->gid == group)
		return true;
	for (size_t i = read_groups(caller, groups); i > 0; i--)
		if (groups[i - 1] == group)
			return true;
	return false;
}

/*
 * Raw system calls, because libc's change every thread. The real and saved ids stay, so that the
 * caller cannot signal this thread. Leaving effective uid 0 drops the effective capabilities.
 */
static int become(const struct caller *caller)
{
	gid_t groups[MAX_CALLER_GROUPS];

	if (caller->uid == geteuid() || caller->uid == 0)
		return 0;
	if (syscall(SYS_setgroups, read_groups(caller, groups), groups) < 0 ||
	    syscall(SYS_setresgid, -1, caller->gid, -1) < 0 ||
	    syscall(SYS_setresuid, -1, caller->uid, -1) < 0)
		return errno;
	return 0;
}

static void *run_errand(void *argument)
{
	struct errand *errand = argument;

	errand->code = become(&errand->caller);
	if (errand->code == 0)
		errand->work(errand->job);

	pthread_mutex_lock(&lock);
	const bool abandoned = errand->abandoned;
	if (abandoned)
		LIST_REMOVE(errand, link);
	errand->done = true;
	pthread_cond_broadcast(&errand_done);
	pthread_mutex_unlock(&lock);
	if (abandoned) {
		errand->discard(errand->job);
		free(errand);
	}
	return NULL;
}

static unsigned count_stuck(uid_t uid)
{
	const struct errand *errand;
	unsigned count = 0;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(errand, &stuck_errands, link)
		count += errand->caller.uid == uid;
	pthread_mutex_unlock(&lock);
	return count;
}

/* When this returns false, the errand belongs to its thread. */
static bool await(struct errand *errand)
{
	const struct timespec limit =
		clock_timespec(clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S);

	pthread_mutex_lock(&lock);
	while (!errand->done &&
	       pthread_cond_clockwait(&errand_done, &lock, CLOCK_MONOTONIC, &limit) == 0)
		continue;
	const bool done = errand->done;
	errand->abandoned = !done;
	if (!done)
		LIST_INSERT_HEAD(&stuck_errands, errand, link);
	pthread_mutex_unlock(&lock);
	return done;
}

int caller_run(const struct caller *caller, void (*work)(void *job), void (*discard)(void *job),
	       void *job, struct error *err)
{
	struct errand *errand = malloc(sizeof(*errand));
	pthread_t thread;
	int code = ENOMEM;

	if (errand) {
		*errand = (struct errand){ *caller, work, discard, job, .code = 0 };
		code = count_stuck(caller->uid) >= MAX_STUCK_PER_USER
			       ? ETIMEDOUT
			       : thread_start(&thread, run_errand, errand);
	}
	if (code == 0) {
		if (!await(errand)) {
			pthread_detach(thread);
			return fail(err, ETIMEDOUT, "the path did not answer within %d s",
				    CALLER_TIME_LIMIT_S);
		}
		pthread_join(thread, NULL);
		code = errand->code;
	}
	free(errand);
	if (code == 0)
		return 0;
	discard(job);
	errno = code;
	return fail_errno(err, "cannot look up a path as user %u", caller->uid);
}
