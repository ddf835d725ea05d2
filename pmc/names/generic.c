/* The kernel's generic hardware and software events, and raw codes. */

#include "pmc/names/generic.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/event/pmu.h"
#include "pmc/event/terms.h"
#include "pmc/names/syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct generic {
	uint32_t type, config;
	const char *names[2];
	const char *description; /* NULL for a placeholder, which is not listed */
} generics[] = {
	{ HARDWARE(CPU_CYCLES), { "cycles", "cpu-cycles" }, "Core clock cycles" },
	{ HARDWARE(INSTRUCTIONS), { "instructions" }, "Instructions retired" },
	{ HARDWARE(CACHE_REFERENCES),
	  { "cache-references" },
	  "Cache accesses, at a level that the CPU's driver chooses" },
	{ HARDWARE(CACHE_MISSES), { "cache-misses" }, "Misses among cache-references" },
	{ HARDWARE(BRANCH_INSTRUCTIONS),
	  { "branches", "branch-instructions" },
	  "Branches retired" },
	{ HARDWARE(BRANCH_MISSES), { "branch-misses" }, "Branches mispredicted" },
	{ HARDWARE(BUS_CYCLES), { "bus-cycles" }, "Bus clock cycles" },
	{ HARDWARE(STALLED_CYCLES_FRONTEND),
	  { "stalled-cycles-frontend", "idle-cycles-frontend" },
	  "Cycles stalled in fetch and decode" },
	{ HARDWARE(STALLED_CYCLES_BACKEND),
	  { "stalled-cycles-backend", "idle-cycles-backend" },
	  "Cycles stalled in execution" },
	{ HARDWARE(REF_CPU_CYCLES),
	  { "ref-cycles" },
	  "Cycles at a rate that frequency scaling does not change" },

	{ SOFTWARE(CPU_CLOCK), { "cpu-clock" }, "Time on the CPU's clock" },
	{ SOFTWARE(TASK_CLOCK), { "task-clock" }, "Time that tasks ran" },
	{ SOFTWARE(PAGE_FAULTS), { "page-faults", "faults" }, "Page faults" },
	{ SOFTWARE(PAGE_FAULTS_MIN), { "minor-faults" }, "Page faults served from memory" },
	{ SOFTWARE(PAGE_FAULTS_MAJ), { "major-faults" }, "Page faults that waited for I/O" },
	{ SOFTWARE(CONTEXT_SWITCHES),
	  { "context-switches", "cs" },
	  "Switches from one task to another" },
	{ SOFTWARE(CPU_MIGRATIONS),
	  { "cpu-migrations", "migrations" },
	  "Moves of a task to another CPU" },
	{ SOFTWARE(CGROUP_SWITCHES),
	  { "cgroup-switches" },
	  "Switches to a task in another cgroup" },
	{ SOFTWARE(ALIGNMENT_FAULTS),
	  { "alignment-faults" },
	  "Unaligned accesses that the kernel mended" },
	{ SOFTWARE(EMULATION_FAULTS),
	  { "emulation-faults" },
	  "Instructions that the kernel emulated" },
	{ SOFTWARE(DUMMY), { "dummy" }, NULL },
	{ SOFTWARE(BPF_OUTPUT), { "bpf-output" }, NULL },
};

/* perf's tool events, which it computes in user space. */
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

bool generic_is_hardware(const char *name)
{
	const char *spelling;
	const struct generic *generic = find(name, &spelling);

	return generic && generic->type == PERF_TYPE_HARDWARE;
}

void generic_describe_software(struct event *event, uint64_t config)
{
	switch (config) {
	case PERF_COUNT_SW_CPU_CLOCK:
	case PERF_COUNT_SW_TASK_CLOCK:
		event->flags |= EVENT_NO_LEVELS;
		snprintf(event->unit, sizeof(event->unit), "ns");
		break;
	case PERF_COUNT_SW_CONTEXT_SWITCHES:
	case PERF_COUNT_SW_CPU_MIGRATIONS:
	case PERF_COUNT_SW_CGROUP_SWITCHES:
		event->flags |= EVENT_KERNEL_ONLY;
		break;
	case PERF_COUNT_SW_DUMMY:
	case PERF_COUNT_SW_BPF_OUTPUT:
		event->warning = "this event is a placeholder, and stays at zero";
		break;
	}
}

int generic_add(struct event *event, uint32_t type, uint64_t config, struct error *err)
{
	if (type != PERF_TYPE_SOFTWARE)
		return pmus_add_core_parts(event, type, config, err) < 0 ? -1 : ENCODED;
	generic_describe_software(event, config);
	return event_add_part(event, "software", type, config, err) ? ENCODED : -1;
}

int generic_encode(struct parse_state *parse, struct error *err)
{
	const char *spelling;
	const struct generic *generic = find(parse->stem, &spelling);

	if (generic) {
		parse_rename(parse, spelling);
		return generic_add(parse->event, generic->type, generic->config, err);
	}
	for (size_t i = 0; i < ARRAY_LEN(tool_events); i++)
		if (strcasecmp(tool_events[i].name, parse->stem) == 0)
			return fail(err, EOPNOTSUPP, "%s is a figure of perf's, not a counter; %s",
				    tool_events[i].name, tool_events[i].instead);
	return NO_MATCH;
}

int generic_list(event_visitor *visit, void *context, struct error *err)
{
	(void)err;
	for (size_t i = 0; i < ARRAY_LEN(generics); i++) {
		const struct generic *generic = &generics[i];
		const char *source = generic->type == PERF_TYPE_HARDWARE ? "hardware" : "software";
		struct event_listing row = { NULL, source, "", generic->description, false };

		for (size_t j = 0; j < ARRAY_LEN(generic->names) && row.description; j++)
			if ((row.name = generic->names[j]))
				visit(&row, context);
	}
	return 0;
}

bool raw_parse(const char *name, uint64_t *config)
{
	return tolower((unsigned char)name[0]) == 'r' && number_parse(name + 1, 16, config);
}

int raw_encode(struct parse_state *parse, struct error *err)
{
	uint64_t config;
	const char *rest = value_scan(parse->stem, &config);

	if (rest && *rest == ':' && value_scan(rest + 1, &config))
		return fail(err, EINVAL,
			    "%.60s is perf's TYPE:CONFIG, and types can change at boot; write "
			    "PMU/config=%#jx/ with a PMU that info lists",
			    parse->stem, (uintmax_t)config);
	if (!raw_parse(parse->stem, &config))
		return NO_MATCH;
	return generic_add(parse->event, PERF_TYPE_RAW, config, err);
}
