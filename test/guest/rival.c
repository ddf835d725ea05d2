/*
 * rival FILE N: another user of CPU 0's counters. It opens N pinned events and creates FILE; at
 * SIGUSR1 it enables them and removes FILE; at a second one it exits. The kernel serves pinned
 * events oldest first, so these displace any that were opened in between.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.disabled = 1,
		.pinned = 1,
	};
	sigset_t go;
	int received;

	if (argc != 3)
		errx(2, "usage: rival FILE N");
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	for (int i = atoi(argv[2]); i > 0; i--)
		if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
			err(1, "perf_event_open");
	if (close(creat(argv[1], 0644)) != 0)
		err(1, "%s", argv[1]);
	sigwait(&go, &received);
	if (prctl(PR_TASK_PERF_EVENTS_ENABLE) != 0)
		err(1, "prctl");
	unlink(argv[1]);
	sigwait(&go, &received);
	return 0;
}
