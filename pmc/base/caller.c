#include "pmc/base/caller.h"

#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"
#include "pmc/base/thread.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

struct caller_job {
	struct caller caller;
	void (*work)(void *job);
	void (*discard)(void *job);
	void *job;
	bool as_daemon;
	int result;
	struct error err;
	bool done, abandoned;
	LIST_ENTRY(caller_job) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_done = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, caller_job) stuck_jobs;
/* The caller of this thread's job, until caller_assume. */
static _Thread_local const struct caller *job_caller;

/* FUSE does not pass supplementary groups, so they come from the thread, if it is the caller's. */
static ssize_t read_groups(const struct caller *caller, gid_t groups[MAX_CALLER_GROUPS])
{
	uint64_t ids[MAX_CALLER_GROUPS];
	size_t count = 0;

	if (!caller->thread || caller->absent)
		return 0;
	char *status = status_read(caller->thread);
	if (!status)
		return is_shortage(errno) ? -1 : 0;
	if (status_numbers(status, "Uid", 10, ids, 4) == 4 && ids[3] == caller_uid(caller))
		count = status_numbers(status, "Groups", 10, ids, MAX_CALLER_GROUPS);
	for (size_t i = 0; i < count; i++)
		groups[i] = (gid_t)ids[i];
	free(status);
	return (ssize_t)count;
}

bool caller_in_group(const struct caller *caller, gid_t group)
{
	gid_t groups[MAX_CALLER_GROUPS];

	if (caller->gid == group)
		return true;
	for (ssize_t i = read_groups(caller, groups); i > 0; i--)
		if (groups[i - 1] == group)
			return true;
	return false;
}

int caller_check_seen(const struct caller *caller, const char *what, struct error *err)
{
	if (!caller->unseen)
		return 0;
	return fail(err, ESRCH,
		    "pmcfs cannot see the process that wrote, nor so what %s means to it; write "
		    "from pmcfs's PID namespace, or run pmcfs in the host's, with its own /proc",
		    what);
}

/*
 * A raw system call, because libc's wrappers change every thread. The real and saved ids stay the
 * daemon's, so the caller cannot signal this thread.
 */
static int set_effective_ids(uid_t uid, gid_t gid)
{
	return syscall(SYS_setresgid, -1, gid, -1) < 0 ? -1
						       : (int)syscall(SYS_setresuid, -1, uid, -1);
}

static int take_ids(const struct caller *caller)
{
	gid_t groups[MAX_CALLER_GROUPS];
	const ssize_t count = read_groups(caller, groups);

	if (count < 0 || syscall(SYS_setgroups, count, groups) < 0)
		return -1;
	return set_effective_ids(caller_uid(caller), caller_gid(caller));
}

/* Drops this thread's permitted capabilities outside `kept`, and makes the rest effective. */
static int keep_capabilities(uint64_t kept)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;
	for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
		sets[i].effective = sets[i].permitted &= (uint32_t)(kept >> 32 * i);
	return (int)syscall(SYS_capset, &header, sets);
}

/*
 * Without CAP_SYS_PTRACE, ptrace_may_access wants the target's ids and each capability that it has.
 * Leaving euid 0 clears the effective set, so that is raised again.
 */
int caller_open_link(int directory, const char *path, int flags)
{
	int fd = openat(directory, path, flags | O_CLOEXEC), code = EACCES;

	if (fd >= 0 || errno != EACCES || !job_caller)
		return fd;
	const uid_t uid = geteuid();
	const gid_t gid = getegid();
	if (set_effective_ids(caller_uid(job_caller), caller_gid(job_caller)) == 0 &&
	    keep_capabilities(UINT64_MAX) == 0) {
		fd = openat(directory, path, flags | O_CLOEXEC);
		code = errno;
	}
	if (set_effective_ids(uid, gid) < 0) {
		code = errno;
		if (fd >= 0)
			close(fd);
		fd = -1;
	}
	errno = code;
	return fd;
}

int caller_assume(const struct caller *caller, struct error *err)
{
	const struct credentials *own = &caller->credentials;
	const uid_t uid = caller_uid(caller);
	const bool same_user = uid == geteuid() || uid == 0;

	job_caller = NULL;
	if (same_user && !own->known)
		return 0;
	/* With SECBIT_NO_SETUID_FIXUP, a change of ids alone would leave the capabilities. */
	if ((!same_user && take_ids(caller) < 0) ||
	    keep_capabilities(same_user && !own->user_namespace ? own->effective : 0) < 0)
		return fail_errno(err, "cannot act as user %u", uid);
	return 0;
}

