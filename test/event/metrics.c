/* Each expected value is worked out from the definition in perf's sources. */

#include "pmc/bank/evaluate.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/names/names.h"
#include "test/event/sysroot.h"
#include "test/support/unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_ROWS = 6
};

struct metric_search {
	const char *name;
	double value;
	bool estimated;
	unsigned found;
};

struct input {
	const char *event;
	uint64_t count;
};

#define IPC "instructions per cycle (IPC)"
#define SHARES                                                                                     \
	{ "topdown-retiring", 400 }, { "topdown-bad-spec", 100 }, { "topdown-fe-bound", 200 },     \
		{ "topdown-be-bound", 300 },
/* With their scales: 2000 slots, 1000 issued, 800 retired, 300 not fetched, 100 in recovery. */
#define BUBBLES                                                                                    \
	{ "topdown-total-slots", 1000 }, { "topdown-slots-issued", 1000 },                         \
		{ "topdown-slots-retired", 800 }, { "topdown-fetch-bubbles", 300 },                \
		{ "topdown-recovery-bubbles", 50 },
#define ZEN4                                                                                       \
	{ "ls_not_halted_cyc", 1000 }, { "ex_ret_ops", 2400 }, { "de_src_op_disp.all", 3000 },     \
		{ "de_no_dispatch_per_slot.no_ops_from_frontend", 900 },                           \
		{ "de_no_dispatch_per_slot.backend_stalls", 1800 },                                \
		{ "de_no_dispatch_per_slot.smt_contention", 300 },

/* Every slot was enabled for two seconds. */
static const struct {
	const char *metric;
	double value;
	struct input inputs[MAX_ROWS];
} cases[] = {
	{ IPC, 1.5, { { "cycles", 200 }, { "instructions", 300 } } },
	{ IPC, 1.5, { { "r3c", 200 }, { "cpu/instructions/", 300 } } },
	{ IPC ", user only",
	  3,
	  { { "cycles", 200 }, { "cycles:u", 100 }, { "instructions:u", 300 } } },
	{ "average clock", 2.5, { { "cycles", 2500 }, { "task-clock", 1000 } } },
	{ "CPUs utilized", 1.5, { { "task-clock", 3000000000 } } },
	{ "run time per switch", 250, { { "task-clock", 1000000 }, { "cs", 4 } } },
	{ "migrations per 100 switches", 5, { { "migrations", 2 }, { "cs", 40 } } },
	{ "frontend cycles idle", 10, { { "cycles", 200 }, { "stalled-cycles-frontend", 20 } } },
	{ "backend cycles idle", 15, { { "cycles", 200 }, { "stalled-cycles-backend", 30 } } },
	{ "L1-dcache miss ratio",
	  5,
	  { { "L1-dcache-loads", 80 }, { "L1-dcache-load-misses", 4 } } },
	{ "branch miss ratio", 2.5, { { "branches", 400 }, { "branch-misses", 10 } } },
	{ "cache miss ratio", 25, { { "cache-references", 40 }, { "cache-misses", 10 } } },
	{ "LLC miss ratio", 50, { { "LLC-loads", 8 }, { "LLC-load-misses", 4 } } },
	{ "dTLB miss ratio", 1, { { "dTLB-loads", 300 }, { "dTLB-load-misses", 3 } } },
	{ "iTLB misses per 1000 instructions",
	  2,
	  { { "instructions", 3000 }, { "iTLB-load-misses", 6 } } },
	{ "package power", 50, { { "power/energy-pkg/", UINT64_C(100) << 32 } } },
	{ "package power", 50, { { "power/config=2/", UINT64_C(100) << 32 } } },
	/* Each count is a line of 64 bytes. */
	{ "memory total",
	  9.6,
	  { { "imc/cas_count_read/", 200000000 }, { "imc/cas_count_write/", 100000000 } } },
	{ "memory total",
	  9.6,
	  { { "amd_umc/config=0x10a/", 200000000 }, { "amd_umc/config=0x20a/", 100000000 } } },
	{ "retiring", 40, { SHARES } },
	{ "bad speculation", 10, { SHARES } },
	{ "frontend bound", 20, { SHARES } },
	{ "backend bound", 30, { SHARES } },
	{ "retiring", 40, { BUBBLES } },
	{ "bad speculation", 15, { BUBBLES } },
	{ "frontend bound", 15, { BUBBLES } },
	{ "backend bound", 30, { BUBBLES } },
	{ "retiring", 40, { ZEN4 } },
	{ "bad speculation", 10, { ZEN4 } },
	{ "frontend bound", 15, { ZEN4 } },
	{ "backend bound", 30, { ZEN4 } },
	{ "SMT contention", 5, { ZEN4 } },
};

static struct target process = { .kind = TARGET_PROCESS };
static struct tally rows[MAX_ROWS];
static struct tallies tallies = { .target = &process, .rows = rows };

