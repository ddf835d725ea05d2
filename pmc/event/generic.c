/* The events that the kernel names itself, and raw codes. */

#include "pmc/event/generic.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/event/family.h"
#include "pmc/event/pmu.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct generic {
	const char *names[2];
	uint32_t type;
	int config;
	unsigned flags;
	const char *unit;
	const char *description; /* NULL for a placeholder, which is not listed */
} generics[] = {
	{ { "cycles", "cpu-cycles" }, HARDWARE(CPU_CYCLES), 0, "", "Core clock cycles" },
	{ { "instructions" }, HARDWARE(INSTRUCTIONS), 0, "", "Instructions retired" },
	{ { "cache-references" },
	  HARDWARE(CACHE_REFERENCES),
	  0,
	  "",
	  "Cache accesses, at a level that the CPU's driver chooses" },
	{ { "cache-misses" }, HARDWARE(CACHE_MISSES), 0, "", "Misses among cache-references" },
	{ { "branches", "branch-instructions" },
	  HARDWARE(BRANCH_INSTRUCTIONS),
	  0,
	  "",
	  "Branches retired" },
	{ { "branch-misses" }, HARDWARE(BRANCH_MISSES), 0, "", "Branches mispredicted" },
	{ { "bus-cycles" }, HARDWARE(BUS_CYCLES), 0, "", "Bus clock cycles" },
	{ { "stalled-cycles-frontend", "idle-cycles-frontend" },
	  HARDWARE(STALLED_CYCLES_FRONTEND),
	  0,
	  "",
	  "Cycles stalled in fetch and decode" },
	{ { "stalled-cycles-backend", "idle-cycles-backend" },
	  HARDWARE(STALLED_CYCLES_BACKEND),
	  0,
	  "",
	  "Cycles stalled in execution" },
	{ { "ref-cycles" },
	  HARDWARE(REF_CPU_CYCLES),
	  0,
	  "",
	  "Cycles at a rate that frequency scaling does not change" },

	{ { "cpu-clock" }, SOFTWARE(CPU_CLOCK), EVENT_NO_LEVELS, "ns", "Time on the CPU's clock" },
	{ { "task-clock" }, SOFTWARE(TASK_CLOCK), EVENT_NO_LEVELS, "ns", "Time that tasks ran" },
	{ { "page-faults", "faults" }, SOFTWARE(PAGE_FAULTS), 0, "", "Page faults" },
	{ { "minor-faults" }, SOFTWARE(PAGE_FAULTS_MIN), 0, "", "Page faults served from memory" },
	{ { "major-faults" }, SOFTWARE(PAGE_FAULTS_MAJ), 0, "", "Page faults that waited for I/O" },
	{ { "context-switches", "cs" },
	  SOFTWARE(CONTEXT_SWITCHES),
	  EVENT_KERNEL_ONLY,
	  "",
	  "Switches from one task to another" },
	{ { "cpu-migrations", "migrations" },
	  SOFTWARE(CPU_MIGRATIONS),
	  EVENT_KERNEL_ONLY,
	  "",
	  "Moves of a task to another CPU" },
	{ { "cgroup-switches" },
	  SOFTWARE(CGROUP_SWITCHES),
	  EVENT_KERNEL_ONLY,
	  "",
	  "Switches to a task in another cgroup" },
	{ { "alignment-faults" },
	  SOFTWARE(ALIGNMENT_FAULTS),
	  0,
	  "",
	  "Unaligned accesses that the kernel mended" },
	{ { "emulation-faults" },
	  SOFTWARE(EMULATION_FAULTS),
	  0,
	  "",
	  "Instructions that the kernel emulated" },
	{ { "dummy" }, SOFTWARE(DUMMY), 0, "", NULL },
	{ { "bpf-output" }, SOFTWARE(BPF_OUTPUT), 0, "", NULL },
};

/* perf works these out for itself. */
static const struct {
	const char *name, *instead;
} tool_events[] = {
	{ "duration_time", "read the enabled_ns column of stat" },
	{ "user_time", "task-clock gives user and system time together" },
	{ "system_time", "task-clock gives user and system time together" },
};

static const struct generic *find(const char *name, const char **spelling)
{
	for (size_t i = 0; i < ARRAY_LEN(generics); i++)
		for (size_t j = 0; j < ARRAY_LEN(generics[i].names); j++) {
			*spelling = generics[i].names[j];
			if (*spelling && strcasecmp(*spelling, name) == 0)
				return &generics[i];
		}
	return NULL;
}

int generic_hardware_config(const char *name)
{
	const struct generic *generic = find(name, &name);

	return generic && generic->type == PERF_TYPE_HARDWARE ? generic->config : -1;
}

void generic_describe_software(struct event *event, uint64_t config)
{
	for (size_t i = 0; i < ARRAY_LEN(generics); i++) {
		const struct generic *generic = &generics[i];

		if (generic->type != PERF_TYPE_SOFTWARE || (uint64_t)generic->config != config)
			continue;
		event->flags |= generic->flags;
		snprintf(event->unit, sizeof(event->unit), "%s", generic->unit);
		if (!generic->description)
			event->note = "this event is a placeholder, and stays at zero";
	}
}

int generic_add(struct event *event, uint32_t type, uint64_t config, struct error *err)
{
	if (type != PERF_TYPE_SOFTWARE)
		return pmus_add_core_parts(event, type, config, err) < 0 ? -1 : ENCODED;
	generic_describe_software(event, config);
	return pmu_add_fixed_part(event, "software", type, config, err) ? ENCODED : -1;
}

int generic_encode(struct request *request, struct error *err)
{
	const char *spelling;
	const struct generic *generic = find(request->stem, &spelling);

	if (generic) {
		request_rename(request, spelling);
		return generic_add(request->event, generic->type, (uint64_t)generic->config, err);
	}
	for (size_t i = 0; i < ARRAY_LEN(tool_events); i++)
		if (strcasecmp(tool_events[i].name, request->stem) == 0)
			return fail(err, EOPNOTSUPP, "%s is a figure of perf's, not a counter; %s",
				    tool_events[i].name, tool_events[i].instead);
	return NOT_MINE;
}

int generic_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < ARRAY_LEN(generics); i++)
		for (size_t j = 0; j < ARRAY_LEN(generics[i].names); j++) {
			const struct event_listing row = {
				.name = generics[i].names[j],
				.source = generics[i].type == PERF_TYPE_HARDWARE ? "hardware"
										 : "software",
				.description = generics[i].description,
			};

			if (row.name && row.description)
				visit(&row, context);
		}
	return 0;
}

int raw_encode(struct request *request, struct error *err)
{
	const char *stem = request->stem;
	uint64_t config;

	if (tolower((unsigned char)stem[0]) != 'r' || !number_parse(stem + 1, 16, &config))
		return NOT_MINE;
	return generic_add(request->event, PERF_TYPE_RAW, config, err);
}
