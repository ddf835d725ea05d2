#include "pmc/base/procfs.h"

#include "pmc/base/number.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char *read_with_owner(pid_t thread, struct stat *owner)
{
	char path[32];
	char *status = NULL;
	size_t size = 0;

	snprintf(path, sizeof(path), "/proc/%d/status", thread);
	FILE *file = fopen(path, "re");
	if (!file)
		return NULL;
	if (getdelim(&status, &size, '\0', file) < 0 || fstat(fileno(file), owner) < 0) {
		free(status);
		status = NULL;
	}
	const int code = errno;
	fclose(file);
	errno = code;
	return status;
}

char *status_read(pid_t thread)
{
	struct stat owner;

	return read_with_owner(thread, &owner);
}

size_t status_numbers(const char *status, const char *key, int base, uint64_t *numbers, size_t max)
{
	char label[32];
	size_t count = 0;

	/* The kernel escapes newlines in the name, so that cannot forge a line. */
	snprintf(label, sizeof(label), "\n%s:", key);
	const char *at = strstr(status, label);
	if (!at)
		return 0;
	at += strlen(label);
	while (count < max && (at = number_scan(at + strspn(at, " \t"), base, &numbers[count])))
		count++;
	return count;
}

uint64_t status_number(const char *status, const char *key, int base)
{
	uint64_t number = 0;

	return status_numbers(status, key, base, &number, 1) ? number : 0;
}

static bool all_ids_are(const char *status, const char *key, uint64_t id)
{
	uint64_t ids[4];

	return status_numbers(status, key, 10, ids, 4) == 4 && ids[0] == id && ids[1] == id &&
	       ids[2] == id && ids[3] == id;
}

bool thread_belongs_to(pid_t thread, uid_t uid, gid_t gid)
{
	struct stat owner;
	char *status = read_with_owner(thread, &owner);
	/* The files of a process that is not dumpable are root's. */
	const bool belongs = status && owner.st_uid == uid && all_ids_are(status, "Uid", uid) &&
			     all_ids_are(status, "Gid", gid);

	free(status);
	return belongs;
}

pid_t proc_next_id(DIR *directory)
{
	uint64_t id;

	for (const struct dirent *entry; (entry = readdir(directory));)
		if (number_parse(entry->d_name, 10, &id))
			return (pid_t)id;
	return 0;
}
