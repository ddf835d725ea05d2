/* Each figure is one weighted sum of values divided by another. */

#include "pmc/event/figure.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/event/family.h"
#include "pmc/event/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum input {
	NONE,
	SECONDS,  /* for which the other inputs were enabled */
	RUN_TIME, /* CLOCK, for tasks alone, since a CPU's clock runs while it is idle */
	CLOCK,
	CYCLES,
	INSTRUCTIONS,
	BRANCHES,
	BRANCH_MISSES,
	FRONTEND_STALLS,
	BACKEND_STALLS,
	CACHE_REFERENCES,
	CACHE_MISSES,
	L1D_LOADS,
	L1D_MISSES,
	L1I_LOADS,
	L1I_MISSES,
	LLC_LOADS,
	LLC_MISSES,
	DTLB_LOADS,
	DTLB_MISSES,
	ITLB_MISSES,
	SWITCHES,
	MIGRATIONS,
	MIB_READ,
	MIB_WRITTEN,
	LINES_READ,
	LINES_WRITTEN,
	PACKAGE_JOULES,
	CORE_JOULES,
	RAM_JOULES,
	GPU_JOULES,
	PLATFORM_JOULES,
	RETIRING,
	BAD_SPECULATION,
	FRONTEND_BOUND,
	BACKEND_BOUND,
	TOTAL_SLOTS,
	SLOTS_ISSUED,
	SLOTS_RETIRED,
	FETCH_BUBBLES,
	RECOVERY_BUBBLES,
	ZEN_FRONTEND,
	ZEN_BACKEND,
	ZEN_SIBLING,
	ZEN_DISPATCHED,
	ZEN_RETIRED,
	ZEN_CYCLES,
	INPUT_COUNT
};

enum {
	MAX_SPELLINGS = 4,
	MAX_ADDENDS = 4,
	ZEN4_WIDTH = 6,
	/* Slots that were enabled for times further apart than this did not see the same work. */
	WINDOW_SLACK_PERCENT = 1,
	WINDOW_SLACK_US = 200
};

/* A slot supplies an input if it counts the same as one of these. */
static const char *const spellings[INPUT_COUNT][MAX_SPELLINGS] = {
	[CLOCK] = { "task-clock", "cpu-clock" },
	[CYCLES] = { "cycles", "cpu/cpu-cycles/", "cpu/cpu_cycles/" },
	[INSTRUCTIONS] = { "instructions", "cpu/instructions/", "cpu/inst_retired/" },
	[BRANCHES] = { "branches", "cpu/branch-instructions/" },
	[BRANCH_MISSES] = { "branch-misses", "cpu/branch-misses/" },
	[FRONTEND_STALLS] = { "stalled-cycles-frontend" },
	[BACKEND_STALLS] = { "stalled-cycles-backend" },
	[CACHE_REFERENCES] = { "cache-references", "cpu/cache-references/" },
	[CACHE_MISSES] = { "cache-misses", "cpu/cache-misses/" },
	[L1D_LOADS] = { "L1-dcache-loads" },
	[L1D_MISSES] = { "L1-dcache-load-misses" },
	[L1I_LOADS] = { "L1-icache-loads" },
	[L1I_MISSES] = { "L1-icache-load-misses" },
	[LLC_LOADS] = { "LLC-loads" },
	[LLC_MISSES] = { "LLC-load-misses" },
	[DTLB_LOADS] = { "dTLB-loads" },
	[DTLB_MISSES] = { "dTLB-load-misses" },
	[ITLB_MISSES] = { "iTLB-load-misses" },
	[SWITCHES] = { "context-switches" },
	[MIGRATIONS] = { "cpu-migrations" },
	[MIB_READ] = { "uncore_imc/cas_count_read/", "uncore_imc/data_reads/",
		       "uncore_imc_free_running/data_read/" },
	[MIB_WRITTEN] = { "uncore_imc/cas_count_write/", "uncore_imc/data_writes/",
			  "uncore_imc_free_running/data_write/" },
	[LINES_READ] = { AMD_CAS_READS },
	[LINES_WRITTEN] = { AMD_CAS_WRITES },
	[PACKAGE_JOULES] = { "power/energy-pkg/" },
	[CORE_JOULES] = { "power/energy-cores/" },
	[RAM_JOULES] = { "power/energy-ram/" },
	[GPU_JOULES] = { "power/energy-gpu/" },
	[PLATFORM_JOULES] = { "power/energy-psys/" },
	[RETIRING] = { "cpu/topdown-retiring/" },
	[BAD_SPECULATION] = { "cpu/topdown-bad-spec/" },
	[FRONTEND_BOUND] = { "cpu/topdown-fe-bound/" },
	[BACKEND_BOUND] = { "cpu/topdown-be-bound/" },
	[TOTAL_SLOTS] = { "cpu/topdown-total-slots/" },
	[SLOTS_ISSUED] = { "cpu/topdown-slots-issued/" },
	[SLOTS_RETIRED] = { "cpu/topdown-slots-retired/" },
	[FETCH_BUBBLES] = { "cpu/topdown-fetch-bubbles/" },
	[RECOVERY_BUBBLES] = { "cpu/topdown-recovery-bubbles/" },
	[ZEN_FRONTEND] = { "cpu/de_no_dispatch_per_slot.no_ops_from_frontend/" },
	[ZEN_BACKEND] = { "cpu/de_no_dispatch_per_slot.backend_stalls/" },
	[ZEN_SIBLING] = { "cpu/de_no_dispatch_per_slot.smt_contention/" },
	[ZEN_DISPATCHED] = { "cpu/de_src_op_disp.all/" },
	[ZEN_RETIRED] = { "cpu/ex_ret_ops/" },
	[ZEN_CYCLES] = { "amd64_fam19h_zen4::CYCLES_NOT_IN_HALT" },
};

