#pragma once

/* A recorder keeps one bank's samples. It has a lock of its own, taken after the bank's. */

#include "pmc/bank.h"

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err);
/* Both accept NULL. */
struct recorder *recorder_ref(struct recorder *recorder);
void recorder_unref(struct recorder *recorder);

/* These cannot fail, because they come after the point at which a line can be undone. */
void recorder_set_limit(struct recorder *recorder, uint64_t bytes_per_cpu);
/* Forgets one slot's samples and totals. They match the count if the counter is stopped. */
void recorder_reset(struct recorder *recorder, unsigned slot);

struct sample_totals recorder_totals(struct recorder *recorder, unsigned slot);
/* Whether it has neither samples nor samplers, and so holds no memory that a quota counts. */
bool recorder_is_empty(struct recorder *recorder);

/*
 * A sampler joins one counter's descriptors to the recorder. While a line is being applied, a
 * slot can have two: the old one is stopped before the new one starts. If the line then fails,
 * the new one is stopped and destroyed, and the old one starts again.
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
void sampler_refresh(struct sampler *sampler, int lost_cpu);
/* How many descriptors it holds besides the counter's. */
unsigned sampler_descriptors(const struct sampler *sampler);
/* Called before the descriptors are enabled, and after they are disabled. */
void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
/* It is stopped, and has no descriptors left. */
void sampler_destroy(struct sampler *sampler);
