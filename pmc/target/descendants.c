#include "pmc/target/descendants.h"

#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/procfs.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"
#include "pmc/target/monitor.h"
#include "pmc/target/task_events.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
	BUCKETS = 4096,
	MAX_FORKERS = 64,
	FIRST_SWEEP = 256,	  /* the member count that triggers it */
	MAX_FOLLOWING_FDS = 1024, /* for a daemon that may not open per-CPU events */
	PF_EXITING = 0x4,	  /* in the flags of /proc/PID/stat */
};

#define RECENT_NS NS_PER_S

/* One process of one target. */
struct descendant {
	struct descendants *of;
	pid_t pid;
	enum {
		MEMBER_RUNNING,
		MEMBER_EXECED,	/* with no FORK or MMAP record since */
		MEMBER_SUSPECT, /* EXIT straight after exec: a real exit, or a set-id escape */
		MEMBER_EXITED,
	} state;
	bool escaped;
	bool is_nested; /* has made a nested fork, or came from one; see descendants_nested */
	bool has_nested_threads; /* a thread other than its first has made another */
	pid_t forker;		 /* the thread that forked last, or else the first */
	uint64_t born_ns;	 /* 0 if a scan found it */
	uint64_t active_ns;	 /* when the process was forked, or last forked or execed */
	uint64_t exec_ns;	 /* of its last exec, or else its parent's before the fork */
	bool gone;		 /* had exited by the last sweep */
	LIST_ENTRY(descendant) by_pid, by_target;
};

struct descendants {
	atomic_uint references;
	LIST_HEAD(, descendant) members;
	size_t member_count, sweep_count;
	atomic_long tasks;
	uint64_t exec_ns; /* see descendants_first_exec */
	uint64_t last_exec_ns;
	uint64_t fork_ns;	   /* of the latest fork */
	uint64_t nested_ns;	   /* the latest time at which a nested fork or its tasks ran */
	uint64_t forker_born_ns;   /* the latest birth of a task that has forked, or later */
	uint64_t escape_ns;	   /* of the latest escape */
	uint64_t escaped_alive_ns; /* the latest time at which an escaped process was alive */
	uint64_t lost_ns;	   /* when records were last lost */
	int *fds;		   /* from task_events_follow */
	size_t fd_count;
	uint64_t id; /* of its record */
	bool has_changed;
	LIST_ENTRY(descendants) link, changed_link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, descendants) targets, changed;
static uint64_t last_id;
static LIST_HEAD(, descendant) buckets[BUCKETS];

/* Iterates over the members with this pid, of which each target has at most one. */
static struct descendant *next_with_pid(pid_t pid, struct descendant *member)
{
	member = member ? LIST_NEXT(member, by_pid) : LIST_FIRST(&buckets[pid % BUCKETS]);
	while (member && member->pid != pid)
		member = LIST_NEXT(member, by_pid);
	return member;
}

static struct descendant *find_member(const struct descendants *of, pid_t pid)
{
	struct descendant *member = next_with_pid(pid, NULL);

	while (member && member->of != of)
		member = next_with_pid(pid, member);
	return member;
}

/* `parent` is NULL for a process that a scan found. */
static bool add_member(struct descendants *of, pid_t pid, const struct descendant *parent)
{
	struct descendant *member = malloc(sizeof(*member));

	if (!member)
		return false;
	*member = (struct descendant){ .of = of,
				       .pid = pid,
				       .state = MEMBER_RUNNING,
				       .escaped = parent && parent->escaped,
				       .forker = pid,
				       .born_ns = parent ? of->fork_ns : 0,
				       .active_ns = clock_now_ns(),
				       .exec_ns = parent ? parent->exec_ns : 0 };
	LIST_INSERT_HEAD(&buckets[pid % BUCKETS], member, by_pid);
	LIST_INSERT_HEAD(&of->members, member, by_target);
	of->member_count++;
	return true;
}

