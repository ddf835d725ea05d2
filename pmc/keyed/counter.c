/*
 * The counter_ops of a slot that a keyer counts for. Its count is the programs' total. Where they
 * read or write a perf event, that is an ordinary counter on the CPUs, whatever the target.
 */

#include "pmc/perf/counter.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/keyed/state.h"
#include "pmc/perf/group.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/descendants.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

struct cpu_share {
	struct totals base; /* the cells' totals at the counter's first start */
	struct totals latest;
};

struct keyed_counter {
	struct counter counter;
	struct keyer *keyer;
	unsigned slot;
	struct slot_inputs inputs;
	struct counter *events;	  /* NULL if the input has none */
	struct counter *sampling; /* on the target, if the slot samples and is no wait */
	struct groups *groups;
	struct descendants *descendants;
	pid_t *pids; /* of the target's processes at the open */
	size_t pid_count;
	bool started, has_base;
	uint64_t stopped_batch; /* of the bank's groups */
	uint64_t exec_ns;	/* as in struct cell */
	uint64_t cgroup, followed_ns;
	struct cpuset online;
	struct doubts doubts;
	uint64_t lost_tasks, misses; /* the programs' counts, at the last doubt or start */
	int error;		     /* the errno of a failure to give the programs an event */
	struct cpu_share shares[];
};

static struct keyed_counter *keyed_of(struct counter *counter)
{
	return CONTAINER_OF(counter, struct keyed_counter, counter);
}

static bool is_owner(const struct keyed_counter *keyed)
{
	return keyed->keyer->owners[keyed->slot] == keyed;
}

static struct totals read_cells(const struct keyed_counter *keyed, int cpu)
{
	struct totals sum = { 0 };

	for (unsigned i = 0; i < keyed->inputs.count; i++) {
		const volatile struct cell *cell =
			keyer_cell(keyed->keyer, cpu, keyed->inputs.first + i);

		sum.value += cell->total;
		sum.running_ns += cell->running_ns;
		sum.enabled_ns += cell->enabled_ns;
	}
	return sum;
}

static void update_share(struct keyed_counter *keyed, int cpu)
{
	struct cpu_share *share = &keyed->shares[cpu];
	const struct totals now = read_cells(keyed, cpu);

	share->latest = (struct totals){ now.value - share->base.value,
					 now.enabled_ns - share->base.enabled_ns,
					 now.running_ns - share->base.running_ns };
}

/* Puts an event, or none for -1, where the programs find it. */
static void install_event(struct keyed_counter *keyed, int cpu, unsigned part, int fd)
{
	const struct keyer *keyer = keyed->keyer;
	const int events = keyer->programs.maps[MAP_EVENTS];
	volatile struct cell *cell = keyer_cell(keyer, cpu, keyed->inputs.first + part);
	const __u32 index = (__u32)(cell - keyer->programs.cells);
	uint64_t id = 0;

	if (fd >= 0)
		ioctl(fd, PERF_EVENT_IOC_ID, &id);
	if (id == cell->event_id)
		return;
	/* If the daemon dies here, the next one's refresh does this again. */
	cell->event_id = UNKNOWN_EVENT;
	cell->wanted = 0;
	if (cell->primed)
		keyer_flush(keyer, cpu);
	cell->primed = 0;
	if (fd < 0)
		bpf_map_delete_elem(events, &index);
	if (fd >= 0 && bpf_map_update_elem(events, &index, &fd, BPF_ANY) < 0) {
		keyed->error = errno;
		return;
	}
	cell->wanted = keyed->started;
	cell->event_id = id;
}

/* The map keeps an event open, and so on the PMU, until it is removed from there. */
static void install_events(struct keyed_counter *keyed, bool present)
{
	keyed->error = 0;
	if (!keyed->events)
		return;
	keyer_for_each_cpu(cpu, keyed->keyer) for (unsigned part = 0; part < keyed->inputs.count;
						   part++)
		install_event(keyed, cpu, part,
			      present ? perf_counter_fd(keyed->events, cpu, part) : -1);
}

