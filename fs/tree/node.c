#include "fs/tree/node.h"

#include "fs/tree/periods.h"
#include "fs/tree/settings.h"
#include "pmc/base/thread.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/*
 * A bank's indices are: itself, its files, history/, metric/, the files of MAX_SLOTS slots, and the
 * positions of metrics and then of periods. The rest of a metric's or period's id goes above the
 * position, so that a descriptor or a dentry never comes to mean another one. The kernel keeps
 * inode numbers through a restart, so a new file takes a spare index and moves no other.
 */
enum {
	POSITION_BITS = 10,
	POSITION_MASK = (1 << POSITION_BITS) - 1,
	DIR_ID_BITS = 34,
	MAX_BANK_FILES = 64,
	PERIOD_POSITIONS = 32,
	PERIOD_NODES = 12, /* at each of those: a directory, its files, and spare indices */
};

_Static_assert((int)PERIOD_FILES < PERIOD_NODES, "a period has room for its files");

/* Where the nodes of one kind of numbered item lie. */
struct id_range {
	unsigned first; /* position */
	unsigned ids, nodes_each;
};

static const char *const suffixes[FORMAT_COUNT] = { "", ".json", ".csv" };
static struct file_index files;

void nodes_use(const struct file_index *index)
{
	files = *index;
	archives = index->archive;
}

static const struct file_list *own_files(enum dir_kind kind)
{
	return kind == DIR_ROOT ? &files.root : kind == DIR_BANKS ? &files.banks : &files.bank;
}

static bool has_slots(enum dir_kind kind)
{
	return own_files(kind) == &files.bank;
}

static unsigned slot_index(unsigned slot)
{
	return 3 + MAX_BANK_FILES + slot * files.slot.count;
}

unsigned node_count(enum dir_kind kind)
{
	return has_slots(kind) ? slot_index(settings.slot_count) : 1 + own_files(kind)->count;
}

bool node_is_transient(struct node node)
{
	return node.index >= node_count(node.dir->kind);
}

bool node_is_metric_dir(struct node node)
{
	return has_slots(node.dir->kind) && node.index == slot_index(0) - 1;
}

static bool is_history_dir(struct node node)
{
	return has_slots(node.dir->kind) && node.index == slot_index(0) - 2;
}

static struct id_range metric_range(void)
{
	return (struct id_range){ slot_index(MAX_SLOTS), MAX_METRICS, 1 };
}

static struct id_range period_range(void)
{
	return (struct id_range){ slot_index(MAX_SLOTS) + MAX_METRICS, PERIOD_POSITIONS,
				  PERIOD_NODES };
}

/* Past the range's end if the node is not in it. */
static unsigned range_offset(struct id_range range, struct node node)
{
	return (node.index & POSITION_MASK) - range.first;
}

static bool is_in_range(struct id_range range, struct node node)
{
	return range_offset(range, node) < range.ids * range.nodes_each;
}

static unsigned range_id(struct id_range range, struct node node)
{
	return (node.index >> POSITION_BITS) * range.ids +
	       range_offset(range, node) / range.nodes_each;
}

/* Of the item's first node. */
static unsigned range_index(struct id_range range, unsigned id)
{
	return id / range.ids << POSITION_BITS | (range.first + id % range.ids * range.nodes_each);
}

static bool is_metric(struct node node)
{
	return is_in_range(metric_range(), node);
}

unsigned node_period(struct node node)
{
	return is_in_range(period_range(), node) ? range_id(period_range(), node) + 1 : 0;
}

bool node_is_history(struct node node)
{
	return is_history_dir(node) || node_period(node);
}

static unsigned period_index(const struct period *period)
{
	return range_index(period_range(), period_id(period) - 1);
}

/* 0 for a period's directory, and from 1 for its files. */
static unsigned period_part(struct node node)
{
	return range_offset(period_range(), node) % PERIOD_NODES;
}

unsigned node_metric(struct node node)
{
	return is_metric(node) ? range_id(metric_range(), node) : 0;
}

static unsigned metric_index(const struct metric *metric)
{
	return range_index(metric_range(), metric->id);
}

