/*
 * subject calls N      calls counted() N times and peek() 2N times, and writes `watched` 3N times
 * subject forks N      does `calls 1` in each of N pairs of children, which take turns on one CPU
 * subject nests N      does `forks N` in a child
 * subject allocs N     makes the kernel allocate N times
 * subject contends N   waits N times on a kernel mutex
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long watched = 1; /* Not in .bss, part of which the kernel writes as it loads us. */

__attribute__((noinline)) void counted(void)
{
	watched = 1;
}

__attribute__((noinline)) void peek(void)
{
	watched = 2;
}

static void make_calls(long count)
{
	for (long i = 0; i < count; i++) {
		counted();
		peek();
		peek();
	}
}

static pid_t must_fork(void)
{
	const pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	return child;
}

static void reap(int children)
{
	for (int status; children > 0; children--)
		if (wait(&status) < 0 || status)
			errx(1, "a child failed");
}

static void fork_calls(long count)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "sched_setaffinity");
	/* Switches between the children swap their perf contexts, and those from idle do not. */
	for (long i = 0; i < count; i++) {
		for (int child = 1; child <= 2; child++)
			if (must_fork() == 0) {
				usleep(i % 2 ? 100 : 0);
				for (long turn = 0; turn < 1 + (i + child) % 3; turn++)
					sched_yield();
				make_calls(1);
				_exit(0);
			}
		reap(2);
	}
}

static void nest_calls(long count)
{
	if (must_fork() == 0) {
		fork_calls(count);
		_exit(0);
	}
	reap(1);
}

static void await_state(pid_t child, char wanted)
{
	char path[32], state = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", child);
	while (state != wanted) {
		FILE *stat = fopen(path, "re");

		if (!stat || fscanf(stat, "%*s %*s %c", &state) != 1 || state == 'Z')
			errx(1, "a child did not block");
		fclose(stat);
		usleep(200);
	}
}

/* A splice holds the pipe's mutex while it waits for the socket, and FIONREAD needs that mutex. */
static void contend_once(const int sockets[2], const int pipes[2])
{
	int queued;
	pid_t child = must_fork();

	if (child == 0)
		_exit(splice(sockets[0], NULL, pipes[1], NULL, 1, 0) != 1);
	await_state(child, 'S');
	child = must_fork();
	if (child == 0)
		_exit(ioctl(pipes[0], FIONREAD, &queued) < 0);
	await_state(child, 'D');
	if (write(sockets[1], "x", 1) != 1)
		err(1, "write");
	reap(2);
	if (read(pipes[0], &queued, 1) != 1)
		err(1, "read");
}

static void contend(long count)
{
	int sockets[2], pipes[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) < 0 || pipe(pipes) < 0)
		err(1, "cannot make a socket and a pipe");
	for (long i = 0; i < count; i++)
		contend_once(sockets, pipes);
}

int main(int argc, char **argv)
{
	const long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	const char *action = argc == 3 ? argv[1] : "";

	if (strcmp(action, "calls") == 0)
		make_calls(count);
	else if (strcmp(action, "forks") == 0)
		fork_calls(count);
	else if (strcmp(action, "nests") == 0)
		nest_calls(count);
	else if (strcmp(action, "contends") == 0)
		contend(count);
	else if (strcmp(action, "allocs") == 0)
		for (long i = 0; i < count; i++)
			close(eventfd(0, 0));
	else
		errx(2, "usage: subject calls|forks|nests|allocs|contends N");
	return 0;
}