static void take_over(struct keyed_counter *keyed)
{
	struct keyed_counter *old = keyed->keyer->owners[keyed->slot];

	if (old == keyed)
		return;
	keyer_for_each_cpu(cpu, keyed->keyer)
	{
		if (old)
			update_share(old, cpu);
		/* After a failed ctl line, the old counter also takes what the new one counted. */
		if (!keyed->has_base)
			keyed->shares[cpu].base = read_cells(keyed, cpu);
	}
	if (old)
		install_events(old, false);
	keyed->has_base = true;
	keyed->keyer->owners[keyed->slot] = keyed;
}

/* Waits count from `since_ns`, or from when they did before if that is 0. */
static void set_wanted(struct keyed_counter *keyed, bool wanted, uint64_t since_ns)
{
	keyer_for_each_cpu(cpu, keyed->keyer) for (unsigned i = 0; i < keyed->inputs.count; i++)
	{
		volatile struct cell *cell = keyer_cell(keyed->keyer, cpu, keyed->inputs.first + i);

		if (since_ns)
			cell->since_ns = since_ns;
		if (wanted)
			cell->exec_ns = keyed->exec_ns;
		atomic_thread_fence(memory_order_release);
		cell->wanted = wanted && keyed->keyer->target->kind != TARGET_NONE;
	}
	keyed->started = wanted;
}

/* New programs have not seen the execs that came before them. */
static void follow_past_execs(const struct keyed_counter *keyed)
{
	const struct programs *programs = &keyed->keyer->programs;
	struct member member;

	for (const pid_t *pid = keyed->pids; pid < keyed->pids + keyed->pid_count; pid++) {
		if (!descendants_has_execed(keyed->descendants, *pid, keyed->exec_ns) ||
		    bpf_map_lookup_elem(programs->maps[MAP_MEMBERS], pid, &member) < 0)
			continue;
		programs->globals->exec_ns = member.exec_ns = clock_now_ns();
		bpf_map_update_elem(programs->maps[MAP_MEMBERS], pid, &member, BPF_EXIST);
	}
}

static uint64_t count_misses(const struct keyed_counter *keyed)
{
	uint64_t misses = 0;

	if (keyed->keyer->layout.shape.inputs[keyed->inputs.first].mode < INPUT_HITS)
		return 0;
	keyer_for_each_cpu(cpu, keyed->keyer) misses +=
		keyer_cell(keyed->keyer, cpu, keyed->inputs.first)->misses;
	return misses + programs_missed_hits(&keyed->keyer->programs);
}

static void update_doubts(struct keyed_counter *keyed)
{
	const struct keyer *keyer = keyed->keyer;
	const uint64_t lost_tasks = keyer->programs.globals->lost_tasks,
		       misses = count_misses(keyed);

	/* A process that was lost stays uncounted. */
	if (keyed->started &&
	    (keyed->counter.misses_tasks ||
	     lost_tasks != (keyer->layout.shape.of_process ? 0 : keyed->lost_tasks)))
		keyed->doubts.reasons |= DOUBT_MISSED;
	if (keyed->started && (misses != keyed->misses || keyed->error))
		keyed->doubts.reasons |= DOUBT_GAP;
	keyed->lost_tasks = lost_tasks;
	keyed->misses = misses;
}

static void keyed_prepare(struct counter *counter)
{
	const struct keyed_counter *keyed = keyed_of(counter);

	if (keyed->events)
		counter_prepare(keyed->events);
	if (keyed->sampling)
		counter_prepare(keyed->sampling);
}

static int start_events(const struct keyed_counter *keyed, struct error *err)
{
	struct counter *events = keyed->events, *sampling = keyed->sampling;

	if (events && events->ops->start(events, err) < 0)
		return -1;
	if (!sampling)
		return 0;
	sampling->awaits_exec = keyed->counter.awaits_exec;
	sampling->onexec_ns = keyed->counter.onexec_ns;
	const int result = sampling->ops->start(sampling, err);
	if (result < 0 && events)
		events->ops->stop(events);
	return result;
}

