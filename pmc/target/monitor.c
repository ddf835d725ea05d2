#include "pmc/target/monitor.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"
#include "pmc/target/cgroup_watch.h"
#include "pmc/target/descendants.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum monitor_input {
	INPUT_STOP,
	INPUT_UEVENT,
	INPUT_CGROUP,
	INPUT_CLOCK,
	INPUT_COUNT,
	INPUT_TASKS = INPUT_COUNT,
	INPUT_EXIT /* plus the key */
};

static const struct monitor_handlers *handle;
static int poller = -1;
static int inputs[INPUT_COUNT];
static pthread_t thread;
static bool is_running;
static int64_t suspended_ns;

static int subscribe(int fd, enum monitor_input input, uint32_t flags)
{
	struct epoll_event event = { .events = EPOLLIN | flags, .data.u64 = input };

	return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
}

static bool names_cpu(const char *uevent, const char *prefix, uint64_t *cpu)
{
	const char *number = skip_prefix(uevent, prefix);

	return number && number_parse(number, 10, cpu) && *cpu < MAX_CPUS;
}

static void cpus_changed(int lost_cpu)
{
	descendants_follow_cpus(lost_cpu);
	handle->cpus_changed(lost_cpu);
}

static void handle_uevent(const char *uevent)
{
	uint64_t cpu;

	if (skip_prefix(uevent, "bind@/"))
		handle->device_bound(strrchr(uevent, '/') + 1);
	else if (names_cpu(uevent, "offline@/devices/system/cpu/cpu", &cpu))
		cpus_changed((int)cpu);
	else if (names_cpu(uevent, "online@/devices/system/cpu/cpu", &cpu))
		cpus_changed(NO_CPU);
}

/* Netlink reports an overflow once, and then drops all until its queue is empty. */
static void handle_lost_uevents(void)
{
	while (recv(inputs[INPUT_UEVENT], NULL, 0, 0) >= 0 || errno == ENOBUFS)
		continue;
	cpus_changed(ALL_CPUS);
	handle->device_bound(NULL);
}

/* A uevent is dequeued last, in case the daemon dies. Either recv may report an overflow. */
static void read_uevent(void)
{
	char uevent[512] = "";
	ssize_t size = recv(inputs[INPUT_UEVENT], uevent, sizeof(uevent) - 1, MSG_PEEK);

	if (size >= 0) {
		handle_uevent(uevent);
		size = recv(inputs[INPUT_UEVENT], NULL, 0, 0);
	}
	if (size < 0 && errno == ENOBUFS)
		handle_lost_uevents();
}

/*
 * Suspend takes CPUs offline without a uevent. Resume cancels a TFD_TIMER_CANCEL_ON_SET timer, and
 * widens the difference between CLOCK_BOOTTIME and CLOCK_MONOTONIC.
 */
static bool was_suspended(void)
{
	const struct itimerspec never = { .it_value = clock_timespec(INT64_MAX) };
	const int64_t before = suspended_ns;
	struct timespec boot;

	timerfd_settime(inputs[INPUT_CLOCK], TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
			NULL);
	clock_gettime(CLOCK_BOOTTIME, &boot);
	suspended_ns = boot.tv_sec * (int64_t)NS_PER_S + boot.tv_nsec - (int64_t)clock_now_ns();
	return suspended_ns - before > 100 * (int64_t)NS_PER_MS;
}

static void handle_cgroup_event(const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW) {
		cgroup_watches_queue(NULL);
	} else if (!cgroup_watches_exist()) {
		/* Unused now. A bank that was added meanwhile is told to watch again. */
		inotify_rm_watch(inputs[INPUT_CGROUP], event->wd);
		cgroup_watches_queue(NULL);
	} else if (event->len > 0) {
		if (event->mask & IN_DELETE)
			cgroup_watches_note_removal(event->name, event->wd);
		cgroup_watches_queue(event->name);
	}
}

