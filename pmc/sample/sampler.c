/* Connects one counter's descriptors to per-CPU rings, and opens the sideband events. */

#include "pmc/base/clock.h"
#include "pmc/base/syscall.h"
#include "pmc/base/thread.h"
#include "pmc/sample/collector.h"
#include "pmc/sample/decode.h"
#include "pmc/sample/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	SMALL_RING_BYTES = 256 << 10, /* with half as much sideband, fits perf_event_mlock_kb */
	MAX_SIDEBAND_RING_BYTES = 256 << 10,
	LARGE_RINGS_BYTES = 16 << 20, /* over all CPUs */
	STACK_RING_BYTES = 8 << 20,
	USER_STACK_RING_BYTES = 1 << 20,
	STACK_RINGS_BYTES = 256 << 20, /* over all CPUs */
};

static bool of_process(const struct sampler *sampler)
{
	return sampler->target->kind == TARGET_PROCESS;
}

/* Each sample takes all of STACK_COPY_BYTES in the ring, which should last a quarter of a second.
 */
static uint64_t choose_stack_ring_bytes(const struct counter_spec *spec, size_t cpu_count)
{
	const uint64_t frequency = spec->config->frequency;
	const uint64_t most =
		MIN(spec->caller->privileged ? STACK_RING_BYTES : USER_STACK_RING_BYTES,
		    STACK_RINGS_BYTES / cpu_count);
	uint64_t bytes = 2 * (uint64_t)SMALL_RING_BYTES;

	while (2 * bytes <= most && (!frequency || bytes < frequency * STACK_COPY_BYTES / 4))
		bytes *= 2;
	return bytes;
}

/*
 * Asks the kernel, which wants CAP_IPC_LOCK in the initial user namespace for a mapping that is
 * locked and passes RLIMIT_MEMLOCK. This one takes no memory.
 */
static bool may_lock_freely(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0)
		return false;
	const size_t size =
		MIN(limit.rlim_cur, 2 * (rlim_t)STACK_RINGS_BYTES) + (size_t)getpagesize();
	void *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
	return memory != MAP_FAILED && munmap(memory, size) == 0;
}

/* A fixed period has no rate limit, so it gets large rings if root asks and can lock the memory. */
static uint64_t choose_ring_bytes(const struct counter_spec *spec, size_t cpu_count)
{
	uint64_t bytes = SMALL_RING_BYTES;

	if (!may_lock_freely())
		return bytes;
	if (spec->config->stack == STACK_DWARF)
		return choose_stack_ring_bytes(spec, cpu_count);
	do
		bytes *= 2;
	while (spec->config->period && spec->caller->privileged &&
	       bytes * 2 * cpu_count <= LARGE_RINGS_BYTES);
	return bytes;
}

static int compare_cpus(const void *cpu, const void *rings)
{
	return *(const int *)cpu - ((const struct cpu_rings *)rings)->cpu;
}

static struct cpu_rings *find_rings(const struct sampler *sampler, int cpu)
{
	return bsearch(&cpu, sampler->cpus, sampler->cpu_count, sizeof(struct cpu_rings),
		       compare_cpus);
}

/* Redirects `fd` to one of the CPU's rings, and opens that ring on first use. */
static int connect_ring(struct sampler *sampler, struct cpu_rings *rings, struct ring *ring, int fd,
			struct error *err)
{
	/* Sideband records wake the collector at once, while /proc still has their process. */
	const bool sidebands = ring == &rings->sidebands;
	const uint64_t size = sidebands ? MIN(sampler->ring_bytes / 2, MAX_SIDEBAND_RING_BYTES)
					: sampler->ring_bytes;
	const uint32_t wake_bytes =
		sidebands ? 1
			  : (uint32_t)(size /
				       (sampler->scratch && sampler->source.attr.freq ? 4 : 8));

