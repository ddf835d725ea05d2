/*
 * Feeds systemd's watchdog for as long as the mount answers. The probe is a child process. A thread
 * that waited for its own process's reply would keep /dev/fuse open, and so outlive SIGKILL.
 */
#include "fs/watchdog.h"

#include "fs/tree/file.h"
#include "pmc/base/clock.h"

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

static _Noreturn void probe(pid_t daemon, const char *mountpoint, uint64_t timeout_us)
{
	const struct timespec period = clock_timespec(timeout_us * NS_PER_US / PROBES_PER_TIMEOUT);

	prctl(PR_SET_NAME, "pmcfs-watchdog");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == daemon) {
		nanosleep(&period, NULL);
		if (mount_answers(mountpoint))
			sd_pid_notify(daemon, 0, "WATCHDOG=1");
	}
	_exit(EXIT_SUCCESS);
}

int watchdog_start(const char *mountpoint, struct error *err)
{
	const pid_t daemon = getpid();
	uint64_t timeout_us;

	if (sd_watchdog_enabled(0, &timeout_us) <= 0)
		return 0;
	if ((prober = fork()) < 0)
		return fail_errno(err, "cannot start the watchdog's probe");
	if (prober == 0)
		probe(daemon, mountpoint, timeout_us);
	return 0;
}

void watchdog_stop(void)
{
	if (prober > 0 && kill(prober, SIGKILL) == 0)
		waitpid(prober, NULL, 0);
}
