#pragma once

/* A PMU's fields, whose bits in perf_event_attr its format directory gives: "config:0-7,21". */

#include "pmc/event/terms.h"

/* The bits of the attribute that hold one field, lowest first. */
struct format {
	unsigned word; /* config, config1, config2 or config3 */
	uint64_t bits;
};

bool format_parse(struct format *format, const char *text);
/* ORs the value in, because fields can overlap. False if it does not fit. */
bool format_deposit(const struct format *format, uint64_t value, struct perf_event_attr *attr);

/* Matches config, config1 and so on, which every PMU accepts as 64-bit fields. */
bool field_is_config(struct format *format, const char *name);
/* Returns 1, or 0 if the PMU has no such field. Letter case does not matter. */
int field_find(struct format *format, const char *pmu, const char *name, struct error *err);
int field_set(struct perf_event_attr *attr, const char *pmu, const struct term *term,
	      struct error *err);
/* A name that is no field of the PMU clears nothing. */
int field_clear(struct perf_event_attr *attr, const char *pmu, const char *name, struct error *err);
