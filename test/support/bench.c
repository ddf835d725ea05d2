#include "test/support/bench.h"

#include "pmc/base/array.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	MAX_ROUNDS = 1001,
	EXIT_SKIPPED = 77,
};

static struct bench_mount mounts[8];
static bool missed;

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double time_round(const struct bench_job *job)
{
	unsigned calls = job->calls ? job->calls : 1;

	if (job->prepare)
		job->prepare(job->context);

	double start = now_us();

	for (unsigned i = 0; i < calls; i++)
		job->run(job->context);
	return (now_us() - start) / calls;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

double bench_median(double *values, unsigned count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return values[count / 2];
}

static void check_rounds(unsigned rounds)
{
	if (rounds == 0 || rounds > MAX_ROUNDS)
		errx(1, "a benchmark has 1 to %d rounds", MAX_ROUNDS);
}

double bench_time(struct bench_job job, unsigned rounds)
{
	static double times[MAX_ROUNDS];

	check_rounds(rounds);
	for (unsigned round = 0; round < rounds; round++)
		times[round] = time_round(&job);
	return bench_median(times, rounds);
}

static void start_row(const char *work, double figure, const char *unit)
{
	printf("%-44s %10.1f %-3s", work, figure, unit);
}

static void end_row(const char *relation, double target, bool met)
{
	if (relation)
		printf("  target %s %g: %s", relation, target, met ? "met" : "MISSED");
	putchar('\n');
	fflush(stdout);
	missed = missed || !met;
}

static void print_ratio(double ratio, const char *against, double baseline, const char *unit,
			double at_most)
{
	printf("  %.3g times %s (%.1f %s)", ratio, against, baseline, unit);
	if (at_most == BENCH_NO_TARGET)
		end_row(NULL, 0, true);
	else
		end_row("<=", at_most, ratio <= at_most);
}

void bench_ratio(const char *work, double figure, const char *against, double baseline,
		 const char *unit, double at_most)
{
	start_row(work, figure, unit);
	print_ratio(figure / baseline, against, baseline, unit, at_most);
}

void bench_pairs(const char *work, double *figures, const char *against, double *baselines,
		 unsigned rounds, const char *unit, double at_most)
{
	static double ratios[MAX_ROUNDS];

	check_rounds(rounds);
	for (unsigned round = 0; round < rounds; round++)
		ratios[round] = figures[round] / baselines[round];
	start_row(work, bench_median(figures, rounds), unit);
	print_ratio(bench_median(ratios, rounds), against, bench_median(baselines, rounds), unit,
		    at_most);
}

void bench_compare(const char *work, struct bench_job job, struct bench_job against,
		   unsigned rounds, double at_most)
{
	const struct bench_job jobs[] = { job, against };
	static double times[2][MAX_ROUNDS];

	check_rounds(rounds);
	/* The jobs take turns at going first. */
	for (unsigned round = 0; round < rounds; round++)
		for (unsigned i = round; i < round + 2; i++)
			times[i % 2][round] = time_round(&jobs[i % 2]);
	bench_pairs(work, times[0], against.name, times[1], rounds, "us", at_most);
}

void bench_figure(const char *work, double figure, const char *unit)
{
	start_row(work, figure, unit);
	end_row(NULL, 0, true);
}

void bench_at_most(const char *work, double figure, const char *unit, double limit)
{
	start_row(work, figure, unit);
	end_row("<=", limit, figure <= limit);
}

void bench_at_least(const char *work, double figure, const char *unit, double limit)
{
	start_row(work, figure, unit);
	end_row(">=", limit, figure >= limit);
}

int bench_status(void)
{
	return missed;
}

void bench_skip(const char *reason)
{
	printf("skipped: %s\n", reason);
	exit(EXIT_SKIPPED);
}

void bench_unmount(struct bench_mount *mount)
{
	if (!mount->daemon)
		return;
	kill(mount->daemon, SIGTERM);
	waitpid(mount->daemon, NULL, 0);
	rmdir(mount->path);
	mount->daemon = 0;
}

static void unmount_all(void)
{
	for (size_t i = 0; i < ARRAY_LEN(mounts); i++)
		bench_unmount(&mounts[i]);
}

static struct bench_mount *new_mount(void)
{
	static bool registered;

	if (!registered)
		registered = atexit(unmount_all) == 0;
	for (size_t i = 0; i < ARRAY_LEN(mounts); i++) {
		if (mounts[i].daemon)
			continue;
		mounts[i] = (struct bench_mount){ .path = "/tmp/pmcfs-bench.XXXXXX" };
		if (!mkdtemp(mounts[i].path))
			err(1, "mkdtemp");
		return &mounts[i];
	}
	errx(1, "too many mounts");
}

static dev_t device_of(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		err(1, "%s", path);
	return status.st_dev;
}

static _Noreturn void exec_server(const char *program, const char *options, const char *path,
				  int complaints)
{
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(complaints, STDERR_FILENO);
	if (chdir("/") == 0)
		execlp(program, program, "-f", path, options ? "-o" : NULL, options, NULL);
	warn("%s", program);
	_exit(1);
}

struct bench_mount *bench_serve(const char *program, const char *options)
{
	if (geteuid() != 0)
		bench_skip("needs root");

	struct bench_mount *mount = new_mount();
	dev_t unmounted = device_of(mount->path);
	/* Shown only if it does not mount, so that its notices do not bury the figures. */
	const int complaints = memfd_create("complaints", MFD_CLOEXEC);
	char complaint[400] = "";
	pid_t daemon = fork();

	if (daemon < 0)
		err(1, "fork");
	if (daemon == 0)
		exec_server(program, options, mount->path, complaints);
	while (device_of(mount->path) == unmounted) {
		if (waitpid(daemon, NULL, WNOHANG) != 0) {
			rmdir(mount->path);
			errx(1, "%s did not mount: %s", program,
			     pread(complaints, complaint, sizeof(complaint) - 1, 0) > 0
				     ? complaint
				     : "it gave no reason");
		}
		usleep(200);
	}
	close(complaints);
	mount->daemon = daemon;
	if (chdir(mount->path) != 0)
		err(1, "%s", mount->path);
	return mount;
}

struct bench_mount *bench_mount(const char *options)
{
	return bench_serve("pmcfs", options);
}

int bench_open(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

void bench_write(const char *path, const char *format, ...)
{
	int fd = bench_open(path, O_WRONLY);
	va_list arguments;

	va_start(arguments, format);
	int written = vdprintf(fd, format, arguments);
	va_end(arguments);
	if (written < 0 || close(fd) != 0)
		err(1, "writing \"%s\" to %s", format, path);
}

void bench_read(void *path)
{
	static char buffer[128 * 1024];
	int fd = bench_open(path, O_RDONLY);
	ssize_t size;

	while ((size = read(fd, buffer, sizeof(buffer))) > 0)
		;
	if (size < 0)
		err(1, "%s", (const char *)path);
	close(fd);
}

void bench_shell(void *command)
{
	if (system(command) != 0)
		errx(1, "failed: %s", (const char *)command);
}

double bench_process_status(pid_t pid, const char *key)
{
	char line[256];
	size_t length = strlen(key);
	double value = -1;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);

	FILE *status = fopen(line, "re");

	if (!status)
		err(1, "%s", line);
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, key, length) == 0 && line[length] == ':')
			value = strtod(line + length + 1, NULL);
	fclose(status);
	if (value < 0)
		errx(1, "process %d has no %s", pid, key);
	return value;
}

static void remove_scratch(void)
{
	if (chdir("/") == 0) /* the old working directory has been unmounted */
		bench_shell("rm -rf \"$SCRATCH\"");
}

struct bench_mount *bench_mount_beside_perf(void)
{
	char scratch[] = "/tmp/pmcfs-bench.XXXXXX";

	if (system("command -v perf >/dev/null") != 0)
		bench_skip("needs perf");
	struct bench_mount *mount = bench_mount(NULL);
	if (!mkdtemp(scratch))
		err(1, "%s", scratch);
	setenv("SCRATCH", scratch, 1);
	setenv("DEBUGINFOD_URLS", "", 1);
	atexit(remove_scratch);
	return mount;
}
