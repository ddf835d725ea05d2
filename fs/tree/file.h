#pragma once

/* The interface that each file implements. It is independent of FUSE. */

#include "fs/format/table.h"
#include "pmc/bank/bank.h"
#include "pmc/base/state.h"

#include <sys/stat.h>

struct view;

/* What a render leaves for the next of the same file and readers. Implementations embed this. */
struct render_cache {
	/* False if something that the version does not cover has outdated the image. It may block.
	 */
	bool (*is_current)(struct render_cache *cache, const struct view *view);
	void (*destroy)(struct render_cache *cache);
	uint64_t bytes;
	struct render_cache *next; /* in a list of unused ones */
};

/* Which file is being used, and by whom. */
struct view {
	struct dir *dir;   /* the directory; the root has one too */
	struct bank *bank; /* NULL in the root */
	unsigned slot;
	unsigned metric; /* its id, for a file in metric/ */
	unsigned period; /* its id, for a file in history/; otherwise 0 */
	enum table_format format;
	struct caller caller; /* the opener, and for a write also the writer */
	/* For a render, unless it is a period's. It holds NULL or a cache, which the render may
	 * replace. */
	struct render_cache **cache;
};

/* A file whose reads wait for more. Calls hold only the stream's pull_lock, so never overlap. */
struct stream_type {
	/* Returns the state of one reader, or NULL. The view outlives it. */
	void *(*open)(const struct view *view, struct error *err);
	/*
	 * Appends up to about 64 KiB, and returns 0, or 1 at end of file. While a read is blocked
	 * it is called at once, after each change to the bank, and at `*again_ns` if it sets that.
	 */
	int (*pull)(void *state, struct text *out, uint64_t *again_ns, struct error *err);
	void (*close)(void *state);
	/*
	 * Saves the reader's position, or loads it into a state that `open` has made. If it is
	 * NULL, a new daemon ends the stream with ECONNABORTED.
	 */
	state_coder *transfer;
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

/* A file that is served from the page cache, so that it can be mapped. Calls hold no lock, so may
 * overlap. */
struct image_type {
	/* Changes whenever the contents would. An image is reused until then. */
	uint64_t (*version)(const struct view *view);
	/* Fails with EDQUOT as soon as `own_bytes` would pass `max_bytes`. */
	struct image *(*render)(const struct view *view, uint64_t max_bytes, struct error *err);
	/* Optional: whether it would have no bytes. It renders nothing, so stat can ask. */
	bool (*is_empty)(const struct view *view);
};

/* Decides the default mode: 0444, or 0600 with group read for counts under -o gid. */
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
	/* Exactly one of the next three is set. `show` takes a snapshot, under the handle's lock.
	 */
	int (*show)(const struct view *view, struct text *out, struct error *err);
	const struct stream_type *stream;
	const struct image_type *image;
	/* Optional: takes one line, which it may overwrite, under the handle's lock. */
	int (*store)(const struct view *view, char *line, struct error *err);
	bool quick;    /* `show` needs no thread_expect_delay, but for the root ctl's */
	bool is_short; /* has a constant st_size of a page, as in sysfs, which is cheaper to open */
	bool makes_clone; /* each open makes a bank, to which the view then refers */
	bool always_new;  /* its mtime is the present, or node_exporter would call it stale */
	bool over_quota;  /* a user who has reached a quota can still read it */
};

#define CTL_NAME "ctl"
#define CLONE_NAME "clone"
#define METRICS_NAME "metric"
#define HISTORY_NAME "history"
#define STAT_NAME "stat"

/* Lists a table once for each table_format: as NAME, NAME.json and NAME.csv. */
#define ALL_FORMATS(type) (type), (type), (type)

struct file_list {
	const struct file_type *const *types;
	unsigned count;
};

/* The files of each kind of directory. The names of a slot's follow "ctrNN". */
struct file_index {
	struct file_list root, banks, bank, slot;
	struct file_list period; /* PERIOD_FILES of the bank's */
	const struct file_type *metric;
	const struct archive_type *archive;
};
