/* Reads a bank's slots. */
#include "pmc/bank/bank_state.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/keyed/keyer.h"
#include "pmc/sample/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

/* Only sampling events signal an overflow, so alarms are polled while `wait` has a reader. */
#define ALARM_POLL_NS (10 * NS_PER_MS)
#define MAX_PREEMPTED_NS (100 * NS_PER_US)

enum {
	MAX_READ_TRIES = 4,
	ALARM_POLL_DUTY = 50 /* polling uses at most 1/50 of a CPU */
};

int bank_count(struct bank *bank, unsigned slot, uint64_t *count, struct error *err)
{
	struct tally row;
	int result = 0;

	if (bank_lock(bank, err) < 0)
		return -1;
	row.count = slot < bank->slot_count ? bank->slots[slot].loaded : 0;
	if (slot < bank->slot_count && bank->slots[slot].counter)
		result = slot_tally(&bank->slots[slot], ALL_CPUS, &bank->clock, &row, err);
	bank_unlock(bank);
	*count = row.count;
	return result;
}

int bank_counts(struct bank *bank, void (*visit)(const uint64_t *count, void *context),
		void *context, struct error *err)
{
	struct error ignored;
	struct tally row;

	if (bank_lock(bank, err) < 0)
		return -1;
	groups_begin_batch(&bank->groups);
	for (struct slot *slot = bank->slots; slot < bank->slots + bank->slot_count; slot++)
		if (slot->counter)
			visit(slot_tally(slot, ALL_CPUS, &bank->clock, &row, &ignored) == 0
				      ? &row.count
				      : NULL,
			      context);
	groups_end_batch(&bank->groups);
	bank_unlock(bank);
	return 0;
}

typedef bool row_filter(const struct slot_config *config, const struct tally *row);

static int add_row(struct bank *bank, unsigned index, int cpu, row_filter *wanted,
		   struct tallies *tallies, struct error *err)
{
	struct slot *slot = &bank->slots[index];
	struct tally row;

	if (slot_tally(slot, cpu, &bank->clock, &row, err) > 0 ||
	    (wanted && !wanted(&slot->config, &row)))
		return 0;
	if (tallies->count == 0 || tallies->rows[tallies->count - 1].slot != index)
		slot_update_doubts(slot);
	slot_add_doubts(slot, &bank->clock, &row);
	if (!ARRAY_GROW(tallies->rows, tallies->count))
		return fail_memory(err);
	row.bank = bank->name;
	row.slot = index;
	row.filter = slot->config.filter ? strdup(slot->config.filter) : NULL;
	row.name = slot->config.name ? strdup(slot->config.name) : NULL;
	if (bank->recorder && cpu == ALL_CPUS) {
		row.samples = recorder_totals(bank->recorder, index);
		row.sampling |= row.samples.samples || row.samples.lost;
	}
	event_ref(row.event);
	tallies->rows[tallies->count++] = row;
	return !row.filter != !slot->config.filter || !row.name != !slot->config.name
		       ? fail_memory(err)
		       : 0;
}

static int collect_once(struct bank *bank, bool by_cpu, row_filter *wanted, struct tallies *tallies,
			struct error *err)
{
	int result = 0;

	tallies->bank = bank->name;
	tallies->by_cpu = by_cpu;
	tallies->target = target_ref(bank->target);
	tallies->metrics = metric_set_ref(bank->metrics);
	tallies->keyer = keyer_ref(bank->keyer);
	groups_begin_batch(&bank->groups);
	for (unsigned i = 0; result == 0 && i < bank->slot_count; i++) {
		const struct slot *slot = &bank->slots[i];

		if (!by_cpu && slot->counter && (!wanted || slot->config.has_alarm))
			result = add_row(bank, i, ALL_CPUS, wanted, tallies, err);
		for (int cpu = 0; by_cpu && result == 0 && cpu < slot->cpu_count; cpu++)
			result = add_row(bank, i, cpu, wanted, tallies, err);
	}
	groups_end_batch(&bank->groups);
	return result;
}

/* If this thread was preempted between two slots, a ratio of their counts would be in doubt. */
static int collect(struct bank *bank, bool by_cpu, row_filter *wanted, struct tallies *tallies,
		   struct error *err)
{
	for (int tries = 1; bank->metrics && bank->metrics->count && tries < MAX_READ_TRIES;
	     tries++) {
		const uint64_t off_cpu_ns = clock_now_ns() - thread_cpu_ns();
		struct tallies attempt = { 0 };

		const int result = collect_once(bank, by_cpu, wanted, &attempt, err);
		if (result < 0 || bank->target->kind == TARGET_DEVICE ||
		    clock_now_ns() - thread_cpu_ns() < off_cpu_ns + MAX_PREEMPTED_NS) {
			*tallies = attempt;
			return result;
		}
		tallies_free(&attempt);
	}
	return collect_once(bank, by_cpu, wanted, tallies, err);
}

