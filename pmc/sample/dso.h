#pragma once

/*
 * A program is where a mapping's symbols come from. They are read long after the process may have
 * gone, so this keeps handles on whatever a path alone would not find again. Taking one reads
 * nothing and never waits for a file system, though it does wait for the process's memory map.
 */

#include "pmc/sample/maps.h"

#include <stdatomic.h>

/* The root directory of a process in another mount namespace or a chroot. */
struct root {
	struct root *next;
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
	const struct root *root; /* NULL for the daemon's own */
	const char *path;
	dev_t device;
	uint64_t inode;
	pid_t jit_pid; /* as the process knows itself */
	uid_t jit_owner;
	uid_t chooser; /* of the target: the one ordinary user who may use the handles */
	/* An O_PATH descriptor, or -1. The times are the file's as it was pinned. */
	atomic_int pin;
	uint64_t modified_ns, changed_ns;
};

/* A set of programs, which never move; all zeroes is an empty one. */
struct dsos {
	void *tree;
	struct root *roots;
	unsigned handles;
	uint64_t bytes;
};

/* The thread that has mapped a region, and what may be kept of it. */
struct mapper {
	pid_t thread;
	const struct root *root;
	uid_t chooser;
	bool always_pin; /* even a file that its path would find again */
};

/* Sets `*root` to the thread's, unless that cannot be had. False means a shortage. */
bool dsos_find_root(struct dsos *dsos, pid_t thread, const struct root **root);
/* Returns the program behind a region, or NULL if a shortage would cost it its names. */
const struct dso *dsos_add(struct dsos *dsos, const struct region *region,
			   const struct mapper *mapper);
void dsos_free(struct dsos *dsos);

bool region_is_jit(const struct region *region);
