/*
 * The files are first loaded on a stage. If every line works there, each real bank is edited to
 * match its staged one. Those edits can be undone, and come before anything that cannot.
 */
#include "fs/ctl/reload.h"

#include "fs/ctl/config_status.h"
#include "fs/ctl/hotplug.h"
#include "fs/ctl/load.h"
#include "fs/profile/baseline.h"
#include "fs/tree/create.h"
#include "fs/tree/reserved.h"
#include "fs/tree/tree.h"
#include "pmc/bank/match.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

struct dir_change {
	struct dir *real;
	struct dir *staged; /* NULL if the real one is to be removed */
	bool is_new;	    /* made by this reload */
	bool replaces;	    /* joins the tree only after the removal of its namesake */
	bool needs_edit;
	struct draft *before; /* to undo the edit, once that is done */
};

struct dir_changes {
	struct dir_change *list;
	size_t count;
};

static pthread_mutex_t reload_lock = PTHREAD_MUTEX_INITIALIZER;

/* Takes over the reference to `change.real`. */
static int add_change(struct dir_changes *changes, struct dir_change change, struct error *err)
{
	if (!ARRAY_GROW(changes->list, changes->count)) {
		dir_unref(change.real);
		return fail_memory(err);
	}
	changes->list[changes->count++] = change;
	return 0;
}

static int list_staged(struct dir_changes *changes, struct dir *staged, struct error *err)
{
	struct dir_change change = { tree_find(staged->path), staged, .is_new = false };

	change.replaces = change.real && change.real->creator_uid != staged->creator_uid;
	if (change.replaces && !change.real->configured.is_made) {
		dir_unref(change.real);
		return fail(err, EEXIST, "%s has just been made by hand; rmdir it", staged->path);
	}
	if (change.replaces &&
	    add_change(changes, (struct dir_change){ .real = change.real }, err) < 0)
		return -1;
	change.is_new = change.replaces || !change.real;
	if (change.is_new && !(change.real = dir_create_like(staged, err)))
		return -1;
	if (change.is_new)
		change.real->configured.is_made = true;
	change.needs_edit = change.real->configured.is_edited || staged->configured.is_edited;
	return add_change(changes, change, err);
}

static int list_changes(struct dir_changes *changes, const struct stage *stage, struct error *err)
{
	for (size_t i = 0; i < stage->count; i++)
		if (!hotplug_is_set_aside(stage->dirs[i]->path) &&
		    list_staged(changes, stage->dirs[i], err) < 0)
			return -1;
	for (struct dir *real = NULL; (real = tree_next(real));) {
		struct dir *staged = stage_find(stage, real->path);
		const bool is_dropped = real->configured.is_made && !staged;

		dir_unref(staged);
		if (is_dropped &&
		    add_change(changes, (struct dir_change){ .real = dir_ref(real) }, err) < 0) {
			dir_unref(real);
			return -1;
		}
	}
	return 0;
}

static int match_model(struct draft *draft, void *model, struct error *err)
{
	return draft_match(draft, model, err);
}

static int disable_all(struct draft *draft, void *unused, struct error *err)
{
	(void)unused;
	(void)err;
	for (unsigned i = 0; i < draft->slot_count; i++)
		draft->slots[i].config.enabled = draft->slots[i].config.on_exec = false;
	return 0;
}

static int edit_real(struct dir *real, draft_editor *edit, struct draft *model, struct error *err)
{
	const struct caller daemon = config_caller(true);
	struct error why;

	if (dir_edit(real, &daemon, edit, model, &why) < 0)
		return fail(err, why.code, "%s: %s", real->path, why.text);
	if (!real->gone && real->id)
		bank_follow_target(real->bank, real->id);
	return 0;
}

/* A bank that is to be removed is only disabled, which frees its hardware counters. */
static int edit_bank(struct dir_change *change, struct error *err)
{
	struct draft *before = bank_draft(change->real->bank, err), *model = NULL;
	int result = -1;

	if (before && !change->staged)
		result = edit_real(change->real, disable_all, NULL, err);
	else if (before && (model = bank_draft(change->staged->bank, err)))
		result = edit_real(change->real, match_model, model, err);
	draft_free(model);
	if (result < 0) {
		draft_free(before);
		return -1;
	}
	change->before = before;
	change->needs_edit = false;
	return 0;
}

static bool mark_removals_for_edit(const struct dir_changes *changes)
{
	bool any = false;

	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++)
		if (!at->staged && !at->before)
			any = at->needs_edit = true;
	return any;
}

/* One bank may need the counters that another gives up, so those that lack some go round again. */
static int edit_banks(const struct dir_changes *changes, struct error *err)
{
	for (;;) {
		bool waits = false, advanced = false;

		for (struct dir_change *at = changes->list; at < changes->list + changes->count;
		     at++) {
			if (!at->needs_edit)
				continue;
			if (edit_bank(at, err) == 0)
				advanced = true;
			else if (at->staged && (err->code == EBUSY || err->code == ENOSPC))
				waits = true;
			else
				return -1;
		}
		if (!waits)
			return 0;
		if (!advanced && !mark_removals_for_edit(changes))
			return -1;
	}
}

static int add_banks(const struct dir_changes *changes, bool replacing, struct error *err)
{
	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++) {
		if (!at->is_new || at->replaces != replacing)
			continue;
		if (tree_add(at->real, err) < 0)
			return -1;
		bank_follow_target(at->real->bank, at->real->id);
	}
	return 0;
}