	if (!ring->page) {
		if (ring_open(ring, ring_dummy_attr(), of_process(sampler) ? getpid() : -1,
			      rings->cpu, size, wake_bytes, err) < 0)
			return -1;
		if (collector_watch(sampler->collector, ring, sidebands, err) < 0) {
			ring_close(ring);
			return -1;
		}
		sampler->descriptors++;
	}
	return ring_attach(ring, fd, err);
}

static void close_sideband_fd(struct sampler *sampler, struct sideband_fd *sideband_fd)
{
	if (!sideband_fd || !sideband_fd->open)
		return;
	state_close(sideband_fd->fd);
	sideband_fd->open = false;
	sampler->descriptors--;
}

static int open_sideband_fd(struct sampler *sampler, struct cpu_rings *rings, pid_t tid,
			    struct error *err)
{
	struct perf_event_attr attr = tracker_event();
	struct sideband_fd *sideband_fd =
		pairmap_add(&sampler->sideband_fds, (uint64_t)tid, (uint64_t)rings->cpu);

	if (!sideband_fd)
		return fail_memory(err);
	if (sideband_fd->open)
		return 0;
	attr.inherit = tid != -1;
	sideband_fd->fd = perf_open(&attr, tid, rings->cpu, -1, 0);
	/* The thread has exited, or the CPU is offline. */
	if (sideband_fd->fd < 0 && (errno == ESRCH || errno == ENODEV))
		return 0;
	if (sideband_fd->fd < 0)
		return fail_errno(err, "cannot follow processes on CPU %d", rings->cpu);
	sideband_fd->open = true;
	sampler->descriptors++;
	if (connect_ring(sampler, rings, &rings->sidebands, sideband_fd->fd, err) < 0) {
		close_sideband_fd(sampler, sideband_fd);
		return -1;
	}
	if (sampler->running)
		ioctl(sideband_fd->fd, PERF_EVENT_IOC_ENABLE, 0);
	return 0;
}

/* For a thread, or all for -1, on every CPU: it may exec on one and be sampled on another. */
static int open_sideband_fds(struct sampler *sampler, pid_t tid, struct error *err)
{
	for (size_t i = 0; i < sampler->cpu_count; i++)
		if (open_sideband_fd(sampler, &sampler->cpus[i], tid, err) < 0)
			return -1;
	return 0;
}

static void ioctl_sideband_fds(const struct sampler *sampler, unsigned long request)
{
	const struct sideband_fd *sideband_fd;

	for (size_t i = 0; (sideband_fd = pairmap_next(&sampler->sideband_fds, &i));)
		if (sideband_fd->open)
			ioctl(sideband_fd->fd, request, 0);
}

static int set_up(struct sampler *sampler, const struct counter_spec *spec, struct error *err)
{
	struct cpuset present;

	if (spec->config->stack == STACK_DWARF && !unwind_register_mask())
		return fail(err, EOPNOTSUPP, "stack dwarf needs x86-64 or arm64; use plain stack");
	if (spec->config->stack == STACK_DWARF &&
	    !(sampler->scratch = secret_map(sizeof(*sampler->scratch))))
		return fail_memory(err);
	if (cpuset_present(&present, err) < 0)
		return -1;
	sampler->cpus = calloc(cpuset_count(&present), sizeof(*sampler->cpus));
	if (!sampler->cpus)
		return fail_memory(err);
	cpuset_for_each(cpu, &present)
		sampler->cpus[sampler->cpu_count++] = (struct cpu_rings){ sampler, .cpu = cpu };
	sampler->ring_bytes = choose_ring_bytes(spec, cpuset_count(&spec->target->cpus));
	sampler->collector = collector_create(sampler, err);
	if (!sampler->collector)
		return -1;
	sampler->descriptors = COLLECTOR_DESCRIPTORS;
	return of_process(sampler) ? 0 : open_sideband_fds(sampler, -1, err);
}

struct sampler *sampler_create(const struct counter_spec *spec, struct error *err)
{
	const struct slot_config *config = spec->config;
	struct recorder *recorder = spec->recorder;
	struct sampler *sampler = allocate(sizeof(*sampler), err);

