#pragma once

/*
 * A dso is the file or JIT map that has a mapping's symbols. These may be read long after the
 * process has exited, so O_PATH descriptors ("handles") are held for files and root directories
 * that a path would not find again. Opening one never waits for a file system, but can wait for
 * mmap_lock.
 */

#include "pmc/sample/maps.h"

#include <stdatomic.h>

/* The root directory of a process in another mount namespace or a chroot. */
struct process_root {
	struct process_root *next;
	uint64_t mount, inode;
	int fd;
	int tmp; /* its /tmp, or -1 */
};

enum dso_kind {
	DSO_FILE,
	DSO_JIT,
	DSO_NAMELESS, /* has no symbols to read, like [vdso] */
};

struct dso {
	enum dso_kind kind;
	const struct process_root *root; /* NULL for the daemon's own */
	const char *path;
	dev_t device;
	uint64_t inode;
	pid_t jit_pid; /* in the process's own PID namespace */
	uid_t jit_owner;
	uid_t chooser; /* who set the target: the only unprivileged user of the handles */
	/* An O_PATH descriptor, or -1, and the file's mtime and ctime when it was opened. */
	atomic_int pin;
	uint64_t modified_ns, changed_ns;
};

/* A set of dsos, whose addresses are stable. All zeroes is an empty set. */
struct dsos {
	void *tree;
	struct process_root *roots;
	unsigned handles;
	uint64_t bytes;
};

/* The thread that mapped a region. */
struct mapping_task {
	pid_t thread;
	const struct process_root *root;
	uid_t chooser;
	bool always_pin; /* hold even a file that its path would find again */
};

/* Sets `*root` to the thread's, or leaves it if that cannot be opened. False if is_shortage. */
bool dsos_find_root(struct dsos *dsos, pid_t thread, const struct process_root **root);
/* Finds or adds a region's dso. NULL if a lack of memory or descriptors would lose its symbols. */
const struct dso *dsos_add(struct dsos *dsos, const struct region *region,
			   const struct mapping_task *task);
void dsos_free(struct dsos *dsos);

bool region_is_jit(const struct region *region);
