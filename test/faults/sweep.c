/*
 * sweep KIND PID write SETUP LINE | sweep KIND PID read FILE
 *
 * Run in the mount of daemon PID. Makes the first, then the second... allocation, perf_open or
 * descriptor of one operation fail, until it needs no more. A line written to the root ctl must
 * leave the tree as SETUP made it, or as it is with no fault. A read must be whole, or fail with a
 * reason in errors. $SWEEP_STEP thins out all but the last faults of a slow line. Prints how many
 * of the operations failed.
 */
#include "pmc/base/text.h"
#include "test/faults/fault.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MARK "no-such-command"

static struct faults *faults;
static enum fault_kind kind;
static bool limits_descriptors;
static pid_t daemon_pid;
static struct rlimit usual_limit;

static void arm(long nth)
{
	const struct rlimit limit = { (rlim_t)nth, usual_limit.rlim_max };

	if (!limits_descriptors)
		faults->countdown[kind] = nth;
	else if (prlimit(daemon_pid, RLIMIT_NOFILE, &limit, NULL) < 0)
		err(2, "prlimit");
}

/* Returns whether the fault was injected. */
static bool disarm(bool succeeded)
{
	if (!limits_descriptors)
		return atomic_exchange(&faults->countdown[kind], 0) <= 0;
	prlimit(daemon_pid, RLIMIT_NOFILE, &usual_limit, NULL);
	return !succeeded;
}

static bool put(const char *line)
{
	const int fd = open("ctl", O_WRONLY);
	const bool written = fd >= 0 && write(fd, line, strlen(line)) >= 0;

	close(fd);
	return written;
}

static bool get(const char *path, struct text *out)
{
	const int fd = open(path, O_RDONLY);
	char block[65536];
	ssize_t got;

	while ((got = read(fd, block, sizeof(block))) > 0)
		text_append(out, block, (size_t)got);
	close(fd);
	return got == 0;
}

static void observe(struct text *state)
{
	static const char *const files[] = { "ctl", "bank/a/ctl", "bank/a/ctr00", "bank/a/ctr01" };

	text_clear(state);
	for (size_t i = 0; i < sizeof(files) / sizeof(files[0]); i++)
		if (!get(files[i], state))
			err(1, "%s", files[i]);
}

static void set_up(const char *setup)
{
	rmdir("bank/new");
	if (!put(setup) || !put("bank/a/ctl disable") || !put("bank/a/ctr00 enable"))
		err(2, "setup");
	const int fd = open("bank/a/ctr00", O_WRONLY);
	if (write(fd, "77", 2) < 0)
		err(2, "load");
	close(fd);
}

static void expect(const struct text *got, const struct text *expected, long nth)
{
	if (got->length != expected->length ||
	    (got->length && memcmp(got->data, expected->data, got->length) != 0))
		errx(1, "at fault %ld, got:\n%.2000s\nexpected:\n%.2000s", nth, got->data,
		     expected->data);
}

static long sweep_write(const char *setup, const char *line)
{
	static struct text before, after, now;
	long step = strtol(getenv("SWEEP_STEP") ?: "1", NULL, 10);
	long failures = 0;

	set_up(setup);
	observe(&before);
	if (!put(line))
		err(2, "%s", line);
	observe(&after);
	set_up(setup);
	for (long nth = 1;; nth += step) {
		arm(nth);
		const bool succeeded = put(line);
		const bool injected = disarm(succeeded);

		observe(&now);
		expect(&now, succeeded ? &after : &before, nth);
		failures += !succeeded;
		if (!injected && step > 1) {
			nth = nth > step ? nth - step : 0;
			step = (step + 5) / 6;
		} else if (!injected || nth >= 10000) {
			return succeeded ? failures : -1;
		}
		if (succeeded)
			set_up(setup);
	}
}

/* Whether `errors` has a line after the one for MARK. */
static bool is_explained(void)
{
	static struct text errors;

	text_clear(&errors);
	if (!get("errors", &errors) || errors.length == 0)
		err(1, "errors");
	errors.data[errors.length - 1] = '\0';
	const char *newline = strrchr(errors.data, '\n');
	return !strstr(newline ? newline : errors.data, MARK);
}

/* The daemon's own metrics change with every fault, so only their names are compared. */
static void drop_daemon_values(struct text *text)
{
	for (char *at = text->data; at && (at = strstr(at, "\npmcfs_daemon_"));) {
		at += strcspn(at, " ");
		const size_t length = strcspn(at, "\n");

		memmove(at, at + length, strlen(at + length) + 1);
		text->length -= length;
	}
}

static long sweep_read(const char *path)
{
	static struct text whole, now;
	long failures = 0;

	if (!get(path, &whole))
		err(2, "%s", path);
	drop_daemon_values(&whole);
	for (long nth = 1;; nth++) {
		/* Any line expires the bank's snapshots. */
		put("bank/a disable");
		put(MARK);
		text_clear(&now);
		arm(nth);
		const bool succeeded = get(path, &now);
		const bool injected = disarm(succeeded);

		drop_daemon_values(&now);
		if (succeeded)
			expect(&now, &whole, nth);
		else if (!is_explained())
			errx(1, "at fault %ld, errors gives no reason", nth);
		failures += !succeeded;
		if (!injected || nth == 10000)
			return succeeded ? failures : -1;
	}
}

int main(int argc, char **argv)
{
	if (argc != (argc > 3 && strcmp(argv[3], "write") == 0 ? 6 : 5))
		errx(2, "see the head of sweep.c");
	faults = faults_map();
	kind = strcmp(argv[1], "perf_open") == 0 ? FAULT_PERF_OPEN : FAULT_ALLOCATION;
	limits_descriptors = strcmp(argv[1], "descriptor") == 0;
	daemon_pid = (pid_t)strtol(argv[2], NULL, 10);
	if (prlimit(daemon_pid, RLIMIT_NOFILE, NULL, &usual_limit) < 0)
		err(2, "prlimit");
	const long failures = argc == 6 ? sweep_write(argv[4], argv[5]) : sweep_read(argv[4]);
	if (failures < 0)
		errx(1, "it fails even with no fault");
	printf("%ld\n", failures);
	return 0;
}
