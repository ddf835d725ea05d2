#pragma once

/* Copies a keyer's rows and names from the kernel, and evicts those that have lingered enough. */

#include "pmc/base/pairmap.h"
#include "pmc/keyed/state.h"

enum {
	/* Beyond this, rows make room if they are idle, or their task or cgroup is gone. */
	CROWDED_ROWS = MAX_KEYS / 8 * 7
};

/* A task or cgroup that rows belong to. */
struct owner {
	struct task_id id; /* a cgroup's is in `number` */
	uint64_t gone_ns;  /* 0 while it exists */
	size_t name;	   /* a comm or a path: an offset in `names` */
	size_t rows;
	bool is_ready;
	/* Cgroups that have had the same path are twins, and share the row of the latest. */
	const struct owner *heir;
};

struct entry {
	uint64_t *key, *values;
	struct owner *process, *thread, *cgroup; /* NULL if that is no key */
	uint64_t gone_ns;			 /* 0 while all its owners exist */
	uint64_t used;				 /* in jiffies */
};

struct entries {
	struct entry *list;
	size_t count;
	uint64_t other[MAX_COLUMNS];
	struct pairmap tasks, cgroups; /* of struct owner */
	struct text names, keys, values;
	bool has_twins;
};

/* These two need rows_lock. `entries` needs entries_free whatever the result. */
int entries_read(struct entries *entries, struct keyer *keyer, struct error *err);
void entries_remove_all(struct keyer *keyer);
void entries_free(struct entries *entries);
