/* A program whose samples have known stacks. It is built without optimisation. */
#include "test/sample/subject.h"
#include "pmc/base/array.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The impostor is the same program with other names. */
#ifndef HEAVY
#define HEAVY heavy
#define LIGHT light
#endif

enum {
	CODE_BYTES = 256,
	THREADS = 4
};

static const char usage[] =
	"usage: subject [-d N] [-n NAME] [-l LIBRARY] [-m N] [-w FILE] ACTION N\n"
	"  -d  the depth of branch's stacks\n"
	"  -m  map N deleted files as code\n"
	"  -w  create FILE, and wait for SIGUSR1 to begin";
static const char *library;
static unsigned branch_depth = 60;

static void HEAVY(uint64_t count)
{
	call_kernel(3 * count);
}

static void LIGHT(uint64_t count)
{
	call_kernel(count);
}

static void split(uint64_t count)
{
	HEAVY(count);
	LIGHT(count);
}

/* A function needs a call in it to get a frame on every architecture. */
static void spin_heavy(uint64_t count)
{
	for (volatile uint64_t i = 0; i < count; i++)
		continue;
	getpid();
}

static void spin_light(uint64_t count)
{
	for (volatile uint64_t i = 0; i < count; i++)
		continue;
	getpid();
}

static void spin(uint64_t count)
{
	spin_heavy(3 * count);
	spin_light(count);
}

/* As `split`, but light() takes its time, so that it gets most of the samples under `freq`. */
static void uneven(uint64_t count)
{
	HEAVY(count);
	while (count--) {
		spin_light(5000);
		LIGHT(1);
	}
}

static void one(uint64_t path, unsigned depth);

static void zero(uint64_t path, unsigned depth)
{
	if (depth)
		(path & 1 ? one : zero)(path >> 1, depth - 1);
	else
		LIGHT(1);
}

static void one(uint64_t path, unsigned depth)
{
	if (depth)
		(path & 1 ? one : zero)(path >> 1, depth - 1);
	else
		LIGHT(1);
}

/* Each call has a different stack, which encodes its number in `depth` binary digits. */
static void branch(uint64_t count)
{
	while (count--)
		zero(count, branch_depth);
}

static void cpp(uint64_t count) __asm__("_ZN4shop6BasketIiE5totalEm");
static void cpp(uint64_t count)
{
	call_kernel(count);
}

static void old_rust(uint64_t count) __asm__("_ZN4shop4till4ring17h0123456789abcdefE");
static void old_rust(uint64_t count)
{
	call_kernel(count);
}

static void new_rust(uint64_t count) __asm__("_RNvNtCs1234_4shop5shelf5stock");
static void new_rust(uint64_t count)
{
	call_kernel(count);
}

static void mangled(uint64_t count)
{
	cpp(count);
	old_rust(count);
	new_rust(count);
}

static void load(uint64_t count)
{
	void *handle = dlopen(library, RTLD_NOW);
	void (*function)(uint64_t) = handle ? dlsym(handle, "in_library") : NULL;

	if (!function)
		errx(1, "%s", dlerror());
	function(count);
}

static char *map_code(void)
{
	char *code = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (code == MAP_FAILED)
		err(1, "cannot map code");
	return code;
}

typedef void generated(uint64_t count);

static generated *compile(char *code, const char *name)
{
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "a");
	if (!map)
		err(1, "%s", path);
	memcpy(code, (const void *)LIGHT, CODE_BYTES);
	__builtin___clear_cache(code, code + CODE_BYTES);
	fprintf(map, "%lx %x %s\n", (unsigned long)code, CODE_BYTES, name);
	fclose(map);
	return (generated *)code;
}

static void jit(uint64_t count)
{
	compile(map_code(), "JS:hot <loop>; app.js:1")(count);
}

static void jit_fork(uint64_t count)
{
	char *code = map_code();
	generated *inherited = compile(code, "inherited");

	if (fork() == 0) {
		inherited(count);
		compile(code + CODE_BYTES, "childs")(count);
		return;
	}
	wait(NULL);
	compile(code + CODE_BYTES, "parents");
}

/* Stops once it has mapped its code, and again after running it. */
static void jit_moved(uint64_t count)
{
	char *code = map_code();

	raise(SIGSTOP);
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("none", "/tmp", "tmpfs", 0, NULL) < 0 || setuid(54321) < 0)
		err(1, "cannot move");
	compile(code, "moved")(count);
	raise(SIGSTOP);
}

static char *map_code_file(const char *name, char *address, size_t pages)
{
	const size_t page = (size_t)getpagesize();
	const int fd = open(name, O_RDWR | O_CREAT, 0600);

	for (size_t i = 0; i < pages; i++)
		if (pwrite(fd, (const void *)LIGHT, CODE_BYTES, (off_t)(i * page)) < 0)
			err(1, "%s", name);
	address = mmap(address, pages * page, PROT_READ | PROT_EXEC,
		       MAP_PRIVATE | (address ? MAP_FIXED : 0), fd, 0);
	if (address == MAP_FAILED)
		err(1, "%s", name);
	close(fd);
	return address;
}

/* Runs code in ./over, which covers the middle of ./under, and on each side of it, by turns. */
static void overlay(uint64_t count)
{
	const size_t page = (size_t)getpagesize();
	char *under = map_code_file("under", NULL, 3);
	char *over = map_code_file("over", under + page, 1);
	char *const turns[] = { over, under, over, over + page, over };

	for (size_t i = 0; i < ARRAY_LEN(turns); i++)
		((void (*)(uint64_t))turns[i])(count);
}