	if (!sampler)
		return NULL;
	*sampler = (struct sampler){ .recorder = recorder_ref(recorder),
				     .target = target_ref(spec->sampled ? spec->sampled
									: spec->target),
				     .descendants = descendants_ref(spec->descendants),
				     .source.slot = spec->slot,
				     .on_hardware = config->event->flags & EVENT_HARDWARE,
				     .until_ns = NEVER,
				     .sample_fds = PAIRMAP_OF(struct sample_fd),
				     .sideband_fds = PAIRMAP_OF(struct sideband_fd) };
	const bool is_shared = sampler->target->kind == TARGET_CGROUP && config->requester.uid;
	sampler->chooser = of_process(sampler) ? sampler->target->chooser
			   : is_shared	       ? config->requester
					       : (struct caller){ .privileged = true };
	struct descendants *tree = spec->sampled ? spec->descendants : NULL;
	admission_init(&sampler->admission,
		       is_shared || tree ? &config->requester : &(struct caller){ 0 }, tree);
	snprintf(sampler->source.event, sizeof(sampler->source.event), "%s", config->event->name);
	sampler->source.attr.freq = config->frequency != 0;
	sampler->source.attr.sample_period = config->frequency ? config->frequency : config->period;
	sampler->source.attr.sample_type =
		decode_sample_type(config->frequency != 0, config->stack);

	pthread_mutex_lock(&recorder->lock);
	sampler->id = clock_now_ns();
	if (!LIST_EMPTY(&recorder->samplers))
		sampler->id = MAX(sampler->id, LIST_FIRST(&recorder->samplers)->id + 1);
	LIST_INSERT_HEAD(&recorder->samplers, sampler, link);
	const int result = set_up(sampler, spec, err);
	pthread_mutex_unlock(&recorder->lock);
	if (result == 0)
		return sampler;
	sampler_destroy(sampler);
	return NULL;
}

void sampler_fill_attr(const struct sampler *sampler, struct perf_event_attr *attr)
{
	attr->freq = sampler->source.attr.freq;
	attr->sample_period = sampler->source.attr.sample_period;
	/* The kernel lowers this limit by itself when its interrupts take too long. */
	if (attr->freq)
		attr->sample_freq = MIN(attr->sample_freq, max_sample_rate());
	attr->sample_type =
		sampler->source.attr.sample_type | (samples_waits(attr) ? PERF_SAMPLE_RAW : 0);
	attr->read_format |= PERF_FORMAT_LOST;
	/* Without this, perf_event_paranoid=2 refuses a stack to a daemon that is not root. */
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	if (attr->sample_type & PERF_SAMPLE_STACK_USER) {
		attr->sample_regs_user = unwind_register_mask();
		attr->sample_stack_user = STACK_COPY_BYTES;
	}
	attr->exclude_idle |= sampler->admission.tree && attr->type == PERF_TYPE_SOFTWARE;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
}

int sampler_add(struct sampler *sampler, int fd, const struct perf_event_attr *attr, int cpu,
		pid_t tid, struct error *err)
{
	if (attr->read_format & PERF_FORMAT_GROUP)
		return fail(err, EOPNOTSUPP, "an event that counts only in a group cannot sample");
	GUARD(&sampler->recorder->lock);
	sampler->source.attr = *attr;
	struct cpu_rings *rings = find_rings(sampler, cpu);

	if (!rings)
		return fail(err, ENODEV, "CPU %d was not present when sampling was set up", cpu);
	/* A thread is added once for each CPU, and gets its sideband events the first time. */
	const bool is_new_thread = of_process(sampler) && tid != sampler->latest_tid;
	sampler->latest_tid = tid;
	if (connect_ring(sampler, rings, &rings->samples, fd, err) < 0 ||
	    (is_new_thread && open_sideband_fds(sampler, tid, err) < 0))
		return -1;
	struct sample_fd *sample_fd = pairmap_add(&sampler->sample_fds, (uint64_t)fd, 0);
	if (!sample_fd)
		return fail_memory(err);
	*sample_fd = (struct sample_fd){ .open = true, .fd = fd, .rings = rings };
	return 0;
}

