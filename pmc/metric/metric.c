/* The built-in metrics. Each is one sum of counts divided by another, times a factor. */

#include "pmc/metric/metric.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/names/names.h"
#include "pmc/names/preset.h"

#include <stdio.h>
#include <sys/param.h>

enum {
	MAX_SPELLINGS = 4,
	MAX_ADDENDS = 5,
	ZEN4_WIDTH = 6,
	/* Slots whose enabled times differ by more than this did not measure the same work. */
	WINDOW_SLACK_PERCENT = 1,
	WINDOW_SLACK_US = 200
};

/* A slot supplies an input if it counts the same as one of its spellings. */
struct input {
	const char *spellings[MAX_SPELLINGS];
	_Atomic(struct event *) events[MAX_SPELLINGS]; /* each NULL until it is looked up */
};

#define INPUT(name, ...) static struct input name = { .spellings = { __VA_ARGS__ } }

INPUT(clock_ns, "task-clock", "cpu-clock");
INPUT(cycles, "cycles", "cpu/cpu-cycles/", "cpu/cpu_cycles/");
INPUT(instructions, "instructions", "cpu/instructions/", "cpu/inst_retired/");
INPUT(branches, "branches", "cpu/branch-instructions/");
INPUT(branch_misses, "branch-misses", "cpu/branch-misses/");
INPUT(frontend_stalls, "stalled-cycles-frontend");
INPUT(backend_stalls, "stalled-cycles-backend");
INPUT(cache_references, "cache-references", "cpu/cache-references/");
INPUT(cache_misses, "cache-misses", "cpu/cache-misses/");
INPUT(l1d_loads, "L1-dcache-loads");
INPUT(l1d_misses, "L1-dcache-load-misses");
INPUT(l1i_loads, "L1-icache-loads");
INPUT(l1i_misses, "L1-icache-load-misses");
INPUT(llc_loads, "LLC-loads");
INPUT(llc_misses, "LLC-load-misses");
INPUT(dtlb_loads, "dTLB-loads");
INPUT(dtlb_misses, "dTLB-load-misses");
INPUT(itlb_misses, "iTLB-load-misses");
INPUT(switches, "context-switches");
INPUT(migrations, "cpu-migrations");
INPUT(mib_read, "uncore_imc/cas_count_read/", "uncore_imc/data_reads/",
      "uncore_imc_free_running/data_read/");
INPUT(mib_written, "uncore_imc/cas_count_write/", "uncore_imc/data_writes/",
      "uncore_imc_free_running/data_write/");
INPUT(lines_read, AMD_CAS_READS);
INPUT(lines_written, AMD_CAS_WRITES);
INPUT(package_joules, "power/energy-pkg/");
INPUT(core_joules, "power/energy-cores/");
INPUT(ram_joules, "power/energy-ram/");
INPUT(gpu_joules, "power/energy-gpu/");
INPUT(platform_joules, "power/energy-psys/");
INPUT(retiring, "cpu/topdown-retiring/");
INPUT(bad_speculation, "cpu/topdown-bad-spec/");
INPUT(frontend_bound, "cpu/topdown-fe-bound/");
INPUT(backend_bound, "cpu/topdown-be-bound/");
INPUT(total_slots, "cpu/topdown-total-slots/");
INPUT(slots_issued, "cpu/topdown-slots-issued/");
INPUT(slots_retired, "cpu/topdown-slots-retired/");
INPUT(fetch_bubbles, "cpu/topdown-fetch-bubbles/");
INPUT(recovery_bubbles, "cpu/topdown-recovery-bubbles/");
INPUT(zen_frontend, "cpu/de_no_dispatch_per_slot.no_ops_from_frontend/");
INPUT(zen_backend, "cpu/de_no_dispatch_per_slot.backend_stalls/");
INPUT(zen_sibling, "cpu/de_no_dispatch_per_slot.smt_contention/");
INPUT(zen_dispatched, "cpu/de_src_op_disp.all/");
INPUT(zen_retired, "cpu/ex_ret_ops/");
INPUT(zen_cycles, "amd64_fam19h_zen4::CYCLES_NOT_IN_HALT");

/* Pseudo-inputs, which have no spellings. */
static struct input run_time; /* clock_ns, but not of a CPU, where it includes idle time */
static struct input seconds;  /* the time for which the metric's other inputs were enabled */
static struct input minus;    /* subtracts the inputs that follow it in a sum */

#define PERCENT "%", 100
#define PER_1000 "", 1000
#define GB_PER_S "GB/s", (1 << 20) / 1e9
#define LINES_GB_PER_S "GB/s", 64 / 1e9
#define ZEN_PERCENT "%", 100.0 / ZEN4_WIDTH
#define ALL_SLOTS &retiring, &bad_speculation, &frontend_bound, &backend_bound

