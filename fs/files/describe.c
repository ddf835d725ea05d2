/* The files that describe the machine and the daemon. */
#include "fs/ctl/config_status.h"
#include "fs/ctl/load.h"
#include "fs/ctl/verbs.h"
#include "fs/files/files.h"
#include "fs/format/lines.h"
#include "fs/format/table.h"
#include "fs/profile/flame.h"
#include "fs/tree/periods.h"
#include "fs/tree/refusals.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/syscall.h"
#include "pmc/elf/demangle.h"
#include "pmc/elf/elf_file.h"
#include "pmc/elf/function.h"
#include "pmc/elf/parser.h"
#include "pmc/event/pmu.h"
#include "pmc/event/terms.h"
#include "pmc/keyed/layout.h"
#include "pmc/metric/expr.h"
#include "pmc/names/names.h"
#include "pmc/names/pmu_counters.h"
#include "pmc/names/preset.h"
#include "pmc/perf/counter.h"
#include "pmc/sample/limits.h"
#include "pmc/tables/tables.h"

#include <sys/resource.h>
#include <unistd.h>

static int list_events(const struct view *view, event_visitor *visit, void *context,
		       struct error *err)
{
	struct source *source = view->bank ? bank_source(view->bank) : &perf_source;

	return source->ops->list(source, visit, context, err);
}

static void print_name(const struct event_listing *event, void *out)
{
	text_add_printable(out, event->name);
	text_add(out, "\n");
}

int ctrdesc_show(const struct view *view, struct text *out, struct error *err)
{
	return list_events(view, print_name, out, err);
}

static void event_columns(struct table *table, const void *row)
{
	const struct event_listing *event = row;

	table_string(table, "name", 40, event->name, BLANKS_TO_UNDERSCORES);
	table_string(table, "source", 10, event->source, BLANKS_TO_UNDERSCORES);
	table_string(table, "kind", 7, event->gauge ? "gauge" : "counter", BLANKS_KEPT);
	table_string(table, "unit", 7, event->unit, BLANKS_TO_UNDERSCORES);
	table_string(table, "description", 0, event->description, BLANKS_KEPT);
}

static void print_event(const struct event_listing *event, void *table)
{
	table_row(table, event);
}

int events_show(const struct view *view, struct text *out, struct error *err)
{
	struct table table = { event_columns, out, .format = view->format };

	table_header(&table, &(struct event_listing){ 0 });
	return list_events(view, print_event, &table, err);
}

static void print_pmu(const struct pmu_listing *pmu, void *out)
{
	text_add(out, "pmu ");
	text_add_field(out, pmu->name, ' ');
	text_printf(out, pmu->counters ? " %u\n" : " -\n", pmu->counters);
}

void limits_print(struct text *out, const struct limit *limits, size_t count)
{
	for (size_t i = 0; i < count; i++)
		text_printf(out, "%s %ju\n", limits[i].key, (uintmax_t)limits[i].value);
}

static void print_sampling_limits(struct text *out)
{
	const struct limit limits[] = {
		{ "max_freq", max_sample_rate() },
		{ "min_buffer_bytes", MIN_BUFFER_BYTES },
		{ "default_buffer_bytes", DEFAULT_BUFFER_BYTES },
		{ "max_buffer_bytes", MAX_BUFFER_BYTES },
		{ "min_history_period_ns", NS_PER_S },
		{ "max_history_period_ns", MAX_PERIOD_NS },
		{ "max_history_periods", MAX_PERIODS },
		{ "min_history_size_bytes", MIN_HISTORY_BYTES },
		{ "default_history_size_bytes", DEFAULT_HISTORY_BYTES },
		{ "max_stack_frames", MAX_DEPTH },
		{ "max_stack_bytes", STACK_COPY_BYTES },
		{ "max_unwind_bytes", ROOT_UNWIND_BYTES },
		{ "max_user_unwind_bytes", USER_UNWIND_BYTES },
		{ "max_unwind_wait_s", MAX_UNWIND_WAIT_S },
		{ "max_profile_frames", MAX_CALLS },
		{ "max_flame_boxes", MAX_BOXES },
		{ "history_bytes", FREE_HISTORY_BYTES },
		{ "max_foreign_sample_rate", MAX_FOREIGN_SAMPLE_RATE },
		{ "max_outsider_bytes", ROOT_OUTSIDER_BYTES },
		{ "max_user_outsider_bytes", USER_OUTSIDER_BYTES },
		{ "max_mappings", MAX_MAPPINGS },
		{ "max_held_programs", MAX_HANDLES_FOR_FILES },
		{ "max_held_files", MAX_HANDLES_FOR_ROOTS },
		{ "max_interim_files", MAX_INTERIM_HANDLES },
		{ "max_held_files_in_daemon", MAX_HANDLES_IN_DAEMON },
		{ "max_kept_bytes", MAX_KEPT_BYTES },
		{ "max_parse_s", PARSER_TIME_LIMIT_S },
		{ "max_symbol_bytes", ROOT_SYMBOL_BYTES },
		{ "max_user_symbol_bytes", USER_SYMBOL_BYTES },
		{ "max_program_bytes", MAX_DSO_BYTES },
		{ "max_symbol_name_bytes", MAX_SYMBOL_NAME },
	};

	limits_print(out, limits, ARRAY_LEN(limits));
}

