/*
 * A probe is a child process. A thread that waited for its own process's reply would keep /dev/fuse
 * open, and so outlive SIGKILL.
 */
#include "fs/process/watchdog.h"

#include "fs/tree/file.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
	PROBES_PER_TIMEOUT = 3
};

static pid_t prober;

/* Reading the root ctl takes a worker and every bank's lock, and disturbs no count. */
static bool mount_answers(const char *mountpoint)
{
	char path[PATH_MAX], byte;
	struct statfs mount;

	if (statfs(mountpoint, &mount) < 0 || mount.f_type != FUSE_SUPER_MAGIC)
		return false;
	snprintf(path, sizeof(path), "%s/" CTL_NAME, mountpoint);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	const int code = fd < 0 || read(fd, &byte, 1) < 0 ? errno : 0;
	if (fd >= 0)
		close(fd);
	/* A refusal is an answer too. */
	return code != ENOTCONN && code != ECONNABORTED && code != ENOENT;
}

uint64_t watchdog_period_ns(void)
{
	uint64_t timeout_us;

	return sd_watchdog_enabled(0, &timeout_us) > 0 ? timeout_us * NS_PER_US / PROBES_PER_TIMEOUT
						       : NEVER;
}

static pid_t fork_prober(void)
{
	const pid_t self = getpid(), child = fork();

	if (child != 0)
		return child;
	prctl(PR_SET_NAME, "pmcfs-watchdog");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != self)
		_exit(EXIT_FAILURE);
	return 0;
}

pid_t watchdog_probe(const char *mountpoint, int device)
{
	const pid_t child = fork_prober();

	if (child != 0)
		return child;
	close_if_open(device);
	_exit(mount_answers(mountpoint) ? EXIT_SUCCESS : EXIT_FAILURE);
}

int watchdog_start(const char *mountpoint, struct error *err)
{
	const uint64_t period_ns = watchdog_period_ns();
	const struct timespec period = clock_timespec(period_ns);

	if (period_ns == NEVER || (prober = fork_prober()) > 0)
		return 0;
	if (prober < 0)
		return fail_errno(err, "cannot start the watchdog's probe");
	for (;;) {
		nanosleep(&period, NULL);
		if (mount_answers(mountpoint))
			sd_pid_notify(getppid(), 0, "WATCHDOG=1");
	}
}

void watchdog_stop(bool waits)
{
	if (prober > 0 && kill(prober, SIGKILL) == 0 && waits)
		waitpid(prober, NULL, 0);
}
