#include "pmc/metric/builtin.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/event/pmu.h"
#include "pmc/names/names.h"

#define ROW(name, groups, unit, description, expression, threshold, flags)                         \
	{                                                                                          \
		{ name, "", expression, threshold, groups, unit, "", description }, flags          \
	}
#define METRIC(name, groups, unit, description, expression)                                        \
	ROW(name, groups, unit, description, expression, "", 0)
#define PART(name, expression) ROW(name, "", "", "", expression, "", BUILTIN_TOPDOWN)
#define CORRECTION(name, expression)                                                               \
	ROW(name, "", "", "", expression, "", BUILTIN_TOPDOWN | BUILTIN_CORRECTION),               \
		ROW(name, "", "", "", "0", "",                                                     \
		    BUILTIN_TOPDOWN | BUILTIN_CORRECTION | BUILTIN_ROUGH)
#define SHARE(name, groups, description, expression, threshold)                                    \
	ROW(name, groups, "100%", description, expression, name " > " threshold, BUILTIN_TOPDOWN)
#define LEVEL1(name, description, expression, threshold)                                           \
	SHARE("tma_" name, "TopdownL1", description, expression, threshold)
#define LEVEL2(name, parent, description, expression, threshold)                                   \
	SHARE("tma_" name, "TopdownL2;tma_" parent "_group", description, expression, threshold)
#define ZEN(name, description, expression)                                                         \
	ROW(name, "PipelineL1", "100%", description, "max(" expression ", 0) / zen_slots", "",     \
	    BUILTIN_TOPDOWN)

#define NO_DISPATCH(mask) "cpu@de_no_dispatch_per_slot." mask "@"
#define PER_SECOND " / duration_time"
#define MIB " * 1048576"