void sampler_remove(struct sampler *sampler, int fd)
{
	GUARD(&sampler->recorder->lock);
	struct sample_fd *sample_fd = pairmap_find(&sampler->sample_fds, (uint64_t)fd, 0);
	if (sample_fd && sampler->running) {
		recorder_drain(sampler->recorder);
		sampler_read_sample_fd(sampler, sample_fd);
	}
	if (sample_fd)
		sample_fd->open = false;
}

static void scan_process(pid_t pid, void *context)
{
	const struct sampler *sampler = context;
	struct recorder *recorder = sampler->recorder;

	struct proc_snapshot snapshot;

	/* After a failure, the process is read at its first sample. */
	if (proc_snapshot_take(&snapshot, pid, &sampler->chooser)) {
		GUARD(&recorder->lock);
		tracker_add_snapshot(&recorder->tracker, pid, &snapshot, snapshot.time_ns);
	}
	proc_snapshot_free(&snapshot);
}

/* Reads /proc with the recorder unlocked, since every read of the bank's totals needs that lock. */
static void unlock_and_scan(struct sampler *sampler)
{
	struct tracker *tracker = &sampler->recorder->tracker;
	const bool needed = sampler->running && !tracker->scanned;

	tracker->scanned |= needed;
	pthread_mutex_unlock(&sampler->recorder->lock);
	if (needed)
		proc_scan(sampler->target, sampler->descendants, scan_process, sampler);
}

/* A CPU-wide event stays dead after its CPU has been offline, so it is reopened. */
int sampler_refresh(struct sampler *sampler, int lost_cpu, struct error *err)
{
	pthread_mutex_lock(&sampler->recorder->lock);
	for (size_t i = 0; i < sampler->cpu_count; i++)
		if (lost_cpu == ALL_CPUS || lost_cpu == sampler->cpus[i].cpu)
			close_sideband_fd(sampler,
					  pairmap_find(&sampler->sideband_fds, (uint64_t)-1,
						       (uint64_t)sampler->cpus[i].cpu));
	const unsigned before = sampler->descriptors;
	const uint64_t now_ns = clock_now_ns();
	const int result = open_sideband_fds(sampler, -1, err);
	/* Sideband records from the CPU's return until now are missing, so scan /proc again. */
	if (sampler->running && sampler->descriptors != before) {
		/* Before the drain: a set-id exec may be among the missing records. */
		admission_clear(&sampler->admission);
		recorder_drain(sampler->recorder);
		tracker_begin(&sampler->recorder->tracker, sampler->target, &sampler->chooser,
			      now_ns);
	}
	unlock_and_scan(sampler);
	return result;
}

unsigned sampler_descriptors(const struct sampler *sampler)
{
	return sampler->descriptors;
}

static void admit_process(pid_t pid, void *context)
{
	struct sampler *sampler = context;

	GUARD(&sampler->recorder->lock);
	admission_add_process(&sampler->admission, pid);
}

/* A user's process outside the cgroup may enter it, or start one that does. */
void sampler_admit(struct sampler *sampler)
{
	pthread_mutex_t *lock = &sampler->recorder->lock;

	pthread_mutex_lock(lock);
	sampler->is_starting = true;
	pthread_mutex_unlock(lock);
	if (sampler->admission.user.uid)
		proc_scan(sampler->target, sampler->descendants, admit_process, sampler);
	GUARD(lock);
	admission_run_checks(&sampler->admission, lock);
	sampler->is_starting = false;
	collector_alert(sampler->collector);
}

static void reconnect(const struct ring *ring, int fd)
{
	if (ring->page && !ring->page->data_head)
		ring_attach(ring, fd, &(struct error){ 0 });
}

