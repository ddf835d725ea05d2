/* A program with known keys. It does what its arguments say, in order. */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void call_getsid(long times)
{
	for (long i = 0; i < times; i++)
		syscall(SYS_getsid, 0);
}

static void do_getsid(const char *times)
{
	call_getsid(atol(times));
}

static void do_name(const char *name)
{
	prctl(PR_SET_NAME, name);
}

static void do_uid(const char *uid)
{
	if (setuid((uid_t)atol(uid)) < 0)
		err(1, "setuid");
}

static void do_cgroup(const char *directory)
{
	const int fd = openat(open(directory, O_PATH), "cgroup.procs", O_WRONLY);

	if (write(fd, "0", 1) < 0)
		err(1, "%s", directory);
}

static void do_open(const char *path)
{
	close((int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY));
}

/* The path is in a page that this process has not touched. */
static void do_open_cold(const char *path)
{
	const int fd = memfd_create("path", 0);

	if (write(fd, path, strlen(path) + 1) < 0)
		err(1, "write");
	do_open(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0));
}

/* A negative size is a write that fails. */
static void do_pwrite(const char *size)
{
	static char bytes[1 << 16];
	const int fd = open("/dev/null", O_WRONLY);

	if (pwrite(*size == '-' ? -1 : fd, bytes, (size_t)labs(atol(size)), 0) < 0 && *size != '-')
		err(1, "pwrite");
}

/* Calls getpgid once with each of -1 to -N. */
static void do_distinct(const char *count)
{
	for (long i = atol(count); i > 0; i--)
		syscall(SYS_getpgid, -i);
}

/* A child calls getsid that many times. With a pid, it gets that one. */
static pid_t run_child(pid_t pid, long times)
{
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = pid ? (uintptr_t)&pid : 0,
				   .set_tid_size = pid != 0 };
	const pid_t child = (pid_t)syscall(SYS_clone3, &args, sizeof(args));

	if (child < 0)
		err(1, "clone3");
	if (child == 0) {
		call_getsid(times);
		_exit(0);
	}
	waitpid(child, NULL, 0);
	return child;
}

static void do_reuse(const char *times)
{
	printf("%d\n", run_child(run_child(0, atol(times)), 2 * atol(times)));
}

/* Each thread calls getsid once, and exits. */
static void *call_once(void *unused)
{
	call_getsid(1);
	return unused;
}

static void do_threads(const char *count)
{
	for (long i = atol(count); i > 0; i--) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, call_once, NULL) || pthread_join(thread, NULL))
			errx(1, "cannot run a thread");
	}
}

static void *exec_self(void *times)
{
	call_getsid(1);
	execl(program_invocation_name, "subject", "getsid", times, NULL);
	err(1, "exec");
}

/* A second thread calls getsid once, and then execs this program to call it that many times. */
static void do_thread_exec(const char *times)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, exec_self, strdup(times)) || pthread_join(thread, NULL))
		errx(1, "cannot run a thread");
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The C library keeps no frame pointers, which hides its caller but not the caller of that. */
static void nap(useconds_t us)
{
	usleep(us);
}

/* Prints the nanoseconds that it took. */
static void do_sleep(const char *ms)
{
	const uint64_t start_ns = now_ns();

	nap((useconds_t)atol(ms) * 1000);
	printf("%ju\n", (uintmax_t)(now_ns() - start_ns));
}

static void do_naps(const char *count)
{
	prctl(PR_SET_TIMERSLACK, 1);
	for (long i = atol(count); i > 0; i--)
		nap(50);
}

/* Spins, and then prints the kernel's own total of this task's run-queue waits. */
static void do_spin(const char *ms)
{
	char times[128] = "";

	for (const uint64_t end_ns = now_ns() + (uint64_t)atol(ms) * 1000000; now_ns() < end_ns;)
		;
	if (read(open("/proc/self/schedstat", O_RDONLY), times, sizeof(times) - 1) > 0)
		printf("%ld\n", atol(strchr(times, ' ')));
}

static const struct action {
	const char *name;
	void (*run)(const char *argument);
} actions[] = {
	{ "getsid", do_getsid },
	{ "name", do_name },
	{ "uid", do_uid },
	{ "cgroup", do_cgroup },
	{ "open", do_open },
	{ "open-cold", do_open_cold },
	{ "pwrite", do_pwrite },
	{ "reuse", do_reuse },
	{ "distinct", do_distinct },
	{ "threads", do_threads },
	{ "sleep", do_sleep },
	{ "naps", do_naps },
	{ "spin", do_spin },
	{ "thread-exec", do_thread_exec },
	{ NULL, NULL },
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i += 2) {
		const struct action *action = actions;

		while (action->name && strcmp(action->name, argv[i]) != 0)
			action++;
		if (!action->name || i + 1 == argc)
			errx(2, "usage: subject [ACTION ARGUMENT]...");
		action->run(argv[i + 1]);
	}
	return 0;
}
