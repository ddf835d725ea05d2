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
	atomic_bool spares_threads; /* pthread_create is then not counted */
};

struct faults *faults_map(void);
