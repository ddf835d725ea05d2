#pragma once

/* The PERF_SAMPLE_RAW data of a wait's samples. The BPF programs in pmc/keyed write it. */

#include <linux/types.h>

enum wait_phase {
	WAIT_START, /* the sample has the task's stack, but the length is not known yet */
	WAIT_END,   /* the sample is of another task */
	WAIT_WHOLE,
};

struct wait_record {
	__u64 left_ns; /* with `tid`, pairs an end with its start; 0 if it had none */
	__u64 ns;
	__u32 pid, tid;
	__u64 phase;
};