const struct file_type *node_type(struct node node)
{
	const struct file_list *own = own_files(node.dir->kind);

	if (node.index <= own->count)
		return node.index ? own->types[node.index - 1] : NULL;
	if (node.index < slot_index(0))
		return NULL;
	if (node_period(node))
		return period_part(node) ? files.period.types[period_part(node) - 1] : NULL;
	return is_metric(node) ? files.metric
			       : files.slot.types[(node.index - slot_index(0)) % files.slot.count];
}

enum table_format node_format(struct node node)
{
	const struct file_type *type = is_metric(node) ? NULL : node_type(node);
	enum table_format format = FORMAT_TEXT;

	while (type && format + 1 < FORMAT_COUNT &&
	       node_type((struct node){ node.dir, node.index - format - 1 }) == type)
		format++;
	return format;
}

static bool is_spare(struct node node)
{
	return has_slots(node.dir->kind) && node.index > files.bank.count &&
	       node.index <= MAX_BANK_FILES;
}

static bool is_present(struct node node)
{
	const struct file_type *type = node_type(node);

	return type ? !type->present || type->present(node.dir->bank) : !is_spare(node);
}

void node_expect_delay(struct node node)
{
	const struct file_type *type = node_type(node);

	if (!type || !type->quick || (type->store && !node.dir->bank))
		thread_expect_delay();
}

bool node_slot(struct node node, unsigned *slot)
{
	const bool is_slot = has_slots(node.dir->kind) && node.index >= slot_index(0) &&
			     node.index < slot_index(MAX_SLOTS);

	*slot = is_slot ? (node.index - slot_index(0)) / files.slot.count : 0;
	return is_slot;
}

struct node node_of_slot(struct dir *dir, unsigned slot)
{
	return (struct node){ dir, slot_index(slot) };
}

/* The path from the node's `dir`. */
static void relative_path(struct node node, char name[sizeof(METRICS_NAME) + MAX_FILE_NAME])
{
	const size_t size = sizeof(METRICS_NAME) + MAX_FILE_NAME;
	unsigned slot;

	if (is_metric(node)) {
		struct metric_set *set = bank_metrics(node.dir->bank);
		const struct metric *metric = metric_set_find_id(set, node_metric(node));

		snprintf(name, size, METRICS_NAME "/%s", metric ? metric->name : "(dropped)");
		metric_set_unref(set);
	} else if (node_period(node)) {
		char time[PERIOD_NAME_SIZE] = "(dropped)";

		GUARD(&node.dir->lock);
		const struct period *period = period_with_id(node.dir, node_period(node));
		if (period)
			period_name(period, time);
		snprintf(name, size, HISTORY_NAME "/%s%s%s%s", time, node_type(node) ? "/" : "",
			 node_type(node) ? node_type(node)->name : "", suffixes[node_format(node)]);
	} else if (node_slot(node, &slot)) {
		snprintf(name, size, "ctr%02u%s", slot, node_type(node)->name);
	} else if (node_type(node)) {
		snprintf(name, size, "%s%s", node_type(node)->name, suffixes[node_format(node)]);
	} else {
		snprintf(name, size, "%s",
			 !node.index		? "."
			 : is_history_dir(node) ? HISTORY_NAME
						: METRICS_NAME);
	}
}

void node_path(struct node node, char path[MAX_NODE_PATH])
{
	char name[sizeof(METRICS_NAME) + MAX_FILE_NAME];

	relative_path(node, name);
	if (node.dir->kind == DIR_ROOT)
		snprintf(path, MAX_NODE_PATH, "%s", name);
	else
		snprintf(path, MAX_NODE_PATH, node.index ? "%s/%s" : "%s", node.dir->path, name);
}

static unsigned find_metric(struct bank *bank, const char *name)
{
	struct metric_set *set = bank_metrics(bank);
	const struct metric *metric = metric_set_find(set, name);
	const unsigned index = metric ? metric_index(metric) : 0;

	metric_set_unref(set);
	return index;
}

static bool has_name(struct node node, const char *name)
{
	const char *suffix = skip_prefix(name, node_type(node)->name);

	return suffix && strcmp(suffix, suffixes[node_format(node)]) == 0;
}