static int keyed_start(struct counter *counter, struct error *err)
{
	struct keyed_counter *keyed = keyed_of(counter);
	const uint64_t batch = groups_batch_number(keyed->groups);

	pthread_mutex_lock(&keyed->keyer->lock);
	const struct keyed_counter *old = keyed->keyer->owners[keyed->slot];
	const bool goes_on = old && batch && old->stopped_batch == batch;
	take_over(keyed);
	install_events(keyed, true);
	pthread_mutex_unlock(&keyed->keyer->lock);
	if ((errno = keyed->error))
		return fail_errno(err, "cannot give an event to a BPF program");
	if (start_events(keyed, err) < 0)
		return -1;
	if (!counter->awaits_exec) {
		keyed->exec_ns = 0;
	} else if (!keyed->exec_ns) {
		keyed->exec_ns = counter->onexec_ns ? counter->onexec_ns : clock_now_ns();
		follow_past_execs(keyed);
	}
	counter->awaits_exec = false;
	keyed->followed_ns = clock_now_ns();
	update_doubts(keyed);
	set_wanted(keyed, true, goes_on ? 0 : clock_now_ns());
	keyed->keyer->has_wishes = true;
	return 0;
}

/* The programs cannot read a pinned event once it is disabled, so they stop first. */
static void keyed_stop(struct counter *counter)
{
	struct keyed_counter *keyed = keyed_of(counter);

	if (!keyed->started)
		return;
	update_doubts(keyed);
	set_wanted(keyed, false, 0);
	keyed->stopped_batch = groups_batch_number(keyed->groups);
	keyer_flush(keyed->keyer, ALL_CPUS);
	keyer_for_each_cpu(cpu, keyed->keyer)
	{
		update_share(keyed, cpu);
		/* An offline CPU has not run the program. */
		for (unsigned i = 0; i < keyed->inputs.count; i++)
			keyer_cell(keyed->keyer, cpu, keyed->inputs.first + i)->primed = 0;
	}
	if (keyed->events)
		keyed->events->ops->stop(keyed->events);
	if (keyed->sampling)
		keyed->sampling->ops->stop(keyed->sampling);
}

static int keyed_complete(struct counter *counter, struct error *err)
{
	struct keyed_counter *keyed = keyed_of(counter);
	struct keyer *keyer = keyed->keyer;

	if (keyer->has_wishes)
		keyer_flush(keyer, ALL_CPUS);
	keyer->has_wishes = false;
	const int result = keyed->events ? counter_complete(keyed->events, err) : 0;
	return keyed->sampling && counter_complete(keyed->sampling, err) < 0 ? -1 : result;
}

/* One flush serves all the reads of a batch, so that they are of one moment. */
static void flush_for_read(const struct keyed_counter *keyed, int cpu, uint64_t batch)
{
	struct keyer *keyer = keyed->keyer;

	if (!keyed->started || (batch && batch == keyer->flushed_batch))
		return;
	keyer_flush(keyer, batch ? ALL_CPUS : cpu);
	keyer->flushed_batch = batch;
}

static bool has_lost_sampling(const struct keyed_counter *keyed)
{
	struct counter *sampling = keyed->sampling;
	struct reading reading;

	return sampling &&
	       sampling->ops->read(sampling, ALL_CPUS, &reading, &(struct error){ 0 }) == 0 &&
	       reading.state == STATE_STARVED;
}

static int keyed_read(struct counter *counter, int only_cpu, struct reading *reading,
		      struct error *err)
{
	struct keyed_counter *keyed = keyed_of(counter);
	const struct keyer *keyer = keyed->keyer;
	const int result =
		keyed->events ? keyed->events->ops->read(keyed->events, only_cpu, reading, err) : 0;
	bool is_online = keyer->target->kind == TARGET_NONE;

