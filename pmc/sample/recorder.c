#include "pmc/sample/recorder.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct recorder *recorder_create(uint64_t bytes_per_cpu, struct error *err)
{
	error_set(err, EOPNOTSUPP, "this build cannot sample");
	return NULL;
}
struct recorder *recorder_ref(struct recorder *recorder)
{
	return recorder;
}
void recorder_unref(struct recorder *recorder)
{
}
void recorder_set_limit(struct recorder *recorder, uint64_t bytes_per_cpu)
{
}
void recorder_reset(struct recorder *recorder, unsigned slot)
{
}
struct sample_totals recorder_totals(struct recorder *recorder, unsigned slot)
{
	return (struct sample_totals){ 0 };
}
uint64_t recorder_bytes(struct recorder *recorder)
{
	return 0;
}
struct sampler *sampler_create(const struct counter_spec *spec, struct error *err)
{
	error_set(err, EOPNOTSUPP, "this build cannot sample");
	return NULL;
}
void sampler_fill_attr(const struct sampler *sampler, struct perf_event_attr *attr)
{
}
int sampler_add(struct sampler *sampler, int fd, const struct perf_event_attr *attr, int cpu,
		pid_t tid, struct error *err)
{
	return -1;
}
void sampler_remove(struct sampler *sampler, int fd)
{
}
int sampler_start(struct sampler *sampler, struct error *err)
{
	return -1;
}
void sampler_stop(struct sampler *sampler)
{
}
void sampler_destroy(struct sampler *sampler)
{
}