static unsigned find_in_history(struct node directory, const char *name)
{
	GUARD(&directory.dir->lock);
	if (is_history_dir(directory)) {
		const struct period *period = period_with_name(directory.dir, name);

		return period ? period_index(period) : 0;
	}
	if (period_part(directory) || !period_with_id(directory.dir, node_period(directory)))
		return 0;
	for (struct node node = directory; node.index++ < directory.index + PERIOD_FILES;)
		if (has_name(node, name))
			return node.index;
	return 0;
}

static void each_in_history(struct node directory, node_visitor *visit, void *context)
{
	struct dir *dir = directory.dir;
	char name[MAX_FILE_NAME];

	GUARD(&dir->lock);
	if (is_history_dir(directory)) {
		for (size_t i = 0; i < dir->period_count; i++) {
			period_name(dir->periods[i], name);
			visit((struct node){ dir, period_index(dir->periods[i]) }, name, context);
		}
	} else if (period_with_id(dir, node_period(directory))) {
		for (struct node node = directory; node.index++ < directory.index + PERIOD_FILES;) {
			snprintf(name, sizeof(name), "%s%s", node_type(node)->name,
				 suffixes[node_format(node)]);
			visit(node, name, context);
		}
	}
}

unsigned node_find(struct node directory, const char *name)
{
	struct dir *dir = directory.dir;
	unsigned first = 1, end = 1 + own_files(dir->kind)->count;

	if (node_is_history(directory))
		return find_in_history(directory, name);
	if (directory.index)
		return node_is_metric_dir(directory) ? find_metric(dir->bank, name) : 0;
	if (dir->bank && strcmp(name, HISTORY_NAME) == 0)
		return slot_index(0) - 2;
	if (dir->bank && strcmp(name, METRICS_NAME) == 0)
		return slot_index(0) - 1;
	if (dir->bank && strncmp(name, "ctr", 3) == 0 && isdigit((unsigned char)name[3]) &&
	    isdigit((unsigned char)name[4])) {
		const unsigned slot = (unsigned)((name[3] - '0') * 10 + name[4] - '0');

		first = slot_index(slot);
		end = slot < bank_slot_count(dir->bank) ? slot_index(slot + 1) : first;
		name += strlen("ctrNN");
	}
	for (struct node node = { dir, first }; node.index < end; node.index++)
		if (has_name(node, name) && is_present(node))
			return node.index;
	return 0;
}

void node_each_child(struct node directory, node_visitor *visit, void *context)
{
	struct dir *dir = directory.dir;
	char name[sizeof(METRICS_NAME) + MAX_FILE_NAME];

	if (node_is_history(directory)) {
		each_in_history(directory, visit, context);
		return;
	}
	if (node_is_metric_dir(directory)) {
		struct metric_set *set = bank_metrics(dir->bank);

		for (size_t i = 0; set && i < set->count; i++)
			visit((struct node){ dir, metric_index(&set->metrics[i]) },
			      set->metrics[i].name, context);
		metric_set_unref(set);
		return;
	}
	const unsigned end =
		dir->bank ? slot_index(bank_slot_count(dir->bank)) : node_count(dir->kind);
	for (struct node node = { dir, 1 }; node.index < end; node.index++) {
		relative_path(node, name);
		if (is_present(node))
			visit(node, name, context);
	}
}

/* Most inode numbers fit in 32 bits, as programs without large file support need. */
uint64_t node_inode(struct node node)
{
	const uint64_t generation = node.index >> POSITION_BITS;

	return ((generation << DIR_ID_BITS | node.dir->id) << POSITION_BITS |
		(node.index & POSITION_MASK)) +
	       1;
}

uint64_t node_split_inode(uint64_t inode, unsigned *index)
{
	const uint64_t above = (inode - 1) >> POSITION_BITS;

	*index =
		(unsigned)((above >> DIR_ID_BITS) << POSITION_BITS | ((inode - 1) & POSITION_MASK));
	return above & ((UINT64_C(1) << DIR_ID_BITS) - 1);
}

/* Where a change to a transient node is kept, or NULL. Needs the directory's lock. */
static struct node_access *transient_access(struct node node)
{
	struct dir *dir = node.dir;
	struct period *period = node_period(node) ? period_with_id(dir, node_period(node)) : NULL;

