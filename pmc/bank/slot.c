#include "pmc/bank/slot.h"

#include "pmc/base/clock.h"

#include <sys/param.h>

/* A multiplexed event reads 0, not EBUSY, for this long before it is first scheduled. */
#define FIRST_SCHEDULE_NS (40 * NS_PER_MS)
#define SLOW_READ_NS (100 * NS_PER_US)
/* How long slot_mark_both retries, after MIN_MARK_TRIES. */
#define MARK_BOTH_NS (2 * NS_PER_MS)
#define MAX_DOUBTED_COVERAGE 0.999

enum {
	MIN_MARK_TRIES = 3
};

static struct reading accumulated_at(const struct accumulator *accumulator,
				     const struct reading *now)
{
	const struct reading *accumulated = &accumulator->accumulated, *mark = &accumulator->mark;

	return (struct reading){ accumulated->count + now->count - mark->count,
				 accumulated->enabled_ns + now->enabled_ns - mark->enabled_ns,
				 accumulated->running_ns + now->running_ns - mark->running_ns,
				 now->state };
}

static void move_mark(struct accumulator *accumulator, const struct reading *now, bool accumulate)
{
	if (accumulate)
		accumulator->accumulated = accumulated_at(accumulator, now);
	accumulator->mark = *now;
}

/* A failed read leaves the last good one in `latest`. Either sets the time at its end. */
static int read_total(struct slot *slot, uint64_t *end_ns, struct error *err)
{
	const uint64_t start_ns = clock_now_ns();
	struct reading reading;

	const int result = slot->counter->ops->read(slot->counter, ALL_CPUS, &reading, err);
	*end_ns = clock_now_ns();
	if (result < 0)
		return -1;
	slot->slow = *end_ns - start_ns > SLOW_READ_NS;
	slot->latest = reading;
	return 0;
}

bool slot_has_run(struct slot *slot)
{
	struct error ignored;

	return read_total(slot, &(uint64_t){ 0 }, &ignored) == 0 && slot->counter->has_run;
}

void slot_doubt(struct slot *slot, enum doubt doubt, uint64_t unobserved_ns)
{
	slot->doubts.reasons |= doubt;
	slot->doubts.unobserved_ns += unobserved_ns;
}

/* Why the counter has run for less time than it was enabled. */
static enum doubt scaling_doubt(const struct slot *slot)
{
	const bool multiplexed = slot->config.shared && slot->config.event->flags & EVENT_HARDWARE;

	return multiplexed || slot->doubts.reasons & DOUBT_SHARED ? DOUBT_SHARED : DOUBT_GAP;
}

static void take_doubts(struct slot *slot, bool keep)
{
	struct counter *counter = slot->counter;

	if (!counter->ops->take_doubts)
		return;
	const struct doubts doubts = counter->ops->take_doubts(counter);
	if (!keep)
		return;
	slot_doubt(slot, doubts.reasons, doubts.unobserved_ns);
	/* The cgroup ran for that long while the bank's clock was stopped. */
	if (doubts.reasons & DOUBT_LATE)
		slot->enabled_ns += doubts.unobserved_ns;
}

/* The total is summed from the per-CPU reads, so that stat and percpu agree. */
static void move_marks(struct slot *slot, bool accumulate)
{
	struct accumulator sum = { 0 };
	struct error ignored;

	if (!slot->cpus) {
		if (read_total(slot, &(uint64_t){ 0 }, &ignored) < 0 && slot->counter->ops->forget)
			slot->latest = slot->counter->ops->forget(slot->counter);
		move_mark(&slot->total, &slot->latest, accumulate);
		return;
	}
	for (int cpu = 0; cpu < slot->cpu_count; cpu++) {
		struct reading share;

		if (slot->counter->ops->read(slot->counter, cpu, &share, &ignored) != 0)
			continue;
		move_mark(&slot->cpus[cpu], &share, accumulate);
		sum.accumulated = accumulated_at(&sum, &share);
	}
	move_mark(&slot->total, &sum.accumulated, accumulate);
}