static int finish(struct bank *bank, struct tallies *tallies, int result)
{
	bank_unlock(bank);
	if (result < 0)
		tallies_free(tallies);
	return result;
}

int bank_tally(struct bank *bank, struct tallies *tallies, struct error *err)
{
	*tallies = (struct tallies){ 0 };
	return bank_lock(bank, err) < 0
		       ? -1
		       : finish(bank, tallies, collect(bank, false, NULL, tallies, err));
}

int bank_tally_cpus(struct bank *bank, struct tallies *tallies, struct error *err)
{
	*tallies = (struct tallies){ 0 };
	return bank_lock(bank, err) < 0
		       ? -1
		       : finish(bank, tallies, collect(bank, true, NULL, tallies, err));
}

void tallies_mark(const struct tallies *tallies, struct count_marks *marks)
{
	*marks = (struct count_marks){ .time_ns = clock_now_ns() };
	for (size_t i = 0; i < tallies->count; i++) {
		const struct tally *row = &tallies->rows[i];

		marks->slots[row->slot] =
			(struct count_mark){ row->count, row->enabled_ns, row->epoch, row->known };
	}
}

/* A mark of a later call than the tallies' would make a count go backwards, hence one lock. */
int bank_tally_recent(struct bank *bank, struct tallies *tallies, struct count_marks *since,
		      struct error *err)
{
	*tallies = (struct tallies){ 0 };
	if (bank_lock(bank, err) < 0)
		return -1;
	const bool has_metrics = bank->metrics && bank->metrics->count;
	const int result = has_metrics && !bank->marks &&
					   !(bank->marks = allocate(2 * sizeof(*bank->marks), err))
				   ? -1
				   : collect(bank, false, NULL, tallies, err);
	if (result == 0 && has_metrics) {
		if (clock_now_ns() - bank->marks[1].time_ns >= bank->options.interval_ns) {
			bank->marks[0] = bank->marks[1];
			tallies_mark(tallies, &bank->marks[1]);
		}
		*since = bank->marks[0];
	}
	return finish(bank, tallies, result);
}

static bool has_reached_alarm(const struct slot_config *config, const struct tally *row)
{
	return row->known && row->count >= config->alarm;
}

int bank_tally_alarms(struct bank *bank, struct tallies *tallies, uint64_t *again_ns,
		      struct error *err)
{
	bool armed = false;

	*tallies = (struct tallies){ 0 };
	*again_ns = NEVER;
	if (bank_lock(bank, err) < 0)
		return -1;
	for (unsigned i = 0; i < bank->slot_count; i++)
		armed |= bank->slots[i].config.has_alarm && bank->slots[i].config.enabled;
	const uint64_t cpu_ns = thread_cpu_ns();
	const int result =
		finish(bank, tallies, collect(bank, false, has_reached_alarm, tallies, err));
	if (armed)
		*again_ns = clock_now_ns() +
			    MAX(ALARM_POLL_NS, (thread_cpu_ns() - cpu_ns) * ALARM_POLL_DUTY);
	return result;
}

void tallies_free(struct tallies *tallies)
{
	for (size_t i = 0; i < tallies->count; i++) {
		event_unref(tallies->rows[i].event);
		free(tallies->rows[i].filter);
		free(tallies->rows[i].name);
	}
	free(tallies->rows);
	target_unref(tallies->target);
	metric_set_unref(tallies->metrics);
	keyer_unref(tallies->keyer);
	*tallies = (struct tallies){ 0 };
}

const char *state_name(enum state state)
{
	static const char *const names[] = {
		[STATE_OFF] = "off",	     [STATE_ON] = "on",	      [STATE_STARVED] = "starved",
		[STATE_OFFLINE] = "offline", [STATE_ENDED] = "ended",
	};

	return names[state];
}

const char *doubt_name(enum doubt doubt)
{
	static const char *const names[] = { "shared", "throttled", "missed", "late", "gap" };

	return names[ffs((int)doubt) - 1];
}

const char *doubts_name(unsigned doubts, char name[DOUBTS_NAME_SIZE])
{
	char *end = stpcpy(name, "");

	for (unsigned doubt = 1; doubt <= doubts; doubt <<= 1)
		if (doubts & doubt)
			end = stpcpy(stpcpy(end, end > name ? "," : ""), doubt_name(doubt));
	return name;
}

const char *levels_name(unsigned levels)
{
	static const char *const names[] = { "none", "user", "os", "both" };

	return names[levels & LEVEL_BOTH];
}

const char *slot_name(unsigned slot, char name[SLOT_NAME_SIZE])
{
	memcpy(name, "ctr00", SLOT_NAME_SIZE);
	name[3] = (char)('0' + slot / 10);
	name[4] = (char)('0' + slot % 10);
	return name;
}
