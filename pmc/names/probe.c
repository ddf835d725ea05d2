/* uprobe:FILE:SYMBOL and kprobe:SYMBOL, with their return forms. */

#include "pmc/base/number.h"
#include "pmc/base/path.h"
#include "pmc/elf/function.h"
#include "pmc/event/dynamic.h"
#include "pmc/event/terms.h"
#include "pmc/event/tracefs.h"
#include "pmc/names/syntax.h"
#include "pmc/target/path_start.h"

#include <ctype.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define RETURN_SUFFIX "%return"
#define KERNEL_SYMBOL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+"

/* The lookup of a uprobe's file and symbol, which runs with the caller's credentials. */
struct uprobe_lookup {
	char path[MAX_EVENT_NAME + 1];
	char symbol[MAX_EVENT_NAME + 1]; /* empty for an offset alone */
	uint64_t offset;
	uint64_t inode;		    /* from PATH@INODE, or 0 */
	char daemon_path[PATH_MAX]; /* the file's path in the daemon's namespace */
	int file;
	struct stat status;
	struct function_offsets functions;
};

/* Copies what follows "Xprobe:" or "Xretprobe:", less any %return. False for another name. */
static bool parse_probe_prefix(const char *name, char letter, char *place, bool *on_return)
{
	if (tolower((unsigned char)*name++) != letter)
		return false;
	*on_return = strncasecmp(name, "retprobe:", strlen("retprobe:")) == 0;
	if (!*on_return && strncasecmp(name, "probe:", strlen("probe:")) != 0)
		return false;
	snprintf(place, MAX_EVENT_NAME + 1, "%s", strchr(name, ':') + 1);
	char *suffix = strrchr(place, '%');
	if (suffix && strcasecmp(suffix, RETURN_SUFFIX) == 0) {
		*suffix = '\0';
		*on_return = true;
	}
	return true;
}

/* Whether a path that the caller did not type could be typed, and in a list of events. */
static bool is_plain(const char *path)
{
	for (size_t at = 0, step; path[at]; at += step)
		if (path[at] == ',' || !(step = printable_length(path + at)))
			return false;
	return true;
}

/* Returns 1 if `path` resolves to `file` for the daemon. */
static int path_names_file(const char *path, int file, struct error *err)
{
	const int root = root_open(0, err);
	if (root < 0)
		return -1;
	const int handle = path_walk(root, path, RESOLVE_IN_ROOT, err);
	close(root);
	if (handle < 0)
		return is_shortage(err->code) ? -1 : 0;
	const bool same = files_are_same(handle, file);
	close(handle);
	return same;
}

/* A path through /proc/PID gets @INODE appended, because the pid can be reused. */
static int find_daemon_path(struct uprobe_lookup *lookup, const struct path_start *start,
			    struct error *err)
{
	char *path = lookup->daemon_path;
	int found = !*start->name;

	snprintf(path, PATH_MAX, "%s", lookup->path);
	if (found == 0 && start->rest == lookup->path)
		found = path_names_file(path, lookup->file, err);
	if (found == 0 && path_of(lookup->file, path) == 0 && is_plain(path))
		found = path_names_file(path, lookup->file, err);
	if (found == 0)
		snprintf(path, PATH_MAX, "%s%s@%ju", start->name, start->rest,
			 (uintmax_t)lookup->status.st_ino);
	return found < 0 ? -1 : 0;
}

static int inspect_file(struct uprobe_lookup *lookup, const struct caller *caller,
			struct error *err)
{
	struct statfs system;

	if (fstatfs(lookup->file, &system) < 0 || fstat(lookup->file, &lookup->status) < 0)
		return fail_errno(err, "cannot read %s", lookup->path);
	if (lookup->inode && lookup->inode != lookup->status.st_ino)
		return fail(err, ENOENT, "%.200s is now another file than inode %ju; name it anew",
			    lookup->path, (uintmax_t)lookup->inode);
	/* uprobe_register reads the file with event_mutex held, so a FUSE server could stall it. */
	if (system.f_type == FUSE_SUPER_MAGIC && !caller->privileged)
		return fail(err, EPERM, "only root may probe a file on FUSE; copy it elsewhere");
	lookup->functions.count = 1; /* An offset alone counts from the start of the file. */
	return 0;
}

static void close_file(void *job)
{
	close(((struct uprobe_lookup *)job)->file);
}

static int run_lookup(void *job, const struct caller *caller, struct error *err)
{
	struct uprobe_lookup *lookup = job;
	struct path_start start;

	if (path_start_enter(&start, lookup->path, caller, err) < 0)
		return -1;
	lookup->file = path_start_open(&start, start.rest, S_IFREG, err);
	close(start.fd);
	if (lookup->file < 0)
		return -1;
	if (inspect_file(lookup, caller, err) == 0 && find_daemon_path(lookup, &start, err) == 0)
		return 0;
	close_file(lookup); /* close can block too, so do it within caller_call's time limit. */
	return -1;
}

/* Splits FILE:SYMBOL, FILE:SYMBOL+OFFSET or FILE:OFFSET, which is in lookup->path. */
static int parse_uprobe(struct uprobe_lookup *lookup, const struct parse_state *parse,
			struct error *err)
{
	char *colon = strrchr(lookup->path, ':'), *symbol = lookup->symbol;

