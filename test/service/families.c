#include "fs/files/prom_family.h"

#include "pmc/base/array.h"
#include "test/support/unit.h"

#include <stdio.h>

static const struct example {
	const char *unit;
	double scale;
	unsigned flags;
	const char *family;
	double base_scale;
	const char *label;
} examples[] = {
	{ "", 1, 0, "pmcfs_events_total", 1, "" },
	{ "pixels", 4, 0, "pmcfs_events_total", 4, "pixels" },
	{ "ns", 1, 0, "pmcfs_event_seconds_total", 1e-9, "" },
	{ "us", 1, 0, "pmcfs_event_seconds_total", 1e-6, "" },
	{ "Joules", 0x1p-32, 0, "pmcfs_event_joules_total", 0x1p-32, "" },
	/* A memory controller counts lines of 64 bytes. */
	{ "MiB", 6.103515625e-5, 0, "pmcfs_event_bytes_total", 64, "" },
	{ "Bytes", 32, 0, "pmcfs_event_bytes_total", 32, "" },
	/* A total is never passed off as a gauge, nor the other way round. */
	{ "MHz", 1, 0, "pmcfs_events_total", 1, "MHz" },
	{ "Joules", 1, EVENT_GAUGE, "pmcfs_reading", 1, "Joules" },
	{ "", 1, EVENT_GAUGE, "pmcfs_reading", 1, "" },
	{ "ns", 1, EVENT_GAUGE, "pmcfs_reading_seconds", 1e-9, "" },
	{ "bytes", 1, EVENT_GAUGE, "pmcfs_reading_bytes", 1, "" },
	{ "GB/s", 1e-6, EVENT_GAUGE, "pmcfs_reading_bytes_per_second", 1000, "" },
	{ "MHz", 1e-6, EVENT_GAUGE, "pmcfs_reading_hertz", 1, "" },
	{ "C", 1, EVENT_GAUGE, "pmcfs_reading_celsius", 1, "" },
	{ "Watts", 1e-6, EVENT_GAUGE, "pmcfs_reading_watts", 1e-6, "" },
	{ "Volts", 1e-3, EVENT_GAUGE, "pmcfs_reading_volts", 1e-3, "" },
	{ "%", 1e-3, EVENT_GAUGE, "pmcfs_reading_ratio", 1e-5, "" },
	{ "RPM", 1, EVENT_GAUGE, "pmcfs_reading_rpm", 1, "" },
};

START_TEST(a_unit_decides_the_metric)
{
	const struct example *example = &examples[_i];
	struct event event = { .scale = example->scale, .flags = example->flags };

	snprintf(event.unit, sizeof(event.unit), "%s", example->unit);

	const struct prom_conversion to = prom_family_of(&event);
	ck_assert_str_eq(prom_families[to.family].name, example->family);
	ck_assert_str_eq(prom_families[to.family].type, example->flags ? "gauge" : "counter");
	ck_assert_double_eq_tol(to.scale / example->base_scale, 1, 1e-12);
	ck_assert_str_eq(to.unit, example->label);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_unit_decides_the_metric, 0, ARRAY_LEN(examples));
}
