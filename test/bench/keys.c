/* What `by` costs, against perf stat --for-each-cgroup and bpftrace. */
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/text.h"
#include "pmc/target/cgroup.h"
#include "test/bench/counter.h"
#include "test/support/bench.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define EVENTS "context-switches,page-faults,cpu-migrations,task-clock"

enum {
	ROUNDS = 5,
	HIT_ROUNDS = 15,
	TOP_ROUNDS = 21,
	BURSTS = 15,
	CALLS = 2000,
	FEW_CGROUPS = 300,
	MANY_CGROUPS = 3000,
};

static struct bench_mount *mount;
static const char *root;
static char parent[64], home[MAX_CGROUP_PATH];
static pid_t owner, echoer;
static int there[2], back[2];

static const char *cgroup_file(int index, const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%d%s", root, parent, index, file);
	return path;
}

static void find_home(void)
{
	char lines[4096];
	const char *line;

	if (file_read(lines, sizeof(lines), "/proc/self/cgroup") < 0 ||
	    !(line = strstr(lines, "0::/")))
		errx(1, "this process has no cgroup");
	snprintf(home, sizeof(home), "%.*s", (int)strcspn(line + 4, "\n"), line + 4);
}

static void remove_cgroups(void)
{
	char path[PATH_MAX];

	if (getpid() != owner)
		return;
	if (echoer > 0 && kill(echoer, SIGKILL) == 0)
		waitpid(echoer, NULL, 0);
	snprintf(path, sizeof(path), "%s/%s/cgroup.procs", root, home);
	bench_write(path, "0\n");
	for (int i = 0; i < MANY_CGROUPS; i++)
		rmdir(cgroup_file(i, ""));
	snprintf(path, sizeof(path), "%s/%s", root, parent);
	rmdir(path);
}

/* The CPU time of a call in ns, which leaves out other work on the machine. */
static double cost_of(void (*call)(void))
{
	double costs[BURSTS];

	for (int burst = 0; burst < BURSTS; burst++) {
		struct timespec before, after;

		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
		for (int i = 0; i < CALLS; i++)
			call();
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
		costs[burst] = ((double)(after.tv_sec - before.tv_sec) * 1e9 +
				(double)(after.tv_nsec - before.tv_nsec)) /
			       CALLS;
	}
	return bench_median(costs, BURSTS);
}

/* The daemon's CPU time for a job, in ms. */
static double daemon_cost_of(void (*job)(void *context), void *context)
{
	struct timespec before, after;
	clockid_t clock;

	if (clock_getcpuclockid(mount->daemon, &clock) != 0)
		errx(1, "the daemon has no clock");
	clock_gettime(clock, &before);
	job(context);
	clock_gettime(clock, &after);
	return (double)(after.tv_sec - before.tv_sec) * 1e3 +
	       (double)(after.tv_nsec - before.tv_nsec) / 1e6;
}

