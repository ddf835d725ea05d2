/*
 * describe NAME...: prints each part's attribute in the words of `perf stat -vv`, a line each.
 * describe -n NAME...: the same, after the number of the name, from 0.
 * describe -q NAME...: as -n, but without the slow search for names like a refused one.
 * describe -l: lists the names.   describe -p NAME: prints a preset.
 * describe -t: prints what info says of the tables, and then their events, whatever the PMUs.
 * $SYSROOT and $EVENTS stand for -o sysroot= and -o events=.
 */
#include "pmc/base/sysfs.h"
#include "pmc/names/names.h"
#include "pmc/names/preset.h"
#include "pmc/tables/tables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_field(const char *name, unsigned long long value, bool hex)
{
	if (value)
		printf(hex ? " %s=0x%llx" : " %s=%llu", name, value);
}

static void print_part(const struct event *event, const struct perf_event_attr *attr)
{
	printf("type=%u", attr->type);
	print_field("config", attr->config, true);
	print_field("pinned", attr->pinned, false);
	print_field("exclusive", attr->exclusive, false);
	print_field("exclude_user", event->levels == LEVEL_OS, false);
	print_field("exclude_kernel", event->levels == LEVEL_USER, false);
	print_field("exclude_idle", attr->exclude_idle, false);
	print_field("precise_ip", attr->precise_ip, false);
	print_field("exclude_host", attr->exclude_host, false);
	print_field("exclude_guest", attr->exclude_guest, false);
	print_field("bp_type", attr->bp_type, false);
	print_field("config1", attr->config1, true);
	print_field("config2", attr->config2, true);
	putchar('\n');
}

static int print_error(const struct error *err)
{
	printf("%s: %s\n", strerrorname_np(err->code), err->text);
	return 1;
}

static int print_event(const char *name, const char *prefix, bool quick)
{
	struct error err;
	const struct caller root = { .privileged = true };
	struct event *event = quick ? names_lookup(name, &err) : names_resolve(name, &root, &err);

	if (!event) {
		fputs(prefix, stdout);
		return print_error(&err);
	}
	for (size_t i = 0; i < event->part_count; i++) {
		fputs(prefix, stdout);
		print_part(event, &event->parts[i].attr);
	}
	event_unref(event);
	return 0;
}

static int print_events(char **names, bool numbered, bool quick)
{
	char prefix[16] = "";
	int status = 0;

	for (int i = 0; names[i]; i++) {
		if (numbered)
			snprintf(prefix, sizeof(prefix), "%d ", i);
		status |= print_event(names[i], prefix, quick);
	}
	return status;
}

static int print_preset(const char *name)
{
	struct preset preset;
	struct error err;

	if (preset_find(name, &preset, &err) < 0)
		return print_error(&err);
	printf("%s%s\n", preset.events.data, preset.shared ? "; share" : "");
	text_free(&preset.events);
	return 0;
}

static void print_name(const struct event_listing *row, void *context)
{
	(void)context;
	puts(row->name);
}

static int print_entry(const struct table_event *event, const char *description, void *context,
		       struct error *err)
{
	(void)description, (void)context, (void)err;
	printf("%s\t%s\t%s\t%s\t%.17g\t%s\t%d\n", event->alias.name, event->pmu, event->compat,
	       event->alias.definition, event->scale, event->unit, event->per_package);
	return 0;
}

static int print_tables(void)
{
	struct text info = { 0 };
	struct error err;
	const bool failed = tables_describe(&info, &err) < 0 || fputs(info.data, stdout) < 0 ||
			    tables_for_each_event(print_entry, NULL, &err) < 0;

	text_free(&info);
	return failed ? print_error(&err) : 0;
}

int main(int argc, char **argv)
{
	const char *root = getenv("SYSROOT"), *events = getenv("EVENTS");
	struct error err;
	int status = 0;

	sysroot_set(root ? root : "");
	if ((events && tables_set_directory(events, &err) < 0) || names_start(&err) < 0)
		status = print_error(&err);
	else if (argc == 2 && strcmp(argv[1], "-l") == 0)
		status = names_list(print_name, NULL, &err) < 0 ? print_error(&err) : 0;
	else if (argc == 2 && strcmp(argv[1], "-t") == 0)
		status = print_tables();
	else if (argc == 3 && strcmp(argv[1], "-p") == 0)
		status = print_preset(argv[2]);
	else if (argc > 1 && (strcmp(argv[1], "-n") == 0 || strcmp(argv[1], "-q") == 0))
		status = print_events(argv + 2, true, argv[1][1] == 'q');
	else
		status = print_events(argv + 1, false, false);
	names_finish();
	return status;
}
