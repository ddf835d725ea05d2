#pragma once

/*
 * A recorder stores one bank's samples, and a sampler feeds it from one counter. The recorder's
 * lock guards both, and is taken after the bank's.
 */

#include "pmc/source.h"

struct sample_totals {
	uint64_t samples, lost, throttled;
	uint64_t events; /* the sum of the samples' periods */
	/* User stacks under STACK_DWARF: stored, cut short among those, and still in the backlog.
	 */
	uint64_t unwound, truncated, waiting;
};

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err);
/* Both accept NULL. */
struct recorder *recorder_ref(struct recorder *recorder);
void recorder_unref(struct recorder *recorder);

/* These two cannot fail, because they run after a ctl line has been committed. */
void recorder_set_limit(struct recorder *recorder, uint64_t bytes_per_cpu);
/* Discards a slot's samples and totals. They match its count only if the counter is stopped. */
void recorder_reset(struct recorder *recorder, unsigned slot);

/* While `held`, samples stay in the rings, so that a later sampler_keep still applies to them. */
void recorder_hold_samples(struct recorder *recorder, bool held);
/* While `expected`, stopped samplers do not end `trace`, since a ctl line will restart them. */
void recorder_expect_restart(struct recorder *recorder, bool expected);

struct sample_totals recorder_totals(struct recorder *recorder, unsigned slot);
/* How many of those samples have gone to a consumer. */
uint64_t recorder_taken_samples(struct recorder *recorder, unsigned slot);
/* Whether the slot has samples, or has lost any. */
bool recorder_has_slot(struct recorder *recorder, unsigned slot);
/* Whether a snapshot would have samples or losses. It accepts NULL, and waits for no parser. */
bool recorder_has_samples(struct recorder *recorder);
/* Whether it has neither samples nor samplers, and so holds no memory that a quota counts. */
bool recorder_is_empty(struct recorder *recorder);

/* While a ctl line is being applied, a slot can have two samplers, and both may briefly run. */
struct sampler *sampler_create(const struct counter_spec *spec, struct error *err);
/* Sets the sampling fields of `attr`. The only read_format bit that it adds is PERF_FORMAT_LOST. */
void sampler_fill_attr(const struct sampler *sampler, struct perf_event_attr *attr);
/* `fd` must be disabled and bound to `cpu`. The counter still owns it. `tid` may be -1. */
int sampler_add(struct sampler *sampler, int fd, const struct perf_event_attr *attr, int cpu,
		pid_t tid, struct error *err);
/* Called before a descriptor is closed. */
void sampler_remove(struct sampler *sampler, int fd);
/* Call after CPU hotplug. `lost_cpu` is as for counter_ops.refresh. */
int sampler_refresh(struct sampler *sampler, int lost_cpu, struct error *err);
/* How many descriptors it holds besides the counter's. */
unsigned sampler_descriptors(const struct sampler *sampler);
/* Called before the descriptors are enabled, and after a reset. It may read all of /proc. */
void sampler_start(struct sampler *sampler);
/* Called after they are disabled. */
void sampler_stop(struct sampler *sampler);
/* Samples outside this interval are dropped, not lost: the slot's other sampler has them. */
void sampler_keep(struct sampler *sampler, uint64_t from_ns, uint64_t until_ns);
/* Whether it may have been throttled since the last call, and for how long over all CPUs. */
bool sampler_take_throttling(struct sampler *sampler, uint64_t *throttled_ns);
/*
 * With `sampled` and `descendants` in its spec, a sampler keeps only the samples of that tree, from
 * when it is opened until it is closed. The tree's count tells it how many were lost.
 */
void sampler_open_tree(struct sampler *sampler);
void sampler_close_tree(struct sampler *sampler);
/* Returns whether it has just found a loss, and has paused for other tasks' samples. */
bool sampler_count_tree(struct sampler *sampler, uint64_t count);
/* The sampler must be stopped, and all of its descriptors removed. */
void sampler_destroy(struct sampler *sampler);
