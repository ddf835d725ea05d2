#include "pmc/sample/admission.h"

#include "pmc/base/access.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"
#include "pmc/sample/sideband_format.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

/* How soon a refused thread that has samples is checked again. */
#define RECHECK_NS (200 * NS_PER_MS)

enum {
	MIN_PRUNED_THREADS = 1024
};

struct admitted_thread {
	pid_t tid;
	uint64_t checked_ns; /* when the check began, or the fork; earlier records are stale */
	uint64_t from_ns, until_ns; /* the first is NEVER while it waits for its check */
};

void admission_init(struct admission *admission, const struct caller *user,
		    struct descendants *tree)
{
	*admission =
		(struct admission){ *user, tree, .threads = PAIRMAP_OF(struct admitted_thread) };
}

void admission_clear(struct admission *admission)
{
	pairmap_clear(&admission->threads);
	free(admission->waiting);
	admission->waiting = NULL;
	admission->kept = admission->waiting_count = 0;
}

static struct admitted_thread *find(const struct admission *admission, pid_t tid)
{
	return pairmap_find(&admission->threads, (uint64_t)tid, 0);
}

static bool covers(const struct admitted_thread *thread, uint64_t time_ns)
{
	return thread && time_ns >= thread->from_ns && time_ns < thread->until_ns;
}

/* Without memory, the thread stays unknown. */
static void store(struct admission *admission, struct admitted_thread thread)
{
	struct admitted_thread *entry = pairmap_add(&admission->threads, (uint64_t)thread.tid, 0);

	if (entry)
		*entry = thread;
}

/* A quick test, which spares most of the machine's tasks a check. */
static bool may_be_own(const struct admission *admission, pid_t pid, pid_t tid)
{
	struct stat status;

	return tid > 0 && stat(PROC_PATH(tid, "."), &status) == 0 &&
	       status.st_uid == caller_uid(&admission->user) &&
	       (!admission->tree || descendants_include(admission->tree, pid));
}

static bool request_check(struct admission *admission, pid_t pid, pid_t tid)
{
	const struct admitted_thread *known = find(admission, tid);
	const uint64_t began_ns = clock_now_ns();

	if (known && known->until_ns == NEVER)
		return true;
	if (!may_be_own(admission, pid, tid) ||
	    !ARRAY_GROW(admission->waiting, admission->waiting_count))
		return false;
	admission->waiting[admission->waiting_count++] = tid;
	store(admission, (struct admitted_thread){ tid, began_ns, NEVER, NEVER });
	return true;
}

/*
 * A check says nothing of the past, when the thread may have been root's. An exit record or a loss
 * that comes meanwhile changes the entry, and so voids it.
 */
void admission_run_checks(struct admission *admission, pthread_mutex_t *lock)
{
	while (admission->waiting_count) {
		const pid_t tid = admission->waiting[--admission->waiting_count];
		const uint64_t began_ns = clock_now_ns();

		pthread_mutex_unlock(lock);
		const int result = thread_check_access(tid, &admission->user, &(struct error){ 0 });
		const uint64_t ended_ns = clock_now_ns();
		pthread_mutex_lock(lock);

		struct admitted_thread *thread = find(admission, tid);
		if (!thread || thread->from_ns != NEVER || thread->checked_ns > began_ns)
			continue;
		if (result == 0)
			thread->from_ns = ended_ns;
		else
			*thread = (struct admitted_thread){ tid, .checked_ns = ended_ns };
	}
}

void admission_add_process(struct admission *admission, pid_t pid)
{
	DIR *tasks = may_be_own(admission, pid, pid) ? opendir(PROC_PATH(pid, "task")) : NULL;

	if (!tasks)
		return;
	for (pid_t tid; (tid = proc_next_id(tasks));)
		request_check(admission, pid, tid);
	closedir(tasks);
}

