#include "fs/files/prom_family.h"

#include "pmc/base/array.h"

#include <string.h>

/* Dashboards and alerts depend on these names. pmcfs-metrics(7) lists them. */
const struct prom_family prom_families[FAMILY_COUNT] = {
	[FAMILY_EVENTS] = { "pmcfs_events_total", "counter", "Events counted by a slot." },
	[FAMILY_SECONDS] = { "pmcfs_event_seconds_total", "counter", "Time counted by a slot." },
	[FAMILY_JOULES] = { "pmcfs_event_joules_total", "counter", "Energy counted by a slot." },
	[FAMILY_BYTES] = { "pmcfs_event_bytes_total", "counter", "Data counted by a slot." },
	[FAMILY_READING] = { "pmcfs_reading", "gauge", "Present value, in no base unit." },
	[FAMILY_READING_SECONDS] = { "pmcfs_reading_seconds", "gauge", "Present duration." },
	[FAMILY_READING_BYTES] = { "pmcfs_reading_bytes", "gauge", "Present size." },
	[FAMILY_READING_BYTE_RATE] = { "pmcfs_reading_bytes_per_second", "gauge",
				       "Present throughput." },
	[FAMILY_READING_HERTZ] = { "pmcfs_reading_hertz", "gauge", "Present frequency." },
	[FAMILY_READING_CELSIUS] = { "pmcfs_reading_celsius", "gauge", "Present temperature." },
	[FAMILY_READING_WATTS] = { "pmcfs_reading_watts", "gauge", "Present power." },
	[FAMILY_READING_VOLTS] = { "pmcfs_reading_volts", "gauge", "Present voltage." },
	[FAMILY_READING_RATIO] = { "pmcfs_reading_ratio", "gauge", "Present share; 1 is all." },
	[FAMILY_READING_RPM] = { "pmcfs_reading_rpm", "gauge", "Present speed of a fan." },
	[FAMILY_STATE] = { "pmcfs_slot_state", "gauge", "1, labelled with the slot's state." },
	[FAMILY_COVERAGE] = { "pmcfs_slot_coverage_ratio", "gauge",
			      "Share of the time really counted; below 1, in doubt." },
	[FAMILY_DOUBT] = { "pmcfs_slot_doubt", "gauge",
			   "1, labelled with a reason why the count may not be whole." },
	[FAMILY_SAMPLES] = { "pmcfs_slot_samples_total", "counter", "Samples kept." },
	[FAMILY_LOST] = { "pmcfs_slot_lost_samples_total", "counter", "Samples lost." },
	[FAMILY_THROTTLES] = { "pmcfs_slot_throttles_total", "counter",
			       "Times that the kernel held sampling back." },
	[FAMILY_METRIC] = { "pmcfs_metric", "gauge", "A metric's value since an earlier read." },
	[FAMILY_METRIC_COVERAGE] = { "pmcfs_metric_coverage_ratio", "gauge",
				     "The least coverage of a metric's slots." },
	[FAMILY_METRIC_DOUBT] = { "pmcfs_metric_doubt", "gauge",
				  "1, labelled with a reason why the value may be wrong." },
	[FAMILY_OPEN_FDS] = { "pmcfs_daemon_open_fds", "gauge", "Descriptors in use." },
	[FAMILY_MAX_FDS] = { "pmcfs_daemon_max_fds", "gauge", "The limit on descriptors." },
	[FAMILY_MEMORY] = { "pmcfs_daemon_resident_memory_bytes", "gauge", "Resident memory." },
	[FAMILY_START_TIME] = { "pmcfs_daemon_start_time_seconds", "gauge", "Unix time at start." },
	[FAMILY_RESTARTS] = { "pmcfs_daemon_restarts_total", "counter",
			      "Daemons that have taken over the mount, by cause." },
	[FAMILY_REFUSALS] = { "pmcfs_daemon_refusals_total", "counter", "Lines added to errors." },
	[FAMILY_FAILED_LINES] = { "pmcfs_daemon_config_failed_lines", "gauge",
				  "Lines of configuration that failed." },
	[FAMILY_WAITING_LINES] = { "pmcfs_daemon_config_waiting_lines", "gauge",
				   "Lines of configuration that wait for a GPU." },
	[FAMILY_RELOAD_FAILED] = { "pmcfs_daemon_config_reload_failed", "gauge",
				   "1 if the last reload failed." },
	[FAMILY_BY_EVENTS] = { "pmcfs_by_events_total", "counter",
			       "Events counted by a slot, for one key." },
	[FAMILY_BY_SECONDS] = { "pmcfs_by_seconds_total", "counter",
				"Time counted by a slot, for one key." },
	[FAMILY_BY_HITS] = { "pmcfs_by_hits_total", "counter",
			     "Waits timed by a slot, for one key." },
	[FAMILY_BY_METRIC] = { "pmcfs_by_metric", "gauge",
			       "A metric since the reset, for one key." },
	[FAMILY_BUILD] = { "pmcfs_build_info", "gauge", "1, labelled with the daemon's version." },
};

