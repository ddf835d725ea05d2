/*
 * random_lines BANK pid|cpus|CGROUP SEED: writes random lines to a mounted bank, while a workload
 * that knows its own count rests or runs. Each count must be true or doubted. A doubted one
 * may be too high only by the one event that each handover can split between two counters.
 */
#include "pmc/base/array.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EVENT "syscalls:sys_enter_getsid"

enum {
	STEPS = 150,
	SLOTS = 3,
	BURST = 200
};

enum pace {
	REST,
	BURSTS,
	FLAT_OUT,
	THREADS,
	THREAD_CHURN,
	CHILDREN,
	PACES
};

static struct {
	atomic_int wanted, present; /* paces */
	atomic_ullong begun, done;  /* calls */
} * shared;

/* The calls that a slot must have counted, and that it may have. */
static struct model {
	bool enabled;
	bool disturbed;	       /* since the last reset, a line came while the workload ran */
	bool attached_running; /* its latest attach did, and so may miss tasks after a reset too */
	uint64_t least, most;
	unsigned handovers; /* while the workload ran */
} models[SLOTS];

enum effect {
	NONE,
	ATTACH,
	ENABLE,
	DISABLE,
	RESET,
	REFUSED
};

/* None of these changes which calls count. */
static const struct line {
	const char *text;
	enum effect effect;
} lines[] = {
	{ "enable", ENABLE },
	{ "enable", ENABLE },
	{ "disable", DISABLE },
	{ "reset", RESET },
	{ "freq 99", ATTACH },
	{ "period 1", ATTACH },
	{ "period 1000; stack", ATTACH },
	{ "nosample; nostack", ATTACH },
	{ "filter pid == 0", ATTACH },
	{ "filter pid < 5", ATTACH },
	{ "nofilter", ATTACH },
	{ "share", ATTACH },
	{ "noshare", ATTACH },
	{ "alarm 7", NONE },
	{ "disable; filter no_such_field == 1", REFUSED },
	{ "reset; freq 99; bogus", REFUSED },
};

static void *burst(void *unused)
{
	for (int i = 0; i < BURST; i++) {
		shared->begun++;
		syscall(SYS_getsid, 0);
		shared->done++;
	}
	return unused;
}

static _Noreturn void work(void)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		const int pace = shared->wanted;

		shared->present = pace;
		if (pace == BURSTS || pace == FLAT_OUT)
			burst(NULL);
		else if ((pace == THREADS || pace == THREAD_CHURN) &&
			 pthread_create(&thread, NULL, burst, NULL) == 0)
			pthread_join(thread, NULL);
		else if (pace == CHILDREN && fork() == 0)
			_exit(burst(NULL) != NULL);
		wait(NULL);
		if (pace != FLAT_OUT && pace != THREAD_CHURN)
			usleep(200);
	}
}

static void set_pace(enum pace pace)
{
	for (shared->wanted = pace; shared->present != (int)pace;)
		usleep(100);
}

__attribute__((format(printf, 2, 3))) static bool put(const char *path, const char *format, ...)
{
	const int fd = open(path, O_WRONLY);
	va_list args;

	if (fd < 0)
		err(1, "%s", path);
	va_start(args, format);
	const bool written = vdprintf(fd, format, args) > 0;
	va_end(args);
	close(fd);
	return written;
}

static void count_calls(uint64_t from, uint64_t to)
{
	for (struct model *model = models; model < models + SLOTS; model++) {
		model->least += model->enabled ? to - from : 0;
		model->most += model->enabled ? to - from : 0;
	}
}

/* Any of the `during` calls that were made during the write may have come before its effect. */
static void apply(struct model *model, enum effect effect, uint64_t during, bool running)
{
	const bool enabled = effect == ENABLE || (model->enabled && effect != DISABLE);

	if (effect == RESET)
		*model = (struct model){ enabled, model->attached_running, model->attached_running,
					 .most = enabled ? during : 0 };
	else if (enabled && !model->enabled)
		model->most += during;
	else if (!enabled && model->enabled)
		model->least -= during;
	model->enabled = enabled;
	model->handovers += running && enabled && effect == ATTACH;
	model->disturbed |= running && effect == ATTACH;
	model->attached_running |= running && effect == ATTACH;
}

