#include "fs/tree/handover.h"

#include "fs/tree/create.h"
#include "fs/tree/refusals.h"
#include "fs/tree/reserved.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "gpu/gpu.h"
#include "pmc/bank/handover.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/event/dynamic.h"
#include "pmc/sample/handover.h"
#include "pmc/target/descendants.h"
#include "pmc/target/monitor.h"

#include <sys/param.h>
#include <unistd.h>

/* For stacks that wait to be unwound, which cannot be handed over. */
#define SETTLE_NS (3 * NS_PER_S)
/* For the last that were taken from the rings. */
#define LAST_SETTLE_NS (100 * NS_PER_MS)

static void adopt_dir(struct state_io *io, void *unused)
{
	struct dir model = { 0 };
	struct error err;

	(void)unused;
	dir_transfer_identity(io, &model);
	struct dir *dir = dir_create_again(&model, &err);
	if (!dir && err.code != ENODEV)
		state_refuse(&err);
	if (!dir) {
		log_error("%s", err.text);
		io->next = io->end;
		return;
	}
	dir->id = io->id;
	if (dir->bank) {
		bank_adopt(dir->bank, dir->id);
		archives->adopt(dir);
	}
	dir_transfer_nodes(io, dir);
	if (dir->bank)
		archives->adopt_baseline(dir);
	if (tree_insert(dir, &err) < 0)
		state_refuse(&err);
	dir_unref(dir);
}

int tree_adopt(const struct file_index *files, const struct tree_hooks *hooks, struct error *err)
{
	timers_pause();
	monitor_adopt();
	dynamic_adopt();
	tree_prepare(files, hooks);
	gpus_adopt(&settings.gpu);
	tree_adopt_numbers();
	reserved_adopt();
	refusals_adopt();
	state_load_all(RECORD_DIR, adopt_dir, NULL);
	struct dir *root = tree_find("");
	dir_unref(root);
	return root ? 0 : fail(err, EBADMSG, "the state has no tree");
}

/* Returns whether any is still busy. */
static bool settle_recorders(enum settling step, uint64_t deadline_ns)
{
	bool is_busy = false;

	for (struct dir *dir = NULL; (dir = tree_next(dir));) {
		struct recorder *recorder = dir->bank ? bank_recorder(dir->bank) : NULL;

		is_busy |= recorder && recorder_settle(recorder, step, deadline_ns);
		recorder_unref(recorder);
	}
	return is_busy;
}

/* Most of the wait comes first, since forks and GPU reports go unread during the rest. */
void tree_pause(void)
{
	const uint64_t deadline_ns = clock_now_ns() + SETTLE_NS;

	gpus_hurry();
	settle_recorders(SETTLE_PRESENT, deadline_ns);
	monitor_stop();
	timers_pause();
	gpus_pause();

	const uint64_t end_ns = MAX(deadline_ns, clock_now_ns()) + LAST_SETTLE_NS;
	while (settle_recorders(SETTLE_LATE, deadline_ns) && clock_now_ns() < end_ns)
		usleep(1000);
	settle_recorders(SETTLE_END, deadline_ns);
}

static void save_globals(void)
{
	monitor_save();
	dynamic_save();
	descendants_save_all();
	tree_save_numbers();
	reserved_save();
	refusals_save();
	gpus_save();
}

void tree_record_all(void)
{
	save_globals();
	for (struct dir *dir = NULL; (dir = tree_next(dir));)
		tree_record(dir);
}

static void resume_dir(struct dir *dir)
{
	const struct node node = { dir, dir->pending.change.index };
	struct error err;

	if (dir->bank && bank_resume(dir->bank, &err) < 0)
		refusal_record_action((struct node){ dir, 0 }, 0, "take over the bank", &err);
	if (dir->pending.edit_ns && dir->pending.edit_ns == bank_last_edit(dir->bank))
		node_change_access(node, dir->pending.change.access, &err);
	dir_expect_access(node, 0, NO_ACCESS_CHANGE);
	if (!dir->bank)
		return;
	bank_follow_cpus(dir->bank, NO_CPU);
	bank_follow_target(dir->bank, dir->id);
	dir_record_profiles(dir);
	if (dir->archive)
		archives->sync(dir->archive);
}

void tree_resume(void)
{
	static const enum record_kind kinds[] = {
		RECORD_DIR,	    RECORD_BANK,	RECORD_EDIT,	    RECORD_TOGGLES,
		RECORD_DESCENDANTS, RECORD_TASK_EVENTS, RECORD_ARCHIVE,	    RECORD_PERIOD,
		RECORD_DICTIONARY,  RECORD_BASELINE,	RECORD_GPU_COUNTER, RECORD_SAMPLES
	};
	struct error err;

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		state_drop_unused(kinds[i]);
	save_globals();
	for (struct dir *dir = NULL; (dir = tree_next(dir));)
		resume_dir(dir);
	gpus_resume();
	timers_resume();
	if (monitor_start(&err) < 0)
		log_error("%s", err.text);
}
