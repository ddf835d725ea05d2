#pragma once

/* The Prometheus metrics that pmcfs exports, and which of them holds each event. */

#include "pmc/event/event.h"

/* In the order in which they are printed. */
enum prom_family_id {
	FAMILY_EVENTS,
	FAMILY_SECONDS,
	FAMILY_JOULES,
	FAMILY_BYTES,
	FAMILY_READING,
	FAMILY_READING_SECONDS,
	FAMILY_READING_BYTES,
	FAMILY_READING_BYTE_RATE,
	FAMILY_READING_HERTZ,
	FAMILY_READING_CELSIUS,
	FAMILY_READING_WATTS,
	FAMILY_READING_VOLTS,
	FAMILY_READING_RATIO,
	FAMILY_READING_RPM,
	FAMILY_STATE,
	FAMILY_COVERAGE,
	FAMILY_DOUBT,
	FAMILY_SAMPLES,
	FAMILY_LOST,
	FAMILY_THROTTLES,
	FAMILY_METRIC,
	FAMILY_METRIC_COVERAGE,
	FAMILY_METRIC_DOUBT,
	FAMILY_OPEN_FDS,
	FAMILY_MAX_FDS,
	FAMILY_MEMORY,
	FAMILY_START_TIME,
	FAMILY_RESTARTS,
	FAMILY_REFUSALS,
	FAMILY_FAILED_LINES,
	FAMILY_WAITING_LINES,
	FAMILY_RELOAD_FAILED,
	FAMILY_BY_EVENTS,
	FAMILY_BY_SECONDS,
	FAMILY_BY_HITS,
	FAMILY_BY_METRIC,
	FAMILY_BUILD,
	FAMILY_COUNT,
};

struct prom_family {
	const char *name, *type, *help;
};

extern const struct prom_family prom_families[FAMILY_COUNT];

struct prom_conversion {
	enum prom_family_id family;
	double scale;	  /* from the count to the family's unit */
	const char *unit; /* the event's own if the family has none, or else empty */
};

struct prom_conversion prom_family_of(const struct event *event);
