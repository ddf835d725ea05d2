/* Random lines on real counters, against a slot simple enough to be plainly right. */
#include "fs/ctl/ctl_line.h"
#include "fs/files/files.h"
#include "fs/fuse/session.h"
#include "fs/tree/create.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/names/names.h"
#include "pmc/perf/closer.h"
#include "test/support/unit.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SEEDS = 4,
	STEPS = 600,
	SLOTS = 3
};

struct model {
	long call; /* the system call that it counts, or 0 for the default event */
	bool used, enabled, settled, user, os, filtered;
	bool exact; /* the default event's count cannot be predicted */
	uint64_t count, loaded;
};

static const struct model fresh = { .user = true, .os = true, .exact = true };
static const struct caller root = { .is_daemon = true, .privileged = true };

static const char *const commands[] = {
	"enable",
	"enable",
	"enable",
	"disable",
	"user",
	"nouser",
	"os",
	"noos",
	"reset",
	"clear",
	"set syscalls:sys_enter_getsid",
	"set syscalls:sys_enter_getsid",
	"set syscalls:sys_enter_getpgid",
	"set syscalls:sys_enter_getpgid",
	"filter pid == 0",
	"nofilter",
	"share",
	"noshare",
	"alarm 5",
	"bogus",
	"set no-such-event",
	"enable now",
};

static void set_level(struct model *model, bool *level, bool *other, bool counts)
{
	if (!model->settled)
		*other = !counts;
	*level = counts;
	model->settled = true;
}

static void set_call(struct model *model, long call)
{
	if (model->call != call) {
		model->count = model->loaded;
		model->exact = true;
	}
	model->call = call;
}

/* Returns false for a command that must be refused. */
static bool model_command(struct model *model, const char *command)
{
	model->used |=
		!strstr("disable reset nofilter noshare", command) || !strcmp(command, "share");
	if (!strcmp(command, "enable") || !strcmp(command, "disable"))
		model->enabled = *command == 'e';
	else if (!strcmp(command, "user") || !strcmp(command, "nouser"))
		set_level(model, &model->user, &model->os, *command != 'n');
	else if (!strcmp(command, "os") || !strcmp(command, "noos"))
		set_level(model, &model->os, &model->user, *command != 'n');
	else if (!strcmp(command, "reset"))
		model->exact = !(model->count = model->loaded = 0);
	else if (!strcmp(command, "clear"))
		*model = fresh;
	else if (strstr(command, "syscalls:"))
		set_call(model, strstr(command, "getsid") ? SYS_getsid : SYS_getpgid);
	else if (strstr(command, "filter"))
		model->filtered = *command == 'f';
	else
		return strstr(command, "share") || strstr(command, "alarm");
	return true;
}

static void write_random_line(struct dir *dir, unsigned slot, struct model *model, unsigned *seed)
{
	struct model next = *model;
	struct text line = { 0 };
	struct error err = { 0 };
	bool valid = true;

	for (int left = 1 + rand_r(seed) % 3; left > 0; left--) {
		const char *command = commands[(size_t)rand_r(seed) % ARRAY_LEN(commands)];

		text_printf(&line, "%s; ", command);
		valid &= model_command(&next, command);
	}
	valid &= next.call || !next.filtered;
	char *copy = strdup(line.data);
	const int result = ctl_line_run(node_of_slot(dir, slot), &root, copy, &err);
	ck_assert_msg((result == 0) == valid, "%s: %s", line.data, err.text);
	if (valid)
		*model = next;
	free(copy);
	text_free(&line);
}

static void switch_bank(struct dir *dir, struct model models[SLOTS], bool enable)
{
	struct error err = { 0 };
	char line[16];

	snprintf(line, sizeof(line), enable ? "enable" : "disable");
	ck_assert_msg(ctl_line_run((struct node){ dir, 0 }, &root, line, &err) == 0, "%s",
		      err.text);
	for (struct model *model = models; model < models + SLOTS; model++)
		model->enabled = enable && model->used;
}