	if (result != 0)
		return result;
	if (only_cpu != ALL_CPUS && !cpuset_has(&keyer->target->cpus, only_cpu))
		return 1;
	*reading = (struct reading){ .state = keyed->events ? reading->state : STATE_ON };
	if (only_cpu == ALL_CPUS && has_lost_sampling(keyed))
		reading->state = STATE_STARVED;
	const uint64_t batch = groups_batch_number(keyed->groups);
	GUARD(&keyed->keyer->lock);
	flush_for_read(keyed, only_cpu, batch);
	for (int cpu = MAX(only_cpu, 0);
	     cpu < keyer->programs.cpu_count && (only_cpu == ALL_CPUS || cpu == only_cpu); cpu++) {
		const struct totals *share = &keyed->shares[cpu].latest;

		if (!cpuset_has(&keyer->target->cpus, cpu))
			continue;
		if (is_owner(keyed))
			update_share(keyed, cpu);
		reading->count += share->value;
		reading->enabled_ns += share->enabled_ns;
		reading->running_ns += share->running_ns;
		is_online |= cpuset_has(&keyed->online, cpu);
	}
	if (reading->state == STATE_ON &&
	    (!is_online || (keyer->layout.shape.of_cgroup && !keyed->cgroup)))
		reading->state = STATE_OFFLINE;
	counter->has_run |= keyed->started && keyer->programs.globals->exec_ns >= keyed->exec_ns;
	return 0;
}

static struct doubts keyed_take_doubts(struct counter *counter)
{
	struct keyed_counter *keyed = keyed_of(counter);
	struct doubts doubts = { 0 };

	if (keyed->events)
		doubts = keyed->events->ops->take_doubts(keyed->events);
	/* Profiles show the slot's doubts. Throttling has a column of its own, and spares the
	 * count. */
	if (keyed->sampling)
		doubts.reasons |= keyed->sampling->ops->take_doubts(keyed->sampling).reasons &
				  ~(unsigned)DOUBT_THROTTLED;
	update_doubts(keyed);
	doubts.reasons |= keyed->doubts.reasons;
	doubts.unobserved_ns += keyed->doubts.unobserved_ns;
	keyed->doubts = (struct doubts){ 0 };
	return doubts;
}

static void follow_cgroup(struct keyed_counter *keyed)
{
	const struct target *target = keyed->keyer->target;
	volatile struct globals *globals = keyed->keyer->programs.globals;
	const uint64_t cgroup = cgroup_id(target), now_ns = clock_now_ns();
	unsigned depth = strcmp(target->cgroup, ".") != 0;
	uint64_t used_ns = 0;

	for (const char *slash = target->cgroup; (slash = strchr(slash, '/')); slash++)
		depth++;
	globals->target_depth = depth;
	globals->target_cgroup = cgroup;
	if (keyed->started && cgroup && cgroup != keyed->cgroup &&
	    !cgroup_is_unused(target, cgroup, &used_ns)) {
		keyed->doubts.reasons |= DOUBT_LATE;
		keyed->doubts.unobserved_ns += MIN(used_ns, now_ns - keyed->followed_ns);
	}
	keyed->cgroup = cgroup;
	keyed->followed_ns = now_ns;
}

static int keyed_refresh(struct counter *counter, int lost_cpu, struct error *err)
{
	struct keyed_counter *keyed = keyed_of(counter);
	struct keyer *keyer = keyed->keyer;
	struct cpuset online;
	int result = cpuset_online(&online, err);

	if (result == 0)
		keyed->online = online;
	if (keyer->layout.shape.of_cgroup)
		follow_cgroup(keyed);
	keyer_flush(keyer, ALL_CPUS);
	if (keyed->events && keyed->events->ops->refresh(keyed->events, lost_cpu, err) < 0)
		result = -1;
	if (keyed->sampling && keyed->sampling->ops->refresh(keyed->sampling, lost_cpu, err) < 0)
		result = -1;
	GUARD(&keyer->lock);
	if (is_owner(keyed))
		install_events(keyed, true);
	keyer_flush(keyer, ALL_CPUS);
	if ((errno = keyed->error))
		return fail_errno(err, "cannot give an event to a BPF program");
	return result;
}

