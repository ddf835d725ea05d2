/*
 * A daemon hangs if requests wait in the kernel while none of its threads wants a CPU or a disk,
 * or if it leaves a probe unanswered for longer than any of its own time limits. Time is counted
 * in checks, so that none passes while the parent is frozen too.
 */
#include "fs/process/health.h"

#include "fs/process/launch.h"
#include "fs/process/watchdog.h"
#include "pmc/base/clock.h"
#include "pmc/base/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#define CHECK_NS (500 * NS_PER_MS)
#define SETTLE_NS (100 * NS_PER_MS) /* for the FUSE_RELEASE and FUSE_FORGET that follow a probe */
#define MAX_REST_NS (10 * NS_PER_S)

enum {
	MAX_DEAF_CHECKS = 4,
	MAX_PROBE_CHECKS = 50, /* each of which counts twice if the daemon is idle */
	REST_PER_PROBE = 100,  /* in its own lengths, since it is slow where there are many banks */
};

static uint64_t period_ns, check_ns = NEVER, probe_ns = NEVER, probed_ns, rest_ns;
static pid_t prober;
static bool is_probe_owed, has_answered;
static unsigned deaf_checks, probe_checks;

static bool is_watched(void)
{
	return launch.keeps && launch.device >= 0;
}

static bool has_unread_request(void)
{
	struct pollfd device = { launch.device, POLLIN, 0 };

	return poll(&device, 1, 0) == 1 && device.revents == POLLIN;
}

void health_on_request(void)
{
	const uint64_t now_ns = clock_now_ns();

	if (!is_watched())
		return;
	fcntl(launch.device, F_SETFL, 0);
	check_ns = MIN(check_ns, now_ns + CHECK_NS);
	is_probe_owed = true;
	if (!prober)
		probe_ns = MIN(probe_ns, now_ns + MAX(rest_ns, 2 * CHECK_NS));
}

/* A request that came before this has raised no SIGIO. */
static void await_request(void)
{
	fcntl(launch.device, F_SETOWN, getpid());
	fcntl(launch.device, F_SETFL, O_ASYNC);
	if (!has_unread_request())
		check_ns = NEVER;
}

static void end_probe(void)
{
	const uint64_t now_ns = clock_now_ns();

	prober = 0;
	probe_checks = 0;
	is_probe_owed = false;
	check_ns = is_watched() ? now_ns + SETTLE_NS : NEVER;
	probe_ns = period_ns == NEVER ? NEVER : now_ns + period_ns;
}

void health_stop(void)
{
	if (prober)
		kill(prober, SIGKILL);
	prober = 0;
	deaf_checks = 0;
	check_ns = probe_ns = NEVER;
}

void health_start(void)
{
	health_stop();
	period_ns = watchdog_period_ns();
	has_answered = false;
	end_probe();
	health_on_request();
}

void health_on_exit(pid_t child, bool succeeded)
{
	if (child != prober)
		return;
	has_answered |= succeeded;
	rest_ns = MIN((clock_now_ns() - probed_ns) * REST_PER_PROBE, MAX_REST_NS);
	if (succeeded && period_ns != NEVER)
		sd_notify(0, "WATCHDOG=1");
	end_probe();
}

bool health_has_answered(void)
{
	return has_answered;
}

uint64_t health_due_ns(void)
{
	return MIN(check_ns, probe_ns);
}

/* The letter that ps shows, or 0. */
static char thread_state(pid_t thread)
{
	char *status = status_read(thread);
	const char *line = status ? strstr(status, "\nState:\t") : NULL;
	char state = 0;

	if (line)
		state = line[strlen("\nState:\t")];
	free(status);
	return state;
}

/* A thread that runs between two looks shows in the CPU time. */
static bool daemon_is_idle(void)
{
	DIR *threads = opendir(PROC_PATH(launch.daemon, "task"));
	clockid_t clock = 0;
	bool is_idle = threads && clock_getcpuclockid(launch.daemon, &clock) == 0;
	const uint64_t before_ns = is_idle ? clock_read_ns(clock) : 0;

	for (pid_t thread; is_idle && (thread = proc_next_id(threads));) {
		const char state = thread_state(thread);

		is_idle = state != 'R' && state != 'D';
	}
	if (threads)
		closedir(threads);
	return is_idle && clock_read_ns(clock) == before_ns;
}

enum health health_check(bool is_paused)
{
	const uint64_t now_ns = clock_now_ns();

	if (now_ns >= probe_ns) {
		const pid_t child = watchdog_probe(launch.mountpoint, launch.device);

		prober = MAX(child, 0);
		probed_ns = now_ns;
		probe_ns = prober ? NEVER : now_ns + CHECK_NS;
		health_on_request();
	}
	if (now_ns < check_ns)
		return HEALTH_GOOD;
	if (thread_state(launch.daemon) == 'Z')
		return HEALTH_DEAD;
	check_ns = now_ns + CHECK_NS;
	const bool was_unread = has_unread_request();
	const bool is_idle = (was_unread || prober) && !is_paused && daemon_is_idle();
	deaf_checks = was_unread && is_idle && has_unread_request() ? deaf_checks + 1 : 0;
	if (prober && thread_state(prober) != 'R')
		probe_checks += is_idle ? 2 : 1;
	if (!is_probe_owed && !was_unread)
		await_request();
	return deaf_checks < MAX_DEAF_CHECKS && probe_checks < MAX_PROBE_CHECKS ? HEALTH_GOOD
										: HEALTH_HUNG;
}