static void load(const struct view *view, struct model *model, uint64_t count)
{
	struct error err;
	char line[32];

	snprintf(line, sizeof(line), count % 2 ? "%ju" : "%#jx", (uintmax_t)count);
	ck_assert_int_eq(count_file.store(view, line, &err), 0);
	model->count = model->loaded = count;
	model->exact = true;
}

/* Only every other call passes the filter. */
static void work(struct model models[SLOTS], long call, int times)
{
	for (int i = 0; i < times; i++) {
		syscall(call, i % 2 ? 1 : 0);
		for (struct model *model = models; model < models + SLOTS; model++)
			model->count += model->enabled && model->call == call &&
					(!model->filtered || i % 2 == 0);
	}
}

static void compare(const struct view *view, struct model *model)
{
	struct text ctl = { 0 };
	struct error err;
	uint64_t count, later;

	model->exact &= model->call || !model->enabled;
	ck_assert_int_eq(bank_count(view->bank, view->slot, &count, &err), 0);
	if (model->exact)
		ck_assert_uint_eq(count, model->count);
	/* The default event, a clock or cycles, moves exactly while it is enabled. */
	ck_assert_int_eq(bank_count(view->bank, view->slot, &later, &err), 0);
	if (!model->call && model->user && model->os)
		ck_assert_int_eq(later != count, model->enabled);
	ck_assert_int_eq(slot_ctl_file.show(view, &ctl, &err), 0);
	ck_assert_int_eq(!!strstr(ctl.data, "\nenable\n"), model->enabled);
	ck_assert_int_eq(!strstr(ctl.data, "\nnouser\n"), model->user);
	ck_assert_int_eq(!strstr(ctl.data, "\nnoos\n"), model->os);
	text_free(&ctl);
}

/* Keeps both tracepoints open in other slots, because their last close is slow. */
static struct dir *open_bank(const char *target)
{
	struct error err = { 0 };
	char lines[][80] = { "", "ctr14 set syscalls:sys_enter_getsid",
			     "ctr15 set syscalls:sys_enter_getpgid" };

	ck_assert_int_eq(tree_create(&file_index, &session_hooks, &err), 0);
	struct dir *dir = dir_create_bank("model", &root, &err);
	ck_assert_ptr_nonnull(dir);
	snprintf(lines[0], sizeof(lines[0]), "%s", target);
	for (size_t i = 0; i < ARRAY_LEN(lines); i++)
		ck_assert_msg(ctl_line_run((struct node){ dir, 0 }, &root, lines[i], &err) == 0,
			      "%s", err.text);
	return dir;
}

static void aim_at_own_cpu(char *target, size_t size)
{
	const int cpu = sched_getcpu();
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(only), &only), 0);
	snprintf(target, size, "cpus %d", cpu);
}

/* On a CPU the slots share a kernel group, and on a process they do not. */
START_TEST(slots_follow_the_model)
{
	char target[32];
	struct model models[SLOTS] = { fresh, fresh, fresh };
	unsigned seed = (unsigned)_i + 1;

	need_root();
	snprintf(target, sizeof(target), "pid %d", getpid());
	if (_i % 2)
		aim_at_own_cpu(target, sizeof(target));
	struct dir *dir = open_bank(target);
	struct view view = { .dir = dir, .bank = dir->bank, .caller = root };
	for (int step = 0; step < STEPS; step++) {
		const int choice = rand_r(&seed) % 12;

		view.slot = (unsigned)rand_r(&seed) % SLOTS;
		if (choice == 0)
			load(&view, &models[view.slot], (uint64_t)rand_r(&seed) << 31 | (step & 1));
		else if (choice < 5)
			write_random_line(dir, view.slot, &models[view.slot], &seed);
		else if (choice < 7)
			switch_bank(dir, models, choice == 5);
		else
			work(models, choice % 2 ? SYS_getsid : SYS_getpgid, rand_r(&seed) % 20);
		for (view.slot = 0; view.slot < SLOTS; view.slot++)
			compare(&view, &models[view.slot]);
	}
	dir_unref(dir);
	tree_destroy();
	closer_wait();
	timers_finish();
	names_finish();
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, slots_follow_the_model, 0, SEEDS);
}
