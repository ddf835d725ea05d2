/* What -o keep adds to a read and to a command, and how long a handover takes. */
#include "test/support/bench.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	ROUNDS = 101,
	CALLS = 100,
	HANDOVERS = 11,
};

#define SAME 1.05 /* within the noise between two mounts */

struct subject_mount {
	struct bench_mount *mount;
	char count_path[64], stat_path[64];
	int count, ctl;
};

static void open_mount(struct subject_mount *subject, const char *options)
{
	subject->mount = bench_mount(options);
	snprintf(subject->count_path, sizeof(subject->count_path), "%s/core0000/ctr00",
		 subject->mount->path);
	snprintf(subject->stat_path, sizeof(subject->stat_path), "%s/core0000/stat",
		 subject->mount->path);
	bench_write("core0000/ctl", "set page-faults; enable\n");
	subject->count = bench_open("core0000/ctr00", O_RDONLY);
	subject->ctl = bench_open("core0000/ctr00ctl", O_WRONLY);
}

static void read_count(void *context)
{
	const struct subject_mount *subject = context;
	char text[32];

	if (pread(subject->count, text, sizeof(text), 0) <= 0)
		err(1, "read");
}

static void toggle(void *context)
{
	const struct subject_mount *subject = context;

	if (write(subject->ctl, "disable\n", strlen("disable\n")) < 0 ||
	    write(subject->ctl, "enable\n", strlen("enable\n")) < 0)
		err(1, "write");
}

static void restart(void *unused)
{
	(void)unused;
	bench_write("ctl", "restart\n");
}

/* A call that the dying daemon takes with it fails. */
static pid_t server(void)
{
	for (int tries = 0; tries < 3; tries++) {
		const int fd = open("info", O_RDONLY | O_CLOEXEC);
		char text[100] = "";
		const char *line =
			read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, "\npid ") : NULL;

		close(fd);
		if (line)
			return (pid_t)strtol(line + strlen("\npid "), NULL, 10);
	}
	errx(1, "info has no pid");
}

static void crash(void *unused)
{
	const pid_t old = server();

	(void)unused;
	kill(old, SIGKILL);
	while (server() == old)
		continue;
}

static void compare(const char *work, void (*run)(void *), void *kept, void *plain, double at_most)
{
	bench_compare(work, (struct bench_job){ "keep", run, kept, .calls = CALLS },
		      (struct bench_job){ "without keep", run, plain, .calls = CALLS }, ROUNDS,
		      at_most);
}

int main(void)
{
	struct subject_mount plain, kept;

	open_mount(&plain, NULL);
	open_mount(&kept, "keep");
	compare("keep: read a count", read_count, &kept, &plain, SAME);
	compare("keep: open, read and close a count", bench_read, kept.count_path, plain.count_path,
		SAME);
	compare("keep: open, read and close stat", bench_read, kept.stat_path, plain.stat_path,
		SAME);
	compare("keep: disable and enable", toggle, &kept, &plain, 1.1);
	bench_figure("restart", bench_time((struct bench_job){ .run = restart }, HANDOVERS) / 1000,
		     "ms");
	bench_at_most("from SIGKILL to an answer",
		      bench_time((struct bench_job){ .run = crash }, HANDOVERS) / 1000, "ms", 1000);
	return bench_status();
}