/* One machine with every vendor's events. */
static void make_machine(void)
{
	setenv("LIBPFM_FORCE_PMU", "amd64_fam19h_zen4", 1);
	setenv("PERF_CPUID", "AuthenticAMD-25-11-1", 1);
	sysroot_make();
	sysroot_add_core("cpu", 4);
	sysroot_add(
		"cpu/events/topdown-retiring=umask=0x80", "cpu/events/topdown-bad-spec=umask=0x81",
		"cpu/events/topdown-fe-bound=umask=0x82", "cpu/events/topdown-be-bound=umask=0x83",
		"cpu/events/topdown-total-slots=event=1", "cpu/events/topdown-total-slots.scale=2",
		"cpu/events/topdown-slots-issued=event=2",
		"cpu/events/topdown-slots-retired=event=3",
		"cpu/events/topdown-fetch-bubbles=event=4",
		"cpu/events/topdown-recovery-bubbles=event=5",
		"cpu/events/topdown-recovery-bubbles.scale=2", NULL);
	sysroot_add("power/type=9", "power/events/energy-pkg=config=2",
		    "power/events/energy-pkg.scale=2.3283064365386962890625e-10",
		    "uncore_imc_0/type=17", "uncore_imc_0/events/cas_count_read=config=0x304",
		    "uncore_imc_0/events/cas_count_read.scale=6.103515625e-5",
		    "uncore_imc_0/events/cas_count_write=config=0xc04",
		    "uncore_imc_0/events/cas_count_write.scale=6.103515625e-5", NULL);
	sysroot_add("amd_umc_0/type=18", "amd_umc_0/format/event=config:0-7",
		    "amd_umc_0/format/rdwrmask=config:8-9", NULL);
}

static void fill(const struct input inputs[MAX_ROWS])
{
	while (tallies.count > 0)
		event_unref(rows[--tallies.count].event);
	for (size_t i = 0; i < MAX_ROWS && inputs[i].event; i++) {
		struct error err;
		struct event *event = names_resolve(inputs[i].event,
						    &(struct caller){ .privileged = true }, &err);

		ck_assert_msg(event, "%s", err.text);
		rows[tallies.count++] = (struct tally){
			.slot = (unsigned)i,
			.cpu = ALL_CPUS,
			.event = event,
			.levels = event->levels ? event->levels : LEVEL_BOTH,
			.known = true,
			.count = inputs[i].count,
			.enabled_ns = 2 * NS_PER_S,
			.coverage = 1,
		};
	}
}

static void record_metric(const struct metric_set *set, const struct tally *values, void *context)
{
	const struct derivation *derivation = context;
	struct metric_search *search = derivation->context;
	char title[128];

	for (const struct tally *row = values; row < values + set->count; row++) {
		snprintf(title, sizeof(title), "%s%s", row->metric->definition.metric->description,
			 row->levels == LEVEL_USER ? ", user only" : "");
		if (row->known && strcmp(title, search->name) == 0) {
			search->value = row->value;
			search->estimated = row->coverage < 1;
			search->found++;
		}
	}
}

static struct metric_search find_metric(const char *name)
{
	struct metric_search search = { .name = name };
	struct error err;

	if (metrics_derive(&tallies, record_metric, &search, &err) < 0)
		search.found = 0;
	return search;
}

START_TEST(a_metric_follows_its_definition)
{
	make_machine();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		fill(cases[i].inputs);
		const struct metric_search search = find_metric(cases[i].metric);

		ck_assert_msg(search.found == 1 && !search.estimated &&
				      fabs(search.value - cases[i].value) < 1e-9,
			      "%s from %s: found %u, the last %g", cases[i].metric,
			      cases[i].inputs[0].event, search.found, search.value);
	}
}
END_TEST

START_TEST(a_metric_with_unusable_counts_is_left_out)
{
	make_machine();
	fill(cases[0].inputs);
	const struct tally cycles = rows[0];

	rows[0].coverage = 0.5;
	ck_assert(find_metric(IPC).estimated);
	rows[0].known = false;
	ck_assert_uint_eq(find_metric(IPC).found, 0);
	rows[0] = cycles, rows[0].count = 0;
	ck_assert_uint_eq(find_metric(IPC).found, 0);
	rows[0] = cycles, rows[0].levels = LEVEL_USER;
	ck_assert_uint_eq(find_metric(IPC).found + find_metric(IPC ", user only").found, 0);
	rows[0] = cycles, rows[0].enabled_ns = NS_PER_S;
	ck_assert_uint_eq(find_metric(IPC).found, 0);
}
END_TEST

START_TEST(a_cpu_bank_has_no_cpus_utilized)
{
	make_machine();
	fill((struct input[MAX_ROWS]){ { "task-clock", 1000 } });
	ck_assert_uint_eq(find_metric("CPUs utilized").found, 1);
	process.kind = TARGET_CPUS;
	ck_assert_uint_eq(find_metric("CPUs utilized").found, 0);
}
END_TEST

static void *find_ipc(void *result)
{
	*(struct metric_search *)result = find_metric(IPC);
	return NULL;
}

START_TEST(threads_that_race_to_look_up_the_inputs_agree)
{
	pthread_t threads[8];
	struct metric_search results[ARRAY_LEN(threads)];

	make_machine();
	fill(cases[0].inputs);
	for (size_t i = 0; i < ARRAY_LEN(threads); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, find_ipc, &results[i]), 0);
	for (size_t i = 0; i < ARRAY_LEN(threads); i++) {
		ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
		ck_assert_uint_eq(results[i].found, 1);
		ck_assert_double_eq_tol(results[i].value, cases[0].value, 1e-9);
	}
	builtins_finish();
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_metric_follows_its_definition);
	tcase_add_test(tests, a_metric_with_unusable_counts_is_left_out);
	tcase_add_test(tests, a_cpu_bank_has_no_cpus_utilized);
	tcase_add_test(tests, threads_that_race_to_look_up_the_inputs_agree);
}