static void keyed_close(struct counter *counter)
{
	struct keyed_counter *keyed = keyed_of(counter);
	struct keyer *keyer = keyed->keyer;

	pthread_mutex_lock(&keyer->lock);
	if (is_owner(keyed)) {
		install_events(keyed, false);
		keyer->owners[keyed->slot] = NULL;
	}
	pthread_mutex_unlock(&keyer->lock);
	if (keyed->events)
		keyed->events->ops->close(keyed->events);
	if (keyed->sampling)
		keyed->sampling->ops->close(keyed->sampling);
	descendants_unref(keyed->descendants);
	free(keyed->pids);
	free(keyed);
	keyer_unref(keyer);
}

static const struct counter_ops keyed_counter_ops = {
	.prepare = keyed_prepare,
	.start = keyed_start,
	.stop = keyed_stop,
	.complete = keyed_complete,
	.read = keyed_read,
	.take_doubts = keyed_take_doubts,
	.refresh = keyed_refresh,
	.close = keyed_close,
};

struct keyer *counter_keyer(struct counter *counter)
{
	return counter && counter->ops == &keyed_counter_ops ? keyed_of(counter)->keyer : NULL;
}

/* The programs add each process that these fork from now on. */
static int add_members(struct keyed_counter *keyed, const struct task_list *tasks,
		       struct error *err)
{
	for (size_t i = 0; i < tasks->count; i++) {
		const pid_t pid = tasks->tasks[i].pid;

		if (keyed->pid_count && keyed->pids[keyed->pid_count - 1] == pid)
			continue;
		if (!ARRAY_GROW(keyed->pids, keyed->pid_count))
			return fail_memory(err);
		keyed->pids[keyed->pid_count++] = pid;
		if (bpf_map_update_elem(keyed->keyer->programs.maps[MAP_MEMBERS], &pid,
					&(struct member){ 0 }, BPF_NOEXIST) < 0 &&
		    errno != EEXIST)
			return fail_errno(err, "cannot follow process %d", pid);
	}
	return 0;
}

/* `on_cpus` is for the perf events that the programs read, or write samples to. */
static void specify_events(struct counter_spec *on_cpus, struct slot_config *config,
			   const struct keyed_counter *keyed, const struct counter_spec *spec)
{
	*on_cpus = *spec;
	*config = *spec->config;
	/* Without a stack, a wait's sample would show only the program that took it. */
	config->stack = config->stack == STACK_NONE ? STACK_FRAME_POINTERS : config->stack;
	if (!keyed->inputs.is_wait) {
		config->period = config->frequency = 0;
		on_cpus->recorder = NULL;
	}
	on_cpus->config = config;
	on_cpus->sampled = spec->target;
	on_cpus->on_exec = false;
	on_cpus->tasks = NULL;
	on_cpus->descendants = NULL;
}

static int open_events(struct keyed_counter *keyed, const struct counter_spec *spec,
		       struct error *err)
{
	const struct caller root = { .privileged = true };
	const bool is_on_cpus =
		spec->target->kind == TARGET_CPUS || spec->target->kind == TARGET_NONE;
	struct counter_spec on_cpus;
	struct slot_config config;

	specify_events(&on_cpus, &config, keyed, spec);
	if (!(on_cpus.target =
		      is_on_cpus ? target_ref(spec->target) : target_cpus("all", &root, err)))
		return -1;
	keyed->events = perf_source.ops->open(&perf_source, &on_cpus, err);
	target_unref(on_cpus.target);
	if (!keyed->events)
		return -1;
	keyed->counter.descriptors += keyed->events->descriptors;
	return 0;
}

static int open_sampling(struct keyed_counter *keyed, const struct counter_spec *spec,
			 struct error *err)
{
	if (!slot_samples(spec->config) || keyed->inputs.is_wait)
		return 0;
	if (!(keyed->sampling = perf_source.ops->open(&perf_source, spec, err)))
		return -1;
	keyed->counter.descriptors += keyed->sampling->descriptors;
	return 0;
}

