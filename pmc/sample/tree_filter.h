#pragma once

/*
 * For a sampler whose events are on the CPUs, but which keeps only the samples of one process tree.
 * What the kernel loses may be anybody's, so the tree's own count decides what is lost. Hold the
 * recorder's lock.
 */

#include <stdbool.h>
#include <stdint.h>

struct tree_filter {
	uint64_t from_ns, until_ns; /* while the tree's counter is known to run */
	uint64_t events;	    /* of its count, that samples and losses stand for */
	uint64_t period;	    /* of the latest sample */
	uint64_t unseen;	    /* samples that may have been the tree's */
	/* When the foreign samples so far would have ended, at the highest rate that is allowed. */
	uint64_t paid_until_ns;
	bool is_paused;
	bool has_paused; /* since the tree was opened */
};

struct sampler;

void tree_filter_add_foreign(struct sampler *sampler);
/* Disables the events while they sample others too fast. Returns whether they are disabled. */
bool tree_filter_limit(struct sampler *sampler);