static const char *cell(const char *header, const char *row, const char *column)
{
	static char name[64], value[64];

	for (int skip_name, skip_value; sscanf(header, "%63s%n", name, &skip_name) == 1 &&
					sscanf(row, "%63s%n", value, &skip_value) == 1;
	     header += skip_name, row += skip_value)
		if (strcmp(name, column) == 0)
			return value;
	errx(1, "no column %s", column);
}

/* Returns how many counts were doubted. */
static int check(void)
{
	char header[512], row[512];
	FILE *stat = fopen("stat", "r");
	int doubts = 0;

	if (!stat || !fgets(header, sizeof(header), stat))
		err(1, "stat");
	for (const struct model *model = models; model < models + SLOTS; model++) {
		if (!fgets(row, sizeof(row), stat))
			errx(1, "a slot is missing");
		const uint64_t count = strtoull(cell(header, row, "count"), NULL, 10);
		const bool doubted = strcmp(cell(header, row, "doubt"), "-") != 0;

		if (count > model->most + (doubted ? model->handovers : 0) ||
		    (count < model->least && !doubted) || (doubted && !model->disturbed) ||
		    doubted == (strcmp(cell(header, row, "coverage"), "1.000") == 0))
			errx(1, "expected %ju to %ju%s:\n%s%s", (uintmax_t)model->least,
			     (uintmax_t)model->most, model->disturbed ? "" : " and no doubt",
			     header, row);
		doubts += doubted;
	}
	fclose(stat);
	return doubts;
}

static void step(unsigned *seed)
{
	const struct line *line = &lines[(size_t)rand_r(seed) % ARRAY_LEN(lines)];
	const int slot = rand_r(seed) % (SLOTS + 1); /* the last is the whole bank */
	const enum pace pace = rand_r(seed) % 2 ? REST : (enum pace)(rand_r(seed) % PACES);
	const uint64_t first = shared->done;

	set_pace(pace);
	const uint64_t before = shared->done;
	const bool written = slot == SLOTS ? put("ctl", "%s\n", line->text)
					   : put("ctl", "ctr%02d %s\n", slot, line->text);
	const uint64_t after = shared->begun;
	printf("slot %d, pace %d: %s\n", slot, pace, line->text);
	if (written == (line->effect == REFUSED))
		errx(1, "that line was %s", written ? "taken" : "refused");
	count_calls(first, after);
	for (int i = 0; i < SLOTS; i++)
		if (slot == i || slot == SLOTS)
			apply(&models[i], line->effect, after - before, pace != REST);
	set_pace(1 + (enum pace)(rand_r(seed) % (PACES - 1)));
	set_pace(REST);
	count_calls(after, shared->done);
}

int main(int argc, char **argv)
{
	char procs[512];
	int doubts = 0;

	if (argc != 4 || chdir(argv[1]) < 0)
		errx(2, "usage: random_lines BANK pid|cpus|CGROUP SEED");
	unsigned seed = (unsigned)atoi(argv[3]);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	const pid_t workload = fork();
	if (workload == 0)
		work();
	setlinebuf(stdout);
	snprintf(procs, sizeof(procs), "%s/cgroup.procs", argv[2]);
	if (strcmp(argv[2], "pid") == 0)
		put("ctl", "pid %d\n", workload);
	else if (strcmp(argv[2], "cpus") == 0)
		put("ctl", "cpus all\n");
	else if (put(procs, "%d\n", workload))
		put("ctl", "cgroup %s\n", argv[2]);
	if (!put("ctl", "set " EVENT "," EVENT "," EVENT "\n"))
		err(1, "set");
	for (int i = 0; i < STEPS; i++) {
		step(&seed);
		doubts += check();
	}
	printf("%d of %d counts were doubted\n", doubts, STEPS * SLOTS);
	kill(workload, SIGKILL);
	return wait(NULL) != workload;
}
