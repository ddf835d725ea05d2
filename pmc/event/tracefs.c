#include "pmc/event/tracefs.h"

#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"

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

/* What goes while it is open gives EINVAL if it is a directory, and may give ENODEV if a file. */
static bool has_gone(void)
{
	return sysfs_was_absent() || errno == EINVAL || errno == ENODEV;
}

static int is_subdirectory(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && entry->d_name[0] != '.';
}

static int visit_system(const char *events, const char *system, line_visitor *visit, void *context,
			struct error *err)
{
	char path[PATH_MAX + NAME_MAX + 1], name[2 * (NAME_MAX + 1)];
	struct dirent **entries;
	int result = 0;

	snprintf(path, sizeof(path), "%s/%s", events, system);
	const int count = scandir(path, &entries, is_subdirectory, NULL);
	if (count < 0)
		return has_gone() ? 0 : fail_errno(err, "cannot read %s", path);
	for (int i = 0; i < count && result == 0; i++) {
		snprintf(name, sizeof(name), "%s:%s", system, entries[i]->d_name);
		result = visit(name, context, err);
	}
	sysfs_list_free(entries, count);
	return result;
}

/* Not by available_events, which skips or repeats a line if anybody's probe comes or goes. */
int tracefs_for_each_event(const char *systems, line_visitor *visit, void *context,
			   struct error *err)
{
	char path[PATH_MAX];
	struct dirent **entries;
	int result = 0;

	if (tracefs_locate(path, "events", err) < 0)
		return -1;
	const int count = scandir(path, &entries, is_subdirectory, NULL);
	if (count < 0)
		return fail_errno(err, "cannot read %s", path);
	for (int i = 0; i < count && result == 0; i++) {
		const char *system = entries[i]->d_name;

		/* ftrace's events are the tracers' own records. */
		if (fnmatch(systems, system, FNM_CASEFOLD) == 0 && strcmp(system, "ftrace") != 0)
			result = visit_system(path, system, visit, context, err);
	}
	sysfs_list_free(entries, count);
	return result;
}

int tracefs_read_id(const char *tracepoint, uint64_t *id, struct error *err)
{
	char events[PATH_MAX], digits[32];

	if (tracefs_locate(events, "events", err) < 0)
		return -1;
	if (file_read(digits, sizeof(digits), "%s/%s/id", events, tracepoint) < 0)
		return has_gone() ? 0 : fail_errno(err, "cannot read tracepoint %s", tracepoint);
	return number_parse(digits, 10, id);
}