static void record_fork(struct admission *admission, const struct fork_record *record,
			uint64_t time_ns)
{
	struct admitted_thread *old = find(admission, record->tid);

	if (record->tid > 0 && covers(find(admission, record->parent_tid), time_ns)) {
		store(admission, (struct admitted_thread){ record->tid, time_ns, time_ns, NEVER });
		return;
	}
	/* A thread that calls exec takes its leader's id, and has no exit under its own. */
	if (old && old->checked_ns <= time_ns)
		old->until_ns = MIN(old->until_ns, time_ns);
	request_check(admission, record->pid, record->tid);
	/* A shell has few samples of its own, and its commands are too short to be checked. */
	if (find(admission, record->tid))
		request_check(admission, record->parent_pid, record->parent_tid);
}

void admission_record(struct admission *admission, const struct perf_event_header *record,
		      uint64_t time_ns)
{
	const struct fork_record *task = (const void *)record;

	if (!admission->user.uid)
		return;
	if (record->type == PERF_RECORD_FORK) {
		record_fork(admission, task, time_ns);
	} else if (record->type == PERF_RECORD_EXIT) {
		struct admitted_thread *thread = find(admission, task->tid);

		if (thread && thread->checked_ns <= time_ns)
			thread->until_ns = MIN(thread->until_ns, time_ns);
	} else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		const struct comm_record *comm = (const void *)record;

		request_check(admission, comm->pid, comm->tid);
	}
}

bool admission_covers(const struct admission *admission, pid_t tid, uint64_t time_ns)
{
	return !admission->user.uid || covers(find(admission, tid), time_ns);
}

enum verdict admission_judge(struct admission *admission, pid_t pid, pid_t tid, uint64_t time_ns)
{
	struct admitted_thread *thread = find(admission, tid);

	if (!admission->user.uid || covers(thread, time_ns))
		return VERDICT_ADMITTED;
	if (thread && thread->until_ns != NEVER && clock_now_ns() < thread->checked_ns + RECHECK_NS)
		return VERDICT_REFUSED;
	if (request_check(admission, pid, tid))
		return VERDICT_TOO_EARLY;
	/* Samples from before its end may still come from other CPUs. */
	if (thread)
		thread->checked_ns = clock_now_ns();
	else
		store(admission, (struct admitted_thread){ tid, .checked_ns = clock_now_ns() });
	return VERDICT_REFUSED;
}

bool admission_has_threads(const struct admission *admission)
{
	const struct admitted_thread *thread;

	for (size_t i = 0; (thread = pairmap_next(&admission->threads, &i));)
		if (thread->until_ns == NEVER && (kill(thread->tid, 0) == 0 || errno != ESRCH))
			return true;
	return false;
}

/* A thread that waits for its check is left to be found again. */
void admission_transfer(struct state_io *io, struct admission *admission)
{
	struct admitted_thread *thread;

	for (size_t i = 0; (thread = state_pairmap(io, &admission->threads, &i));) {
		STATE(io, thread->tid, thread->checked_ns, thread->from_ns, thread->until_ns);
		if (io->loading && thread->from_ns == NEVER)
			*thread = (struct admitted_thread){ .tid = thread->tid };
	}
}

void admission_prune(struct admission *admission, uint64_t time_ns)
{
	struct pairmap old = admission->threads;
	struct admitted_thread *thread;

	if (old.count < 2 * admission->kept + MIN_PRUNED_THREADS)
		return;
	admission->threads = PAIRMAP_OF(struct admitted_thread);
	admission->kept = 0;
	for (size_t i = 0; (thread = pairmap_next(&old, &i));) {
		/* A thread that calls exec gives up its id without a PERF_RECORD_EXIT. */
		if (thread->until_ns == NEVER && kill(thread->tid, 0) < 0 && errno == ESRCH)
			thread->until_ns = clock_now_ns();
		if (thread->until_ns > time_ns)
			store(admission, *thread);
		admission->kept += thread->until_ns == NEVER;
	}
	pairmap_clear(&old);
}