/* As the kernel's drivers, the GPU back ends and Intel's metric sets spell them. */
static const struct prom_unit {
	const char *name;
	double in_base_units;
	enum prom_family_id total, gauge;
} units[] = {
	{ "ns", 1e-9, FAMILY_SECONDS, FAMILY_READING_SECONDS },
	{ "us", 1e-6, FAMILY_SECONDS, FAMILY_READING_SECONDS },
	{ "ms", 1e-3, FAMILY_SECONDS, FAMILY_READING_SECONDS },
	{ "msec", 1e-3, FAMILY_SECONDS, FAMILY_READING_SECONDS },
	{ "s", 1, FAMILY_SECONDS, FAMILY_READING_SECONDS },
	{ "Joules", 1, FAMILY_JOULES, FAMILY_READING },
	{ "bytes", 1, FAMILY_BYTES, FAMILY_READING_BYTES },
	{ "KiB", 0x1p10, FAMILY_BYTES, FAMILY_READING_BYTES },
	{ "MiB", 0x1p20, FAMILY_BYTES, FAMILY_READING_BYTES },
	{ "GiB", 0x1p30, FAMILY_BYTES, FAMILY_READING_BYTES },
	{ "MB", 1e6, FAMILY_BYTES, FAMILY_READING_BYTES },
	{ "bytes/s", 1, FAMILY_EVENTS, FAMILY_READING_BYTE_RATE },
	{ "GB/s", 1e9, FAMILY_EVENTS, FAMILY_READING_BYTE_RATE },
	{ "Hz", 1, FAMILY_EVENTS, FAMILY_READING_HERTZ },
	{ "MHz", 1e6, FAMILY_EVENTS, FAMILY_READING_HERTZ },
	{ "C", 1, FAMILY_EVENTS, FAMILY_READING_CELSIUS },
	{ "Celsius", 1, FAMILY_EVENTS, FAMILY_READING_CELSIUS },
	{ "Watts", 1, FAMILY_EVENTS, FAMILY_READING_WATTS },
	{ "mWatts", 1e-3, FAMILY_EVENTS, FAMILY_READING_WATTS },
	{ "Volts", 1, FAMILY_EVENTS, FAMILY_READING_VOLTS },
	{ "%", 1e-2, FAMILY_EVENTS, FAMILY_READING_RATIO },
	{ "RPM", 1, FAMILY_EVENTS, FAMILY_READING_RPM },
};

struct prom_conversion prom_family_of(const struct event *event)
{
	const bool gauge = event->flags & EVENT_GAUGE;
	const enum prom_family_id unitless = gauge ? FAMILY_READING : FAMILY_EVENTS;

	for (size_t i = 0; *event->unit && i < ARRAY_LEN(units); i++) {
		const enum prom_family_id family = gauge ? units[i].gauge : units[i].total;

		if (family != unitless && strcasecmp(units[i].name, event->unit) == 0)
			return (struct prom_conversion){ family,
							 event->scale * units[i].in_base_units,
							 "" };
	}
	return (struct prom_conversion){ unitless, event->scale, event->unit };
}
