#include "fs/tree/node.h"

#include "fs/tree/settings.h"
#include "pmc/base/thread.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const suffixes[FORMAT_COUNT] = { "", ".json", ".csv" };
static struct file_index files;

void nodes_use(const struct file_index *index)
{
	files = *index;
}

static const struct file_list *own_files(enum dir_kind kind)
{
	return kind == DIR_ROOT ? &files.root : kind == DIR_BANKS ? &files.banks : &files.bank;
}

static unsigned first_slot_index(enum dir_kind kind)
{
	return 1 + own_files(kind)->count;
}

unsigned node_count(enum dir_kind kind)
{
	const bool has_slots = own_files(kind) == &files.bank;

	return first_slot_index(kind) + (has_slots ? settings.slot_count * files.slot.count : 0);
}

const struct file_type *node_type(struct node node)
{
	const unsigned first = first_slot_index(node.dir->kind);

	if (node.index >= first)
		return files.slot.types[(node.index - first) % files.slot.count];
	return node.index ? own_files(node.dir->kind)->types[node.index - 1] : NULL;
}

enum table_format node_format(struct node node)
{
	const struct file_type *type = node_type(node);
	enum table_format format = FORMAT_TEXT;

	while (type && node_type((struct node){ node.dir, node.index - format - 1 }) == type)
		format++;
	return format;
}

bool node_is_present(struct node node)
{
	const struct file_type *type = node_type(node);

	return !type || !type->present || type->present(node.dir->bank);
}

void node_expect_delay(struct node node)
{
	if (!node.dir->bank || !node.index || !node_type(node)->quick)
		thread_expect_delay();
}

bool node_slot(struct node node, unsigned *slot)
{
	const unsigned first = first_slot_index(node.dir->kind);

	*slot = node.index >= first ? (node.index - first) / files.slot.count : 0;
	return node.index >= first;
}

struct node node_of_slot(struct dir *dir, unsigned slot)
{
	return (struct node){ dir, first_slot_index(dir->kind) + slot * files.slot.count };
}

void node_name(struct node node, char name[MAX_FILE_NAME])
{
	unsigned slot;

	if (node_slot(node, &slot))
		snprintf(name, MAX_FILE_NAME, "ctr%02u%s", slot, node_type(node)->name);
	else
		snprintf(name, MAX_FILE_NAME, "%s%s", node.index ? node_type(node)->name : ".",
			 suffixes[node_format(node)]);
}

void node_path(struct node node, char path[MAX_NODE_PATH])
{
	char name[MAX_FILE_NAME];

	node_name(node, name);
	if (node.dir->kind == DIR_ROOT)
		snprintf(path, MAX_NODE_PATH, "%s", name);
	else
		snprintf(path, MAX_NODE_PATH, node.index ? "%s/%s" : "%s", node.dir->path, name);
}

unsigned node_find(struct dir *dir, const char *name)
{
	unsigned first = 1, end = first_slot_index(dir->kind);

	if (strncmp(name, "ctr", 3) == 0 && isdigit((unsigned char)name[3]) &&
	    isdigit((unsigned char)name[4])) {
		first = end + (unsigned)((name[3] - '0') * 10 + name[4] - '0') * files.slot.count;
		end = first + files.slot.count;
		name += strlen("ctrNN");
	}
	for (struct node node = { dir, first };
	     node.index < end && node.index < node_count(dir->kind); node.index++) {
		const char *suffix = skip_prefix(name, node_type(node)->name);

		if (suffix && strcmp(suffix, suffixes[node_format(node)]) == 0 &&
		    node_is_present(node))
			return node.index;
	}
	return 0;
}

uint64_t node_inode(struct node node)
{
	return (node.dir->id << NODE_INDEX_BITS | node.index) + 1;
}

struct access node_access(struct node node)
{
	GUARD(&node.dir->lock);
	return node.dir->access[node.index - node_format(node)];
}

struct access node_default_access(struct node node)
{
	const struct file_type *type = node_type(node);
	struct access access = { 0600, node.dir->creator_uid, node.dir->creator_gid };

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
	return access;
}

static void change_one(struct node node, struct access change)
{
	node.index -= node_format(node);
	struct access *access = &node.dir->access[node.index];
	pthread_mutex_lock(&node.dir->lock);
	if (change.mode != NO_ACCESS_CHANGE.mode)
		access->mode = change.mode & (S_ISVTX | ACCESSPERMS);
	if (change.uid != NO_ACCESS_CHANGE.uid)
		access->uid = change.uid;
	if (change.gid != NO_ACCESS_CHANGE.gid)
		access->gid = change.gid;
	pthread_mutex_unlock(&node.dir->lock);
	do
		tree_hooks.forget_attributes(node_inode(node));
	while (++node.index < node_count(node.dir->kind) && node_format(node) != FORMAT_TEXT);
}

void node_change_access(struct node node, struct access change)
{
	change_one(node, change);
	if (node.dir->kind == DIR_BANKS && node.index == 0) {
		node.index = node_find(node.dir, CLONE_NAME);
		change_one(node, node_default_access(node));
	}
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