static void print_daemon_limits(struct text *out)
{
	struct rlimit descriptors = { 0 };

	getrlimit(RLIMIT_NOFILE, &descriptors);
	const struct limit limits[] = {
		{ "max_slots", MAX_SLOTS },
		{ "max_cpus", MAX_CPUS },
		{ "max_banks", MAX_BANKS },
		{ "max_descriptors", descriptors.rlim_cur },
		{ "max_line_bytes", MAX_LINE },
		{ "max_bank_name_bytes", MAX_BANK_NAME },
		{ "max_slot_name_bytes", MAX_SLOT_NAME },
		{ "max_labels_bytes", MAX_LABELS_BYTES },
		{ "max_event_name_bytes", MAX_EVENT_NAME },
		{ "max_event_terms", MAX_EVENT_TERMS },
		{ "max_metrics", MAX_METRICS },
		{ "max_metric_name_bytes", MAX_METRIC_NAME },
		{ "max_expression_bytes", MAX_EXPRESSION },
		{ "max_expression_nesting", MAX_METRIC_NESTING },
		{ "max_metric_depth", MAX_METRIC_DEPTH },
		{ "max_metric_names", MAX_METRIC_SYMBOLS },
		{ "max_metric_terms", MAX_METRIC_NODES },
		{ "max_table_bytes", MAX_TABLE_BYTES },
		{ "max_table_entry_bytes", MAX_TABLE_ENTRY_BYTES },
		{ "max_table_entries", MAX_TABLE_ENTRIES },
		{ "max_table_files", MAX_TABLE_FILES },
		{ "max_tracepoint_matches", MAX_TRACEPOINT_MATCHES },
		{ "max_probe_places", MAX_PROBE_PLACES },
		{ "max_probe_table_bytes", MAX_PROBE_TABLE_BYTES },
		{ "max_filter_bytes", MAX_FILTER },
		{ "max_keys", MAX_KEYS },
		{ "max_key_fields", MAX_KEY_FIELDS },
		{ "max_key_text_bytes", MAX_TEXT_WORDS * sizeof(uint64_t) - 1 },
		{ "max_key_cgroup_depth", MAX_CGROUP_DEPTH },
		{ "max_keyed_events", MAX_INPUTS },
		{ "max_keyed_slots_per_tracepoint", MAX_SLOTS_ON_TRACEPOINT },
		{ "max_linger_ns", MAX_LINGER_NS },
		{ "max_cgroup_path_bytes", MAX_CGROUP_PATH },
		{ "max_config_bytes", MAX_CONFIG_BYTES },
		{ "max_shown_failures", MAX_SHOWN_FAILURES },
		{ "max_takeover_s", MAX_TAKEOVER_S },
		{ "max_errors", MAX_REFUSALS },
		{ "max_path_wait_s", CALLER_TIME_LIMIT_S },
		{ "max_stuck_paths", MAX_STUCK_PER_USER },
		{ "max_user_groups", MAX_CALLER_GROUPS },
		{ "min_interval_ns", MIN_INTERVAL_NS },
		{ "max_interval_ns", MAX_INTERVAL_NS },
	};

	limits_print(out, limits, ARRAY_LEN(limits));
	print_sampling_limits(out);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		text_printf(out, "quota_%s %ju\n", quotas[resource].name,
			    (uintmax_t)quotas[resource].limit);
}

static int info_show(const struct view *view, struct text *out, struct error *err)
{
	struct cpuset present, online;

	(void)view;
	if (cpuset_present(&present, err) < 0 || cpuset_online(&online, err) < 0)
		return -1;
	text_printf(out, "version " PMCFS_VERSION "\npid %d\ncores %u\ncpus ", getpid(),
		    cpuset_count(&present));
	cpuset_print(&present, out);
	text_add(out, "\nonline ");
	cpuset_print(&online, out);
	text_printf(out, "\nslots %u\ndebug %s\nhardware_pmu %s\n", settings.slot_count,
		    log_is_debugging() ? "on" : "off", pmus_have_hardware() ? "yes" : "no");
	if (pmus_list(print_pmu, out, err) < 0 || tables_describe(out, err) < 0)
		return -1;
	text_add(out, "presets");
	if (preset_list(out, err) < 0)
		return -1;
	text_add(out, "\n");
	print_daemon_limits(out);
	return 0;
}

const struct file_type ctrdesc_file = { .name = "ctrdesc", .show = ctrdesc_show };
const struct file_type events_file = { .name = "events", .show = events_show };
const struct file_type info_file = { .name = "info", .show = info_show };
const struct file_type errors_file = { .name = "errors",
				       .show = refusals_show,
				       .over_quota = true };
