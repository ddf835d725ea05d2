#include "pmc/sample/maps.h"

#include "pmc/base/number.h"
#include "pmc/base/procfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Reads a number and the character after it. A NULL `at` is an earlier failure. */
static const char *field(const char *at, int base, uint64_t *number, char separator)
{
	at = at ? number_scan(at, base, number) : NULL;
	return at && *at == separator ? at + 1 : NULL;
}

bool region_parse(struct region *region, char *line)
{
	uint64_t major = 0, minor = 0;

	line[strcspn(line, "\n")] = '\0';
	const char *at = field(field(line, 16, &region->start, '-'), 16, &region->end, ' ');
	if (!at || strnlen(at, 5) < 5)
		return false;
	region->executable = at[2] == 'x';
	at = field(at + 5, 16, &region->offset, ' ');
	at = field(field(at, 16, &major, ':'), 16, &minor, ' ');
	at = field(at, 10, &region->inode, ' ');
	if (!at)
		return false;
	region->device = makedev((unsigned)major, (unsigned)minor);
	region->name = at + strspn(at, " ");
	return region->start < region->end;
}

int regions_visit(pid_t thread, bool (*visit)(const struct region *region, void *context),
		  void *context)
{
	char line[PATH_MAX + 128];
	struct region region;
	bool at_start = true;

	FILE *file = fopen(PROC_PATH(thread ? thread : getpid(), "maps"), "re");
	if (!file)
		return errno;
	while (fgets(line, sizeof(line), file)) {
		/* The tail of an overlong path must not be parsed as a new line. */
		const bool at_end = strchr(line, '\n') != NULL;

		if (at_start && region_parse(&region, line) && !visit(&region, context))
			break;
		at_start = at_end;
	}
	const int code = ferror(file) ? errno : 0;
	fclose(file);
	return code;
}