static void transfer_member(struct state_io *io, struct descendant *member)
{
	STATE(io, member->state, member->escaped, member->forker, member->active_ns,
	      member->exec_ns, member->gone);
	if (io->version >= 2)
		STATE(io, member->born_ns, member->is_nested, member->has_nested_threads);
}

static void transfer_members(struct state_io *io, void *object)
{
	struct descendants *of = object;
	struct descendant *member;
	size_t count = of->member_count;

	STATE(io, of->sweep_count, of->tasks, of->exec_ns, of->last_exec_ns, of->fork_ns,
	      of->escape_ns, of->escaped_alive_ns, of->lost_ns);
	if (io->version >= 2)
		STATE(io, of->nested_ns, of->forker_born_ns);
	STATE_ARRAY(io, of->fds, of->fd_count);
	for (size_t i = 0; i < of->fd_count; i++)
		state_fd(io, &of->fds[i]);
	STATE(io, count);
	LIST_FOREACH(member, &of->members, by_target) {
		STATE(io, member->pid);
		transfer_member(io, member);
	}
	while (of->member_count < count) {
		state_require_memory(add_member(of, (pid_t)state_number(io, 0), NULL));
		transfer_member(io, LIST_FIRST(&of->members));
	}
}

static void note_change(struct descendants *of)
{
	if (of->has_changed || state_mode() == STATE_UNUSED)
		return;
	of->has_changed = true;
	LIST_INSERT_HEAD(&changed, of, changed_link);
}

static void save_changes(void)
{
	for (struct descendants *of; (of = LIST_FIRST(&changed));) {
		LIST_REMOVE(of, changed_link);
		of->has_changed = false;
		state_save(RECORD_DESCENDANTS, of->id, transfer_members, of);
	}
}

static void unlock(void)
{
	save_changes();
	pthread_mutex_unlock(&lock);
}

static void remove_member(struct descendant *member)
{
	note_change(member->of);
	member->of->member_count--;
	LIST_REMOVE(member, by_pid);
	LIST_REMOVE(member, by_target);
	free(member);
}

static void escape(struct descendant *member, uint64_t time_ns)
{
	member->escaped = true;
	member->state = MEMBER_RUNNING;
	member->of->escape_ns = member->of->escaped_alive_ns = time_ns;
}

static void handle_exit(struct descendant *member, uint64_t time_ns)
{
	if (member->escaped)
		member->of->escaped_alive_ns = time_ns;
	/* In a followed thread, an ordinary exec is always followed by PERF_RECORD_MMAP. */
	if (member->state == MEMBER_EXECED && !task_events_are_global())
		escape(member, time_ns);
	else
		member->state = member->state == MEMBER_EXECED ? MEMBER_SUSPECT : MEMBER_EXITED;
}

/* A task of the member, made at `born_ns` or before, has made another. */
static void note_nesting(struct descendant *member, uint64_t born_ns, uint64_t time_ns)
{
	member->is_nested = true;
	member->of->nested_ns = time_ns;
	member->of->forker_born_ns = MAX(member->of->forker_born_ns, born_ns);
}

/* Threads' births are not kept, so any thread but the first is taken to be new. */
static void handle_fork(struct descendant *member, const struct task_event *fork)
{
	struct descendants *of = member->of;
	const bool is_process = fork->pid != fork->parent,
		   by_thread = fork->parent_tid != fork->parent;
	const uint64_t born_ns = is_process && by_thread ? fork->time_ns : member->born_ns;

	member->forker = fork->parent_tid;
	member->has_nested_threads |= !is_process && by_thread;
	of->fork_ns = fork->time_ns;
	of->tasks++;
	if (born_ns)
		note_nesting(member, born_ns, fork->time_ns);
	if (!is_process)
		return;
	if (add_member(of, fork->pid, member))
		LIST_FIRST(&of->members)->is_nested = born_ns != 0;
	else
		of->lost_ns = fork->time_ns;
}