void slot_mark(struct slot *slot, bool accumulate)
{
	if (!slot->counter)
		return;
	move_marks(slot, accumulate);
	take_doubts(slot, accumulate);
	/* Record the scaling now, since `noshare` may follow. */
	if (accumulate && slot->total.accumulated.running_ns < slot->total.accumulated.enabled_ns)
		slot_doubt(slot, scaling_doubt(slot), 0);
}

/*
 * cpu-clock and task-clock never stand still between two reads. The old counter was read about
 * half-way between the two reads of the new one, so it lacks half of the new one's advance.
 */
static void add_half(struct slot *slot, const struct slot *next)
{
	if (!slot->cpus)
		slot->total.accumulated.count += next->total.accumulated.count / 2;
	for (int cpu = 0; cpu < slot->cpu_count; cpu++) {
		slot->cpus[cpu].accumulated.count += next->cpus[cpu].accumulated.count / 2;
		slot->total.accumulated.count += next->cpus[cpu].accumulated.count / 2;
	}
}

/*
 * Two counters cannot be read at one instant, so the new one is read before and after the old,
 * until it has not moved in between. Even then a softirq may have interrupted perf_tp_event() after
 * it added to the new counter and before the old, unless the target was off its CPUs or has no
 * events.
 */
uint64_t slot_mark_both(struct slot *slot, struct slot *next)
{
	const uint64_t deadline_ns = clock_now_ns() + MARK_BOTH_NS;
	const struct reading *between = &next->total.accumulated;
	const bool is_clock = next->counter->is_clock;
	uint64_t moment_ns;
	int tries = 0;

	do {
		move_marks(next, false);
		slot_reload(next);
		moment_ns = clock_now_ns();
		move_marks(slot, true);
		move_marks(next, true);
	} while (between->count > 0 && !is_clock &&
		 (++tries < MIN_MARK_TRIES || clock_now_ns() < deadline_ns));
	if (is_clock)
		add_half(slot, next);
	else if (between->count > 0 || (between->running_ns > 0 && next->total.mark.count > 0))
		slot_doubt(slot, DOUBT_GAP, clock_now_ns() - moment_ns);
	take_doubts(slot, true);
	return moment_ns;
}

void slot_swap_counter(struct slot *slot, struct slot *next)
{
	const struct slot old = *slot;

	for (int cpu = 0; next->cpu_count == old.cpu_count && cpu < old.cpu_count; cpu++)
		next->cpus[cpu].accumulated = old.cpus[cpu].accumulated;
	slot->counter = next->counter;
	slot->cpus = next->cpus;
	slot->cpu_count = next->cpu_count;
	slot->latest = slot->total.mark = next->total.mark;
	slot->latest.state = STATE_ON;
	next->counter = old.counter;
	next->cpus = old.cpus;
}

void slot_reload(struct slot *slot)
{
	slot->total.accumulated = (struct reading){ .count = slot->loaded };
	for (int cpu = 0; cpu < slot->cpu_count; cpu++)
		slot->cpus[cpu].accumulated = (struct reading){ 0 };
	slot->doubts = (struct doubts){ 0 };
	slot->count_at_end = slot->loaded;
	slot->queued_ns = clock_now_ns();
	if (slot->counter)
		slot->counter->lost_to_pause = false;
	slot->epoch++;
}

void slot_update_time(struct slot *slot, const struct target_clock *clock, uint64_t now_ns)
{
	if (clock->stopped_ns)
		now_ns = clock->stopped_ns;
	if (slot->config.enabled && !slot->config.on_exec && now_ns > slot->enabled_since_ns)
		slot->enabled_ns += now_ns - slot->enabled_since_ns;
	slot->was_enabled |= slot->config.enabled;
	slot->enabled_since_ns = now_ns;
}

static enum state slot_state(const struct slot *slot, enum state counter_state, bool ended)
{
	if (slot->starved || counter_state == STATE_STARVED)
		return STATE_STARVED;
	if (!slot->config.enabled)
		return STATE_OFF;
	return counter_state == STATE_ON && ended ? STATE_ENDED : counter_state;
}

