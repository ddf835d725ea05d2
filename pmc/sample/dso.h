#pragma once

/*
 * A dso is the file or JIT map that has a mapping's symbols. These may be read long after the
 * process has exited, so O_PATH descriptors ("handles") are held for files and root directories
 * that a path would not find again. Opening one never waits for a file system, but can wait for
 * mmap_lock.
 */

#include "pmc/base/pairmap.h"
#include "pmc/base/quota.h"
#include "pmc/elf/binary.h"
#include "pmc/sample/maps.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* The root directory of a process in another mount namespace or a chroot. */
struct process_root {
	struct process_root *next;
	uint64_t mount, inode;
	int fd;
	int tmp; /* its /tmp, or -1 */
	uint64_t tmp_mount;
};

enum dso_kind {
	DSO_FILE,
	DSO_JIT,
	DSO_VDSO,     /* the same as the daemon's */
	DSO_NAMELESS, /* has no symbols to read, like [vsyscall] */
};

/* Tells the versions of a file apart. All zeroes is unknown. */
struct file_stamp {
	uint64_t size, modified_ns, changed_ns, born_ns;
};

struct dso {
	enum dso_kind kind;
	const struct process_root *root; /* NULL for the daemon's own */
	const char *path;
	dev_t device;
	uint64_t inode;
	struct file_stamp stamp; /* of the version that was mapped */
	uid_t chooser;		 /* who set the target: the only unprivileged user of the handles */
	atomic_int pin;		 /* a handle that lasts as long as the dso, or -1 */

	pid_t jit_pid; /* in the process's own PID namespace */
	uid_t jit_owner;
	const struct dso *jit_parent; /* names the code that the process inherited at its fork */
	/* `root` and `jit_owner` again, from the process's latest samples. */
	const struct process_root *_Atomic latest_root;
	_Atomic uid_t latest_owner;

	/* The file's contents as the keeper read them, with the chooser's credentials, or NULL. */
	const struct binary *_Atomic kept;
	bool is_public;			       /* anybody could read the file; set before `kept` */
	atomic_uint_least64_t broken_until_ns; /* it made the keeper's parser crash or hang */

	/* The rest is guarded by the recorder's lock. */
	bool has_interim, is_queued;
	unsigned attempts;   /* by the keeper */
	uint64_t due_ns;     /* a sample from then on brings another attempt, or review of a JIT */
	uint64_t sampled_ns; /* the latest sample, while it is not kept */
	struct dso *next_queued;
	size_t number; /* its place in the set's list, from 1 */
};

/* A set of dsos, whose addresses are stable. All zeroes is an empty set. */
struct dsos {
	void *tree;
	struct dso **list; /* oldest first */
	size_t count;
	struct process_root *roots;
	unsigned handles;
	uint64_t bytes;
	/* Handles that are held only while a process keeps the file system busy anyway. */
	struct interim_handle {
		struct dso *dso;
		int fd;
		pid_t process;
		uint64_t exit_ns; /* the process's, or NEVER */
	} * interims;
	size_t interim_count;
	struct pairmap recent;	  /* each file's latest version, by recent_key */
	struct binary **binaries; /* those that are kept, each once */
	size_t binary_count;
	struct charge charge; /* for them */
};

/* The thread that mapped a region. */
struct mapping_task {
	pid_t thread, process;
	const struct process_root *root;
	uid_t chooser;
	bool always_pin;	      /* hold even a file that its path would find again */
	uint64_t wall_ns;	      /* when the region existed, in CLOCK_REALTIME */
	const struct dso *jit_parent; /* for dsos_add_jit */
};

/* Sets `*root` to the thread's, or leaves it if that cannot be opened. False if is_shortage. */
bool dsos_find_root(struct dsos *dsos, pid_t thread, const struct process_root **root);
/* These find or add a dso. NULL if a lack of memory or descriptors would lose its symbols. */
const struct dso *dsos_add(struct dsos *dsos, const struct region *region,
			   const struct mapping_task *task);
/* A shortcut that asks nothing of /proc: the file was added before, and is still at its path. */
const struct dso *dsos_find_recent(struct dsos *dsos, const struct region *region,
				   const struct process_root *root, uint64_t wall_ns);
const struct dso *dsos_add_jit(struct dsos *dsos, const struct mapping_task *task);
/* Looks again at the user and the /tmp of a JIT's process, either of which may have changed. */
void dsos_review_jit(struct dsos *dsos, struct dso *dso, pid_t process);
void dsos_free(struct dsos *dsos);
/* The set comes first in a record, and then any pointers into it, which may be NULL. */
void dsos_transfer(struct state_io *io, struct dsos *dsos);
void dsos_transfer_dso(struct state_io *io, const struct dsos *dsos, const struct dso **dso);
void dsos_transfer_root(struct state_io *io, const struct dsos *dsos,
			const struct process_root **root);

/* Holds the file, if it has no handle and the process still maps it at these addresses. */
void dsos_hold_interim(struct dsos *dsos, struct dso *dso, pid_t process, uint64_t start,
		       uint64_t end);
/* Returns a handle that is the caller's to close, or -1. */
int dsos_copy_interim(const struct dsos *dsos, const struct dso *dso);
void dsos_drop_interim(struct dsos *dsos, const struct dso *dso);
/* A `process` of 0 stands for all. */
void dsos_note_exit(struct dsos *dsos, pid_t process, uint64_t time_ns);
/* Closes those of processes that had exited by then, unless queued. Returns whether more will go.
 */
bool dsos_release_interims(struct dsos *dsos, uint64_t time_ns);

/* Takes over `binary`, and makes it or an equal one the dso's. Fails if it is over the quota. */
int dsos_keep(struct dsos *dsos, struct dso *dso, struct binary *binary, uid_t payer,
	      struct error *err);

/* Never waits for a file system, unless `sync`. */
bool file_stat(int fd, bool sync, struct statx *file);
struct file_stamp file_stamp(const struct statx *file);
/* Whether the region is generated code. It may ask the thread that mapped it. */
bool region_is_jit(const struct region *region, pid_t thread);