static void update_member(struct descendant *member, const struct task_event *event)
{
	struct descendants *of = member->of;

	note_change(of);
	if (member->state == MEMBER_SUSPECT)
		escape(member, event->time_ns);
	if (event->kind == TASK_EXIT) {
		of->tasks--;
		if (member->is_nested)
			of->nested_ns = event->time_ns;
		if (event->tid == event->pid)
			handle_exit(member, event->time_ns);
		return;
	}
	member->state = event->kind == TASK_EXEC ? MEMBER_EXECED : MEMBER_RUNNING;
	member->active_ns = event->time_ns;
	if (event->kind == TASK_EXEC)
		of->last_exec_ns = member->exec_ns = event->time_ns;
	if (event->kind == TASK_EXEC && !of->exec_ns)
		of->exec_ns = event->time_ns;
	/* Those were harmless while they shared the first thread's memory. */
	if (event->kind == TASK_EXEC && member->has_nested_threads)
		note_nesting(member, event->time_ns, event->time_ns);
	if (event->kind == TASK_FORK)
		handle_fork(member, event);
}

static void handle_event(const struct task_event *event)
{
	const pid_t actor = event->kind == TASK_FORK ? event->parent : event->pid;
	struct descendants *each;
	struct descendant *member;

	if (event->kind == TASK_LOST)
		LIST_FOREACH(each, &targets, link) {
			each->lost_ns = event->time_ns;
			note_change(each);
		}
	/*
	 * The kernel reports 0 for a task outside the daemon's PID namespace, and -1 for a reaped
	 * one.
	 */
	if (event->pid <= 0 || actor < 0)
		return;
	/* A fork that reuses a pid replaces its old members. */
	while (actor != event->pid && (member = next_with_pid(event->pid, NULL)))
		remove_member(member); /* NOLINT(clang-analyzer-unix.Malloc): it unlinks it */
	for (member = NULL; (member = next_with_pid(actor, member));)
		update_member(member, event);
}

/* Frees members one sweep after they exit, by when the rings hold no more records of them. */
static void sweep(struct descendants *of)
{
	size_t alive = 0;

	for (struct descendant *member = LIST_FIRST(&of->members), *next; member; member = next) {
		next = LIST_NEXT(member, by_target);
		if (member->gone)
			remove_member(member);
		else if (!(member->gone = kill(member->pid, 0) < 0 && errno == ESRCH))
			alive++;
	}
	of->sweep_count = of->member_count + alive + FIRST_SWEEP;
}

static void lock_and_drain(void)
{
	thread_lock(&lock);
	task_events_drain(handle_event, save_changes);
}

void descendants_drain(void)
{
	struct descendants *each;

	lock_and_drain();
	LIST_FOREACH(each, &targets, link)
		if (each->member_count > each->sweep_count)
			sweep(each);
	unlock();
}

void descendants_follow_cpus(int lost_cpu)
{
	lock_and_drain();
	task_events_follow_cpus(lost_cpu);
	unlock();
}

int descendants_create(struct descendants **descendants, struct error *err)
{
	struct descendants *fresh = allocate(sizeof(*fresh), err);

	*descendants = NULL;
	if (!fresh)
		return -1;
	*fresh = (struct descendants){ .references = 1, .sweep_count = FIRST_SWEEP };
	thread_lock(&lock);
	if (!LIST_EMPTY(&targets) || task_events_open(monitor_task_events, err) == 0) {
		LIST_INSERT_HEAD(&targets, fresh, link);
		fresh->id = ++last_id;
		note_change(fresh);
		*descendants = fresh;
	}
	unlock();
	if (*descendants)
		return 0;
	free(fresh);
	return is_shortage(err->code) ? -1 : 0;
}

struct descendants *descendants_ref(struct descendants *descendants)
{
	if (descendants)
		descendants->references++;
	return descendants;
}

