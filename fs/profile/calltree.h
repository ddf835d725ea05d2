#pragma once

/*
 * Named samples, merged by stack into a radix tree. A tree refers to nothing outside itself, so it
 * can outlive the samples, their programs and their bank.
 *
 * A stack is a thread's name, then a slot if the tree has several, then functions, outermost first.
 */

#include "pmc/base/name_pool.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/text.h"
#include "pmc/sample/limits.h"
#include "pmc/sample/recorder.h"

enum {
	MAX_CALLS = 1 << 22,	   /* frames, in all the chains */
	MAX_STACK = MAX_DEPTH + 3, /* with a remark, the thread and the slot */
};

/* Without any of these, frames differ by name alone. */
enum tree_option {
	TREE_FILES = 1 << 0,	   /* functions differ by file, and the kernel's are marked */
	TREE_ADDRESSES = 1 << 1,   /* with TREE_FILES: also by build id and address */
	TREE_PROCESSES = 1 << 2,   /* threads differ by pid and cgroup */
	TREE_HIDE_KERNEL = 1 << 3, /* the kernel's part of a stack is one frame, [kernel] */
	TREE_COLLAPSE = 1 << 4,	   /* a run of a nameless frame, such as [unknown], is one frame */
	TREE_LOSSES = 1 << 5,	   /* lost samples are a stack, [lost] */
	TREE_BUILD_IDS = 1 << 6,   /* as TREE_ADDRESSES, but a function is one frame */
	TREE_SLOTS = 1 << 7,	   /* a stack has its slot even if that is the only one */
};

enum call_kind {
	CALL_FUNCTION,
	CALL_KERNEL, /* a function of the kernel */
	CALL_THREAD,
	CALL_SLOT,
	CALL_REMARK, /* such as [lost], which sorts after its siblings */
};

/* Strings, mappings and frames are indexes of the tree's arrays. Index 0 of each means none. */
struct call_mapping {
	uint32_t path, build_id;
	uint64_t offset;
	uint64_t start,
		size; /* one place stands for every process's mapping of this part of a file */
};

struct call_frame {
	enum call_kind kind;
	uint32_t name;
	uint32_t mapping; /* of a function */
	uint64_t address; /* in that */
	pid_t pid;	  /* of a thread */
	uint32_t cgroup;  /* of a thread; a string */
	bool is_nameless; /* it stands for any code in its file; set by calltree_frame */
};

/* A chain of frames without a branch. Links are indexes of `calls`; 0 is the root, or none. */
struct call_node {
	uint32_t parent, first_child, next_sibling; /* siblings are in the order of their names */
	uint32_t chain;				    /* where its frames start in `chains` */
	uint16_t frame_count;
	uint16_t slot;		   /* of the samples that end here; an index of `slots` */
	uint64_t samples, periods; /* that end here */
};

struct call_slot {
	unsigned number; /* NN of ctrNN */
	uint32_t event;	 /* a string */
	uint32_t frame;	 /* [ctrNN event], which keeps different events from adding up */
	bool is_time;	 /* its periods are nanoseconds */
	uint64_t samples, periods;
	uint64_t lost; /* only if it comes from periods */
};

struct calltree {
	const char **strings; /* the first is empty */
	struct call_mapping *mappings;
	struct call_frame *frames; /* the first is the root's, "all" */
	uint32_t *chains;
	struct call_node *calls;
	struct call_slot *slots;
	uint32_t string_count, mapping_count, frame_count, chain_count, call_count, slot_count;
	struct name_pool pool;

	uint32_t lost_call;		/* 0 if there is none */
	uint64_t start_ns, duration_ns; /* from the first sample, in CLOCK_REALTIME, to the last */
	struct sample_totals totals;
	unsigned doubts;   /* why events may be neither samples nor lost */
	bool periods_vary; /* within a slot */
	bool has_waits;	   /* so slots that count time weigh their nanoseconds */
};

/* Accepts a tree that is all zeroes, or whose building failed. */
void calltree_free(struct calltree *tree);
uint64_t calltree_bytes(const struct calltree *tree);

/* Sets the links to children and siblings. calltree_end does that. */
int calltree_link(struct calltree *tree, struct error *err);
/* The next call in pre-order, or 0 after the last. */
uint32_t calltree_next(const struct calltree *tree, uint32_t call);
/* The frames from the thread's to this call's last. Returns how many. */
unsigned calltree_stack(const struct calltree *tree, uint32_t call, uint32_t frames[MAX_STACK]);
/*
 * For each call, the periods of it and its callees, scaled so that each slot's add up to its
 * calltree_slot_weight. To be freed.
 */
uint64_t *calltree_weights(const struct calltree *tree, struct error *err);

static inline uint64_t calltree_slot_weight(const struct calltree *tree,
					    const struct call_slot *slot)
{
	return tree->has_waits && slot->is_time ? slot->periods : slot->samples;
}

static inline const char *calltree_name(const struct calltree *tree, const struct call_node *call,
					unsigned frame)
{
	return tree->strings[tree->frames[tree->chains[call->chain + frame]].name];
}

/* The indexes that a tree needs only while it grows. */
struct tree_builder {
	struct calltree *tree;
	unsigned options;
	uint64_t max_bytes;
	bool failed; /* for lack of memory; the next call that can fail reports it */
	struct pairmap strings, mappings, frames;
	uint32_t *children; /* a hash table of calls, by parent and first frame */
	size_t child_capacity;
};

/* Starts an empty tree. Always call calltree_end, and later calltree_free. */
int calltree_begin(struct tree_builder *builder, struct calltree *tree, unsigned options,
		   uint64_t max_bytes, struct error *err);
/* Frees the builder. Completes the tree, unless `result` says that building it has failed. */
int calltree_end(struct tree_builder *builder, int result, struct error *err);
/* Frees both the builder and its tree. */
void calltree_discard(struct tree_builder *builder);
uint64_t calltree_builder_bytes(const struct tree_builder *builder);
/* Fills an empty tree from one that has the same options. */
int calltree_copy(struct tree_builder *builder, const struct calltree *from, struct error *err);
/* The same without a copy. It ends `from`. */
void calltree_move(struct tree_builder *to, struct tree_builder *from);

/* These find or add an item, less any detail that the options leave out. */
uint32_t calltree_string(struct tree_builder *builder, const char *string);
uint32_t calltree_mapping(struct tree_builder *builder, struct call_mapping mapping);
uint32_t calltree_frame(struct tree_builder *builder, struct call_frame frame);
/* The same for a slot. All must be added before the first stack. */
uint32_t calltree_slot(struct tree_builder *builder, unsigned number, const char *event,
		       bool is_time);
/* The same, for a slot of another tree whose `event` is a string of this one. */
uint32_t calltree_slot_like(struct tree_builder *builder, struct call_slot model);
/*
 * Finds or adds a stack, and sets `*call` to the node at which it ends.
 * Fails with EDQUOT once the tree needs over `max_bytes`.
 */
int calltree_add_stack(struct tree_builder *builder, const uint32_t *frames, unsigned count,
		       uint32_t *call, struct error *err);