/* It takes over a reference to the keyer. */
static struct keyed_counter *create(struct keyer *keyer, const struct counter_spec *spec,
				    struct error *err)
{
	struct keyed_counter *keyed = allocate(
		sizeof(*keyed) + (size_t)keyer->programs.cpu_count * sizeof(struct cpu_share), err);

	if (!keyed) {
		keyer_unref(keyer);
		return NULL;
	}
	/* It is not is_software, so that a slot's old counter stops before its new one starts. */
	keyed->counter = (struct counter){ &keyed_counter_ops, .descriptors = 1,
					   .yields = spec->yields, .awaits_exec = spec->on_exec };
	keyed->keyer = keyer;
	keyed->slot = spec->slot;
	keyed->inputs = keyer->layout.slots[spec->slot];
	keyed->groups = spec->groups;
	return keyed;
}

/* Whether the programs read a perf event on each CPU, or write samples to one. */
static bool has_events(const struct keyed_counter *keyed, const struct slot_config *config)
{
	const struct input *input = &keyed->keyer->layout.shape.inputs[keyed->inputs.first];

	return input->mode == INPUT_COUNTER || input->filtered ||
	       (keyed->inputs.is_wait && slot_samples(config));
}

struct counter *keyer_open(struct keyer *keyer, const struct counter_spec *spec, struct error *err)
{
	struct keyed_counter *keyed = create(keyer_ref(keyer), spec, err);

	if (!keyed)
		return NULL;
	keyed->descendants = descendants_ref(spec->descendants);
	if (keyer->layout.shape.of_cgroup)
		follow_cgroup(keyed);
	if (cpuset_online(&keyed->online, err) == 0 && open_sampling(keyed, spec, err) == 0 &&
	    (!keyer->layout.shape.of_process || add_members(keyed, spec->tasks, err) == 0) &&
	    (!has_events(keyed, spec->config) || open_events(keyed, spec, err) == 0))
		return &keyed->counter;
	keyed_close(&keyed->counter);
	return NULL;
}

static void transfer_perf(struct state_io *io, const struct counter_spec *spec,
			  struct counter **counter)
{
	bool exists = *counter;

	STATE(io, exists);
	if (exists)
		perf_source.ops->transfer(&perf_source, io, spec, counter);
}

/*
 * A recorded counter owns its cells. So if the daemon dies after it has started that counter or a
 * replacement, the slot gets whatever the rows have got.
 */
static void transfer_bases(struct state_io *io, struct keyed_counter *keyed)
{
	GUARD(&keyed->keyer->lock);
	keyed->has_base |= io->loading;
	take_over(keyed);
	keyer_for_each_cpu(cpu, keyed->keyer)
	{
		struct totals *base = &keyed->shares[cpu].base;

		STATE(io, base->value, base->enabled_ns, base->running_ns);
	}
}

void keyer_transfer_counter(struct state_io *io, const struct counter_spec *spec,
			    struct counter **counter)
{
	struct keyer *keyer = counter_keyer(*counter);
	struct counter_spec on_cpus;
	struct slot_config config;
	struct error err;

	keyer_transfer(io, spec->options, &keyer);
	struct keyed_counter *keyed = io->loading ? create(keyer, spec, &err) : keyed_of(*counter);
	if (!keyed)
		state_refuse(&err);
	if (io->loading)
		*counter = &keyed->counter;
	counter_transfer(io, *counter);
	STATE(io, keyed->started, keyed->exec_ns, keyed->cgroup, keyed->followed_ns,
	      keyed->lost_tasks, keyed->misses, keyed->error);
	STATE(io, keyed->doubts.reasons, keyed->doubts.unobserved_ns);
	state_sparse(io, &keyed->online, sizeof(keyed->online));
	descendants_transfer(io, &keyed->descendants);
	STATE_ARRAY(io, keyed->pids, keyed->pid_count);
	for (size_t i = 0; i < keyed->pid_count; i++)
		STATE(io, keyed->pids[i]);
	transfer_bases(io, keyed);
	specify_events(&on_cpus, &config, keyed, spec);
	transfer_perf(io, &on_cpus, &keyed->events);
	transfer_perf(io, spec, &keyed->sampling);
}
