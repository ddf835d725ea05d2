#pragma once

/* The limits of sampling. `info` and pmcfs-sampling(7) list them. */

enum {
	MAX_DEPTH = 1023,
	FREE_HISTORY_BYTES = 16 << 20, /* any excess is charged to the sample buffers */
	MAX_MAPPINGS = 16384,	       /* that the search for an address looks at one by one */

	/*
	 * Limits on O_PATH descriptors, past which files are found by path. A root directory serves
	 * many files, so a bank may still add roots when it may add no files.
	 */
	MAX_HANDLES_FOR_FILES = 256,
	MAX_HANDLES_FOR_ROOTS = 512,
	MAX_INTERIM_HANDLES = 1024,
	MAX_HANDLES_IN_DAEMON = 4096,

	/* For a cgroup bank's mirror of the processes outside. */
	ROOT_OUTSIDER_BYTES = 8 << 20,
	USER_OUTSIDER_BYTES = 1 << 20,

	/* Of other tasks, each second on each CPU, that sampling a user's process may take. */
	MAX_FOREIGN_SAMPLE_RATE = 2000,
	/* A small machine is allowed as many as one of this size, unless stacks are copied. */
	MIN_FOREIGN_CPUS = 32,

	STACK_COPY_BYTES = 32 << 10, /* that the kernel takes for `stack dwarf` */
	/* For the stacks that wait to be unwound in one bank, and as much again for its rules. */
	ROOT_UNWIND_BYTES = 128 << 20,
	USER_UNWIND_BYTES = 8 << 20,
	/* On a saturated machine, reading every running program's tables takes many seconds. */
	MAX_UNWIND_WAIT_S = 20,

	MAX_KEPT_BYTES = 512 << 20, /* for the tables of the files that one bank has samples in */

	/* For all of one reader's symbol tables together. */
	USER_SYMBOL_BYTES = 64 << 20,
	ROOT_SYMBOL_BYTES = 1 << 30,
};