/* Events are coalesced, so that a burst costs one callback for each bank concerned. */
static void read_cgroup_changes(void)
{
	_Alignas(struct inotify_event) char events[1 << 14];
	const ssize_t size = read(inputs[INPUT_CGROUP], events, sizeof(events));

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(events + at);

		handle_cgroup_event(event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	for (uint64_t key; (key = cgroup_watches_next());)
		handle->target_changed(key);
}

static void *watch(void *unused)
{
	for (;;) {
		struct epoll_event event;

		if (epoll_wait(poller, &event, 1, -1) < 1)
			continue;
		const uint64_t input = event.data.u64;
		if (input == INPUT_STOP && eventfd_read(inputs[INPUT_STOP], &(eventfd_t){ 0 }) == 0)
			return unused;
		if (input == INPUT_UEVENT)
			read_uevent();
		else if (input == INPUT_CGROUP)
			read_cgroup_changes();
		else if (input == INPUT_CLOCK && was_suspended())
			cpus_changed(ALL_CPUS);
		else if (input == INPUT_TASKS)
			descendants_drain();
		else if (input > INPUT_EXIT)
			handle->target_changed(input - INPUT_EXIT);
	}
}

/* Passes only uevents that start "bind", "onli" or "offl", so that others cause no wake-up. */
static int filter_uevents(int socket)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'b' << 24 | 'i' << 16 | 'n' << 8 | 'd', 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'o' << 24 | 'n' << 16 | 'l' << 8 | 'i', 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'o' << 24 | 'f' << 16 | 'f' << 8 | 'l', 1, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	const struct sock_fprog program = { ARRAY_LEN(steps), steps };

	return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static int open_queues(void)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	inputs[INPUT_UEVENT] = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				      NETLINK_KOBJECT_UEVENT);
	inputs[INPUT_CGROUP] = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (inputs[INPUT_UEVENT] < 0 || inputs[INPUT_CGROUP] < 0 ||
	    filter_uevents(inputs[INPUT_UEVENT]) < 0)
		return -1;
	return bind(inputs[INPUT_UEVENT], (const struct sockaddr *)&kernel, sizeof(kernel));
}

static int open_poller(void)
{
	poller = epoll_create1(EPOLL_CLOEXEC);
	inputs[INPUT_STOP] = eventfd(0, EFD_CLOEXEC);
	inputs[INPUT_CLOCK] = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	for (enum monitor_input input = 0; input < INPUT_COUNT; input++)
		if (poller < 0 || inputs[input] < 0 || subscribe(inputs[input], input, 0) < 0)
			return -1;
	was_suspended();
	return 0;
}

static int fail_to_watch(struct error *err)
{
	return fail_errno(err, "cannot watch for CPU hotplug and cgroup changes");
}

void monitor_report_to(const struct monitor_handlers *handlers)
{
	handle = handlers;
}

int monitor_start(struct error *err)
{
	if (poller < 0 && (open_queues() < 0 || open_poller() < 0))
		return fail_to_watch(err);
	monitor_save();
	is_running = is_running || (errno = thread_start(&thread, watch, NULL)) == 0;
	return is_running ? 0 : fail_to_watch(err);
}

/* The descriptors stay open, because a bank's timer may still add a watch. */
void monitor_stop(void)
{
	if (!is_running)
		return;
	eventfd_write(inputs[INPUT_STOP], 1);
	pthread_join(thread, NULL);
	is_running = false;
}

static void transfer_queues(struct state_io *io, void *unused)
{
	(void)unused;
	state_fd(io, &inputs[INPUT_UEVENT]);
	state_fd(io, &inputs[INPUT_CGROUP]);
}

void monitor_save(void)
{
	if (poller >= 0)
		state_save(RECORD_MONITOR, 0, transfer_queues, NULL);
}

void monitor_adopt(void)
{
	struct error err;

	if (state_load(RECORD_MONITOR, 0, transfer_queues, NULL) && open_poller() < 0 &&
	    fail_to_watch(&err))
		state_refuse(&err);
}

int monitor_directory(const char *path)
{
	const uint32_t changes = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;

	return poller < 0 ? 0 : inotify_add_watch(inputs[INPUT_CGROUP], path, changes);
}

int monitor_task_events(int fd)
{
	return poller < 0 ? 0 : subscribe(fd, INPUT_TASKS, EPOLLET);
}

int monitor_process(int pidfd)
{
	return poller < 0 ? 0 : subscribe(pidfd, INPUT_EXIT, EPOLLONESHOT);
}

void monitor_key_process(int pidfd, uint64_t key)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT,
				     .data.u64 = INPUT_EXIT + key };

	if (poller >= 0)
		epoll_ctl(poller, EPOLL_CTL_MOD, pidfd, &event);
}