static size_t count_paths(const char *format)
{
	char pattern[64];
	glob_t found = { 0 };

	snprintf(pattern, sizeof(pattern), format, mount->daemon);
	glob(pattern, 0, NULL, &found);
	const size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

/* The programs are detached after the write has returned. */
static void clear_bank(size_t descriptors)
{
	bench_write("all/ctl", "clear\n");
	for (int tries = 0; tries < 500 && count_paths("/proc/%d/fd/*") > descriptors; tries++)
		usleep(10000);
}

/* Starts a tool that runs `cat`, and returns once that echoes. Closing `*input` ends it. */
static pid_t start_tool(const char *const *arguments, int *input)
{
	int in[2], out[2];
	char byte = 0;

	if (pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0)
		err(1, "pipe");
	const pid_t pid = fork();
	if (pid == 0) {
		dup2(in[0], 0);
		dup2(out[1], 1);
		dup2(open("/dev/null", O_WRONLY), 2);
		signal(SIGPIPE, SIG_IGN);
		execvp(arguments[0], (char *const *)arguments);
		_exit(127);
	}
	close(out[1]);
	if (write(in[1], "\1", 1) != 1)
		err(1, "write");
	while (byte != 1)
		if (read(out[0], &byte, 1) != 1)
			errx(1, "%s did not start", arguments[0]);
	close(in[0]);
	close(out[0]);
	*input = in[1];
	return pid;
}

static double cost_under_tool(void (*call)(void), const char *const *arguments)
{
	int input;
	const pid_t pid = start_tool(arguments, &input);
	const double cost = cost_of(call);

	close(input);
	waitpid(pid, NULL, 0);
	return cost;
}

/* Each side of a round trip has one context switch in its CPU time. */
static void round_trip(void)
{
	char byte = 0;

	if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
		err(1, "pipe");
}

static void start_echoer(void)
{
	char byte;

	if (pipe2(there, O_CLOEXEC) < 0 || pipe2(back, O_CLOEXEC) < 0 || (echoer = fork()) < 0)
		err(1, "cannot start a process");
	if (echoer > 0)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
	_exit(0);
}

/* Gives that many cgroups a row, and leaves the echoer in the last. */
static void visit_cgroups(int from, int until)
{
	for (int i = from; i < until; i++) {
		mkdir(cgroup_file(i, ""), 0755);
		bench_write(cgroup_file(i, "/cgroup.procs"), "%d\n", echoer);
		round_trip();
	}
}

static void compare_switches(size_t descriptors)
{
	double few[ROUNDS], many[ROUNDS], perf[ROUNDS];
	struct text list = { 0 };

	start_echoer();
	visit_cgroups(0, FEW_CGROUPS);
	bench_write(cgroup_file(1, "/cgroup.procs"), "0\n");
	for (int i = 0; i < FEW_CGROUPS; i++)
		text_printf(&list, "%s%s/%d", i ? "," : "", parent, i);
	for (int round = 0; round < ROUNDS; round++) {
		const double bare = cost_of(round_trip);

		perf[round] =
			cost_under_tool(round_trip,
					(const char *[]){ "perf", "stat", "-a", "-o", "/dev/null",
							  "-e", EVENTS, "--for-each-cgroup",
							  list.data, "cat", NULL }) -
			bare;
		bench_write("all/ctl", "set " EVENTS "; by cgroup; enable\n");
		visit_cgroups(0, FEW_CGROUPS);
		few[round] = cost_of(round_trip) - bare;
		visit_cgroups(FEW_CGROUPS, MANY_CGROUPS);
		many[round] = cost_of(round_trip) - bare;
		visit_cgroups(0, 1);
		clear_bank(descriptors);
	}
	bench_ratio("added to a switch, 300 cgroups", bench_median(few, ROUNDS), "perf stat",
		    bench_median(perf, ROUNDS), "ns", 0.4);
	bench_ratio("added to a switch, 3,000 cgroups", bench_median(many, ROUNDS),
		    "perf stat with 300", bench_median(perf, ROUNDS), "ns", 0.4);
	text_free(&list);
}

static void call_getsid(void)
{
	syscall(SYS_getsid, 0);
}

static void call_access(void)
{
	syscall(SYS_faccessat, -1, "some/relative/path", 0);
}

static void compare_hits(const char *work, void (*call)(void), const char *line,
			 const char *program, size_t descriptors)
{
	double ours[HIT_ROUNDS], theirs[HIT_ROUNDS];

	for (int round = 0; round < HIT_ROUNDS; round++) {
		const double bare = cost_of(call);

		theirs[round] = cost_under_tool(call, (const char *[]){ "bpftrace", "-e", program,
									"-c", "/bin/cat", NULL }) -
				bare;
		bench_write("all/ctl", "%s; enable\n", line);
		ours[round] = cost_of(call) - bare;
		clear_bank(descriptors);
	}
	bench_pairs(work, ours, "bpftrace", theirs, HIT_ROUNDS, "ns", 1);
}

static void ask_pmcfs(void *unused)
{
	(void)unused;
	bench_write("all/ctl", "set syscalls:sys_enter_openat; by comm,.filename; enable\n");
	bench_read("all/top");
}

static void ask_bpftrace(void *runs)
{
	++*(int *)runs;
	bench_shell("bpftrace -c /bin/true -e 't:syscalls:sys_enter_openat "
		    "{ @[comm, str(args->filename)] = count() }' >/dev/null 2>&1");
}

static void forget_answer(void *descriptors)
{
	clear_bank(*(size_t *)descriptors);
}

static void compare_first_answer(size_t descriptors)
{
	struct rusage children;
	int bpftrace_runs = 0;

	bench_compare(
		"from the command to the first answer",
		(struct bench_job){ "pmcfs", ask_pmcfs, &descriptors, .prepare = forget_answer },
		(struct bench_job){ "bpftrace", ask_bpftrace, .context = &bpftrace_runs }, ROUNDS,
		0.2);
	getrusage(RUSAGE_CHILDREN, &children);
	bench_ratio("peak memory for that", bench_process_status(mount->daemon, "VmHWM") / 1024,
		    "bpftrace", (double)children.ru_maxrss / 1024, "MB", 0.2);
	clear_bank(descriptors);
	const double theirs_ms =
		(double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1e3 +
		(double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e3;
	bench_ratio("CPU time for that", daemon_cost_of(ask_pmcfs, NULL), "bpftrace",
		    theirs_ms / bpftrace_runs, "ms", BENCH_NO_TARGET);
	clear_bank(descriptors);
}

static double count_wakeups(void)
{
	char pattern[64];
	glob_t threads;
	double total = 0;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", mount->daemon);
	glob(pattern, 0, NULL, &threads);
	for (size_t i = 0; i < threads.gl_pathc; i++)
		total += bench_process_status(atoi(strrchr(threads.gl_pathv[i], '/') + 1),
					      "voluntary_ctxt_switches");
	globfree(&threads);
	return total;
}

static void compare_sizes(void)
{
	static const char *const banks[] = { "bank/10000", "bank/1000" };
	double large[TOP_ROUNDS], small[TOP_ROUNDS];

	for (size_t i = 0; i < ARRAY_LEN(banks); i++) {
		char ctl[32];

		mkdir(banks[i], 0755);
		snprintf(ctl, sizeof(ctl), "%s/ctl", banks[i]);
		bench_write(ctl, "pid self; set syscalls:sys_enter_getpgid; by pid,.pid; enable\n");
		for (int key = atoi(banks[i] + strlen("bank/")); key > 0; key--)
			syscall(SYS_getpgid, -key);
		bench_write(ctl, "disable\n");
	}
	for (int round = 0; round < TOP_ROUNDS; round++) {
		large[round] = daemon_cost_of(bench_read, "bank/10000/top");
		small[round] = daemon_cost_of(bench_read, "bank/1000/top");
	}
	bench_ratio("CPU time of top with 10,000 keys", bench_median(large, TOP_ROUNDS),
		    "1,000 keys", bench_median(small, TOP_ROUNDS), "ms", 12);

	/* A process bank would wake the daemon for the forks of other processes. */
	for (size_t i = 0; i < ARRAY_LEN(banks); i++)
		rmdir(banks[i]);
	bench_write("all/ctl", "set " EVENTS ",runqueue-wait; by pid; enable\n");
	sleep(2);
	const double before = count_wakeups();
	sleep(3);
	bench_at_most("wake-ups in 3 idle seconds", count_wakeups() - before, "", 0);
}

int main(void)
{
	char path[PATH_MAX];
	struct rlimit files;

	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0 ||
	    !(root = cgroup_root(&(struct error){ 0 })) ||
	    system("command -v bpftrace >/dev/null && command -v perf >/dev/null") != 0)
		bench_skip("needs BTF, cgroup v2, bpftrace and perf");
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	mount = bench_mount(NULL);
	bench_read("all/stat");
	const size_t descriptors = count_paths("/proc/%d/fd/*") + 4;

	compare_first_answer(descriptors);
	run_on(0);
	compare_hits("added to a hit, by comm", call_getsid,
		     "set syscalls:sys_enter_getsid; by comm",
		     "t:syscalls:sys_enter_getsid { @[comm] = count() }", descriptors);
	compare_hits("by comm and a number", call_getsid,
		     "set syscalls:sys_enter_getsid; by comm,.pid",
		     "t:syscalls:sys_enter_getsid { @[comm, args->pid] = count() }", descriptors);
	compare_hits("by comm and a string", call_access,
		     "set syscalls:sys_enter_faccessat; by comm,.filename",
		     "t:syscalls:sys_enter_faccessat { @[comm, str(args->filename)] = count() }",
		     descriptors);

	owner = getpid();
	snprintf(parent, sizeof(parent), "pmcfs-bench-%d", owner);
	snprintf(path, sizeof(path), "%s/%s", root, parent);
	if (mkdir(path, 0755) < 0)
		err(1, "%s", path);
	find_home();
	atexit(remove_cgroups);
	compare_switches(descriptors);
	compare_sizes();
	bench_unmount(mount);
	return bench_status();
}