const struct builtin builtins[] = {
	ROW("cpus_utilized", "", "", "CPUs utilized", "task\\-clock / 1e9" PER_SECOND, "",
	    BUILTIN_SOFTWARE | BUILTIN_TASKS),
	ROW("run_time_per_switch", "", "1e-3us", "run time per switch",
	    "task\\-clock / context\\-switches", "", BUILTIN_SOFTWARE | BUILTIN_TASKS),
	ROW("migrations_per_100_switches", "", "100", "migrations per 100 switches",
	    "cpu\\-migrations / context\\-switches", "", BUILTIN_SOFTWARE),
	METRIC("average_clock", "", "1GHz", "average clock", "cycles / task\\-clock"),
	METRIC("ipc", "", "", "instructions per cycle (IPC)", "instructions / cycles"),
	METRIC("frontend_cycles_idle", "", "100%", "frontend cycles idle",
	       "stalled\\-cycles\\-frontend / cycles"),
	METRIC("backend_cycles_idle", "", "100%", "backend cycles idle",
	       "stalled\\-cycles\\-backend / cycles"),
	METRIC("branch_miss_ratio", "", "100%", "branch miss ratio", "branch\\-misses / branches"),
	METRIC("branch_misses_per_1000_instructions", "", "1000",
	       "branch misses per 1000 instructions", "branch\\-misses / instructions"),
	METRIC("cache_miss_ratio", "", "100%", "cache miss ratio",
	       "cache\\-misses / cache\\-references"),
	METRIC("l1_dcache_miss_ratio", "", "100%", "L1-dcache miss ratio",
	       "L1\\-dcache\\-load\\-misses / L1\\-dcache\\-loads"),
	METRIC("l1_icache_miss_ratio", "", "100%", "L1-icache miss ratio",
	       "L1\\-icache\\-load\\-misses / L1\\-icache\\-loads"),
	METRIC("llc_miss_ratio", "", "100%", "LLC miss ratio", "LLC\\-load\\-misses / LLC\\-loads"),
	METRIC("dtlb_load_miss_ratio", "", "100%", "dTLB miss ratio",
	       "dTLB\\-load\\-misses / dTLB\\-loads"),
	METRIC("dtlb_misses_per_1000_instructions", "", "1000", "dTLB misses per 1000 instructions",
	       "dTLB\\-load\\-misses / instructions"),
	METRIC("itlb_misses_per_1000_instructions", "", "1000", "iTLB misses per 1000 instructions",
	       "iTLB\\-load\\-misses / instructions"),

	PART("bytes_read", "uncore_imc@cas_count_read@" MIB),
	PART("bytes_read",
	     "(uncore_imc@cas_count_read_sch0@ + uncore_imc@cas_count_read_sch1@)" MIB),
	PART("bytes_read", "uncore_imc@data_reads@" MIB),
	PART("bytes_read", "uncore_imc_free_running@data_read@" MIB),
	PART("bytes_read", "amd_umc@event=0xa,rdwrmask=1@ * 64"),
	PART("bytes_written", "uncore_imc@cas_count_write@" MIB),
	PART("bytes_written",
	     "(uncore_imc@cas_count_write_sch0@ + uncore_imc@cas_count_write_sch1@)" MIB),
	PART("bytes_written", "uncore_imc@data_writes@" MIB),
	PART("bytes_written", "uncore_imc_free_running@data_write@" MIB),
	PART("bytes_written", "amd_umc@event=0xa,rdwrmask=2@ * 64"),
	METRIC("memory_read", "", "1e-9GB/s", "memory read", "bytes_read" PER_SECOND),
	METRIC("memory_write", "", "1e-9GB/s", "memory write", "bytes_written" PER_SECOND),
	METRIC("memory_total", "", "1e-9GB/s", "memory total",
	       "(bytes_read + bytes_written)" PER_SECOND),
	METRIC("package_power", "", "1watts", "package power", "power@energy-pkg@" PER_SECOND),
	METRIC("core_power", "", "1watts", "core power", "power@energy-cores@" PER_SECOND),
	METRIC("dram_power", "", "1watts", "DRAM power", "power@energy-ram@" PER_SECOND),
	METRIC("gpu_power", "", "1watts", "GPU power", "power@energy-gpu@" PER_SECOND),
	METRIC("platform_power", "", "1watts", "platform power", "power@energy-psys@" PER_SECOND),

	/* From Ice Lake on, PERF_METRICS divides the slots, and two events correct it. */
	PART("metric_slots", "cpu@topdown-retiring@ + cpu@topdown-bad-spec@ + "
			     "cpu@topdown-fe-bound@ + cpu@topdown-be-bound@"),
	CORRECTION("dropped_slots", "int_misc.uop_dropping if has_event(cpu@slots@) else 0"),
	CORRECTION("cleared_slots", "0 if has_event(cpu@topdown-heavy-ops@) else "
				    "5 * int_misc.clears_count if has_event(cpu@slots@) else 0"),
	/*
	 * Before that, topdown-total-slots gives a hyperthread half of its core's slots. A thread
	 * has all of them while its sibling is halted, which matters unless both threads are
	 * counted. The two codes are CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE and .REF_XCLK.
	 */
	PART("alone", "min(d_ratio(cpu@event=0x3c,umask=2@, cpu@event=0x3c,umask=1@), 1)"),
	PART("thread_slots", "cpu@topdown-total-slots@ if #core_wide | #SMT_on < 1 else "
			     "2 * cycles * (1 + alone)"),
	PART("unretired_slots", "cpu@topdown-slots-issued@ + cpu@topdown-recovery-bubbles@ - "
				"cpu@topdown-slots-retired@"),
	LEVEL1("retiring", "retiring", "cpu@topdown-retiring@ / metric_slots", "0.7"),
	LEVEL1("retiring", "retiring", "cpu@topdown-slots-retired@ / thread_slots", "0.7"),
	LEVEL1("bad_speculation", "bad speculation",
	       "max(cpu@topdown-bad-spec@ + dropped_slots - cleared_slots, 0) / metric_slots",
	       "0.15"),
	LEVEL1("bad_speculation", "bad speculation", "max(unretired_slots, 0) / thread_slots",
	       "0.15"),
	LEVEL1("frontend_bound", "frontend bound",
	       "max(cpu@topdown-fe-bound@ - dropped_slots, 0) / metric_slots", "0.15"),
	LEVEL1("frontend_bound", "frontend bound", "cpu@topdown-fetch-bubbles@ / thread_slots",
	       "0.15"),
	LEVEL1("backend_bound", "backend bound",
	       "(cpu@topdown-be-bound@ + cleared_slots) / metric_slots", "0.2"),
	LEVEL1("backend_bound", "backend bound",
	       "max(1 - tma_retiring - tma_frontend_bound - unretired_slots / thread_slots, 0)",
	       "0.2"),
	LEVEL2("heavy_operations", "retiring", "heavy operations",
	       "cpu@topdown-heavy-ops@ / metric_slots", "0.1"),
	LEVEL2("light_operations", "retiring", "light operations",
	       "max(tma_retiring - tma_heavy_operations, 0)", "0.6"),
	LEVEL2("branch_mispredicts", "bad_speculation", "branch mispredicts",
	       "cpu@topdown-br-mispredict@ / metric_slots", "0.1 & tma_bad_speculation > 0.15"),
	LEVEL2("machine_clears", "bad_speculation", "machine clears",
	       "max(tma_bad_speculation - tma_branch_mispredicts, 0)",
	       "0.1 & tma_bad_speculation > 0.15"),
	LEVEL2("fetch_latency", "frontend_bound", "fetch latency",
	       "max(cpu@topdown-fetch-lat@ - dropped_slots, 0) / metric_slots",
	       "0.1 & tma_frontend_bound > 0.15"),
	LEVEL2("fetch_bandwidth", "frontend_bound", "fetch bandwidth",
	       "max(tma_frontend_bound - tma_fetch_latency, 0)", "0.2"),
	LEVEL2("memory_bound", "backend_bound", "memory bound",
	       "cpu@topdown-mem-bound@ / metric_slots", "0.2 & tma_backend_bound > 0.2"),
	LEVEL2("core_bound", "backend_bound", "core bound",
	       "max(tma_backend_bound - tma_memory_bound, 0)", "0.1 & tma_backend_bound > 0.2"),

	/* Zen 4 and 5. The last term keeps Zen 3, which has the other events, out. */
	PART("zen_slots", "#slots * cpu@ls_not_halted_cyc@ + "
			  "0 * source_count(cpu@de_no_dispatch_per_slot.backend_stalls@)"),
	ZEN("retiring", "retiring", "cpu@ex_ret_ops@"),
	ZEN("bad_speculation", "bad speculation", "cpu@de_src_op_disp.all@ - cpu@ex_ret_ops@"),
	ZEN("frontend_bound", "frontend bound", NO_DISPATCH("no_ops_from_frontend")),
	ZEN("backend_bound", "backend bound", NO_DISPATCH("backend_stalls")),
	ZEN("smt_contention", "SMT contention", NO_DISPATCH("smt_contention")),
};
const size_t builtin_count = ARRAY_LEN(builtins);