#define PERCENT "%", 100
#define GB_PER_S "GB/s", (1 << 20) / 1e9
#define LINES_GB_PER_S "GB/s", 64 / 1e9
#define ZEN_PERCENT "%", 100.0 / ZEN4_WIDTH
#define ALL_SLOTS RETIRING, BAD_SPECULATION, FRONTEND_BOUND, BACKEND_BOUND

/* A negated input is subtracted. */
static const struct formula {
	const char *name, *unit;
	double factor;
	int above[MAX_ADDENDS], below[MAX_ADDENDS];
} formulas[] = {
	{ "CPUs utilized", "", 1e-9, { RUN_TIME }, { SECONDS } },
	{ "run time per switch", "us", 1e-3, { RUN_TIME }, { SWITCHES } },
	{ "migrations per 100 switches", "", 100, { MIGRATIONS }, { SWITCHES } },
	{ "average clock", "GHz", 1, { CYCLES }, { CLOCK } },
	{ "instructions per cycle (IPC)", "", 1, { INSTRUCTIONS }, { CYCLES } },
	{ "frontend cycles idle", PERCENT, { FRONTEND_STALLS }, { CYCLES } },
	{ "backend cycles idle", PERCENT, { BACKEND_STALLS }, { CYCLES } },
	{ "branch miss ratio", PERCENT, { BRANCH_MISSES }, { BRANCHES } },
	{ "branch misses per 1000 instructions", "", 1000, { BRANCH_MISSES }, { INSTRUCTIONS } },
	{ "cache miss ratio", PERCENT, { CACHE_MISSES }, { CACHE_REFERENCES } },
	{ "L1-dcache miss ratio", PERCENT, { L1D_MISSES }, { L1D_LOADS } },
	{ "L1-icache miss ratio", PERCENT, { L1I_MISSES }, { L1I_LOADS } },
	{ "LLC miss ratio", PERCENT, { LLC_MISSES }, { LLC_LOADS } },
	{ "dTLB miss ratio", PERCENT, { DTLB_MISSES }, { DTLB_LOADS } },
	{ "dTLB misses per 1000 instructions", "", 1000, { DTLB_MISSES }, { INSTRUCTIONS } },
	{ "iTLB misses per 1000 instructions", "", 1000, { ITLB_MISSES }, { INSTRUCTIONS } },

	{ "memory read", GB_PER_S, { MIB_READ }, { SECONDS } },
	{ "memory write", GB_PER_S, { MIB_WRITTEN }, { SECONDS } },
	{ "memory total", GB_PER_S, { MIB_READ, MIB_WRITTEN }, { SECONDS } },
	{ "memory read", LINES_GB_PER_S, { LINES_READ }, { SECONDS } },
	{ "memory write", LINES_GB_PER_S, { LINES_WRITTEN }, { SECONDS } },
	{ "memory total", LINES_GB_PER_S, { LINES_READ, LINES_WRITTEN }, { SECONDS } },
	{ "package power", "watts", 1, { PACKAGE_JOULES }, { SECONDS } },
	{ "core power", "watts", 1, { CORE_JOULES }, { SECONDS } },
	{ "DRAM power", "watts", 1, { RAM_JOULES }, { SECONDS } },
	{ "GPU power", "watts", 1, { GPU_JOULES }, { SECONDS } },
	{ "platform power", "watts", 1, { PLATFORM_JOULES }, { SECONDS } },

	{ "retiring", PERCENT, { RETIRING }, { ALL_SLOTS } },
	{ "bad speculation", PERCENT, { BAD_SPECULATION }, { ALL_SLOTS } },
	{ "frontend bound", PERCENT, { FRONTEND_BOUND }, { ALL_SLOTS } },
	{ "backend bound", PERCENT, { BACKEND_BOUND }, { ALL_SLOTS } },

	{ "retiring", PERCENT, { SLOTS_RETIRED }, { TOTAL_SLOTS } },
	{ "bad speculation",
	  PERCENT,
	  { SLOTS_ISSUED, -SLOTS_RETIRED, RECOVERY_BUBBLES },
	  { TOTAL_SLOTS } },
	{ "frontend bound", PERCENT, { FETCH_BUBBLES }, { TOTAL_SLOTS } },
	{ "backend bound",
	  PERCENT,
	  { TOTAL_SLOTS, -SLOTS_ISSUED, -RECOVERY_BUBBLES, -FETCH_BUBBLES },
	  { TOTAL_SLOTS } },

	{ "retiring", ZEN_PERCENT, { ZEN_RETIRED }, { ZEN_CYCLES } },
	{ "bad speculation", ZEN_PERCENT, { ZEN_DISPATCHED, -ZEN_RETIRED }, { ZEN_CYCLES } },
	{ "frontend bound", ZEN_PERCENT, { ZEN_FRONTEND }, { ZEN_CYCLES } },
	{ "backend bound", ZEN_PERCENT, { ZEN_BACKEND }, { ZEN_CYCLES } },
	{ "SMT contention", ZEN_PERCENT, { ZEN_SIBLING }, { ZEN_CYCLES } },
};

