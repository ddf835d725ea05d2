/* The daemon's CPU time for metrics, configurations, labels and tables, at ten times the size. */
#include "pmc/base/array.h"
#include "test/support/bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_GROWTH 15 /* n log n is 13 at these sizes, and n squared 100 */

enum {
	ROUNDS = 21,
	/* Ten times the work, and a fifth more for caches and noise. */
	MAX_STEPS = 5,
};

/* Rare, since a thousand counters of a common event would make it cost a thousandfold. */
#define EVENTS "major-faults,alignment-faults"

static char drop_ins[] = "/tmp/pmcfs-bench.XXXXXX";

/* A step reads a file, or is a reload: "load" the first, and "reload" one that changes nothing. */
struct load {
	const char *name;
	unsigned size; /* the usual one */
	const char *first_line;
	const char *line; /* is repeated, with its number for %1$u; NULL makes keys instead */
	unsigned lines_per_file;
	const char *steps[MAX_STEPS];
};

static const struct load loads[] = {
	{ "metrics",
	  25,
	  "bank/b mkdir; cpus 0; set " EVENTS "; enable",
	  "bank/b metric m%1$u = (ctr00 + %1$u) / (ctr01 + major\\-faults + 1)",
	  1000,
	  { "load", "reload", "bank/b/stat", "bank/b/report", "metrics.prom" } },
	{ "drop-ins",
	  100,
	  "",
	  "bank/b%1$u mkdir; cpus 0; set " EVENTS "; name n%1$u; label a=%1$u",
	  1,
	  { "load", "reload", "stat.json", "stat.csv", "metrics.prom" } },
	{ "lines",
	  1000,
	  "bank/b mkdir; cpus 0; set " EVENTS,
	  "bank/b alarm %1$u",
	  10000,
	  { "load", "reload" } },
	{ "lines for an absent GPU",
	  1000,
	  "",
	  "gpu0099 alarm %1$u",
	  10000,
	  { "load", "reload", "ctl" } },
	{ "labels",
	  12,
	  "bank/b mkdir; cpus 0; set " EVENTS "; enable",
	  "bank/b label k%1$u=v",
	  1000,
	  { "load", "reload", "metrics.prom" } },
	{ "keys",
	  1600,
	  "bank/b mkdir; cpus all; set syscalls:sys_enter_getpgid; by .pid; enable",
	  NULL,
	  0,
	  { "bank/b/top", "bank/b/top.json", "bank/b/top.csv", "bank/b/report", "metrics.prom" } },
};

static const char *drop_in(unsigned number)
{
	static char path[64];

	snprintf(path, sizeof(path), "%s/%05u.conf", drop_ins, number);
	return path;
}

static FILE *open_drop_in(unsigned number)
{
	FILE *file = fopen(drop_in(number), "we");

	if (!file)
		err(1, "%s", drop_in(number));
	return file;
}

static void configure(const struct load *load, unsigned size)
{
	FILE *file = open_drop_in(0);

	fprintf(file, "%s\n", load->first_line);
	for (unsigned i = 1; load->line && i <= size; i++) {
		if (i % load->lines_per_file == 0) {
			fclose(file);
			file = open_drop_in(i);
		}
		fprintf(file, load->line, i);
		fputc('\n', file);
	}
	fclose(file);
}

static double cpu_time_us(const struct bench_mount *mount)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(mount->daemon, &clock) != 0 || clock_gettime(clock, &used) < 0)
		errx(1, "the daemon has gone");
	return (double)used.tv_sec * 1e6 + (double)used.tv_nsec / 1e3;
}

static void run_round(const struct load *load, unsigned size, double figures[][ROUNDS], int round)
{
	char text[64];

	snprintf(text, sizeof(text), "config=%s", drop_ins);
	struct bench_mount *mount = bench_mount(text);
	configure(load, size);
	if (!load->line) {
		bench_write("ctl", "reload\n");
		for (unsigned i = 1; i <= size; i++)
			syscall(SYS_getpgid, -(long)i);
	}
	for (size_t i = 0; i < MAX_STEPS && load->steps[i]; i++) {
		const double start = cpu_time_us(mount);

		if (strstr(load->steps[i], "load"))
			bench_write("ctl", "reload\n");
		else
			bench_read((void *)load->steps[i]);
		figures[i][round] = cpu_time_us(mount) - start;
	}
	bench_unmount(mount);
	for (unsigned i = 0; i <= size; i++)
		unlink(drop_in(i));
}

static void measure(const struct load *load)
{
	double few[MAX_STEPS][ROUNDS], many[MAX_STEPS][ROUNDS];
	char work[64], against[16];

	for (int round = 0; round < ROUNDS; round++) {
		run_round(load, load->size, few, round);
		run_round(load, 10 * load->size, many, round);
	}
	snprintf(against, sizeof(against), "%u", load->size);
	for (size_t i = 0; i < MAX_STEPS && load->steps[i]; i++) {
		snprintf(work, sizeof(work), "%u %s: %s", 10 * load->size, load->name,
			 basename(load->steps[i]));
		bench_ratio(work, bench_median(many[i], ROUNDS), against,
			    bench_median(few[i], ROUNDS), "us", MAX_GROWTH);
	}
}

static void remove_directory(void)
{
	rmdir(drop_ins);
}

int main(int argc, char **argv)
{
	if (!mkdtemp(drop_ins))
		err(1, "%s", drop_ins);
	atexit(remove_directory);
	for (const struct load *load = loads; load < loads + ARRAY_LEN(loads); load++) {
		if (argc > 1 && strcmp(argv[1], load->name) != 0)
			continue;
		if (load->line || access("/sys/kernel/btf/vmlinux", R_OK) == 0)
			measure(load);
		else
			puts("keys skipped: needs a kernel with BTF");
	}
	return bench_status();
}
