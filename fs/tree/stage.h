#pragma once

/*
 * A private tree on which a configuration is tried. It starts as the real one does at mount, and
 * every edit of its banks is a dry run.
 */

#include "fs/tree/dir.h"

struct stage {
	struct dir **dirs; /* in the order in which they were made; the root is first */
	size_t count, banks;
	void *by_path; /* for tsearch */
};

/* The stage must be all zeroes, and must be freed even after a failure. */
int stage_create(struct stage *stage, struct error *err);
/* The same, but it has no GPU until stage_add_unknown_gpu, which ignores one that it has. */
int stage_create_without_gpus(struct stage *stage, struct error *err);
int stage_add_unknown_gpu(struct stage *stage, const char *path, struct error *err);
void stage_free(struct stage *stage);

/* Returns a reference, or NULL. Both take a NULL stage for the real tree. */
struct dir *stage_find(const struct stage *stage, const char *path);
/* Refuses a bank whose name somebody else has taken by hand in the real tree. */
int stage_add(struct stage *stage, struct dir *dir, struct error *err);