/* The rows that one figure is being worked out from. */
struct working {
	const struct tallies *tallies;
	unsigned levels;
	uint64_t shortest_ns, longest_ns;
	bool estimated;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct meaning {
	bool known;
	struct event *event; /* NULL if this machine has none */
} meanings[INPUT_COUNT][MAX_SPELLINGS];

/* Returns the input's scale, which a raw code does not bring along, or 0 for another event. */
static double scale_as(const struct event *event, int input)
{
	double scale = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < MAX_SPELLINGS && spellings[input][i] && scale == 0; i++) {
		struct meaning *meaning = &meanings[input][i];
		struct error err;

		if (!meaning->known) {
			meaning->event = names_lookup(spellings[input][i], &err);
			meaning->known = meaning->event || !error_is_passing(&err);
		}
		if (event_same(event, meaning->event))
			scale = meaning->event->scale;
	}
	pthread_mutex_unlock(&lock);
	return scale;
}

static bool read_input(struct working *working, int input, double *value)
{
	const struct target *target = working->tallies->target;

	if (input == RUN_TIME)
		return target && target->kind != TARGET_CPUS && read_input(working, CLOCK, value);
	if (input == SECONDS) {
		*value = (double)working->longest_ns / (double)NS_PER_S;
		return true;
	}
	for (size_t i = 0; i < working->tallies->count; i++) {
		const struct tally *row = &working->tallies->rows[i];

		if (!row->event || !row->known ||
		    (row->event->flags & EVENT_NO_LEVELS ? LEVEL_BOTH : row->levels) !=
			    working->levels)
			continue;
		const double scale = scale_as(row->event, input);
		if (scale == 0)
			continue;
		*value = (double)row->count * scale;
		working->shortest_ns = MIN(working->shortest_ns, row->enabled_ns);
		working->longest_ns = MAX(working->longest_ns, row->enabled_ns);
		working->estimated |= row->coverage < 1;
		return true;
	}
	return false;
}

static bool add_up(struct working *working, const int addends[MAX_ADDENDS], double *sum)
{
	*sum = 0;
	for (size_t i = 0; i < MAX_ADDENDS && addends[i]; i++) {
		double value;

		if (!read_input(working, abs(addends[i]), &value))
			return false;
		*sum += addends[i] < 0 ? -value : value;
	}
	return true;
}

static void derive(const struct formula *formula, const struct tallies *tallies, unsigned levels,
		   figure_visitor *visit, void *context)
{
	struct working working = { tallies, levels, .shortest_ns = UINT64_MAX };
	double above, below;
	char name[64];

	if (!add_up(&working, formula->above, &above) ||
	    !add_up(&working, formula->below, &below) || below <= 0)
		return;
	if (working.longest_ns - working.shortest_ns >
	    working.longest_ns / 100 * WINDOW_SLACK_PERCENT + WINDOW_SLACK_US * NS_PER_US)
		return;
	snprintf(name, sizeof(name), levels == LEVEL_BOTH ? "%s" : "%s, %s only", formula->name,
		 levels == LEVEL_USER ? "user" : "os");
	/* A difference of counts that were not read at one instant can dip below zero. */
	visit(&(struct figure){ name, formula->unit, MAX(above, 0) / below * formula->factor,
				working.estimated || above < 0 },
	      context);
}

void figures_derive(const struct tallies *tallies, figure_visitor *visit, void *context)
{
	for (unsigned levels = LEVEL_BOTH; levels > 0; levels--)
		for (size_t i = 0; i < ARRAY_LEN(formulas); i++)
			derive(&formulas[i], tallies, levels, visit, context);
}

void figures_finish(void)
{
	pthread_mutex_lock(&lock);
	for (size_t input = 0; input < INPUT_COUNT; input++)
		for (size_t i = 0; i < MAX_SPELLINGS; i++) {
			event_unref(meanings[input][i].event);
			meanings[input][i] = (struct meaning){ 0 };
		}
	pthread_mutex_unlock(&lock);
}
