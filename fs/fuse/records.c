#include "fs/fuse/records.h"

#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

static struct skipped_record {
	enum record_kind kind;
	uint64_t id;
} * skipped;
static size_t skipped_count;

/* No daemon makes one in each nanosecond, so the clock is ahead of all earlier ones. */
uint64_t record_new_id(void)
{
	static _Atomic uint64_t next;

	if (!next)
		atomic_compare_exchange_strong(&next, &(uint64_t){ 0 }, clock_now_ns());
	return next++;
}

bool record_transfer_node(struct state_io *io, struct node *node)
{
	const uint64_t inode = state_number(io, io->loading ? 0 : node_inode(*node));

	if (io->loading)
		node->dir = tree_find_id(node_split_inode(inode, &node->index));
	return node->dir;
}

void record_skip(struct state_io *io, enum record_kind kind)
{
	io->next = io->end;
	if (ARRAY_GROW(skipped, skipped_count))
		skipped[skipped_count++] = (struct skipped_record){ kind, io->id };
}

void records_drop_skipped(void)
{
	for (size_t i = 0; i < skipped_count; i++)
		state_drop(skipped[i].kind, skipped[i].id);
	free(skipped);
	skipped = NULL;
	skipped_count = 0;
}
