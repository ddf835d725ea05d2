#pragma once

/*
 * Sampling a process takes two descriptors for each thread and CPU. Where a user cannot afford
 * those, a split counter counts on the threads and samples on the CPUs, and its sampler keeps only
 * the samples of those threads.
 */

#include "pmc/source.h"

/* What to say of a split counter, with the remedy. */
void split_explain(struct text *out, const struct event *event, bool lost_to_pause);
/* Refuses a sampled process whose descriptors pass the quota, and says what would work. */
int split_refuse(const struct counter_spec *spec, struct error *err);
bool split_is_needed(const struct counter_spec *spec);
struct counter *split_open(const struct counter_spec *spec, struct error *err);
void split_transfer(struct state_io *io, const struct counter_spec *spec, struct counter **counter);
