#pragma once

/* The limits of sampling. `info` and pmcfs-sampling(7) list them. */

enum {
	MAX_DEPTH = 1023,
	FREE_HISTORY_BYTES = 16 << 20, /* any excess is charged to the sample buffers */
	MAX_MAPPINGS = 16384,	       /* of a process, newest first; older ones go unnamed */

	/*
	 * Limits on O_PATH descriptors, past which files are found by path. A root directory serves
	 * many files, so a bank may still add roots when it may add no files.
	 */
	MAX_HANDLES_FOR_FILES = 256,
	MAX_HANDLES_FOR_ROOTS = 512,
	MAX_HANDLES_IN_DAEMON = 4096,

	/* For all of one reader's symbol tables together. */
	USER_SYMBOL_BYTES = 64 << 20,
	ROOT_SYMBOL_BYTES = 1 << 30,
};
