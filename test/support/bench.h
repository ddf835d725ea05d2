#pragma once

/* For benchmarks. Any failure here ends the program, and the daemons that it started. */

#include <sys/types.h>

/* The target of a figure that is only reported. */
#define BENCH_NO_TARGET 0.0

/* One side of a comparison. A round calls `run` `calls` times (0 is 1), after untimed `prepare`. */
struct bench_job {
	const char *name;
	void (*run)(void *context);
	void *context;
	unsigned calls;
	void (*prepare)(void *context);
};

struct bench_mount {
	char path[32];
	pid_t daemon;
};

/*
 * Times both jobs in each round, and prints each one's median call. The ratio is the median of the
 * rounds' ratios, which a change in the machine's speed between rounds does not move.
 */
void bench_compare(const char *work, struct bench_job job, struct bench_job against,
		   unsigned rounds, double at_most);
/* The median time of one call, in microseconds. */
double bench_time(struct bench_job job, unsigned rounds);
double bench_median(double *values, unsigned count);

/* These print a row for figures measured in some other way. */
void bench_ratio(const char *work, double figure, const char *against, double baseline,
		 const char *unit, double at_most);
/* As bench_compare does, from each round's two figures. Sorts them. */
void bench_pairs(const char *work, double *figures, const char *against, double *baselines,
		 unsigned rounds, const char *unit, double at_most);
void bench_figure(const char *work, double figure, const char *unit);
void bench_at_most(const char *work, double figure, const char *unit, double limit);
void bench_at_least(const char *work, double figure, const char *unit, double limit);
/* What main returns: 1 if a target was missed. */
int bench_status(void);
_Noreturn void bench_skip(const char *reason);

/* Mounts pmcfs with these -o options, or NULL, and enters it. Skips without root. */
struct bench_mount *bench_mount(const char *options);
/* The same, with a directory in $SCRATCH for perf's files. Skips without perf. */
struct bench_mount *bench_mount_beside_perf(void);
/* The same for any server that takes `-f [-o OPTIONS] DIR`. */
struct bench_mount *bench_serve(const char *program, const char *options);
void bench_unmount(struct bench_mount *mount);

int bench_open(const char *path, int flags);
void bench_write(const char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Jobs: read the file at this path to its end; run this command with sh. */
void bench_read(void *path);
void bench_shell(void *command);
/* A number from /proc/PID/status, such as VmRSS in kB. */
double bench_process_status(pid_t pid, const char *key);