static void *run_job(void *argument)
{
	struct caller_job *caller_job = argument;

	job_caller = &caller_job->caller;
	caller_job->result =
		caller_job->as_daemon ? 0 : caller_assume(&caller_job->caller, &caller_job->err);
	if (caller_job->result == 0)
		caller_job->work(caller_job->job);

	pthread_mutex_lock(&lock);
	const bool abandoned = caller_job->abandoned;
	if (abandoned)
		LIST_REMOVE(caller_job, link);
	caller_job->done = true;
	pthread_cond_broadcast(&job_done);
	pthread_mutex_unlock(&lock);
	if (abandoned) {
		caller_job->discard(caller_job->job);
		free(caller_job);
	}
	return NULL;
}

static unsigned count_stuck(uid_t uid)
{
	const struct caller_job *caller_job;
	unsigned count = 0;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(caller_job, &stuck_jobs, link)
		count += caller_job->caller.uid == uid;
	pthread_mutex_unlock(&lock);
	return count;
}

/* When this returns false, the errand belongs to its thread. */
static bool await(struct caller_job *caller_job)
{
	const struct timespec limit =
		clock_timespec(clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S);

	pthread_mutex_lock(&lock);
	while (!caller_job->done &&
	       pthread_cond_clockwait(&job_done, &lock, CLOCK_MONOTONIC, &limit) == 0)
		continue;
	const bool done = caller_job->done;
	caller_job->abandoned = !done;
	if (!done)
		LIST_INSERT_HEAD(&stuck_jobs, caller_job, link);
	pthread_mutex_unlock(&lock);
	return done;
}

static int start_job(struct caller_job *caller_job, pthread_t *thread, struct error *err)
{
	if (count_stuck(caller_job->caller.uid) >= MAX_STUCK_PER_USER)
		return fail(err, ETIMEDOUT,
			    "%d earlier paths of user %u have not answered yet; free them first",
			    MAX_STUCK_PER_USER, caller_job->caller.uid);
	if (thread_start(thread, run_job, caller_job) != 0)
		return fail(err, ENOMEM,
			    "pmcfs is short of memory or threads; raise its limit on either");
	return 0;
}

static int run(const struct caller_job *plan, struct error *err)
{
	struct caller_job *caller_job = allocate(sizeof(*caller_job), err);
	pthread_t thread;
	int result = -1;

	if (caller_job)
		*caller_job = *plan;
	if (caller_job && start_job(caller_job, &thread, err) == 0) {
		if (!await(caller_job)) {
			pthread_detach(thread);
			return fail(
				err, ETIMEDOUT,
				"a path, or a process held up in exec, did not answer within %d s",
				CALLER_TIME_LIMIT_S);
		}
		pthread_join(thread, NULL);
		if ((result = caller_job->result) < 0)
			*err = caller_job->err;
	}
	free(caller_job);
	if (result < 0)
		plan->discard(plan->job);
	return result;
}

int caller_run(const struct caller *caller, void (*work)(void *job), void (*discard)(void *job),
	       void *job, struct error *err)
{
	return run(&(struct caller_job){ *caller, work, discard, job, .as_daemon = false }, err);
}

struct call {
	struct caller caller;
	caller_work *work;
	void (*release)(void *job);
	int result;
	struct error err;
	alignas(max_align_t) char job[];
};

static void make_call(void *argument)
{
	struct call *call = argument;

	call->result = call->work(call->job, &call->caller, &call->err);
}

static void discard_call(void *argument)
{
	struct call *call = argument;

	if (call->result >= 0 && call->release)
		call->release(call->job);
	free(call);
}

int caller_call(const struct caller *caller, caller_work *work, void (*release)(void *job),
		void *job, size_t size, struct error *err)
{
	struct call *call = allocate(sizeof(*call) + size, err);

	if (!call)
		return -1;
	*call = (struct call){ *caller, work, release, .result = -1 };
	memcpy(call->job, job, size);
	thread_expect_delay();
	if (run(&(struct caller_job){ *caller, make_call, discard_call, call, .as_daemon = true },
		err) < 0)
		return -1;
	const int result = call->result;
	memcpy(job, call->job, size);
	if (result < 0)
		*err = call->err;
	free(call);
	return result;
}
