#include "pmc/bank/evaluate.h"

#include "pmc/base/thread.h"

#include <math.h>
#include <sys/param.h>

/* Slots whose enabled times differ by more than both of these did not count the same work. */
#define WINDOW_SLACK 0.01
#define WINDOW_SLACK_NS (200 * NS_PER_US)
/* The least share of the longest time for which a ratio of such counts is still shown. */
#define MIN_OVERLAP 0.9
/* The program is run again only for a metric whose duration differs by more than this. */
#define DURATION_SLACK 1e-4

enum {
	MAX_QUICK_NODES = 2048
};

/* One slot, over the time in question. */
struct slot_span {
	const struct tally *row; /* NULL if the slot has no row */
	double count;		 /* NaN if it is not known */
	uint64_t ns;
	bool loaded;
};

struct evaluation {
	const struct metric_set *set;
	const struct target *target;
	int cpu;
	struct slot_span spans[MAX_SLOTS];
	uint64_t longest_ns;
	double *inputs, *values;
	uint64_t *durations_ns; /* of each row */
	struct tally *rows;
};

static struct slot_span span_of(const struct tally *row, const struct count_marks *since)
{
	const struct count_mark *mark = since ? &since->slots[row->slot] : NULL;

	if (!row->known)
		return (struct slot_span){ row, NAN, row->enabled_ns, false };
	if (!mark || !mark->known || mark->epoch != row->epoch || row->event->flags & EVENT_GAUGE)
		return (struct slot_span){ row, (double)row->count, row->enabled_ns, row->loaded };
	return (struct slot_span){ row, (double)(row->count - mark->count),
				   row->enabled_ns - MIN(mark->enabled_ns, row->enabled_ns),
				   false };
}

static enum state worse_state(enum state a, enum state b)
{
	static const int ranks[] = { [STATE_ON] = 0,
				     [STATE_ENDED] = 1,
				     [STATE_OFF] = 2,
				     [STATE_OFFLINE] = 3,
				     [STATE_STARVED] = 4 };

	return ranks[a] > ranks[b] ? a : b;
}

/* Such a formula is right only for the sum over whole cores, or over the whole machine. */
static bool is_wrong_for_one_cpu(unsigned traits)
{
	return traits & (TRAIT_CPU_COUNT | TRAIT_ROOT_ONLY) ||
	       (traits & TRAIT_PACKAGE && traits & TRAIT_THREAD);
}

/* Fills in the row from its inputs' rows, and returns their longest time. */
static uint64_t merge_inputs(const struct evaluation *evaluation, struct tally *row)
{
	const struct metric *metric = row->metric;
	const unsigned traits = evaluation->set->program.nodes[metric->node].traits;
	const bool is_users = metric->definition.origin == ORIGIN_USER;
	uint64_t shortest_ns = UINT64_MAX, longest_ns = 0;
	bool any_count = false;

	for (size_t i = 0; i < metric->input_count; i++) {
		const int slot = evaluation->set->inputs[metric->inputs[i]].slot;
		const struct slot_span *span =
			slot == INPUT_UNBOUND ? NULL : &evaluation->spans[slot];

		if (!span || !span->row) {
			row->why_unknown = "one of its events is not counted there";
			return 0;
		}
		row->state = worse_state(row->state, span->row->state);
		row->levels |= span->row->levels;
		row->doubts |= span->row->doubts;
		row->coverage = MIN(row->coverage, span->row->coverage);
		row->enabled_ns = MAX(row->enabled_ns, span->row->enabled_ns);
		any_count |= span->count != 0;
		if (isnan(span->count))
			row->why_unknown =
				span->row->shared && span->row->state != STATE_STARVED
					? "one of its events has had no turn yet; count for longer"
					: "one of its events has no count; stat shows which";
		else if (span->loaded && (!is_users || traits & TRAIT_DURATION))
			row->why_unknown =
				"a count was written to one of its slots; reset the bank";
		else if (span->row->outlives_clock && traits & TRAIT_DURATION)
			row->why_unknown =
				"descendants ran on after the target, for an unknown time";
		if (span->row->event->flags & EVENT_GAUGE)
			continue;
		shortest_ns = MIN(shortest_ns, span->ns);
		longest_ns = MAX(longest_ns, span->ns);
	}
	if (metric->input_count == 0)
		row->levels = LEVEL_BOTH;
	if (shortest_ns == UINT64_MAX && !evaluation->longest_ns && traits & TRAIT_DURATION)
		row->why_unknown = "no slot has been enabled, so there is no duration_time";
	if (shortest_ns == UINT64_MAX)
		return evaluation->longest_ns;
	if ((double)(longest_ns - shortest_ns) >
	    (double)longest_ns * WINDOW_SLACK + WINDOW_SLACK_NS) {
		const double overlap = (double)shortest_ns / (double)longest_ns;

		row->doubts |= DOUBT_GAP;
		row->coverage = MIN(row->coverage, overlap);
		if (overlap < MIN_OVERLAP && !is_users)
			row->why_unknown = "its slots counted for different times; reset the bank";
	}
	/* A formula such as 1 - d_ratio(a, b) would make something of nothing. */
	if (!row->why_unknown && !any_count && !is_users && metric->input_count > 1 &&
	    !(traits & TRAIT_DURATION))
		row->why_unknown = "none of its events has occurred";
	if (evaluation->cpu != ALL_CPUS && is_wrong_for_one_cpu(traits) &&
	    cpuset_count(&evaluation->target->cpus) > 1)
		row->why_unknown = "its formula is not for a single CPU";
	return longest_ns;
}

