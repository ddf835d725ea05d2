#include "pmc/event/tracefs.h"

#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/pmu.h"

#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracefs/tracefs.h>
#include <unistd.h>

const char *tracefs_directory(struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	errno = 0;
	const char *directory = tracefs_tracing_dir();
	const int code = errno;
	pthread_mutex_unlock(&lock);

	if (directory && access(directory, X_OK) == 0)
		return directory;
	if (!directory && (code == ENOMEM || code == EMFILE))
		error_set(err, code, "cannot look for tracefs: %s", strerror(code));
	else if (geteuid() != 0)
		error_set(err, EACCES,
			  "tracepoints need tracefs, which this user cannot read; "
			  "run pmcfs as root");
	else
		error_set(err, EOPNOTSUPP,
			  "tracepoints need tracefs, which cannot be mounted; mount it on "
			  "/sys/kernel/tracing");
	return NULL;
}

int tracefs_for_each_line(const char *file, line_visitor *visit, void *context, struct error *err)
{
	const char *directory = tracefs_directory(err);
	char path[PATH_MAX], *line = NULL;
	size_t size = 0;
	int result = 0;

	if (!directory)
		return -1;
	snprintf(path, sizeof(path), "%s/%s", directory, file);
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

int tracefs_has_system(const char *pattern, struct error *err)
{
	const char *directory = tracefs_directory(err);
	char path[PATH_MAX];
	const struct dirent *entry;
	bool found = false;

	if (!directory)
		return -1;
	snprintf(path, sizeof(path), "%s/events", directory);
	DIR *systems = opendir(path);
	if (!systems)
		return fail_errno(err, "cannot read %s", path);
	while (!found && (entry = readdir(systems)))
		found = fnmatch(pattern, entry->d_name, FNM_CASEFOLD) == 0;
	closedir(systems);
	return found;
}

int tracefs_read_id(const char *tracepoint, uint64_t *id, struct error *err)
{
	const char *directory = tracefs_directory(err);
	char digits[32];

	if (!directory)
		return -1;
	if (file_read(digits, sizeof(digits), "%s/events/%s/id", directory, tracepoint) < 0)
		return sysfs_was_absent()
			       ? 0
			       : fail_errno(err, "cannot read tracepoint %s", tracepoint);
	return number_parse(digits, 10, id);
}