	if (node_period(node))
		return period ? &period->access[period_part(node)] : NULL;
	return dir->transient
		       ? &dir->transient[(node.index & POSITION_MASK) - node_count(dir->kind)]
		       : NULL;
}

struct access node_access(struct node node)
{
	struct dir *dir = node.dir;

	node.index -= node_format(node);
	const struct access usual =
		node_is_transient(node) ? node_default_access(node) : (struct access){ 0 };

	GUARD(&dir->lock);
	if (!node_is_transient(node))
		return dir->access[node.index];
	const struct node_access *changed = transient_access(node);
	return changed && changed->index == node.index ? changed->access : usual;
}

struct access node_default_access(struct node node)
{
	const struct file_type *type = node_type(node);
	struct access access = { 0600, node.dir->creator_uid, node.dir->creator_gid };

	/* A period's files are as the bank's own, and its directory as history/. */
	if (node_period(node))
		return node_access(
			(struct node){ node.dir, node_find((struct node){ node.dir, 0 },
							   type ? type->name : HISTORY_NAME) });
	if (!type) {
		access.mode = 0755;
	} else if (type->makes_clone) {
		/* Users who may mkdir in bank/ may open clone. */
		access = node_access((struct node){ node.dir, 0 });
		access.mode = (access.mode & 0222) | (access.mode & 0222) << 1;
	} else if (type->class == FILE_DESCRIPTION) {
		access.mode = 0444;
	} else if (type->class == FILE_COUNTS && settings.has_readers) {
		access.mode = 0640;
		access.gid = settings.readers;
	}
	/* `stat` shows the same numbers, so its owner may read them, and nobody whom it keeps out.
	 */
	if (node_is_transient(node)) {
		const struct node bank = { node.dir, 0 };
		const struct access stat =
			node_access((struct node){ node.dir, node_find(bank, STAT_NAME) });

		access.uid = stat.uid;
		access.mode &= stat.gid == access.gid ? stat.mode | S_IRWXU : S_IRWXU;
	}
	return access;
}

static size_t transient_count(const struct dir *dir)
{
	return slot_index(MAX_SLOTS) + MAX_METRICS - node_count(dir->kind);
}

void dir_transfer_identity(struct state_io *io, struct dir *dir)
{
	STATE(io, dir->kind, dir->creator_uid, dir->creator_gid, dir->created);
	STATE_CHARS(io, dir->path);
}

static void transfer_access(struct state_io *io, struct node_access *node)
{
	STATE(io, node->index, node->access.mode, node->access.uid, node->access.gid);
}

static void load_access(struct state_io *io, struct dir *dir)
{
	struct node_access loaded = { 0 };

	for (transfer_access(io, &loaded); loaded.index != UINT_MAX; transfer_access(io, &loaded)) {
		const struct node node = { dir, loaded.index };

		if (!node_is_transient(node)) {
			dir->access[loaded.index] = loaded.access;
			continue;
		}
		if (!dir->transient && !node_period(node))
			dir->transient =
				state_allocate(transient_count(dir) * sizeof(*dir->transient));
		if (transient_access(node))
			*transient_access(node) = loaded;
	}
}

/* A file that a later version adds keeps the mode that it was made with. */
static void save_access(struct state_io *io, struct dir *dir)
{
	for (struct node node = { dir, 0 }; node.index < node_count(dir->kind); node.index++)
		if (!is_spare(node))
			transfer_access(
				io, &(struct node_access){ node.index, dir->access[node.index] });
	for (size_t i = 0; dir->transient && i < transient_count(dir); i++)
		if (dir->transient[i].index)
			transfer_access(io, &dir->transient[i]);
	for (size_t i = 0; i < dir->period_count; i++)
		for (size_t part = 0; part <= PERIOD_FILES; part++)
			if (dir->periods[i]->access[part].index)
				transfer_access(io, &dir->periods[i]->access[part]);
	transfer_access(io, &(struct node_access){ .index = UINT_MAX });
}