void descendants_unref(struct descendants *descendants)
{
	if (!descendants || --descendants->references > 0)
		return;
	thread_lock(&lock);
	while (!LIST_EMPTY(&descendants->members))
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it unlinks the member */
		remove_member(LIST_FIRST(&descendants->members));
	LIST_REMOVE(descendants, link);
	if (descendants->has_changed)
		LIST_REMOVE(descendants, changed_link);
	state_drop(RECORD_DESCENDANTS, descendants->id);
	if (LIST_EMPTY(&targets))
		task_events_close();
	unlock();
	for (size_t i = 0; i < descendants->fd_count; i++)
		close(descendants->fds[i]);
	free(descendants->fds);
	free(descendants);
}

/* Returns an allocated array of the wanted members' pids, or NULL on ENOMEM. */
static pid_t *list_members(const struct descendants *of, bool (*wanted)(const struct descendant *),
			   size_t *count)
{
	pid_t *pids = calloc(of->member_count + 1, sizeof(*pids));
	const struct descendant *member;

	*count = 0;
	LIST_FOREACH(member, &of->members, by_target)
		if (pids && wanted(member))
			pids[(*count)++] = member->pid;
	return pids;
}

/* Pid reuse shows as PERF_RECORD_FORK only if every CPU is watched and no record was lost. */
static bool is_known_member(const struct descendant *member)
{
	return !member->gone && !member->of->lost_ns &&
	       (task_events_are_global() || (member->state <= MEMBER_EXECED && !member->escaped));
}

static int follow_threads(struct descendants *of, const struct task_list *list,
			  const struct target *target, struct error *err)
{
	const size_t most = list->count * cpuset_count(&target->cpus);

	if (of->fds || task_events_are_global() || most > MAX_FOLLOWING_FDS)
		return 0;
	if (!(of->fds = allocate((most + 1) * sizeof(*of->fds), err)))
		return -1;
	for (size_t i = 0; i < list->count; i++)
		cpuset_for_each(cpu, &target->cpus)
			if ((of->fds[of->fd_count] = task_events_follow(list->tasks[i].tid, cpu)) >=
			    0)
				of->fd_count++;
	return 0;
}

int descendants_scan(struct descendants *descendants, struct task_list *list,
		     const struct target *target, struct error *err)
{
	size_t count;

	if (!descendants)
		return tasks_scan(list, target, NULL, 0, err);
	lock_and_drain();
	pid_t *alive = list_members(descendants, is_known_member, &count);
	unlock();
	int result = alive ? tasks_scan(list, target, alive, count, err) : fail_memory(err);
	free(alive);

	lock_and_drain();
	for (size_t i = 0; result >= 0 && i < list->count; i++)
		if (!find_member(descendants, list->tasks[i].pid) &&
		    !add_member(descendants, list->tasks[i].pid, NULL))
			result = fail_memory(err);
	descendants->tasks = (long)list->count;
	note_change(descendants);
	if (result >= 0 && follow_threads(descendants, list, target, err) < 0)
		result = -1;
	unlock();
	return result;
}

enum liveness {
	PROCESS_UNKNOWN,
	PROCESS_ALIVE,
	PROCESS_GONE,
};

/* A process with PF_EXITING may still emit PERF_RECORD_EXIT, so it is reported as unknown. */
static int read_flags(void *pid, const struct caller *caller, struct error *err)
{
	char stat[2048];
	uint64_t flags;

	(void)caller, (void)err;
	if (file_read(stat, sizeof(stat), "/proc/%d/stat", *(pid_t *)pid) < 0)
		return errno == ENOENT || errno == ESRCH ? PROCESS_GONE : PROCESS_UNKNOWN;
	const char *field = strrchr(stat, ')');
	if (field && field[2] == 'Z')
		return PROCESS_GONE;
	for (int skipped = 0; field && skipped < 7; skipped++)
		field = strchr(field + 1, ' ');
	return field && number_scan(field + 1, 10, &flags) && !(flags & PF_EXITING)
		       ? PROCESS_ALIVE
		       : PROCESS_UNKNOWN;
}

