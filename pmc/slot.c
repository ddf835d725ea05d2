#include "pmc/slot.h"

#include "pmc/base/clock.h"

/* For this long a shared slot may read 0, so that a script can read it right after enabling it. */
#define FIRST_TURN_NS (40 * NS_PER_MS)

static struct reading balance(const struct ledger *ledger, const struct reading *now)
{
	const struct reading *banked = &ledger->banked, *mark = &ledger->mark;

	return (struct reading){ banked->count + now->count - mark->count,
				 banked->enabled_ns + now->enabled_ns - mark->enabled_ns,
				 banked->running_ns + now->running_ns - mark->running_ns,
				 now->state };
}

static void move_mark(struct ledger *ledger, const struct reading *now, bool bank_it)
{
	if (bank_it)
		ledger->banked = balance(ledger, now);
	ledger->mark = *now;
}

/* A failed read leaves the last good one in `latest`. */
static int read_total(struct slot *slot, struct error *err)
{
	struct reading reading;

	if (slot->counter->ops->read(slot->counter, ALL_CPUS, &reading, err) < 0)
		return -1;
	slot->latest = reading;
	return 0;
}

/* Where there are CPUs the total comes from their shares, so that the two always agree. */
void slot_mark(struct slot *slot, bool bank_it)
{
	struct ledger sum = { 0 };
	struct error ignored;

	if (!slot->counter)
		return;
	if (!slot->cpus) {
		read_total(slot, &ignored);
		move_mark(&slot->total, &slot->latest, bank_it);
		return;
	}
	for (int cpu = 0; cpu < slot->cpu_count; cpu++) {
		struct reading share;

		if (slot->counter->ops->read(slot->counter, cpu, &share, &ignored) != 0)
			continue;
		move_mark(&slot->cpus[cpu], &share, bank_it);
		sum.banked = balance(&sum, &share);
	}
	move_mark(&slot->total, &sum.banked, bank_it);
}

void slot_clear_marks(struct slot *slot)
{
	slot->latest = slot->total.mark = (struct reading){ .state = STATE_ON };
	for (int cpu = 0; cpu < slot->cpu_count; cpu++)
		slot->cpus[cpu].mark = slot->total.mark;
}

void slot_rewind(struct slot *slot)
{
	slot->total.banked = (struct reading){ .count = slot->loaded };
	for (int cpu = 0; cpu < slot->cpu_count; cpu++)
		slot->cpus[cpu].banked = (struct reading){ 0 };
	slot->count_at_end = slot->loaded;
	slot->queued_ns = clock_now_ns();
	slot->epoch++;
}

void slot_keep_time(struct slot *slot, uint64_t ended_ns)
{
	const uint64_t now = ended_ns ? ended_ns : clock_now_ns();

	if (slot->config.enabled && now > slot->enabled_since_ns)
		slot->enabled_ns += now - slot->enabled_since_ns;
	slot->enabled_since_ns = now;
}

static enum state slot_state(const struct slot *slot, enum state counter_state, uint64_t ended_ns)
{
	if (slot->starved || counter_state == STATE_STARVED)
		return STATE_STARVED;
	if (!slot->config.enabled)
		return STATE_OFF;
	return counter_state == STATE_ON && ended_ns ? STATE_ENDED : counter_state;
}

static int check_known(const struct slot *slot, const struct tally *row, struct error *err)
{
	const char *name = row->event->name;

	if (row->state == STATE_STARVED)
		return fail(err, EBUSY,
			    "%s lost its counter, so the count is short; free one or use share, "
			    "then enable it again",
			    name);
	if (row->event->flags & EVENT_GAUGE && row->state != STATE_ON)
		return fail(err, ENODATA, "%s is a gauge, and has no value while it is %s", name,
			    state_name(row->state));
	if (row->coverage == 0 &&
	    (row->state != STATE_ON || clock_now_ns() - slot->queued_ns > FIRST_TURN_NS))
		return fail(err, EBUSY, "%s has not been counted at all yet; count for longer%s",
			    name, row->shared ? ", or free a counter" : "");
	return 0;
}

int slot_tally(struct slot *slot, int cpu, uint64_t ended_ns, struct tally *row, struct error *err)
{
	const struct slot_config *config = &slot->config;
	struct reading reading = { .state = STATE_ON };
	int result;

	if (cpu == ALL_CPUS) {
		result = read_total(slot, err);
		reading = slot->latest;
	} else if ((result = slot->counter->ops->read(slot->counter, cpu, &reading, err)) > 0) {
		return result;
	}
	if (!(config->event->flags & EVENT_GAUGE))
		reading = balance(cpu == ALL_CPUS ? &slot->total : &slot->cpus[cpu], &reading);
	slot_keep_time(slot, ended_ns);
	*row = (struct tally){
		.cpu = cpu,
		.event = config->event,
		.levels = config->event->flags & EVENT_NO_LEVELS
				  ? LEVEL_BOTH
				  : LEVEL_BOTH & ~config->excluded_levels,
		.loaded = slot->was_loaded,
		.outlives_clock = ended_ns && reading.count != slot->count_at_end,
		.state = slot_state(slot, result < 0 ? STATE_OFFLINE : reading.state, ended_ns),
		.shared = config->shared,
		.sampling = slot_samples(config),
		.count = reading.count,
		.enabled_ns = slot->enabled_ns,
		.epoch = slot->epoch,
		.coverage = reading.running_ns < reading.enabled_ns
				    ? (double)reading.running_ns / (double)reading.enabled_ns
				    : 1,
	};
	row->known = result == 0 && check_known(slot, row, err) == 0;
	return row->known ? 0 : -1;
}
