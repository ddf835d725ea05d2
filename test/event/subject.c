/*
 * subject calls N      calls counted() N times and peek() 2N times, and writes `watched` 3N times
 * subject forks N      does that in each of two children
 * subject allocs N     makes the kernel allocate N times
 * subject contends N   waits N times on a kernel mutex
 */
#include <err.h>
#include <fcntl.h>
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

static void reap_two(void)
{
	int first, second;

	if (wait(&first) < 0 || wait(&second) < 0 || first || second)
		errx(1, "a child failed");
}

static void fork_calls(long count)
{
	for (int i = 0; i < 2; i++)
		if (must_fork() == 0) {
			make_calls(count);
			_exit(0);
		}
	reap_two();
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
	reap_two();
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
	else if (strcmp(action, "contends") == 0)
		contend(count);
	else if (strcmp(action, "allocs") == 0)
		for (long i = 0; i < count; i++)
			close(eventfd(0, 0));
	else
		errx(2, "usage: subject calls|forks|allocs|contends N");
	return 0;
}