void sampler_reconnect(struct sampler *sampler)
{
	const struct sample_fd *sample_fd;
	const struct sideband_fd *sideband_fd;

	for (size_t i = 0; (sample_fd = pairmap_next(&sampler->sample_fds, &i));)
		if (sample_fd->open)
			reconnect(&sample_fd->rings->samples, sample_fd->fd);
	for (size_t i = 0; (sideband_fd = pairmap_next(&sampler->sideband_fds, &i));)
		if (sideband_fd->open)
			reconnect(&find_rings(sampler, (int)pairmap_key(sideband_fd)[1])->sidebands,
				  sideband_fd->fd);
}

void sampler_start(struct sampler *sampler)
{
	struct recorder *recorder = sampler->recorder;

	pthread_mutex_lock(&recorder->lock);
	if (!sampler->running) {
		recorder->cpu_count = cpuset_count(&sampler->target->cpus);
		recorder_drain(recorder);
		for (size_t i = 0; i < sampler->cpu_count; i++)
			sampler->cpus[i].presumed_lost = 0;
		ioctl_sideband_fds(sampler, PERF_EVENT_IOC_ENABLE);
		if (recorder_target(recorder) != sampler->target)
			tracker_begin(&recorder->tracker, sampler->target, &sampler->chooser,
				      clock_now_ns());
		admission_clear(&sampler->admission);
		sampler->running = true;
	}
	unlock_and_scan(sampler);
	sampler_admit(sampler);
}

void sampler_stop(struct sampler *sampler)
{
	struct recorder *recorder = sampler->recorder;

	GUARD(&recorder->lock);
	if (sampler->running) {
		ioctl_sideband_fds(sampler, PERF_EVENT_IOC_DISABLE);
		sampler_reconcile(sampler);
	}
	sampler->running = false;
	/* If a ctl line that changed the target was rolled back, track the old target again. */
	const struct target *target = recorder_target(recorder);
	if (target && target != recorder->tracker.target)
		tracker_begin(&recorder->tracker, target, &recorder_sampler(recorder)->chooser,
			      clock_now_ns());
	if (!target)
		outsiders_clear(&recorder->tracker.outsiders);
	if (!target && recorder->tracker.history)
		dsos_note_exit(&recorder->tracker.history->dsos, 0, 0);
	keeper_release_interims(recorder);
	keeper_start(recorder);
}

void sampler_keep(struct sampler *sampler, uint64_t from_ns, uint64_t until_ns)
{
	GUARD(&sampler->recorder->lock);
	sampler->from_ns = from_ns;
	sampler->until_ns = until_ns;
}

bool sampler_take_throttling(struct sampler *sampler, uint64_t *throttled_ns)
{
	GUARD(&sampler->recorder->lock);
	recorder_drain(sampler->recorder);
	const bool throttled = sampler->throttled;
	*throttled_ns = sampler->throttled_ns;
	sampler->throttled = false;
	sampler->throttled_ns = 0;
	return throttled;
}

void sampler_destroy(struct sampler *sampler)
{
	struct recorder *recorder = sampler->recorder;
	struct sideband_fd *sideband_fd;

	pthread_mutex_lock(&recorder->lock);
	LIST_REMOVE(sampler, link);
	/* The history holds mapped files open to name samples. With none to name, let them go. */
	if (LIST_EMPTY(&recorder->samplers) && !recorder->log_count)
		recorder_clear_history(recorder);
	admission_clear(&sampler->admission);
	pthread_mutex_unlock(&recorder->lock);

	collector_destroy(sampler->collector);
	for (size_t i = 0; (sideband_fd = pairmap_next(&sampler->sideband_fds, &i));)
		close_sideband_fd(sampler, sideband_fd);
	for (size_t i = 0; i < sampler->cpu_count; i++) {
		ring_close(&sampler->cpus[i].samples);
		ring_close(&sampler->cpus[i].sidebands);
	}
	pairmap_clear(&sampler->sideband_fds);
	pairmap_clear(&sampler->sample_fds);
	descendants_unref(sampler->descendants);
	waits_free(&sampler->waits);
	if (sampler->scratch)
		munmap(sampler->scratch, sizeof(*sampler->scratch));
	free(sampler->cpus);
	target_unref(sampler->target);
	free(sampler);
	recorder_unref(recorder);
}
