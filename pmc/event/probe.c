/* uprobe:FILE:SYMBOL and kprobe:SYMBOL, with their return forms. */

#include "pmc/base/path.h"
#include "pmc/event/dynamic.h"
#include "pmc/event/family.h"
#include "pmc/event/function.h"
#include "pmc/event/terms.h"
#include "pmc/event/tracefs.h"

#include <ctype.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define RETURN_SUFFIX "%return"
#define KERNEL_SYMBOL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+"

/* The look-up of a uprobe, which runs as the caller. */
struct lookup {
	char path[MAX_EVENT_NAME + 1];
	const char *symbol; /* after the path; empty for an offset alone */
	uint64_t offset;
	bool privileged;
	int root, file;
	struct stat identity;
	struct function_offsets functions;
	int result;
	struct error err;
};

/* Copies what follows "Xprobe:" or "Xretprobe:", less any %return. False for another name. */
static bool take_place(const char *name, char letter, char *place, bool *on_return)
{
	if (tolower((unsigned char)*name++) != letter)
		return false;
	*on_return = strncasecmp(name, "ret", strlen("ret")) == 0;
	name += *on_return ? strlen("ret") : 0;
	if (strncasecmp(name, "probe:", strlen("probe:")) != 0)
		return false;
	snprintf(place, MAX_EVENT_NAME + 1, "%s", name + strlen("probe:"));
	char *suffix = strrchr(place, '%');
	if (suffix && strcasecmp(suffix, RETURN_SUFFIX) == 0) {
		*suffix = '\0';
		*on_return = true;
	}
	return true;
}

static int inspect_file(struct lookup *lookup, struct error *err)
{
	struct statfs system;

	lookup->file = path_open(lookup->root, lookup->path, S_IFREG, err);
	if (lookup->file < 0)
		return -1;
	if (fstatfs(lookup->file, &system) < 0 || fstat(lookup->file, &lookup->identity) < 0)
		return fail_errno(err, "cannot read %s", lookup->path);
	/* The kernel reads the file with global locks held, which a FUSE server could stall. */
	if (system.f_type == FUSE_SUPER_MAGIC && !lookup->privileged)
		return fail(err, EPERM, "only root may probe a file on FUSE; copy it elsewhere");
	lookup->functions.count = 1; /* An offset alone counts from the start of the file. */
	return *lookup->symbol ? function_find(lookup->file, lookup->path, lookup->symbol,
					       &lookup->functions, err)
			       : 0;
}

static void close_file(struct lookup *lookup)
{
	if (lookup->file >= 0)
		close(lookup->file);
	lookup->file = -1;
}

static void run_lookup(void *job)
{
	struct lookup *lookup = job;

	lookup->result = inspect_file(lookup, &lookup->err);
	if (lookup->result < 0) /* Closing can stall too, so it is done under the time limit. */
		close_file(lookup);
}

static void free_lookup(void *job)
{
	struct lookup *lookup = job;

	close_file(lookup);
	if (lookup->root >= 0)
		close(lookup->root);
	free(lookup);
}

/* Splits FILE:SYMBOL, FILE:SYMBOL+OFFSET or FILE:OFFSET, which is in lookup->path. */
static int parse_uprobe(struct lookup *lookup, struct event *event, struct error *err)
{
	char *symbol = strrchr(lookup->path, ':');

	if (lookup->path[0] != '/' || !symbol || !symbol[1] || symbol[1] == '+')
		return fail(err, EINVAL, "a uprobe is uprobe:FILE:SYMBOL, with FILE's full path");
	*symbol++ = '\0';
	lookup->symbol = symbol;
	char *offset = isdigit((unsigned char)*symbol) ? symbol : strchr(symbol, '+');
	if (!offset)
		return 0;
	const char *end = value_scan(offset + (*offset == '+'), &lookup->offset);
	if (!end || *end)
		return fail(err, EINVAL, "\"%.60s\" is not an offset such as 0x1040", offset);
	*offset = '\0';
	event->flags |= EVENT_ROOT_ONLY;
	return lookup->privileged
		       ? 0
		       : fail(err, EPERM, "only root may probe at an offset; name a function");
}

/* The kernel is given the open file, so that the path cannot be swapped for another. */
static int place_uprobes(struct event *event, const struct lookup *lookup, bool on_return,
			 struct error *err)
{
	struct probe_place places[MAX_PROBE_PLACES];

	for (size_t i = 0; i < lookup->functions.count; i++) {
		const uintmax_t offset = lookup->functions.list[i] + lookup->offset;

		if (offset >= (uintmax_t)lookup->identity.st_size)
			return fail(err, EINVAL, "offset %#jx is past the end of %.200s", offset,
				    lookup->path);
		places[i].on_return = on_return;
		snprintf(places[i].key, sizeof(places[i].key), "%ju %ju %ju",
			 (uintmax_t)lookup->identity.st_dev, (uintmax_t)lookup->identity.st_ino,
			 offset);
		snprintf(places[i].where, sizeof(places[i].where), "/proc/self/fd/%d:0x%jx",
			 lookup->file, offset);
	}
	event->flags |= EVENT_PROBE | EVENT_NO_LEVELS;
	return dynamic_add_parts(event, places, lookup->functions.count, err);
}

int uprobe_encode(struct request *request, struct error *err)
{
	char place[MAX_EVENT_NAME + 1];
	bool on_return;

	/* In uprobe:/bin/x:peek, the last word is the symbol, though it looks like modifiers. */
	if (take_place(request->stem, 'u', place, &on_return) && !strchr(place, ':'))
		request_take_whole(request);
	if (!take_place(request->stem, 'u', place, &on_return))
		return NOT_MINE;

	struct lookup *lookup = malloc(sizeof(*lookup));
	if (!lookup)
		return fail_memory(err);
	*lookup = (struct lookup){ .privileged = request->caller->privileged,
				   .root = -1,
				   .file = -1 };
	memcpy(lookup->path, place, sizeof(place));
	if (parse_uprobe(lookup, request->event, err) < 0 ||
	    (lookup->root = root_open(request->caller->thread, err)) < 0) {
		free_lookup(lookup);
		return -1;
	}
	if (caller_run(request->caller, run_lookup, free_lookup, lookup, err) < 0)
		return -1;
	int result = lookup->result;
	if (result < 0)
		*err = lookup->err;
	else
		result = place_uprobes(request->event, lookup, on_return, err);
	free_lookup(lookup);
	return result < 0 ? -1 : ENCODED;
}

int kprobe_encode(struct request *request, struct error *err)
{
	struct probe_place place;
	char path[PATH_MAX];

	if (!take_place(request->name, 'k', place.where, &place.on_return))
		return NOT_MINE;
	if (!take_place(request->stem, 'k', place.where, &place.on_return))
		request_take_whole(request);
	if (!*place.where || place.where[strspn(place.where, KERNEL_SYMBOL)])
		return fail(err, EINVAL, "a kprobe is kprobe:SYMBOL or kprobe:SYMBOL+OFFSET");
	if (!request->caller->privileged)
		return fail(err, EPERM, "only root may probe the kernel");
	if (tracefs_locate(path, "kprobe_events", err) < 0)
		return -1;
	if (access(path, F_OK) < 0)
		return fail(err, EOPNOTSUPP,
			    "this kernel was built without kprobes; try a tracepoint");
	memcpy(place.key, place.where, sizeof(place.key));
	request->event->flags |= EVENT_ROOT_ONLY | EVENT_KERNEL_ONLY;
	return dynamic_add_parts(request->event, &place, 1, err) < 0 ? -1 : ENCODED;
}