static void flood(uint64_t count)
{
	while (count--)
		munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

/* As `flood`, but slowly enough that no record is lost, and with a call at the end. */
static void churn(uint64_t count)
{
	for (uint64_t done = 0; done < count; done += 100) {
		flood(100);
		usleep(2000);
	}
	LIGHT(1);
}

/* Stays in the vDSO for so many milliseconds. */
static void read_clock(uint64_t count)
{
	const clock_t end = clock() + (clock_t)count * (CLOCKS_PER_SEC / 1000);
	struct timespec now;

	while (clock() < end)
		for (int i = 0; i < 10000; i++) {
			clock_getres(CLOCK_MONOTONIC, &now);
			clock_gettime(CLOCK_MONOTONIC, &now);
			time(NULL);
		}
}

static void rename_often(uint64_t count)
{
	char name[16];

	while (count--) {
		snprintf(name, sizeof(name), "%u", (unsigned)count);
		prctl(PR_SET_NAME, name);
		LIGHT(1);
	}
}

static void map_files(uint64_t count)
{
	while (count--) {
		const int fd = open("/tmp", O_TMPFILE | O_RDWR, 0600);

		if (mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			err(1, "cannot map a file");
		close(fd);
	}
}

static volatile uint64_t handler_count;

static void handler(int signal)
{
	(void)signal;
	LIGHT(handler_count);
	handler_count = 0;
}

static void signalled(uint64_t count)
{
	handler_count = count;
	signal(SIGUSR2, handler);
	raise(SIGUSR2);
}

/* The signal interrupts this function itself, since the C library may keep no frame pointers. */
static void on_other_stack(uint64_t count)
{
	static char stack[64 << 10];
	const struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };

	handler_count = count;
	if (sigaltstack(&(stack_t){ stack, .ss_size = sizeof(stack) }, NULL) < 0 ||
	    sigaction(SIGVTALRM, &action, NULL) < 0 ||
	    setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 10000 }, NULL) < 0)
		err(1, "cannot set up a signal");
	while (handler_count)
		continue;
}

static void *in_thread(void *count)
{
	LIGHT(*(uint64_t *)count);
	return NULL;
}

static void threaded(uint64_t count)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, in_thread, &count) != 0)
		errx(1, "cannot start a thread");
	pthread_join(thread, NULL);
}

/* An array that is both aligned and of variable length makes GCC use a DWARF expression. */
static void realigned(uint64_t count)
{
	_Alignas(64) volatile char aligned[64];
	volatile char variable[count % 64 + 1];

	aligned[0] = variable[0] = 0;
	LIGHT(count + (uint64_t)aligned[0]);
}

static void bulky(uint64_t count)
{
	volatile char array[28 << 10];

	for (size_t i = 0; i < sizeof(array); i += 1024)
		array[i] = 0;
	LIGHT(count);
}

/* Has "TOPSECRT" in place of its return address for a while. */
static void secretive(uint64_t count)
{
	volatile uint64_t *record = __builtin_frame_address(0);
	const uint64_t return_address = record[1];

	record[1] = 0x5452434553504f54;
	LIGHT(count);
	record[1] = return_address;
}

static void *read_shared_file(void *count)
{
	static char buffer[THREADS][1 << 16];
	static _Atomic unsigned readers;
	char *own = buffer[readers++];

	for (uint64_t i = 0; i < *(uint64_t *)count; i++)
		if (read(STDIN_FILENO, own, sizeof(*buffer)) <= 0)
			lseek(STDIN_FILENO, 0, SEEK_SET);
	return NULL;
}

/* Threads that share a file contend for the kernel's f_pos_lock mutex. */
static void contend(uint64_t count)
{
	pthread_t threads[THREADS];

	if (!freopen("/proc/self/exe", "r", stdin))
		err(1, "cannot read itself");
	for (size_t i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, read_shared_file, &count) != 0)
			errx(1, "cannot start a thread");
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void await_signal(const char *ready_file)
{
	sigset_t go;
	int signal;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	if (close(creat(ready_file, 0644)) < 0)
		err(1, "%s", ready_file);
	sigwait(&go, &signal);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(uint64_t count);
	} actions[] = { { "split", split },
			{ "spin", spin },
			{ "mangled", mangled },
			{ "load", load },
			{ "jit", jit },
			{ "flood", flood },
			{ "contend", contend },
			{ "rename", rename_often },
			{ "overlay", overlay },
			{ "uneven", uneven },
			{ "branch", branch },
			{ "signal", signalled },
			{ "thread", threaded },
			{ "realign", realigned },
			{ "secret", secretive },
			{ "bulky", bulky },
			{ "churn", churn },
			{ "clock", read_clock },
			{ "altstack", on_other_stack },
			{ "jit-fork", jit_fork },
			{ "jit-moved", jit_moved } };
	const char *ready_file = NULL;

	for (int option; (option = getopt(argc, argv, "d:n:l:m:w:")) != -1;)
		if (option == 'n')
			prctl(PR_SET_NAME, optarg);
		else if (option == 'd')
			branch_depth = (unsigned)strtoul(optarg, NULL, 10);
		else if (option == 'l')
			library = optarg;
		else if (option == 'm')
			map_files(strtoull(optarg, NULL, 10));
		else if (option == 'w')
			ready_file = optarg;
	for (size_t i = 0; optind + 2 == argc && i < ARRAY_LEN(actions); i++) {
		if (strcmp(argv[optind], actions[i].name) != 0)
			continue;
		if (ready_file)
			await_signal(ready_file);
		actions[i].run(strtoull(argv[optind + 1], NULL, 10));
		return 0;
	}
	errx(2, "%s", usage);
}