	if (!colon || !colon[1] || colon[1] == '+')
		return fail(err, EINVAL, "a uprobe is uprobe:FILE:SYMBOL, with FILE's full path");
	*colon = '\0';
	if (lookup->path[0] != '/')
		return fail(
			err, EINVAL,
			"a uprobe needs the full path of %.100s; realpath prints it, or ldd for "
			"a library, or which for a command",
			lookup->path);
	snprintf(symbol, sizeof(lookup->symbol), "%s", colon + 1);
	char *inode = skip_prefix(lookup->path, "/proc/") ? strrchr(lookup->path, '@') : NULL;
	if (inode && number_parse(inode + 1, 10, &lookup->inode))
		*inode = '\0';
	else
		lookup->inode = 0;

	char *offset = isdigit((unsigned char)*symbol) ? symbol : strchr(symbol, '+');
	if (!offset)
		return 0;
	const char *end = value_scan(offset + (*offset == '+'), &lookup->offset);
	if (!end || *end)
		return fail(err, EINVAL, "\"%.60s\" is not an offset such as 0x1040", offset);
	*offset = '\0';
	parse->event->flags |= EVENT_ROOT_ONLY;
	return parse->caller->privileged
		       ? 0
		       : fail(err, EPERM, "only root may probe at an offset; name a function");
}

/* event->name is saved, so it must name the same file in any mount namespace. */
static int rename_uprobe(struct parse_state *parse, const char *path, struct error *err)
{
	const char *stem = parse->stem;
	char name[MAX_EVENT_NAME + 1];
	const int length = snprintf(name, sizeof(name), "%.*s:%s%s", (int)strcspn(stem, ":"), stem,
				    path, strrchr(stem, ':'));

	if ((size_t)length + strlen(parse->name) - strlen(stem) > MAX_EVENT_NAME)
		return fail(
			err, E2BIG,
			"an event name is at most %d bytes, and outside your mounts the file is "
			"%.200s; give it a shorter path",
			MAX_EVENT_NAME, path);
	parse_rename(parse, name);
	if (skip_prefix(path, "/proc/"))
		parse->event->warning = "pmcfs has no other path to this file, so the name can be "
					"set again only while that process lives";
	return 0;
}

/* The kernel gets /proc/self/fd/N, so the file cannot be swapped after the checks. */
static int place_uprobes(struct event *event, const struct uprobe_lookup *lookup, bool on_return,
			 struct error *err)
{
	struct probe_place places[MAX_PROBE_PLACES];

	for (size_t i = 0; i < lookup->functions.count; i++) {
		const uintmax_t offset = lookup->functions.list[i] + lookup->offset;

		if (offset >= (uintmax_t)lookup->status.st_size)
			return fail(err, EINVAL, "offset %#jx is past the end of %.200s", offset,
				    lookup->path);
		places[i].on_return = on_return;
		places[i].file = lookup->file;
		places[i].offset = offset;
		snprintf(places[i].key, sizeof(places[i].key), "%ju %ju %ju",
			 (uintmax_t)lookup->status.st_dev, (uintmax_t)lookup->status.st_ino,
			 offset);
		snprintf(places[i].where, sizeof(places[i].where), "/proc/self/fd/%d:0x%jx",
			 lookup->file, offset);
	}
	event->flags |= EVENT_PROBE | EVENT_UPROBE | EVENT_NO_LEVELS;
	return dynamic_add_parts(event, places, lookup->functions.count, err);
}

int uprobe_encode(struct parse_state *parse, struct error *err)
{
	char place[MAX_EVENT_NAME + 1];
	bool on_return;

	/* In uprobe:/bin/x:peek, the last word is the symbol, though it looks like modifiers. */
	if (parse_probe_prefix(parse->stem, 'u', place, &on_return) && !strchr(place, ':'))
		parse_keep_suffix(parse);
	if (!parse_probe_prefix(parse->stem, 'u', place, &on_return))
		return NO_MATCH;

	struct uprobe_lookup lookup = { .file = -1 };
	memcpy(lookup.path, place, sizeof(place));
	if (parse_uprobe(&lookup, parse, err) < 0 ||
	    caller_call(parse->caller, run_lookup, close_file, &lookup, sizeof(lookup), err) < 0)
		return -1;
	const bool failed =
		(*lookup.symbol && function_find(lookup.file, parse->caller->uid, lookup.path,
						 lookup.symbol, &lookup.functions, err) < 0) ||
		rename_uprobe(parse, lookup.daemon_path, err) < 0 ||
		place_uprobes(parse->event, &lookup, on_return, err) < 0;
	close_file(&lookup);
	return failed ? -1 : ENCODED;
}

int kprobe_encode(struct parse_state *parse, struct error *err)
{
	struct probe_place place = { .file = -1 };
	char path[PATH_MAX];

	if (!parse_probe_prefix(parse->name, 'k', place.where, &place.on_return))
		return NO_MATCH;
	if (!parse_probe_prefix(parse->stem, 'k', place.where, &place.on_return))
		parse_keep_suffix(parse);
	if (!*place.where || place.where[strspn(place.where, KERNEL_SYMBOL)])
		return fail(err, EINVAL, "a kprobe is kprobe:SYMBOL or kprobe:SYMBOL+OFFSET");
	if (!parse->caller->privileged)
		return fail(err, EPERM, "only root may probe the kernel");
	if (tracefs_locate(path, "kprobe_events", err) < 0)
		return -1;
	if (access(path, F_OK) < 0)
		return errno == ENOENT
			       ? fail(err, EOPNOTSUPP,
				      "this kernel was built without kprobes; try a tracepoint")
			       : fail_errno(err, "cannot reach %s", path);
	memcpy(place.key, place.where, sizeof(place.key));
	parse->event->flags |= EVENT_ROOT_ONLY | EVENT_KERNEL_ONLY;
	return dynamic_add_parts(parse->event, &place, 1, err) < 0 ? -1 : ENCODED;
}
