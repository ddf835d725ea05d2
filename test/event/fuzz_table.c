/*
 * Parts separated by form feeds: a model's table, the standard events, rows of mapfile.csv and a
 * CPU's id.
 */

#include "pmc/base/array.h"
#include "pmc/metric/metric.h"
#include "pmc/names/names.h"
#include "pmc/perf/counter.h"
#include "pmc/tables/tables.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(bool holds)
{
	if (!holds)
		abort();
}

/* What a walk gives must be well formed, and found again by its name. */
static int check_event(const struct table_event *event, const char *description, void *context,
		       struct error *err)
{
	struct table_event *namesakes;

	(void)context;
	check(description && *event->alias.name && isfinite(event->scale) && event->scale > 0);
	check(tables_find(event->alias.name, &namesakes, err) != 0);
	free(namesakes);
	check(table_event_is_on(event, "uncore_imc_0", err) >= 0);
	event_unref(names_lookup(event->alias.name, err));
	return 0;
}

static int check_working(struct definition definition, const char *name, void *context,
			 struct error *err)
{
	(void)context, (void)err;
	check(definition.metric && *name);
	return 0;
}

/* Listing them compiles each. */
static void check_metrics(void)
{
	const struct table_metric *metrics;
	struct error err;
	size_t count;

	check(tables_metrics(&metrics, &count, &err) == 0);
	for (size_t i = 0; i < count; i++)
		check(*metrics[i].name && *metrics[i].expression && metrics[i].description);
	check(count == 0 || metrics_list(&perf_source, check_working, NULL, &err) == 0);
}

/* No byte of a table may start a line of info. */
static void check_info(void)
{
	struct text info = { 0 };
	struct error err;

	check(tables_describe(&info, &err) == 0 && skip_prefix(info.data, "tables "));
	for (const char *line = info.data; *(line = strchr(line, '\n') + 1);)
		check(skip_prefix(line, "tables_error "));
	text_free(&info);
}

static void write_table(const char *name, const char *bytes, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/tables/%s/%s",
		 strncasecmp(getenv("PERF_CPUID"), "0x", 2) == 0 ? "arm64" : "x86", name);
	sysroot_write(path, bytes, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct {
		const char *bytes;
		size_t size;
	} parts[] = { { "[]", 2 }, { "[]", 2 }, { "A-1-2,v1,model", 14 }, { "A-1-2-3", 7 } };
	const char *at = (const char *)data, *end = at + size;
	static bool ready;
	struct error err;

	if (!ready) {
		sysroot_make();
		sysroot_add_core("cpu", 4);
		sysroot_add("uncore_imc_0/type=20", "uncore_imc_0/cpumask=0",
			    "uncore_imc_0/identifier=0x30", "uncore_imc_0/format/event=config:0-7",
			    NULL);
	}
	ready = true;
	for (size_t i = 0; i < ARRAY_LEN(parts) && at < end; i++) {
		const char *feed = memchr(at, '\f', (size_t)(end - at));

		parts[i].bytes = at;
		parts[i].size = (size_t)((feed ? feed : end) - at);
		at = feed ? feed + 1 : end;
	}
	char *id = strndup(parts[3].bytes, parts[3].size);
	check(id && setenv("PERF_CPUID", id, 1) == 0);
	free(id);
	write_table("model/table.json", parts[0].bytes, parts[0].size);
	write_table("standard.json", parts[1].bytes, parts[1].size);
	write_table("mapfile.csv", parts[2].bytes, parts[2].size);

	check(tables_for_each_event(check_event, NULL, &err) == 0);
	check_metrics();
	check_info();
	tables_finish();
	return 0;
}
