#pragma once

/* A bank's samples, merged by stack. The root's children are the threads' names. */

#include "fs/file.h"
#include "pmc/sample/name_pool.h"

enum {
	MAX_CALLS = 1 << 22,
	MAX_BOXES = 30000, /* the most calls that flame.svg draws */
};

/* Calls refer to each other by index. The root is 0, which also means none. */
struct call {
	const char *name;
	uint32_t parent, first_child, next_sibling; /* siblings are in the order of their names */
	uint64_t self, total;
};

struct calltree {
	struct call *calls;
	uint32_t count;
	struct name_pool names;
	struct text events; /* what was sampled, for people */
	struct sample_totals totals;
};

/* Free the tree whether or not this succeeds. */
int calltree_build(struct calltree *tree, const struct view *view, struct error *err);
void calltree_free(struct calltree *tree);

/* The call after this one, parents first, or 0 after the last. */
uint32_t calltree_next(const struct calltree *tree, uint32_t call);
