/* System calls that tests need and a shell cannot make; see `usage`. */
#include "pmc/base/array.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
	"usage: client pread OFFSET      print what standard input holds there, or the errno\n"
	"       client poll MILLISECONDS print whether standard input is ready or idle\n"
	"       client send TEXT         write to standard input's file; print any errno\n"
	"       client thread TEXT       the same from a second thread; then call getpgid once\n"
	"       client confine COMMAND   run it under a seccomp filter against perf_event_open\n"
	"       client undumpable FILE   give up being dumpable, create FILE and wait\n"
	"       client swarm FILE        create FILE and fork until SIGUSR1; then each process\n"
	"                                calls getpgid once, and their number is printed\n";

enum {
	SWARM_PARENTS = 4,
	SWARM_CHILDREN_EACH = 100,
	SWARM_PAUSE_US = 2000,
};

static int outcome(ssize_t result)
{
	if (result < 0)
		puts(strerrorname_np(errno));
	return result < 0;
}

static void announce(const char *path)
{
	if (close(creat(path, 0644)) != 0)
		err(1, "%s", path);
}

static int read_at(char **arguments)
{
	static char text[1 << 16];
	const ssize_t size =
		pread(STDIN_FILENO, text, sizeof(text), strtol(arguments[0], NULL, 10));

	return outcome(size < 0 ? size : write(STDOUT_FILENO, text, (size_t)size));
}

static int poll_input(char **arguments)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

	if (poll(&input, 1, (int)strtol(arguments[0], NULL, 10)) < 0)
		err(1, "poll");
	puts(input.revents & POLLIN ? "ready" : "idle");
	return 0;
}

static int send_text(char **arguments)
{
	return outcome(write(STDIN_FILENO, arguments[0], strlen(arguments[0])));
}

static void *send_or_exit(void *arguments)
{
	if (send_text(arguments) != 0)
		exit(1);
	return NULL;
}

static int send_from_thread(char **arguments)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, send_or_exit, arguments);
	if (errno)
		err(1, "pthread_create");
	pthread_join(thread, NULL);
	return outcome(getpgid(0));
}

static int confine(char **arguments)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { .len = ARRAY_LEN(rules), .filter = rules };

	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
		err(1, "seccomp");
	execvp(arguments[0], arguments);
	err(1, "%s", arguments[0]);
}

static int stay_undumpable(char **arguments)
{
	if (prctl(PR_SET_DUMPABLE, 0) != 0)
		err(1, "prctl");
	announce(arguments[0]);
	return pause();
}

/* Every member of the swarm waits for the end of this pipe. */
static int gate[2];
static atomic_uint *members;

static pid_t fork_member(void)
{
	const pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child == 0)
		close(gate[1]);
	return child;
}

static void call_after_gate(void)
{
	poll(&(struct pollfd){ .fd = gate[0] }, 1, -1);
	if (getpgid(0) >= 0)
		++*members;
	while (wait(NULL) > 0)
		continue;
}

static void fork_children(void)
{
	const struct timespec pause = { .tv_nsec = SWARM_PAUSE_US * 1000L };
	struct pollfd end = { .fd = gate[0] };

	gate[1] = -1;
	for (int i = 0; i < SWARM_CHILDREN_EACH && ppoll(&end, 1, &pause, NULL) == 0; i++)
		if (fork_member() == 0)
			break;
	call_after_gate();
	_exit(0);
}

static int swarm(char **arguments)
{
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	members = mmap(NULL, sizeof(*members), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	if (members == MAP_FAILED || pipe(gate) != 0)
		err(1, "swarm");
	for (int i = 0; i < SWARM_PARENTS; i++)
		if (fork_member() == 0)
			fork_children();
	announce(arguments[0]);
	sigwait(&go, &(int){ 0 });
	close(gate[1]);
	call_after_gate();
	printf("%u\n", *members);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(char **arguments);
	} jobs[] = {
		{ "pread", read_at },	{ "poll", poll_input },
		{ "send", send_text },	{ "thread", send_from_thread },
		{ "confine", confine }, { "undumpable", stay_undumpable },
		{ "swarm", swarm },
	};

	for (size_t i = 0; argc > 2 && i < ARRAY_LEN(jobs); i++)
		if (strcmp(argv[1], jobs[i].name) == 0)
			return jobs[i].run(argv + 2);
	fputs(usage, stderr);
	return 2;
}