/*
 * /proc/PID/stat blocks while the process is in exec, which its owner can make last for ever. So it
 * is read only for a suspect that is still there, and under a time limit.
 */
static enum liveness read_liveness(pid_t pid, bool is_suspect)
{
	char *status = status_read(pid);
	struct error err;

	if (!status)
		return errno == ENOENT || errno == ESRCH ? PROCESS_GONE : PROCESS_UNKNOWN;
	const bool is_zombie = strstr(status, "\nState:\tZ");
	free(status);
	if (is_zombie || !is_suspect)
		return is_zombie ? PROCESS_GONE : PROCESS_ALIVE;
	const int result = caller_call(&(struct caller){ .uid = NOBODY }, read_flags, NULL, &pid,
				       sizeof(pid), &err);
	if (result >= 0)
		return (enum liveness)result;
	return err.code == ETIMEDOUT ? PROCESS_ALIVE : PROCESS_UNKNOWN;
}

static bool needs_check(const struct descendant *member)
{
	return member->state == MEMBER_SUSPECT ||
	       (member->escaped && member->state != MEMBER_EXITED);
}

/* Drops the lock meanwhile. */
static void check_member(struct descendants *of, pid_t pid)
{
	struct descendant *member = find_member(of, pid);
	const bool was_suspect = member && member->state == MEMBER_SUSPECT;

	unlock();
	const enum liveness liveness = read_liveness(pid, was_suspect);
	lock_and_drain();
	member = find_member(of, pid);
	if (!member || !needs_check(member))
		return;
	note_change(of);
	if (was_suspect && member->state == MEMBER_SUSPECT && liveness == PROCESS_ALIVE)
		escape(member, clock_now_ns());
	if (member->escaped && member->state != MEMBER_SUSPECT)
		of->escaped_alive_ns = clock_now_ns();
	if (liveness == PROCESS_GONE)
		remove_member(member);
}

bool descendants_escaped(struct descendants *descendants, uint64_t attached_ns, uint64_t since_ns)
{
	size_t count;

	if (!descendants)
		return false;
	lock_and_drain();
	pid_t *pids = list_members(descendants, needs_check, &count);
	if (count > 0)
		thread_expect_delay();
	for (size_t i = 0; i < count; i++)
		check_member(descendants, pids[i]);
	const bool escaped =
		descendants->lost_ns > since_ns ||
		(descendants->escape_ns > attached_ns && descendants->escaped_alive_ns > since_ns);
	unlock();
	free(pids);
	return escaped;
}

static bool has_live_nested_member(const struct descendants *of)
{
	const struct descendant *member;

	LIST_FOREACH(member, &of->members, by_target)
		if (member->is_nested && member->state <= MEMBER_EXECED && !member->gone)
			return true;
	return false;
}

bool descendants_nested(struct descendants *descendants, uint64_t attached_ns, uint64_t since_ns)
{
	if (!descendants)
		return false;
	lock_and_drain();
	const bool nested =
		descendants->forker_born_ns > attached_ns &&
		(descendants->nested_ns > since_ns || has_live_nested_member(descendants));
	unlock();
	return nested;
}

bool descendants_are_incomplete(struct descendants *descendants)
{
	if (!descendants)
		return false;
	lock_and_drain();
	const bool incomplete = descendants->lost_ns;
	unlock();
	return incomplete;
}

/* Waits only for threads that have forked recently, since checking every task would be slow. */
bool descendants_forked_since(struct descendants *descendants, uint64_t since_ns, pid_t writer)
{
	struct task forkers[MAX_FORKERS];
	struct task_list list = { .tasks = forkers };
	const struct descendant *member;

	lock_and_drain();
	LIST_FOREACH(member, &descendants->members, by_target)
		if (list.count < MAX_FORKERS && member->state <= MEMBER_EXECED &&
		    member->active_ns + RECENT_NS > since_ns && member->forker != writer)
			forkers[list.count++] = (struct task){ member->pid, member->forker };
	if (list.count > 0) {
		unlock();
		thread_expect_delay();
		tasks_await_forks(&list, writer);
		lock_and_drain();
	}
	const bool forked = descendants->fork_ns >= since_ns;
	unlock();
	return forked;
}