static bool uses_duration(const struct metric_set *set, const struct metric *metric)
{
	return set->program.nodes[metric->node].traits & TRAIT_DURATION;
}

static bool awaits_value(const struct tally *row)
{
	return row->metric->node >= 0 && !row->known && !row->why_unknown;
}

/* Runs the program once, for every metric that this duration suits. */
static void run(struct evaluation *evaluation, uint64_t duration_ns)
{
	const struct metric_set *set = evaluation->set;

	program_run(&set->program, evaluation->inputs, (double)duration_ns / (double)NS_PER_S,
		    evaluation->values);
	for (size_t i = 0; i < set->count_with_parents; i++) {
		struct tally *row = &evaluation->rows[i];
		const struct metric *metric = row->metric;

		if (!awaits_value(row) ||
		    (uses_duration(set, metric) &&
		     fabs((double)evaluation->durations_ns[i] - (double)duration_ns) >
			     (double)duration_ns * DURATION_SLACK))
			continue;
		row->value = evaluation->values[metric->node] * metric->scale;
		row->known = isfinite(row->value);
		if (!row->known)
			row->why_unknown = row->enabled_ns || !metric->input_count
						   ? "its formula divides by zero, or overflows"
						   : "nothing has been counted since the reset";
		row->past_threshold = row->known && metric->threshold >= 0 &&
				      fabs(evaluation->values[metric->threshold]) > 0;
	}
}

static void evaluate_all(struct evaluation *evaluation, const char *bank)
{
	const struct metric_set *set = evaluation->set;

	evaluation->longest_ns = 0;
	for (size_t i = 0; i < MAX_SLOTS; i++)
		evaluation->longest_ns = MAX(evaluation->longest_ns, evaluation->spans[i].ns);
	for (size_t i = 0; i < set->input_count; i++) {
		const int slot = set->inputs[i].slot;

		evaluation->inputs[i] = slot != INPUT_UNBOUND && evaluation->spans[slot].row
						? evaluation->spans[slot].count
						: NAN;
	}
	for (size_t i = 0; i < set->count_with_parents; i++) {
		evaluation->rows[i] =
			(struct tally){ bank, .cpu = evaluation->cpu, .state = STATE_ON,
					.coverage = 1, .metric = &set->metrics[i] };
		if (set->metrics[i].node >= 0)
			evaluation->durations_ns[i] =
				merge_inputs(evaluation, &evaluation->rows[i]);
	}
	for (size_t i = 0; i < set->count_with_parents; i++)
		if (awaits_value(&evaluation->rows[i]))
			run(evaluation, evaluation->durations_ns[i]);
}

/* Takes the next CPU's rows from `next`, where each slot's rows are in the order of their CPUs. */
static bool take_rows(struct evaluation *evaluation, const struct tally *next[MAX_SLOTS],
		      const struct tallies *tallies, const struct count_marks *since)
{
	bool any = false;

	for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
		if (next[slot] && (!any || next[slot]->cpu < evaluation->cpu)) {
			evaluation->cpu = next[slot]->cpu;
			any = true;
		}
	for (unsigned slot = 0; slot < MAX_SLOTS; slot++) {
		evaluation->spans[slot] = (struct slot_span){ 0 };
		if (!next[slot] || next[slot]->cpu != evaluation->cpu)
			continue;
		evaluation->spans[slot] = span_of(next[slot], since);
		if (++next[slot] == tallies->rows + tallies->count || next[slot]->slot != slot)
			next[slot] = NULL;
	}
	return any;
}

int metrics_evaluate(const struct metric_set *set, const struct tallies *tallies,
		     const struct count_marks *since, metric_visitor *visit, void *context,
		     struct error *err)
{
	const struct tally *next[MAX_SLOTS] = { NULL };

	if (!set || !set->count)
		return 0;
	if (set->program.count > MAX_QUICK_NODES)
		thread_expect_delay();
	struct evaluation evaluation = {
		set,
		tallies->target,
		ALL_CPUS,
		.inputs = calloc(set->input_count + set->program.count, sizeof(double)),
		.durations_ns = calloc(set->count_with_parents, sizeof(uint64_t)),
		.rows = calloc(set->count_with_parents, sizeof(struct tally))
	};
	const int result = evaluation.inputs && evaluation.durations_ns && evaluation.rows
				   ? 0
				   : fail_memory(err);
	for (size_t i = tallies->count; i-- > 0;)
		next[tallies->rows[i].slot] = &tallies->rows[i];
	/* A metric without events has a value even in a bank with no slot in use. */
	for (bool once = !tallies->count && !tallies->by_cpu;
	     result == 0 && (once || take_rows(&evaluation, next, tallies, since)); once = false) {
		evaluation.values = evaluation.inputs + set->input_count;
		evaluate_all(&evaluation, tallies->bank);
		visit(set, evaluation.rows, context);
	}
	free(evaluation.inputs);
	free(evaluation.durations_ns);
	free(evaluation.rows);
	return result;
}
