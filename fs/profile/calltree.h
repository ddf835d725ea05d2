#pragma once

/*
 * A bank's samples, merged by stack into a radix tree. Each child of the root starts with a comm,
 * except that the last is [lost] if any samples were lost.
 */

#include "fs/tree/file.h"
#include "pmc/base/name_pool.h"

enum {
	MAX_CALLS = 1 << 22, /* different frames */
	MAX_BOXES = 30000,   /* the most frames that flame.svg draws */
};

/* A chain of frames without a branch. Links are indexes of `calls`; 0 is the root, or none. */
struct call_node {
	uint32_t parent, first_child, next_sibling; /* siblings are in the order of their names */
	uint32_t first_frame;
	uint16_t frame_count;
	uint16_t slot; /* of the samples that end here */
	/* Sums of periods, scaled so that each slot's add up to its number of samples. */
	uint64_t self, total;
};

struct calltree {
	struct call_node *calls;
	uint32_t *frames; /* indexes of names, outermost first */
	const char **names;
	uint32_t call_count, frame_count, name_count;
	uint32_t lost_call; /* 0 if nothing was lost */
	struct name_pool pool;
	struct text events; /* the sampled events' names, joined by commas */
	struct sample_totals totals;
	bool periods_vary; /* within a slot */
};

/* Fails with EDQUOT once it needs over `max_bytes`. Call calltree_free even on failure. */
int calltree_build(struct calltree *tree, const struct view *view, uint64_t max_bytes,
		   struct error *err);
void calltree_free(struct calltree *tree);
uint64_t calltree_bytes(const struct calltree *tree);

/* The next call in pre-order, or 0 after the last. */
uint32_t calltree_next(const struct calltree *tree, uint32_t call);

static inline const char *calltree_name(const struct calltree *tree, const struct call_node *call,
					unsigned frame)
{
	return tree->names[tree->frames[call->first_frame + frame]];
}
