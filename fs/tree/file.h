#pragma once

/* What a file in the tree is. Nothing that implements one needs to know about FUSE. */

#include "pmc/bank/bank.h"

#include <sys/stat.h>

/* Which file is being used, and by whom. */
struct view {
	struct dir *dir;   /* the directory; the root has one too */
	struct bank *bank; /* NULL in the root */
	unsigned slot;
	struct caller caller; /* who opened it, and for a write also who wrote */
};

/* A file whose reads wait for more. Calls on one stream never overlap, and hold no lock. */
struct stream_type {
	/* Returns the state of one reader, or NULL. The view outlives it. */
	void *(*open)(const struct view *view, struct error *err);
	/*
	 * Adds what is ready, up to about 64 KiB, and returns 0; or 1 if that is the last of it. It
	 * is called while a reader waits with nothing to read: at once, after each change to the
	 * bank, and at `*again_ns`, which starts as NEVER.
	 */
	int (*pull)(void *state, struct text *out, uint64_t *again_ns, struct error *err);
	void (*close)(void *state);
};

/* Contents that never change and have a true size. Implementations embed this. */
struct image {
	uint64_t size;
	/* The range lies within `size`. Any number of threads may read at once. */
	void (*read)(const struct image *image, char *buffer, uint64_t offset, size_t length);
	void (*destroy)(struct image *image);
	uint64_t own_bytes;    /* memory that it has allocated */
	uint64_t sample_bytes; /* stored samples that it keeps from being freed by a reset */
};

/* A file that is served from the page cache, so that it can be mapped. Calls hold no lock. */
struct image_type {
	/* Differs whenever the contents would, so that one image serves until then. */
	uint64_t (*version)(const struct view *view);
	/* Fails with EDQUOT as soon as `own_bytes` would pass `max_bytes`. */
	struct image *(*render)(const struct view *view, uint64_t max_bytes, struct error *err);
	/* Optional: whether it would have no bytes. It renders nothing, so stat can ask. */
	bool (*is_empty)(const struct view *view);
};

/* Decides the first mode: 0444, or 0600 with group read for counts under -o gid. */
enum file_class {
	FILE_DESCRIPTION,
	FILE_COUNTS,
	FILE_PRIVATE,
};

struct file_type {
	const char *name;
	enum file_class class;
	/* Optional: whether this bank has the file. The answer must not change. */
	bool (*present)(const struct bank *bank);
	/* Exactly one of the next three is set. `show` takes a snapshot, and holds no lock. */
	int (*show)(const struct view *view, struct text *out, struct error *err);
	const struct stream_type *stream;
	const struct image_type *image;
	/* Optional: takes one line, which it may overwrite. */
	int (*store)(const struct view *view, char *line, struct error *err);
	bool quick;	  /* in a bank, `show` is quick unless the bank is slow */
	bool makes_clone; /* each open makes a bank, which the view is then of */
	bool always_new;  /* its mtime is the present, or node_exporter would take it for stale */
	bool over_quota;  /* it can be read by a user who is at a quota */
};

#define CTL_NAME "ctl"
#define CLONE_NAME "clone"

struct file_list {
	const struct file_type *const *types;
	unsigned count;
};

/* The files of each kind of directory. The names of a slot's follow "ctrNN". */
struct file_index {
	struct file_list root, banks, bank, slot;
};
