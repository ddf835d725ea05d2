#include "fs/profile/baseline.h"

#include "fs/profile/fold_cache.h"
#include "fs/profile/packed_tree.h"
#include "fs/profile/samples.h"
#include "fs/tree/stage.h"
#include "fs/tree/tree.h"
#include "pmc/bank/handover.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <unistd.h>

enum {
	BASELINE_OPTIONS = TREE_FILES | TREE_COLLAPSE
};

/* A user takes one baseline at a time, since each may grow to the whole quota. */
struct taking {
	uid_t uid;
	LIST_ENTRY(taking) link;
};

static LIST_HEAD(, taking) takings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t taking_ended = PTHREAD_COND_INITIALIZER;
static _Atomic uint64_t last_serial;

static bool is_taking(uid_t uid)
{
	const struct taking *taking;

	LIST_FOREACH(taking, &takings, link)
		if (taking->uid == uid)
			return true;
	return false;
}

static void begin_taking(struct taking *taking)
{
	GUARD(&lock);
	while (taking->uid && is_taking(taking->uid))
		pthread_cond_wait(&taking_ended, &lock);
	LIST_INSERT_HEAD(&takings, taking, link);
}

static void end_taking(struct taking *taking)
{
	GUARD(&lock);
	LIST_REMOVE(taking, link);
	pthread_cond_broadcast(&taking_ended);
}

/* Without a source, the tree is empty. */
static int build_tree(struct baseline *baseline, struct dir *source, unsigned period,
		      struct error *err)
{
	const uid_t uid = payer(&baseline->taker);
	struct tree_builder builder;
	int result =
		calltree_begin(&builder, &baseline->tree, BASELINE_OPTIONS,
			       uid ? quota_left(uid, RESOURCE_BASELINE_BYTES) : UINT64_MAX, err);

	if (result == 0 && source)
		result = fold_into(&builder,
				   &(struct view){ source, source->bank, .period = period,
						   .caller = baseline->taker },
				   err);
	if (calltree_end(&builder, result, err) < 0)
		return err->code == EDQUOT ? quota_refuse(RESOURCE_BASELINE_BYTES, err) : -1;

	const struct charge charge = {
		uid,
		{ [RESOURCE_BASELINE_BYTES] = sizeof(*baseline) + calltree_bytes(&baseline->tree) },
	};
	if (quota_take(&charge, err) < 0)
		return -1;
	baseline->charge = charge;
	return 0;
}

static bool may_search(const char *path, const struct caller *caller)
{
	struct dir *dir = tree_find(path);
	const bool allowed = dir && node_allows((struct node){ dir, 0 }, caller, X_OK);

	dir_unref(dir);
	return allowed;
}

/* The slash before "history/TIME" at the end of an address, or NULL. A bank may have that name too.
 */
static const char *find_period_path(const char *address)
{
	const char *last = strrchr(address, '/');
	const char *slash = last ? memrchr(address, '/', (size_t)(last - address)) : NULL;

	return slash && skip_prefix(slash, "/" HISTORY_NAME "/") ? slash : NULL;
}

/* Checks what the kernel would at an open of the `profile` there, and finds the period, if any. */
static int check_source(struct dir *source, const char *address, unsigned *period,
			const struct caller *taker, struct error *err)
{
	errno = 0;
	bool allowed = may_search("", taker) &&
		       (!skip_prefix(address, BANKS_PATH "/") || may_search(BANKS_PATH, taker));

	if (allowed && (!source || !source->bank))
		return fail(
			err, ENOENT,
			"there is no bank %.100s; give its path in the mount, such as " BANKS_PATH
			"/NAME or all, . for this one, or " HISTORY_NAME "/TIME",
			address);
	struct node node = { source, 0 };
	allowed = allowed && node_allows(node, taker, X_OK);
	if (allowed && find_period_path(address)) {
		node.index = node_find(node, HISTORY_NAME);
		allowed = node_allows(node, taker, X_OK);
		if (allowed && !(node.index = node_find(node, strrchr(address, '/') + 1)))
			return fail(err, ENOENT, "there is no %.100s; ls lists the periods",
				    address);
		allowed = allowed && node_allows(node, taker, X_OK);
		*period = node_period(node);
	}
	allowed =
		allowed && node_allows((struct node){ source, node_find(node, profile_file.name) },
				       taker, R_OK);
	if (allowed)
		return 0;
	return is_shortage(errno) ? fail_shortage(err, errno)
				  : fail(err, EACCES, "you may not read %.100s/%s", address,
					 profile_file.name);
}

static int fill(struct baseline *baseline, struct dir *source, struct error *err)
{
	struct taking taking = { .uid = payer(&baseline->taker) };

	unsigned period = 0;

	if (check_source(source, baseline->address, &period, &baseline->taker, err) < 0) {
		/* Samples are not saved, and their bank may be restored later or not at all. */
		if (!baseline->taker.restoring || is_shortage(err->code))
			return -1;
		source = NULL;
	}
	begin_taking(&taking);
	const int result = build_tree(baseline, source, period, err);
	end_taking(&taking);
	return result;
}

