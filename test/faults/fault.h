#pragma once

/* Shared, through the file named in $FAULT_FILE, by the faulty daemon and by sweep. */

#include <stdatomic.h>

enum fault_kind {
	FAULT_ALLOCATION,
	FAULT_PERF_OPEN,
	FAULT_KINDS
};

/* The call that takes a countdown to 0 fails. */
struct faults {
	atomic_long countdown[FAULT_KINDS];
};

struct faults *faults_map(void);
