/*
 * Whatever the root ctl accepts, it must read back as text that rebuilds the same tree, and its
 * names must stay text in JSON. An input with a form feed is two configurations instead: a reload
 * from one to the other must give what a new daemon would, or else change nothing.
 */
#include "fs/ctl/config_status.h"
#include "fs/ctl/ctl_line.h"
#include "fs/ctl/hotplug.h"
#include "fs/ctl/load.h"
#include "fs/ctl/reload.h"
#include "fs/files/files.h"
#include "fs/format/lines.h"
#include "fs/fuse/session.h"
#include "fs/tree/create.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "pmc/base/log.h"
#include "pmc/names/names.h"
#include "pmc/perf/counter.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

#include <fnmatch.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct caller root = { .is_daemon = true, .privileged = true };

/* Event names have a target of their own, and a search for the nearest takes most of the time. */
static struct event *resolve_few(struct source *source, const char *name,
				 const struct caller *caller, struct error *err)
{
	static const char few[] = "@(cs|?(page-)faults|cpu-clock|task switch)?(:+([uk]))";

	(void)source;
	if (!name || fnmatch(few, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
		return names_resolve(name, caller, err);
	error_set(err, EINVAL, "unknown event");
	return NULL;
}

__attribute__((constructor)) static void know_few_events(void)
{
	static struct source_ops ops;

	ops = *perf_source.ops;
	ops.resolve = resolve_few;
	perf_source.ops = &ops;
}

static int run_line(const char *bytes, size_t length, void *dir, struct error *err)
{
	char line[MAX_LINE + 1];

	if (line_clean(line, bytes, length, err) < 0)
		return -1;
	return ctl_line_run((struct node){ dir, 0 }, &root, line, err);
}

static void show(const struct file_type *file, enum table_format format, struct text *out)
{
	const struct view view = { .dir = tree_find(""), .format = format, .caller = root };

	text_clear(out);
	if (file->show(&view, out, &(struct error){ 0 }) < 0 || out->failed)
		abort();
	dir_unref(view.dir);
}

static void check_json(void)
{
	struct text rows = { 0 };

	show(&stat_file, FORMAT_JSON, &rows);
	for (size_t at = 0, length; at < rows.length; at += length + 1) {
		length = strcspn(rows.data + at, "\n");
		json_t *row = json_loadb(rows.data + at, length,
					 JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
		if (!row)
			abort();
		json_decref(row);
	}
	show(&stat_file, FORMAT_CSV, &rows);
	show(&prom_file, FORMAT_TEXT, &rows);
	text_free(&rows);
}

static void start(void)
{
	if (tree_create(&file_index, &session_hooks, &(struct error){ 0 }) < 0)
		abort();
}

static void stop(void)
{
	if (log_is_debugging())
		log_toggle_debug();
	hotplug_drop_lines();
	config_status_set_reload(NULL);
	tree_destroy();
}

static int build_and_save(const char *lines, size_t size, struct text *saved, struct error *err)
{
	struct text tail = { 0 };

	start();
	struct dir *dir = tree_find("");
	const int result = lines_feed(&tail, lines, size, true, run_line, dir, err);
	dir_unref(dir);
	show(&ctl_file, FORMAT_TEXT, saved);
	check_json();
	stop();
	return result;
}

static bool survives_saving(const char *lines, size_t size, struct text *first, struct text *second,
			    struct error *err)
{
	build_and_save(lines, size, first, err);
	return build_and_save(first->data, first->length, second, err) == 0 &&
	       strcmp(first->data, second->data) == 0;
}

/* Makes these lines the only file of the configuration. */
static void configure(const char *lines, size_t size)
{
	static char path[32], *paths[] = { path };
	static int fd = -1;

	close(fd);
	fd = memory_file(lines, size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	settings.configs = paths;
	settings.config_count = 1;
}

static void start_configured(void)
{
	struct config_files files = { 0 };
	struct error err;

	start();
	if (config_read(&files, false, &err) < 0 || config_reserve_names(&files, &err) < 0)
		abort();
	config_apply(&files);
	config_free(&files);
}

/* The comments tell of failed lines and reloads. */
static void save_commands(struct text *commands)
{
	struct text saved = { 0 };

	show(&ctl_file, FORMAT_TEXT, &saved);
	text_clear(commands);
	text_add(commands, "\n");
	for (char *rest = saved.data, *line; (line = strsep(&rest, "\n"));)
		if (*line != '#')
			text_printf(commands, "%s\n", line);
	text_free(&saved);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A bank that a reload keeps also keeps its place among the others. */
static bool have_same_lines(const struct text *a, const struct text *b)
{
	char *copies[2] = { strdup(a->data), strdup(b->data) };
	char **lines[2] = { calloc(a->length, sizeof(char *)), calloc(b->length, sizeof(char *)) };
	size_t counts[2] = { 0 };

	for (size_t i = 0; i < 2; i++) {
		for (char *rest = copies[i]; rest && *rest;)
			lines[i][counts[i]++] = strsep(&rest, "\n");
		qsort(lines[i], counts[i], sizeof(char *), compare_lines);
	}
	bool same = counts[0] == counts[1];
	for (size_t i = 0; same && i < counts[0]; i++)
		same = strcmp(lines[0][i], lines[1][i]) == 0;
	for (size_t i = 0; i < 2; i++) {
		free(lines[i]);
		free(copies[i]);
	}
	return same;
}

static bool survives_reload(const char *lines, size_t size, const char *feed, struct text *expected,
			    struct text *got, struct error *err)
{
	configure(lines, (size_t)(feed - lines));
	start_configured();
	save_commands(expected);
	configure(feed + 1, size - (size_t)(feed + 1 - lines));
	const int result = config_reload(err);
	save_commands(got);
	stop();
	if (result == 0) {
		start_configured();
		save_commands(expected);
		stop();
	}
	return have_same_lines(expected, got);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text lines = { 0 }, expected = { 0 }, got = { 0 };
	struct error err = { 0 };

	if (size == 0)
		return 0;
	text_append(&lines, data, size);
	/* Other people's processes are not the fuzzer's to touch. As a key, tid does as well. */
	for (char *at = lines.data; at < lines.data + lines.length; at++)
		if (strncasecmp(at, "pid", 3) == 0)
			*at = 't';
	const char *feed = memchr(lines.data, '\f', lines.length);
	if (feed ? !survives_reload(lines.data, lines.length, feed, &expected, &got, &err)
		 : !survives_saving(lines.data, lines.length, &expected, &got, &err)) {
		fprintf(stderr, "expected:\n%s\ngot:\n%s\n%s\n", expected.data, got.data, err.text);
		abort();
	}
	text_free(&lines);
	text_free(&expected);
	text_free(&got);
	return 0;
}
