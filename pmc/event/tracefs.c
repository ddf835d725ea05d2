#include "pmc/event/tracefs.h"

#include "pmc/base/number.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracefs/tracefs.h>
#include <unistd.h>

int tracefs_locate(char path[PATH_MAX], const char *file, struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	errno = 0;
	const char *directory = tracefs_tracing_dir();
	pthread_mutex_unlock(&lock);

	if (directory && access(directory, X_OK) == 0) {
		snprintf(path, PATH_MAX, "%s/%s", directory, file);
		return 0;
	}
	if (is_shortage(errno))
		return fail_shortage(err, errno);
	if (geteuid() != 0)
		return fail(
			err, EACCES,
			"tracepoints need tracefs, which this user cannot read; run pmcfs as root");
	return fail(err, EOPNOTSUPP,
		    "tracepoints need tracefs, which cannot be mounted; mount it on "
		    "/sys/kernel/tracing");
}

int tracefs_check(struct error *err)
{
	char path[PATH_MAX];

	return tracefs_locate(path, "", err);
}

int tracefs_for_each_line(const char *file, line_visitor *visit, void *context, struct error *err)
{
	char path[PATH_MAX], *line = NULL;
	size_t size = 0;
	int result = 0;

	if (tracefs_locate(path, file, err) < 0)
		return -1;
	FILE *stream = fopen(path, "re");
	if (!stream)
		return fail_errno(err, "cannot read %s", path);
	while (result == 0 && getline(&line, &size, stream) > 0) {
		line[strcspn(line, "\n")] = '\0';
		result = visit(line, context, err);
	}
	if (result == 0 && !feof(stream))
		result = fail_errno(err, "cannot read %s", path);
	free(line);
	fclose(stream);
	return result;
}

/* If removed while open, a tracefs directory gives EINVAL, and a file may give ENODEV. */
static bool was_removed(void)
{
	return sysfs_was_absent() || errno == EINVAL || errno == ENODEV;
}

static int is_subdirectory(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && entry->d_name[0] != '.';
}

struct event_walk {
	char events[PATH_MAX];
	const char *pattern, *system;
	entry_visitor *visit;
	void *context;
};

static int visit_event(void *context, const char *event, struct error *err)
{
	const struct event_walk *walk = context;
	char name[2 * (NAME_MAX + 1)];

	snprintf(name, sizeof(name), "%s:%s", walk->system, event);
	return walk->visit(walk->context, name, err);
}

static int visit_system(void *context, const char *system, struct error *err)
{
	struct event_walk *walk = context;
	char path[PATH_MAX + NAME_MAX + 1];
	struct dirent **entries;

	/* The ftrace system holds the tracers' own record types. */
	if (fnmatch(walk->pattern, system, FNM_CASEFOLD) != 0 || strcmp(system, "ftrace") == 0)
		return 0;
	walk->system = system;
	snprintf(path, sizeof(path), "%s/%s", walk->events, system);
	const int count = scandir(path, &entries, is_subdirectory, NULL);
	if (count < 0)
		return was_removed() ? 0 : fail_errno(err, "cannot read %s", path);
	return entries_visit(entries, count, visit_event, walk, err);
}

/* available_events skips or repeats a line if a probe is added or removed during the read. */
int tracefs_for_each_event(const char *systems, entry_visitor *visit, void *context,
			   struct error *err)
{
	struct event_walk walk = { .pattern = systems, .visit = visit, .context = context };
	struct dirent **entries;

	if (tracefs_locate(walk.events, "events", err) < 0)
		return -1;
	const int count = scandir(walk.events, &entries, is_subdirectory, NULL);
	if (count < 0)
		return fail_errno(err, "cannot read %s", walk.events);
	return entries_visit(entries, count, visit_system, &walk, err);
}

int tracefs_read_id(const char *tracepoint, uint64_t *id, struct error *err)
{
	char events[PATH_MAX], digits[32];

	if (tracefs_locate(events, "events", err) < 0)
		return -1;
	if (file_read(digits, sizeof(digits), "%s/%s/id", events, tracepoint) < 0)
		return was_removed() ? 0 : fail_errno(err, "cannot read tracepoint %s", tracepoint);
	return number_parse(digits, 10, id);
}