static const struct {
	const char *name, *synonym;
} synonyms[] = {
	{ "task-clock", "cpu-clock" },
	{ "cycles", "cpu/cpu-cycles/" },
	{ "cycles", "cpu/cpu_cycles/" },
	{ "instructions", "cpu/instructions/" },
	{ "instructions", "cpu/inst_retired/" },
	{ "branches", "cpu/branch-instructions/" },
	{ "branch-misses", "cpu/branch-misses/" },
	{ "cache-references", "cpu/cache-references/" },
	{ "cache-misses", "cpu/cache-misses/" },
};

static struct cached_event {
	char *name;
	struct event *event; /* NULL if this machine lacks it */
} * cache;
static size_t cache_count;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static bool recall(const char *name, struct event **event)
{
	GUARD(&cache_lock);
	for (size_t i = 0; i < cache_count; i++) {
		if (strcmp(cache[i].name, name) == 0) {
			*event = event_ref(cache[i].event);
			return true;
		}
	}
	return false;
}

/* Threads that race each add an entry, and the first is the one that is found. */
static void remember(const char *name, struct event *event)
{
	char *copy = strdup(name);

	GUARD(&cache_lock);
	if (copy && ARRAY_GROW(cache, cache_count))
		cache[cache_count++] = (struct cached_event){ copy, event_ref(event) };
	else
		free(copy);
}

struct event *builtin_lookup(const char *name, struct error *err)
{
	struct event *event;

	if (!recall(name, &event)) {
		event = names_lookup(name, err);
		if (!event && is_shortage(err->code))
			return NULL;
		remember(name, event);
	}
	if (!event)
		error_set(err, EOPNOTSUPP, "this machine cannot count %s", name);
	return event;
}

static bool has_same_parts(const struct event *counted, const struct event *wanted)
{
	for (size_t i = 0; i < counted->part_count; i++) {
		const struct event_part *part = pmu_find_part(wanted, counted->parts[i].pmu);
		const struct perf_event_attr *attr = &counted->parts[i].attr;

		if (!part || attr->type != part->attr.type || attr->config != part->attr.config ||
		    attr->config1 != part->attr.config1 || attr->config2 != part->attr.config2 ||
		    attr->exclude_host || attr->exclude_idle)
			return false;
	}
	return counted->part_count > 0 && same_text(counted->filter, wanted->filter);
}

int builtin_matches(const struct event *counted, const struct event *wanted, struct error *err)
{
	bool matches = has_same_parts(counted, wanted);

	for (size_t i = 0; !matches && i < ARRAY_LEN(synonyms); i++) {
		if (strcmp(synonyms[i].name, wanted->name) != 0)
			continue;
		struct event *synonym = builtin_lookup(synonyms[i].synonym, err);
		if (!synonym && is_shortage(err->code))
			return -1;
		matches = synonym && has_same_parts(counted, synonym);
		event_unref(synonym);
	}
	return matches;
}

void builtins_finish(void)
{
	for (size_t i = 0; i < cache_count; i++) {
		free(cache[i].name);
		event_unref(cache[i].event);
	}
	free(cache);
	cache = NULL;
	cache_count = 0;
}