uint64_t descendants_first_exec(struct descendants *descendants)
{
	if (!descendants)
		return 0;
	lock_and_drain();
	const uint64_t exec_ns = descendants->exec_ns;
	unlock();
	return exec_ns;
}

void descendants_forget_exec(struct descendants *descendants)
{
	if (!descendants)
		return;
	lock_and_drain();
	descendants->exec_ns = 0;
	note_change(descendants);
	unlock();
}

enum execs descendants_execs(struct descendants *descendants, uint64_t since_ns)
{
	const struct descendant *member;
	enum execs execs = EXECS_UNKNOWN;

	if (!descendants)
		return execs;
	lock_and_drain();
	if (descendants->last_exec_ns >= since_ns && descendants->lost_ns < since_ns)
		execs = EXECS_ALL;
	LIST_FOREACH(member, &descendants->members, by_target)
		if (execs == EXECS_ALL && member->exec_ns < since_ns &&
		    member->state <= MEMBER_EXECED && !member->gone)
			execs = EXECS_SOME;
	unlock();
	return execs;
}

bool descendants_has_execed(struct descendants *descendants, pid_t pid, uint64_t since_ns)
{
	if (!descendants)
		return false;
	lock_and_drain();
	const struct descendant *member = find_member(descendants, pid);
	const bool has_execed = member && member->exec_ns >= since_ns;
	unlock();
	return has_execed;
}

bool descendants_survive(struct descendants *descendants, pid_t pid)
{
	const struct descendant *member;
	bool found = false;

	if (!descendants)
		return true;
	lock_and_drain();
	const uint64_t fork_ns = descendants->fork_ns;
	LIST_FOREACH(member, &descendants->members, by_target)
		found = found || (member->pid != pid && !member->gone &&
				  (kill(member->pid, 0) == 0 || errno != ESRCH));
	/* One may have forked and exited meanwhile. */
	task_events_drain(handle_event, save_changes);
	found |= descendants->lost_ns || descendants->fork_ns != fork_ns;
	unlock();
	return found;
}

bool descendants_include(struct descendants *descendants, pid_t pid)
{
	if (!descendants)
		return false;
	lock_and_drain();
	const struct descendant *member = find_member(descendants, pid);
	const bool included = member && !member->escaped && member->state != MEMBER_SUSPECT;
	pthread_mutex_unlock(&lock);
	return included;
}

size_t descendants_count(const struct descendants *descendants)
{
	const long tasks = descendants ? descendants->tasks : 0;

	return tasks > 0 ? (size_t)tasks : 0;
}

static struct descendants *adopt(uint64_t id)
{
	struct descendants *of;

	LIST_FOREACH(of, &targets, link)
		if (of->id == id)
			return descendants_ref(of);
	if (LIST_EMPTY(&targets))
		task_events_adopt(monitor_task_events);
	of = state_allocate(sizeof(*of));
	of->references = 1;
	of->id = id;
	last_id = MAX(last_id, id);
	if (!state_load(RECORD_DESCENDANTS, id, transfer_members, of))
		of->lost_ns = clock_now_ns();
	LIST_INSERT_HEAD(&targets, of, link);
	return of;
}

void descendants_transfer(struct state_io *io, struct descendants **descendants)
{
	const uint64_t id = state_number(io, *descendants ? (*descendants)->id : 0);

	if (io->loading && id)
		*descendants = adopt(id);
}

void descendants_save_all(void)
{
	struct descendants *each;

	lock_and_drain();
	task_events_save();
	LIST_FOREACH(each, &targets, link)
		note_change(each);
	unlock();
}
