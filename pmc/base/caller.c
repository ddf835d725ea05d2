#include "pmc/base/caller.h"

#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"
#include "pmc/base/thread.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

struct caller_job {
	struct caller caller;
	caller_work *call;	 /* for caller_call */
	void (*run)(void *data); /* or for caller_run */
	void (*release)(void *data);
	void *data;
	int result;
	struct error err;
	bool done, abandoned;
	LIST_ENTRY(caller_job) link;
	alignas(max_align_t) char copy[]; /* caller_call's data */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_done = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, caller_job) stuck_jobs;
static atomic_uint running_jobs;
/* The caller of this thread's job, until caller_assume. */
static _Thread_local const struct caller *job_caller;

/* FUSE omits supplementary groups. Read them from /proc, if the thread has the caller's fsuid. */
int caller_read_groups(const struct caller *caller, struct group_list *groups)
{
	uint64_t ids[MAX_CALLER_GROUPS];

	*groups = caller->groups ? *caller->groups : (struct group_list){ 0 };
	if (caller->groups || !caller->thread || caller->absent)
		return 0;
	char *status = status_read(caller->thread);
	if (!status)
		return is_shortage(errno) ? -1 : 0;
	if (status_numbers(status, "Uid", 10, ids, 4) == 4 && ids[3] == caller_uid(caller))
		groups->count = status_numbers(status, "Groups", 10, ids, MAX_CALLER_GROUPS);
	for (size_t i = 0; i < groups->count; i++)
		groups->ids[i] = (gid_t)ids[i];
	free(status);
	return 0;
}

bool caller_in_group(const struct caller *caller, gid_t group)
{
	struct group_list groups;

	if (caller->gid == group)
		return true;
	caller_read_groups(caller, &groups);
	for (size_t i = 0; i < groups.count; i++)
		if (groups.ids[i] == group)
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
	struct group_list groups;

	if (caller_read_groups(caller, &groups) < 0 ||
	    syscall(SYS_setgroups, groups.count, groups.ids) < 0)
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
 * Following a link in /proc/PID needs ptrace_may_access. Without CAP_SYS_PTRACE, that passes only
 * if this thread has the process's ids and all of its capabilities. The kernel clears the effective
 * capabilities when the euid leaves 0, so keep_capabilities restores them.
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

/* Frees a job whose result will not be used. */
static void discard_job(struct caller_job *job)
{
	if (job->release && (job->run || job->result >= 0))
		job->release(job->data);
	free(job);
}

static void *job_thread(void *argument)
{
	struct caller_job *job = argument;

	job_caller = &job->caller;
	running_jobs++;
	if (job->call)
		job->result = job->call(job->data, &job->caller, &job->err);
	else if ((job->result = caller_assume(&job->caller, &job->err)) == 0)
		job->run(job->data);
	running_jobs--;

	pthread_mutex_lock(&lock);
	const bool abandoned = job->abandoned;
	if (abandoned)
		LIST_REMOVE(job, link);
	job->done = true;
	pthread_cond_broadcast(&job_done);
	pthread_mutex_unlock(&lock);
	if (abandoned)
		discard_job(job);
	return NULL;
}

bool caller_jobs_are_running(void)
{
	return running_jobs > 0;
}

static unsigned count_stuck(uid_t uid)
{
	const struct caller_job *job;
	unsigned count = 0;

	GUARD(&lock);
	LIST_FOREACH(job, &stuck_jobs, link)
		count += job->caller.uid == uid;
	return count;
}

/* Returns false at the time limit. The job's thread then frees the job. */
static bool await(struct caller_job *job)
{
	const struct timespec limit =
		clock_timespec(clock_now_ns() + CALLER_TIME_LIMIT_S * NS_PER_S);

	GUARD(&lock);
	while (!job->done && pthread_cond_clockwait(&job_done, &lock, CLOCK_MONOTONIC, &limit) == 0)
		continue;
	const bool done = job->done;
	job->abandoned = !done;
	if (!done)
		LIST_INSERT_HEAD(&stuck_jobs, job, link);
	return done;
}

static int start_job(struct caller_job *job, pthread_t *thread, struct error *err)
{
	if (count_stuck(job->caller.uid) >= MAX_STUCK_PER_USER)
		return fail(err, ETIMEDOUT,
			    "%d earlier paths of user %u have not answered yet; free them first",
			    MAX_STUCK_PER_USER, job->caller.uid);
	if (thread_start(thread, job_thread, job) != 0)
		return fail(err, ENOMEM,
			    "pmcfs is short of memory or threads; raise its limit on either");
	return 0;
}

/* Consumes the job. If the work ends in time, copies `size` bytes of its data to `result_data`. */
static int run_job(struct caller_job *job, void *result_data, size_t size, struct error *err)
{
	pthread_t thread;

	if (start_job(job, &thread, err) < 0) {
		discard_job(job);
		return -1;
	}
	if (!await(job)) {
		pthread_detach(thread);
		return fail(err, ETIMEDOUT,
			    "a path, or a process held up in exec, did not answer within %d s",
			    CALLER_TIME_LIMIT_S);
	}
	pthread_join(thread, NULL);
	memcpy(result_data, job->copy, size);
	const int result = job->result;
	if (result < 0) {
		*err = job->err;
		discard_job(job);
	} else {
		free(job);
	}
	return result;
}

int caller_run(const struct caller *caller, void (*work)(void *data), void (*discard)(void *data),
	       void *data, struct error *err)
{
	struct caller_job *job = allocate(sizeof(*job), err);

	if (!job) {
		discard(data);
		return -1;
	}
	*job = (struct caller_job){ *caller, .run = work, .release = discard, .data = data };
	return run_job(job, data, 0, err);
}

int caller_call(const struct caller *caller, caller_work *work, void (*release)(void *data),
		void *data, size_t size, struct error *err)
{
	struct caller_job *job = allocate(sizeof(*job) + size, err);

	if (!job)
		return -1;
	*job = (struct caller_job){ *caller, work, .release = release, .result = -1 };
	job->data = memcpy(job->copy, data, size);
	thread_expect_delay();
	return run_job(job, data, size, err);
}

void caller_transfer(struct state_io *io, struct caller *caller)
{
	struct credentials *credentials = &caller->credentials;

	STATE(io, caller->uid, caller->gid, caller->thread, caller->unseen, caller->is_daemon,
	      caller->absent, caller->restoring, caller->privileged);
	STATE(io, credentials->known);
	if (!credentials->known)
		return;
	STATE(io, credentials->is_namespace_root, credentials->uid, credentials->gid,
	      credentials->process, credentials->label, credentials->user_namespace,
	      credentials->permitted, credentials->effective);
}