static int check_known(const struct slot *slot, const struct tally *row, struct error *err)
{
	const char *name = row->event->name;

	if (row->state == STATE_STARVED && row->shared && !slot->starved)
		return fail(err, EBUSY,
			    "%s has had no turn for a second, since other banks hold the counters; "
			    "the root's stat lists them",
			    name);
	if (row->state == STATE_STARVED)
		return fail(err, EBUSY,
			    "%s lost its counter, so the count is short; free one or use share, "
			    "then enable it again",
			    name);
	if (row->event->flags & EVENT_GAUGE && row->state != STATE_ON)
		return fail(err, ENODATA, "%s is a gauge, and has no value while it is %s", name,
			    state_name(row->state));
	if (row->coverage == 0 &&
	    (row->state != STATE_ON || clock_now_ns() - slot->queued_ns > FIRST_SCHEDULE_NS))
		return fail(err, EBUSY, "%s has not been counted at all yet; count for longer%s",
			    name, row->shared ? ", or free a counter" : "");
	return 0;
}

int slot_tally(struct slot *slot, int cpu, const struct target_clock *clock, struct tally *row,
	       struct error *err)
{
	const struct slot_config *config = &slot->config;
	struct reading reading = { .state = STATE_ON };
	uint64_t now_ns = 0;
	int result;

	if (cpu == ALL_CPUS) {
		result = read_total(slot, &now_ns, err);
		reading = slot->latest;
	} else if ((result = slot->counter->ops->read(slot->counter, cpu, &reading, err)) > 0) {
		return result;
	}
	if (!(config->event->flags & EVENT_GAUGE))
		reading =
			accumulated_at(cpu == ALL_CPUS ? &slot->total : &slot->cpus[cpu], &reading);
	slot_update_time(slot, clock, now_ns ? now_ns : clock_now_ns());
	*row = (struct tally){
		.cpu = cpu,
		.event = config->event,
		.levels = config->event->flags & EVENT_NO_LEVELS
				  ? LEVEL_BOTH
				  : LEVEL_BOTH & ~config->excluded_levels,
		.excludes_level = config->excluded_levels,
		.loaded = slot->was_loaded,
		.outlives_clock = clock->ended && slot->count_at_end != NOTHING_RUNS_ON &&
				  reading.count != slot->count_at_end,
		.state = slot_state(slot, result < 0 ? STATE_OFFLINE : reading.state, clock->ended),
		.shared = config->shared,
		.sampling = slot_samples(config),
		.partly_sampled = slot->partly_sampled,
		.has_idle_stack = config->stack && !slot_samples(config),
		.samples_cpus = slot->counter->samples_cpus,
		.lost_to_pause = slot->counter->lost_to_pause,
		.count = reading.count,
		.enabled_ns = slot->enabled_ns,
		.epoch = slot->epoch,
		.coverage = reading.running_ns < reading.enabled_ns
				    ? (double)reading.running_ns / (double)reading.enabled_ns
				    : 1,
	};
	if (row->state == STATE_STARVED && !slot->starved_ns)
		slot->starved_ns = slot->enabled_ns;
	row->known = result == 0 && check_known(slot, row, err) == 0;
	return row->known ? 0 : -1;
}

void slot_update_doubts(struct slot *slot)
{
	take_doubts(slot, true);
}

void slot_add_doubts(const struct slot *slot, const struct target_clock *clock, struct tally *row)
{
	row->enabled_ns = slot->enabled_ns;
	if (row->event->flags & EVENT_GAUGE)
		row->doubts = row->coverage < 1 ? DOUBT_GAP : 0;
	else if (row->coverage < 1)
		row->doubts = slot->doubts.reasons | scaling_doubt(slot);
	else
		row->doubts = slot->doubts.reasons & ~(unsigned)DOUBT_SHARED;

	/* The counter has never run: the process exited before its exec, or the cgroup is absent.
	 */
	if (!slot->enabled_ns && clock->stopped_ns &&
	    (clock->ended ? slot->missed_exec : slot->was_enabled)) {
		row->doubts |= DOUBT_GAP;
		row->coverage = 0;
	} else if (row->doubts && slot->enabled_ns) {
		row->coverage *= 1 - (double)MIN(slot->doubts.unobserved_ns, slot->enabled_ns) /
					     (double)slot->enabled_ns;
	}
	if (row->doubts)
		row->coverage = MIN(row->coverage, MAX_DOUBTED_COVERAGE);
}