void dir_transfer_nodes(struct state_io *io, struct dir *dir)
{
	charge_transfer(io, &dir->charge);
	STATE(io, dir->configured.is_made, dir->configured.is_edited, dir->pending.edit_ns);
	for (size_t i = 0; i < sizeof(dir->configured.nodes); i++)
		STATE(io, dir->configured.nodes[i]);
	transfer_access(io, &dir->pending.change);
	STATE(io, dir->baseline_id, dir->next_baseline_id, dir->baseline_edit_ns);
	(io->loading ? load_access : save_access)(io, dir);
}

static void transfer_dir(struct state_io *io, void *dir)
{
	dir_transfer_identity(io, dir);
	dir_transfer_nodes(io, dir);
}

static void save_locked(struct dir *dir)
{
	if (dir->is_recorded && !dir->gone)
		state_save(RECORD_DIR, dir->id, transfer_dir, dir);
}

void dir_save(struct dir *dir)
{
	GUARD(&dir->lock);
	save_locked(dir);
}

void dir_expect_access(struct node node, uint64_t edit_ns, struct access change)
{
	GUARD(&node.dir->lock);
	node.dir->pending.edit_ns = edit_ns;
	node.dir->pending.change = (struct node_access){ node.index, change };
	save_locked(node.dir);
}

/* Needs the directory's lock. */
static struct access *stored_access(struct node node, struct access now)
{
	struct dir *dir = node.dir;

	if (!node_is_transient(node))
		return &dir->access[node.index];
	if (!dir->transient && !node_period(node))
		dir->transient = calloc(transient_count(dir), sizeof(*dir->transient));
	struct node_access *changed = transient_access(node);
	if (!changed)
		return NULL;
	if (changed->index != node.index)
		*changed = (struct node_access){ node.index, now };
	return &changed->access;
}

static int change_one(struct node node, struct access change, struct error *err)
{
	const struct access now = node_access(node);
	const bool is_in_period = node_period(node);

	node.index -= node_format(node);
	pthread_mutex_lock(&node.dir->lock);
	struct access *access = stored_access(node, now);
	if (access && change.mode != NO_ACCESS_CHANGE.mode)
		access->mode = change.mode & (S_ISVTX | ACCESSPERMS);
	if (access && change.uid != NO_ACCESS_CHANGE.uid)
		access->uid = change.uid;
	if (access && change.gid != NO_ACCESS_CHANGE.gid)
		access->gid = change.gid;
	save_locked(node.dir);
	pthread_mutex_unlock(&node.dir->lock);
	do
		tree_hooks.forget_attributes(node_inode(node));
	while ((++node.index < node_count(node.dir->kind) || node_period(node)) &&
	       node_format(node) != FORMAT_TEXT);
	if (!access && is_in_period)
		return fail(err, ENOENT, "that period is no longer kept");
	return access ? 0 : fail_memory(err);
}

int node_change_access(struct node node, struct access change, struct error *err)
{
	const int result = change_one(node, change, err);

	if (node.dir->kind != DIR_BANKS || node.index != 0)
		return result;
	node.index = node_find(node, CLONE_NAME);
	return change_one(node, node_default_access(node), err);
}

bool node_allows(struct node node, const struct caller *caller, unsigned wanted)
{
	const struct access access = node_access(node);

	if (caller->privileged)
		return true;
	if (caller->uid == access.uid)
		return access.mode >> 6 & wanted;
	return access.mode >> (caller_in_group(caller, access.gid) ? 3 : 0) & wanted;
}

_Static_assert(1 << POSITION_BITS == MAX_DIR_NODES, "each position has a bit");

void node_set_configured(struct node node, bool is_configured)
{
	const unsigned position = (node.index - node_format(node)) & POSITION_MASK;
	const unsigned char bit = (unsigned char)(1U << position % CHAR_BIT);

	if (is_configured)
		node.dir->configured.nodes[position / CHAR_BIT] |= bit;
	else
		node.dir->configured.nodes[position / CHAR_BIT] &= (unsigned char)~bit;
}

bool node_is_configured(struct node node)
{
	const unsigned position = node.index & POSITION_MASK;

	return node.dir->configured.nodes[position / CHAR_BIT] & 1U << position % CHAR_BIT;
}
