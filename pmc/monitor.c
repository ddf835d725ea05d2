#include "pmc/monitor.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/thread.h"
#include "pmc/source.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum news {
	NEWS_STOP,
	NEWS_UEVENT,
	NEWS_CGROUP,
	NEWS_CLOCK,
	NEWS_EXIT
};

static const struct monitor_handlers *handle;
static int poller = -1;
static int feeds[NEWS_EXIT];
static pthread_t thread;
static int64_t suspended_ns;

static int subscribe(int fd, enum news news, uint32_t flags)
{
	struct epoll_event event = { .events = EPOLLIN | flags, .data.u32 = news };

	return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
}

static bool names_cpu(const char *uevent, const char *prefix, uint64_t *cpu)
{
	return strncmp(uevent, prefix, strlen(prefix)) == 0 &&
	       number_parse(uevent + strlen(prefix), 10, cpu) && *cpu < MAX_CPUS;
}

static void read_uevent(void)
{
	char uevent[128] = "";
	uint64_t cpu;

	if (recv(feeds[NEWS_UEVENT], uevent, sizeof(uevent) - 1, 0) < 0 && errno == ENOBUFS)
		handle->cpus_changed(ALL_CPUS);
	else if (names_cpu(uevent, "offline@/devices/system/cpu/cpu", &cpu))
		handle->cpus_changed((int)cpu);
	else if (names_cpu(uevent, "online@/devices/system/cpu/cpu", &cpu))
		handle->cpus_changed(NO_CPU);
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

	timerfd_settime(feeds[NEWS_CLOCK], TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never,
			NULL);
	clock_gettime(CLOCK_BOOTTIME, &boot);
	suspended_ns = boot.tv_sec * (int64_t)NS_PER_S + boot.tv_nsec - (int64_t)clock_now_ns();
	return suspended_ns - before > 100 * (int64_t)NS_PER_MS;
}

static void drain(int fd)
{
	char ignored[4096];

	while (read(fd, ignored, sizeof(ignored)) > 0)
		continue;
}

static void *watch(void *unused)
{
	for (;;) {
		struct epoll_event events[64];
		const int count = epoll_wait(poller, events, ARRAY_LEN(events), -1);
		unsigned heard = 0;

		for (int i = 0; i < count; i++)
			heard |= 1U << events[i].data.u32;
		if (heard & 1 << NEWS_STOP)
			return unused;
		if (heard & 1 << NEWS_UEVENT)
			read_uevent();
		if (heard & 1 << NEWS_CLOCK && has_slept())
			handle->cpus_changed(ALL_CPUS);
		if (heard & (1 << NEWS_CGROUP | 1 << NEWS_EXIT)) {
			drain(feeds[NEWS_CGROUP]);
			handle->targets_changed();
		}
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
	feeds[NEWS_STOP] = eventfd(0, EFD_CLOEXEC);
	feeds[NEWS_UEVENT] = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				    NETLINK_KOBJECT_UEVENT);
	feeds[NEWS_CGROUP] = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	feeds[NEWS_CLOCK] = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	for (enum news news = 0; news < NEWS_EXIT; news++)
		if (poller < 0 || feeds[news] < 0 || subscribe(feeds[news], news, 0) < 0)
			return -1;
	has_slept();
	if (filter_uevents(feeds[NEWS_UEVENT]) < 0)
		return -1;
	return bind(feeds[NEWS_UEVENT], (const struct sockaddr *)&kernel, sizeof(kernel));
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

void monitor_stop(void)
{
	if (poller < 0)
		return;
	eventfd_write(feeds[NEWS_STOP], 1);
	pthread_join(thread, NULL);
	close_feeds();
}

int monitor_directory(const char *path)
{
	const uint32_t changes = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR;

	return poller >= 0 && inotify_add_watch(feeds[NEWS_CGROUP], path, changes) < 0 ? -1 : 0;
}

int monitor_process(int pidfd)
{
	return poller < 0 ? 0 : subscribe(pidfd, NEWS_EXIT, EPOLLONESHOT);
}