static const struct formula {
	const char *name, *unit;
	double factor;
	struct input *numerator[MAX_ADDENDS], *denominator[MAX_ADDENDS];
} formulas[] = {
	{ "CPUs utilized", "", 1e-9, { &run_time }, { &seconds } },
	{ "run time per switch", "us", 1e-3, { &run_time }, { &switches } },
	{ "migrations per 100 switches", "", 100, { &migrations }, { &switches } },
	{ "average clock", "GHz", 1, { &cycles }, { &clock_ns } },
	{ "instructions per cycle (IPC)", "", 1, { &instructions }, { &cycles } },
	{ "frontend cycles idle", PERCENT, { &frontend_stalls }, { &cycles } },
	{ "backend cycles idle", PERCENT, { &backend_stalls }, { &cycles } },
	{ "branch miss ratio", PERCENT, { &branch_misses }, { &branches } },
	{ "branch misses per 1000 instructions", PER_1000, { &branch_misses }, { &instructions } },
	{ "cache miss ratio", PERCENT, { &cache_misses }, { &cache_references } },
	{ "L1-dcache miss ratio", PERCENT, { &l1d_misses }, { &l1d_loads } },
	{ "L1-icache miss ratio", PERCENT, { &l1i_misses }, { &l1i_loads } },
	{ "LLC miss ratio", PERCENT, { &llc_misses }, { &llc_loads } },
	{ "dTLB miss ratio", PERCENT, { &dtlb_misses }, { &dtlb_loads } },
	{ "dTLB misses per 1000 instructions", PER_1000, { &dtlb_misses }, { &instructions } },
	{ "iTLB misses per 1000 instructions", PER_1000, { &itlb_misses }, { &instructions } },

	{ "memory read", GB_PER_S, { &mib_read }, { &seconds } },
	{ "memory write", GB_PER_S, { &mib_written }, { &seconds } },
	{ "memory total", GB_PER_S, { &mib_read, &mib_written }, { &seconds } },
	{ "memory read", LINES_GB_PER_S, { &lines_read }, { &seconds } },
	{ "memory write", LINES_GB_PER_S, { &lines_written }, { &seconds } },
	{ "memory total", LINES_GB_PER_S, { &lines_read, &lines_written }, { &seconds } },
	{ "package power", "watts", 1, { &package_joules }, { &seconds } },
	{ "core power", "watts", 1, { &core_joules }, { &seconds } },
	{ "DRAM power", "watts", 1, { &ram_joules }, { &seconds } },
	{ "GPU power", "watts", 1, { &gpu_joules }, { &seconds } },
	{ "platform power", "watts", 1, { &platform_joules }, { &seconds } },

	{ "retiring", PERCENT, { &retiring }, { ALL_SLOTS } },
	{ "bad speculation", PERCENT, { &bad_speculation }, { ALL_SLOTS } },
	{ "frontend bound", PERCENT, { &frontend_bound }, { ALL_SLOTS } },
	{ "backend bound", PERCENT, { &backend_bound }, { ALL_SLOTS } },

	{ "retiring", PERCENT, { &slots_retired }, { &total_slots } },
	{ "bad speculation",
	  PERCENT,
	  { &slots_issued, &recovery_bubbles, &minus, &slots_retired },
	  { &total_slots } },
	{ "frontend bound", PERCENT, { &fetch_bubbles }, { &total_slots } },
	{ "backend bound",
	  PERCENT,
	  { &total_slots, &minus, &slots_issued, &recovery_bubbles, &fetch_bubbles },
	  { &total_slots } },

	{ "retiring", ZEN_PERCENT, { &zen_retired }, { &zen_cycles } },
	{ "bad speculation",
	  ZEN_PERCENT,
	  { &zen_dispatched, &minus, &zen_retired },
	  { &zen_cycles } },
	{ "frontend bound", ZEN_PERCENT, { &zen_frontend }, { &zen_cycles } },
	{ "backend bound", ZEN_PERCENT, { &zen_backend }, { &zen_cycles } },
	{ "SMT contention", ZEN_PERCENT, { &zen_sibling }, { &zen_cycles } },
};

/* The state of evaluating one formula at one set of levels. */
struct evaluation {
	const struct tallies *tallies;
	unsigned levels;
	uint64_t shortest_ns, longest_ns;
	bool estimated;
	int *shortage;
};

/* Cached for a spelling that this machine lacks. Its scale is 0. */
static struct event absent;

