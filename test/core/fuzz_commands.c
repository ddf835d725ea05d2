/* Whatever the root ctl accepts, it must read back as text that rebuilds the same tree. */
#include "fs/ctl/ctl_line.h"
#include "fs/files/files.h"
#include "fs/format/lines.h"
#include "fs/fuse/session.h"
#include "fs/tree/create.h"
#include "fs/tree/tree.h"
#include "pmc/base/log.h"
#include "pmc/names/names.h"
#include "pmc/perf/counter.h"
#include "test/fuzz/fuzz.h"

#include <fnmatch.h>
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
	/* Other people's processes are not the fuzzer's to touch. */
	if (strcasestr(line, "pid"))
		return 0;
	return ctl_line_run((struct node){ dir, 0 }, &root, line, err);
}

static int build_and_save(const char *lines, size_t size, struct text *saved, struct error *err)
{
	struct text tail = { 0 };

	if (tree_create(&file_index, &session_hooks, err) < 0)
		abort();
	struct dir *dir = tree_find("");
	const int result = lines_feed(&tail, lines, size, true, run_line, dir, err);
	if (ctl_file.show(&(struct view){ .dir = dir, .caller = root }, saved, err) < 0)
		abort();
	if (log_is_debugging())
		log_toggle_debug();
	dir_unref(dir);
	tree_destroy();
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text first = { 0 }, second = { 0 };
	struct error err = { 0 };

	build_and_save((const char *)data, size, &first, &err);
	if (build_and_save(first.data, first.length, &second, &err) < 0 ||
	    strcmp(first.data, second.data) != 0) {
		fprintf(stderr, "saved:\n%s\nloaded:\n%s\n%s\n", first.data, second.data, err.text);
		abort();
	}
	text_free(&first);
	text_free(&second);
	return 0;
}
