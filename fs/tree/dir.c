#include "fs/tree/dir.h"

#include "pmc/bank/toggles.h"
#include "pmc/base/access.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/symbol/kallsyms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tree_hooks tree_hooks;
const struct archive_type *archives;

struct dir *dir_ref(struct dir *dir)
{
	dir->references++;
	return dir;
}

void dir_unref(struct dir *dir)
{
	if (!dir || --dir->references > 0)
		return;
	thread_expect_delay();
	timer_cancel(&dir->follow_timer);
	timer_cancel(&dir->alarm_timer);
	if (dir->archive)
		archives->destroy(dir->archive);
	if (dir->bank)
		bank_destroy(dir->bank);
	if (!dir->stage)
		kallsyms_forget();
	if (dir->baseline)
		archives->release_baseline(dir->baseline);
	quota_return(&dir->charge);
	pthread_mutex_destroy(&dir->lock);
	free(dir->transient);
	free(dir->periods);
	free(dir);
}

int dir_check_present(const struct dir *dir, struct error *err)
{
	return dir->gone ? fail(err, ENODEV, "%s has been removed", dir->path) : 0;
}

bool dir_is_in_banks(const struct dir *dir)
{
	return dir->kind == DIR_NAMED || dir->kind == DIR_CLONE;
}

bool dir_is_parent(const struct dir *parent, const struct dir *child)
{
	return child != parent && parent->kind == (dir_is_in_banks(child) ? DIR_BANKS : DIR_ROOT);
}

const char *dir_name(const struct dir *dir)
{
	return dir->path + (dir_is_in_banks(dir) ? strlen(BANKS_PATH "/") : 0);
}

static void follow_target(struct timer *timer)
{
	struct dir *dir = CONTAINER_OF(timer, struct dir, follow_timer);

	bank_follow_target(dir->bank, dir->id);
	/* The end of a process closes the last period. */
	if (dir->archive)
		archives->sync(dir->archive);
}

/* One timer polls for all of a bank's waiters, however many there are. */
static void poll_alarms(struct timer *timer)
{
	struct dir *dir = CONTAINER_OF(timer, struct dir, alarm_timer);
	struct tallies reached;
	struct error ignored;
	uint64_t again_ns;

	if (dir->alarm_waiters == 0)
		return;
	if (bank_tally_alarms(dir->bank, &reached, &again_ns, &ignored) < 0 || reached.count > 0)
		tree_hooks.wake_streams(dir);
	else
		timer_arm(timer, again_ns);
	tallies_free(&reached);
}

struct dir *dir_allocate(unsigned node_count, struct error *err)
{
	struct dir *dir = allocate(sizeof(*dir) + node_count * sizeof(struct access), err);

	if (!dir)
		return NULL;
	dir->references = 1;
	dir->follow_timer.run = follow_target;
	dir->alarm_timer.run = poll_alarms;
	pthread_mutex_init(&dir->lock, NULL);
	return dir;
}

void dir_record_profiles(struct dir *dir)
{
	if (dir->archive)
		archives->record(dir->archive);
	archives->record_baseline(dir);
}

struct edit_call {
	draft_editor *edit;
	void *context;
	struct dir *dir;
};

/* Any edit of a slot with samples, a filter or a probe is checked against its writer's rights. */
static int edit_and_identify(struct draft *draft, void *context, struct error *err)
{
	const struct edit_call *edit_call = context;
	struct caller *caller = &draft->caller;
	struct dir *dir = edit_call->dir;

	draft->is_dry_run = dir->stage != NULL;
	if (edit_call->edit(draft, edit_call->context, err) < 0)
		return -1;
	if (draft->options.history.period_ns && dir->archive == NULL && !dir->stage) {
		struct archive *archive = archives->create(dir, err);

		if (!archive)
			return -1;
		dir->archive = archive;
	}
	if (!caller->thread || caller->absent || caller->credentials.known)
		return 0;
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (draft->slots[i].config.event && slot_is_restricted(&draft->slots[i].config))
			/* Root can still stop such a slot when there is no descriptor for /proc. */
			return caller_identify(caller, err) < 0 && !caller->privileged ? -1 : 0;
	return 0;
}

static void announce_edit(struct dir *dir)
{
	if (dir->archive)
		archives->sync(dir->archive);
	tree_hooks.wake_streams(dir);
	tree_hooks.expire_snapshots(dir);
}

bool dir_toggle(struct dir *dir, int slot, bool on, pid_t writer)
{
	if (!bank_toggle(dir->bank, slot, on, writer))
		return false;
	announce_edit(dir);
	return true;
}

int dir_edit(struct dir *dir, const struct caller *caller, draft_editor *edit, void *context,
	     struct error *err)
{
	if (bank_edit(dir->bank, caller, edit_and_identify,
		      &(struct edit_call){ edit, context, dir }, err) < 0)
		return -1;
	announce_edit(dir);
	return 0;
}