/* Takes no lock, since a lookup reads sysfs. Of two threads that race, the first result is kept. */
static const struct event *resolve(struct input *input, size_t spelling, int *shortage)
{
	struct event *cached = input->events[spelling];
	struct error err;

	if (cached)
		return cached;
	struct event *event = names_lookup(input->spellings[spelling], &err);
	if (!event && is_shortage(err.code))
		*shortage = err.code;
	else if (!atomic_compare_exchange_strong(&input->events[spelling], &cached,
						 event ? event : &absent))
		event_unref(event);
	cached = input->events[spelling];
	return cached ? cached : &absent;
}

/* Returns the input's scale, which a raw code lacks, or 0 if `event` counts something else. */
static double scale_as(const struct event *event, struct input *input, int *shortage)
{
	for (size_t i = 0; i < MAX_SPELLINGS && input->spellings[i]; i++) {
		const struct event *known = resolve(input, i, shortage);

		if (event_same(event, known))
			return known->scale;
	}
	return 0;
}

static bool read_input(struct evaluation *eval, struct input *input, double *value)
{
	const struct target *target = eval->tallies->target;

	if (input == &run_time)
		return target && target->kind != TARGET_CPUS && read_input(eval, &clock_ns, value);
	if (input == &seconds) {
		*value = (double)eval->longest_ns / (double)NS_PER_S;
		return true;
	}
	for (size_t i = 0; i < eval->tallies->count; i++) {
		const struct tally *row = &eval->tallies->rows[i];

		if (!row->event || !row->known || row->loaded ||
		    (row->event->flags & EVENT_NO_LEVELS ? LEVEL_BOTH : row->levels) !=
			    eval->levels)
			continue;
		const double scale = scale_as(row->event, input, eval->shortage);
		if (scale == 0)
			continue;
		const uint64_t enabled_ns = row->outlives_clock ? 0 : row->enabled_ns;
		*value = (double)row->count * scale;
		eval->shortest_ns = MIN(eval->shortest_ns, enabled_ns);
		eval->longest_ns = MAX(eval->longest_ns, enabled_ns);
		eval->estimated |= row->coverage < 1;
		return true;
	}
	return false;
}

static bool sum_inputs(struct evaluation *eval, struct input *const addends[MAX_ADDENDS],
		       double *sum)
{
	double sign = 1, value;

	*sum = 0;
	for (size_t i = 0; i < MAX_ADDENDS && addends[i]; i++)
		if (addends[i] == &minus)
			sign = -1;
		else if (read_input(eval, addends[i], &value))
			*sum += sign * value;
		else
			return false;
	return true;
}

static void derive(const struct formula *formula, struct evaluation eval, metric_visitor *visit,
		   void *context)
{
	const unsigned levels = eval.levels;
	double numerator, denominator;
	char name[64];

	if (!sum_inputs(&eval, formula->numerator, &numerator) ||
	    !sum_inputs(&eval, formula->denominator, &denominator) || denominator <= 0)
		return;
	if (eval.longest_ns - eval.shortest_ns >
	    eval.longest_ns / 100 * WINDOW_SLACK_PERCENT + WINDOW_SLACK_US * NS_PER_US)
		return;
	snprintf(name, sizeof(name), levels == LEVEL_BOTH ? "%s" : "%s, %s only", formula->name,
		 levels == LEVEL_USER ? "user" : "os");
	/* A difference of counts that were read at different instants can be negative. */
	visit(&(struct metric){ name, formula->unit,
				MAX(numerator, 0) / denominator * formula->factor,
				eval.estimated || numerator < 0 },
	      context);
}

int metrics_derive(const struct tallies *tallies, metric_visitor *visit, void *context)
{
	int shortage = 0;
	struct evaluation eval = { tallies, .shortest_ns = UINT64_MAX, .shortage = &shortage };

	for (eval.levels = LEVEL_BOTH; eval.levels > 0; eval.levels--)
		for (size_t i = 0; i < ARRAY_LEN(formulas); i++)
			derive(&formulas[i], eval, visit, context);
	return shortage;
}

static void free_events(struct input *input)
{
	for (size_t i = 0; input && i < MAX_SPELLINGS; i++) {
		struct event *event = atomic_exchange(&input->events[i], NULL);

		if (event != &absent)
			event_unref(event);
	}
}

void metrics_finish(void)
{
	for (size_t i = 0; i < ARRAY_LEN(formulas); i++)
		for (size_t j = 0; j < MAX_ADDENDS; j++) {
			free_events(formulas[i].numerator[j]);
			free_events(formulas[i].denominator[j]);
		}
}