static void undo(const struct dir_changes *changes)
{
	struct error err;

	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++)
		if (at->is_new && !(at->real->id && tree_remove(at->real)))
			bank_retire(at->real->bank);
	for (bool advanced = true; advanced;) {
		advanced = false;
		for (struct dir_change *at = changes->list; at < changes->list + changes->count;
		     at++) {
			if (at->is_new || !at->before ||
			    edit_real(at->real, match_model, at->before, &err) < 0)
				continue;
			draft_free(at->before);
			at->before = NULL;
			advanced = true;
		}
	}
	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++)
		if (!at->is_new && at->before)
			log_error("reload could not put %s back as it was", at->real->path);
}

struct access_walk {
	struct node staged; /* the directory that holds the visited node's counterpart */
	bool is_whole;
};

static void match_access(struct node real, const char *name, void *context)
{
	const struct access_walk *walk = context;
	const struct node staged = { walk->staged.dir, name ? node_find(walk->staged, name) : 0 };
	struct error err;

	if ((name && !staged.index) || node_format(real) != FORMAT_TEXT)
		return;
	if (node_is_metric_dir(real))
		node_each_child(real, match_access,
				&(struct access_walk){ staged, walk->is_whole });
	const struct access now = node_access(real), wanted = node_access(staged);
	if ((walk->is_whole || node_is_configured(real) || node_is_configured(staged)) &&
	    memcmp(&now, &wanted, sizeof(now)) != 0 && node_change_access(real, wanted, &err) < 0)
		log_error("%s: %s", real.dir->path, err.text);
	node_set_configured(real, node_is_configured(staged));
}

/*
 * A baseline keeps its samples if it is still wanted, or was taken by hand and so cannot be taken
 * again. The staged one has none, and is the fallback.
 */
static void match_baseline(struct dir *real, struct dir *staged)
{
	struct baseline *old = baseline_of(real), *wanted = baseline_of(staged), *taken = NULL;
	struct error ignored;

	if (!old ||
	    (old->taker.is_daemon && (!wanted || strcmp(old->address, wanted->address) != 0))) {
		if (wanted)
			taken = baseline_take(real, wanted->address, &wanted->taker, &ignored);
		baseline_set(real, taken ? taken : wanted);
		tree_hooks.expire_snapshots(real);
	}
	baseline_unref(taken);
	baseline_unref(wanted);
	baseline_unref(old);
}

static void match_dir(struct dir *real, struct dir *staged)
{
	struct access_walk walk = { { staged, 0 },
				    real->configured.is_edited || staged->configured.is_edited };

	match_access((struct node){ real, 0 }, NULL, &walk);
	node_each_child((struct node){ real, 0 }, match_access, &walk);
	if (walk.is_whole)
		match_baseline(real, staged);
	real->configured.is_made = staged->configured.is_made;
	real->configured.is_edited = staged->configured.is_edited;
	dir_save(real);
}

static int commit(const struct dir_changes *changes, struct error *err)
{
	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++)
		if (!at->staged)
			tree_remove(at->real);
	const int result = add_banks(changes, true, err);
	for (struct dir_change *at = changes->list; at < changes->list + changes->count; at++)
		if (at->staged)
			match_dir(at->real, at->staged);
	return result;
}

static int match_stage(const struct stage *stage, struct error *err)
{
	struct dir_changes changes = { 0 };
	int result = -1;

	if (list_changes(&changes, stage, err) == 0 && edit_banks(&changes, err) == 0 &&
	    add_banks(&changes, false, err) == 0)
		result = commit(&changes, err);
	else
		undo(&changes);
	for (size_t i = 0; i < changes.count; i++) {
		draft_free(changes.list[i].before);
		dir_unref(changes.list[i].real);
	}
	free(changes.list);
	return result;
}

static void transfer_nothing(struct state_io *io, void *unused)
{
	(void)io;
	(void)unused;
}

int config_reload(struct error *err)
{
	struct config_files files = { 0 };
	struct stage stage = { 0 };
	int result = -1;

	thread_expect_delay();
	GUARD(&reload_lock);
	/* The names are reserved even if the reload fails, so that a squatter can be removed. */
	if (config_read(&files, true, err) == 0 && config_reserve_names(&files, err) == 0 &&
	    config_try(&files, &stage, err) == 0) {
		state_save(RECORD_RELOAD, 0, transfer_nothing, NULL);
		result = match_stage(&stage, err);
	}
	config_status_set_reload(result < 0 ? err : NULL);
	if (result == 0) {
		reserved_drop_earlier();
		reserved_save();
		config_replace_waiting(&files, &stage);
	} else {
		log_error("reload failed: %s", err->text);
	}
	state_drop(RECORD_RELOAD, 0);
	stage_free(&stage);
	config_free(&files);
	return result;
}

/* The record goes first, so that a reload which crashes each daemon is tried only once more. */
static void reload_again(struct timer *unused)
{
	struct error ignored;

	(void)unused;
	state_drop(RECORD_RELOAD, 0);
	config_reload(&ignored);
}

static struct timer again_timer = { .run = reload_again };

void config_resume_reload(void)
{
	if (state_has(RECORD_RELOAD, 0))
		timer_arm(&again_timer, 0);
}

void config_finish_reload(void)
{
	timer_cancel(&again_timer);
}
