#include "fs/process/holder.h"

#include "fs/process/launch.h"
#include "pmc/base/clock.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"

#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	MAX_HELD_RINGS = 1 << 16 /* past the usual vm.max_map_count */
};

#define MAX_ANSWER_NS NS_PER_S

/* Memory that the daemon shares with its holder. An entry is free while its size is 0. */
static struct holder_memory {
	sem_t done;
	_Atomic pid_t holder;
	_Atomic size_t ring_count;
	struct held_ring {
		_Atomic int fd;
		_Atomic size_t size;
	} rings[MAX_HELD_RINGS];
} * shared;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The holder's own, for each entry. */
struct ring_mapping {
	void *address;
	size_t size;
};

static void update_mapping(struct ring_mapping *mappings, size_t index)
{
	struct ring_mapping *mapping = &mappings[index];

	if (mapping->size && mapping->address != MAP_FAILED)
		munmap(mapping->address, mapping->size);
	if ((mapping->size = shared->rings[index].size))
		mapping->address = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED,
					shared->rings[index].fd, 0);
}

/* It opens no descriptor, which would be the daemon's too. */
static _Noreturn void hold(pid_t daemon)
{
	struct ring_mapping *mappings =
		mmap(NULL, MAX_HELD_RINGS * sizeof(*mappings), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigset_t orders;
	siginfo_t order;

	if (mappings == MAP_FAILED)
		_exit(EXIT_FAILURE);
	launch_follow_parent();
	prctl(PR_SET_NAME, "pmcfs-holder");
	shared->holder = getpid();
	for (size_t i = 0; i < shared->ring_count; i++)
		update_mapping(mappings, i);
	launch_tell(NEWS_HOLDING, daemon, getpid(), -1);
	sem_post(&shared->done);
	sigemptyset(&orders);
	sigaddset(&orders, SIGNAL_GO);
	sigaddset(&orders, SIGNAL_HOLD);
	for (;;) {
		if (sigwaitinfo(&orders, &order) < 0)
			continue;
		const int value = order.si_value.sival_int;
		if (order.si_signo == SIGNAL_GO && order.si_pid == launch.parent) {
			launch_successor("/proc/self/exe", (enum launch_cause)value, -1,
					 launch.channel);
		} else if (order.si_pid == launch.parent) {
			_exit(close_range(0, ~0U, 0) < 0);
		} else if (order.si_pid == daemon && (unsigned)value < MAX_HELD_RINGS) {
			update_mapping(mappings, (size_t)value);
			sem_post(&shared->done);
		}
	}
}

/* The holder has every signal blocked, so that only SIGKILL or its parent ends it. */
static pid_t spawn(void)
{
	const pid_t daemon = getpid();
	sigset_t all, saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	const pid_t holder = launch_clone(CLONE_FILES | CLONE_PARENT);
	if (holder == 0)
		hold(daemon);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return holder;
}

static bool await_holder(uint64_t limit_ns)
{
	const struct timespec deadline = clock_timespec(clock_now_ns() + limit_ns);

	while (sem_clockwait(&shared->done, CLOCK_MONOTONIC, &deadline) < 0)
		if (errno != EINTR)
			return false;
	return true;
}

/* A holder that is stopped does its work later, and a new one starts with every entry. */
static void hold_mapping(int fd, size_t size)
{
	size_t index = 0;

	GUARD(&lock);
	while (index < shared->ring_count &&
	       (size ? shared->rings[index].size != 0
		     : shared->rings[index].size == 0 || shared->rings[index].fd != fd))
		index++;
	if (index == (size ? MAX_HELD_RINGS : shared->ring_count))
		return;
	shared->rings[index].fd = fd;
	shared->rings[index].size = size;
	shared->ring_count += index == shared->ring_count;
	while (sem_trywait(&shared->done) == 0)
		continue;
	if (sigqueue(shared->holder, SIGNAL_HOLD, (union sigval){ .sival_int = (int)index }) == 0)
		await_holder(MAX_ANSWER_NS);
}

int holder_start(struct error *err)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED || sem_init(&shared->done, true, 0) < 0 || spawn() < 0 ||
	    !await_holder(10 * MAX_ANSWER_NS))
		return fail_errno(err, "cannot start the process that holds the descriptors");
	state_hold_mapping = hold_mapping;
	return 0;
}

static void replace(int signal)
{
	const int saved = errno;

	(void)signal;
	spawn();
	errno = saved;
}

void holder_keep_alive(void)
{
	sigset_t lost;

	sigaction(SIGNAL_HOLD, &(struct sigaction){ .sa_handler = replace, .sa_flags = SA_RESTART },
		  NULL);
	sigemptyset(&lost);
	sigaddset(&lost, SIGNAL_HOLD);
	pthread_sigmask(SIG_UNBLOCK, &lost, NULL);
}
