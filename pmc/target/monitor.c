#include "pmc/target/monitor.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"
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

enum feed {
	FEED_STOP,
	FEED_UEVENT,
	FEED_CGROUP,
	FEED_CLOCK,
	FEED_COUNT,
	FEED_TASKS = FEED_COUNT,
	FEED_EXIT /* plus the key */
};

static const struct monitor_handlers *handle;
static int poller = -1;
static int feeds[FEED_COUNT];
static pthread_t thread;
static int64_t suspended_ns;

static int subscribe(int fd, enum feed feed, uint32_t flags)
{
	struct epoll_event event = { .events = EPOLLIN | flags, .data.u64 = feed };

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

static void read_uevent(void)
{
	char uevent[128] = "";
	uint64_t cpu;

	if (recv(feeds[FEED_UEVENT], uevent, sizeof(uevent) - 1, 0) < 0 && errno == ENOBUFS)
		cpus_changed(ALL_CPUS);
	else if (names_cpu(uevent, "offline@/devices/system/cpu/cpu", &cpu))
		cpus_changed((int)cpu);
	else if (names_cpu(uevent, "online@/devices/system/cpu/cpu", &cpu))
		cpus_changed(NO_CPU);
}

/*
 * Suspend takes CPUs offline with no uevent. It shows as a jump of the wall clock, which cancels
 * this timer, and as a wider gap between two other clocks.
 */
static bool has_slept(void)
{
	const struct itimerspec never = { .it_value = clock_timespec(INT64_MAX) };
	const int64_t before = suspended_ns;
	struct timespec boot;

	timerfd_settime(feeds[FEED_CLOCK], TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
			NULL);
	clock_gettime(CLOCK_BOOTTIME, &boot);
	suspended_ns = boot.tv_sec * (int64_t)NS_PER_S + boot.tv_nsec - (int64_t)clock_now_ns();
	return suspended_ns - before > 100 * (int64_t)NS_PER_MS;
}

static void handle_cgroup_event(const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW) {
		cgroup_watches_raise(NULL);
	} else if (!cgroup_watches_exist()) {
		/* A bank that has come meanwhile must then watch again. */
		inotify_rm_watch(feeds[FEED_CGROUP], event->wd);
		cgroup_watches_raise(NULL);
	} else if (event->len > 0) {
		if (event->mask & IN_DELETE)
			cgroup_watches_note_removal(event->name, event->wd);
		cgroup_watches_raise(event->name);
	}
}

/* However long a burst is, it costs one look at each bank that it concerns. */
static void read_cgroup_changes(void)
{
	_Alignas(struct inotify_event) char events[1 << 14];
	const ssize_t size = read(feeds[FEED_CGROUP], events, sizeof(events));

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
		const uint64_t feed = event.data.u64;
		if (feed == FEED_STOP)
			return unused;
		if (feed == FEED_UEVENT)
			read_uevent();
		else if (feed == FEED_CGROUP)
			read_cgroup_changes();
		else if (feed == FEED_CLOCK && has_slept())
			cpus_changed(ALL_CPUS);
		else if (feed == FEED_TASKS)
			descendants_drain();
		else if (feed > FEED_EXIT)
			handle->target_changed(feed - FEED_EXIT);
	}
}

/* Keeps the uevents that start "onli" or "offl", so that other devices wake nobody. */
static int filter_uevents(int socket)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'o' << 24 | 'n' << 16 | 'l' << 8 | 'i', 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'o' << 24 | 'f' << 16 | 'f' << 8 | 'l', 1, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	const struct sock_fprog program = { ARRAY_LEN(steps), steps };

	return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static int open_feeds(void)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	poller = epoll_create1(EPOLL_CLOEXEC);
	feeds[FEED_STOP] = eventfd(0, EFD_CLOEXEC);
	feeds[FEED_UEVENT] = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				    NETLINK_KOBJECT_UEVENT);
	feeds[FEED_CGROUP] = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	feeds[FEED_CLOCK] = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	for (enum feed feed = 0; feed < FEED_COUNT; feed++)
		if (poller < 0 || feeds[feed] < 0 || subscribe(feeds[feed], feed, 0) < 0)
			return -1;
	has_slept();
	if (filter_uevents(feeds[FEED_UEVENT]) < 0)
		return -1;
	return bind(feeds[FEED_UEVENT], (const struct sockaddr *)&kernel, sizeof(kernel));
}

static void close_feeds(void)
{
	for (size_t i = 0; i < ARRAY_LEN(feeds); i++)
		close(feeds[i]);
	close(poller);
	poller = -1;
}

int monitor_start(const struct monitor_handlers *handlers, struct error *err)
{
	handle = handlers;
	if (open_feeds() == 0 && (errno = thread_start(&thread, watch, NULL)) == 0)
		return 0;
	error_set_errno(err, "cannot watch for CPU hotplug and cgroup changes");
	close_feeds();
	return -1;
}

/* The feeds stay open, because banks that are still catching up may add to them. */
void monitor_stop(void)
{
	if (poller < 0)
		return;
	eventfd_write(feeds[FEED_STOP], 1);
	pthread_join(thread, NULL);
}

int monitor_directory(const char *path)
{
	const uint32_t changes = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;

	return poller < 0 ? 0 : inotify_add_watch(feeds[FEED_CGROUP], path, changes);
}

int monitor_task_events(int fd)
{
	return poller < 0 ? 0 : subscribe(fd, FEED_TASKS, EPOLLET);
}

int monitor_process(int pidfd)
{
	return poller < 0 ? 0 : subscribe(pidfd, FEED_EXIT, EPOLLONESHOT);
}

void monitor_key_process(int pidfd, uint64_t key)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT,
				     .data.u64 = FEED_EXIT + key };

	if (poller >= 0)
		epoll_ctl(poller, EPOLL_CTL_MOD, pidfd, &event);
}