static void transfer(struct state_io *io, void *object)
{
	struct baseline *baseline = object;
	struct sample_totals *totals = &baseline->tree.totals;
	uint64_t samples = totals->samples, lost = totals->lost;
	struct tree_builder builder;
	struct error err;
	struct packed_tree *packed = io->loading ? NULL : tree_pack(&baseline->tree, NULL, 0, &err);

	if (!io->loading && !packed) {
		io->out.failed = true;
		return;
	}
	STATE(io, baseline->is_of_period, samples, lost);
	STATE_CHARS(io, baseline->address);
	caller_transfer(io, &baseline->taker);
	charge_transfer(io, &baseline->charge);
	packed_transfer(io, &packed, NULL);
	if (io->loading) {
		packed_adopt(packed, &builder, &baseline->tree, BASELINE_OPTIONS);
		if (calltree_end(&builder, 0, &err) < 0)
			state_refuse(&err);
		totals->samples = samples;
		totals->lost = lost;
	}
	packed_free(packed);
}

struct baseline *baseline_take(struct dir *here, const char *address, const struct caller *taker,
			       struct error *err)
{
	size_t length = strlen(address);

	while (length > 1 && address[length - 1] == '/')
		length--;
	if (length >= MAX_NODE_PATH) {
		error_set(err, ENOENT, "there is no bank %.100s...", address);
		return NULL;
	}
	struct baseline *baseline = allocate(sizeof(*baseline), err);
	if (!baseline)
		return NULL;
	*baseline = (struct baseline){ 1, ++last_serial, .taker = *taker };
	const bool has_dot =
		*address == '.' && (length == 1 || skip_prefix(address, "./" HISTORY_NAME "/"));
	const bool is_relative = skip_prefix(address, HISTORY_NAME "/");
	snprintf(baseline->address, sizeof(baseline->address), "%s%s%.*s",
		 has_dot || is_relative ? here->path : "", is_relative ? "/" : "",
		 (int)(length - has_dot), address + has_dot);

	char bank[MAX_NODE_PATH];
	snprintf(bank, sizeof(bank), "%s", baseline->address);
	if ((baseline->is_of_period = find_period_path(bank)))
		bank[find_period_path(bank) - bank] = '\0';
	struct dir *source =
		strcmp(bank, here->path) == 0 ? dir_ref(here) : stage_find(here->stage, bank);
	const int result = fill(baseline, source, err);
	dir_unref(source);
	if (result == 0) {
		state_save(RECORD_BASELINE, baseline->serial, transfer, baseline);
		return baseline;
	}
	baseline_unref(baseline);
	return NULL;
}

void baseline_unref(struct baseline *baseline)
{
	if (!baseline || --baseline->references > 0)
		return;
	thread_expect_delay();
	state_drop(RECORD_BASELINE, baseline->serial);
	quota_return(&baseline->charge);
	calltree_free(&baseline->tree);
	free(baseline);
}

struct baseline *baseline_of(struct dir *dir)
{
	GUARD(&dir->lock);
	if (dir->baseline)
		dir->baseline->references++;
	return dir->baseline;
}

void baseline_set(struct dir *dir, struct baseline *baseline)
{
	if (baseline)
		baseline->references++;
	pthread_mutex_lock(&dir->lock);
	struct baseline *old = dir->baseline;
	dir->baseline = baseline;
	dir->baseline_id = baseline ? baseline->serial : 0;
	dir->baseline_edit_ns = 0;
	pthread_mutex_unlock(&dir->lock);
	dir_save(dir);
	baseline_unref(old);
}

void baseline_expect(struct dir *dir, const struct baseline *baseline, uint64_t edit_ns)
{
	pthread_mutex_lock(&dir->lock);
	dir->next_baseline_id = baseline ? baseline->serial : 0;
	dir->baseline_edit_ns = edit_ns;
	pthread_mutex_unlock(&dir->lock);
	dir_save(dir);
}

void baseline_record(struct dir *dir)
{
	struct baseline *baseline = baseline_of(dir);

	if (baseline)
		state_save(RECORD_BASELINE, baseline->serial, transfer, baseline);
	baseline_unref(baseline);
}

void baseline_adopt(struct dir *dir)
{
	if (dir->baseline_edit_ns && dir->baseline_edit_ns == bank_last_edit(dir->bank))
		dir->baseline_id = dir->next_baseline_id;
	dir->baseline_edit_ns = 0;
	if (dir->baseline_id > last_serial)
		last_serial = dir->baseline_id;
	if (!state_has(RECORD_BASELINE, dir->baseline_id))
		return;
	dir->baseline = state_allocate(sizeof(*dir->baseline));
	*dir->baseline = (struct baseline){ 1, .serial = dir->baseline_id };
	state_load(RECORD_BASELINE, dir->baseline_id, transfer, dir->baseline);
}
