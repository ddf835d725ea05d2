#pragma once

/* A recorder keeps one bank's samples. It has a lock of its own, taken after the bank's. */

#include "pmc/source.h"

struct sample_totals {
	uint64_t samples, lost, throttled;
	uint64_t events; /* the sum of the samples' periods */
};

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err);
/* Both accept NULL. */
struct recorder *recorder_ref(struct recorder *recorder);
void recorder_unref(struct recorder *recorder);

/* These cannot fail, because they come after the point at which a line can be undone. */
void recorder_set_limit(struct recorder *recorder, uint64_t bytes_per_cpu);
/* Forgets one slot's samples and totals. They match the count if the counter is stopped. */
void recorder_reset(struct recorder *recorder, unsigned slot);

/* While they are held, samples stay in the kernel's rings, for sampler_keep to apply to them. */
void recorder_hold_samples(struct recorder *recorder, bool held);
/* While this is expected, a reader does not take stopped samplers for the end of a run. */
void recorder_expect_restart(struct recorder *recorder, bool expected);

struct sample_totals recorder_totals(struct recorder *recorder, unsigned slot);
/* Whether the slot has samples, or has lost any. */
bool recorder_has_slot(struct recorder *recorder, unsigned slot);
/* Whether it has neither samples nor samplers, and so holds no memory that a quota counts. */
bool recorder_is_empty(struct recorder *recorder);

/*
 * A sampler joins one counter's descriptors to the recorder. While a line is being applied, a
 * slot can have two, and both may run for a moment.
 */
struct sampler *sampler_create(const struct counter_spec *spec, struct error *err);
/* Adds what sampling needs to an attribute. Of read_format, it may add PERF_FORMAT_LOST alone. */
void sampler_fill_attr(const struct sampler *sampler, struct perf_event_attr *attr);
/* The descriptor is disabled, bound to `cpu`, and stays the counter's. `tid` may be -1. */
int sampler_add(struct sampler *sampler, int fd, const struct perf_event_attr *attr, int cpu,
		pid_t tid, struct error *err);
/* Called before a descriptor is closed. */
void sampler_remove(struct sampler *sampler, int fd);
/* CPUs may have come or gone. `lost_cpu` went offline, unless it is -1. */
int sampler_refresh(struct sampler *sampler, int lost_cpu, struct error *err);
/* How many descriptors it holds besides the counter's. */
unsigned sampler_descriptors(const struct sampler *sampler);
/* Called before the descriptors are enabled, and after a reset. It may read all of /proc. */
void sampler_start(struct sampler *sampler);
/* Called after they are disabled. */
void sampler_stop(struct sampler *sampler);
/* Samples from outside these times are dropped, and not lost: another sampler has taken them. */
void sampler_keep(struct sampler *sampler, uint64_t from_ns, uint64_t until_ns);
/* Whether it may have been throttled since the last call, and for how long over all CPUs. */
bool sampler_take_throttling(struct sampler *sampler, uint64_t *throttled_ns);
/* It is stopped, and has no descriptors left. */
void sampler_destroy(struct sampler *sampler);
