#include "test/event/sysroot.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/pmu.h"
#include "pmc/metric/builtin.h"
#include "pmc/names/names.h"
#include "pmc/tables/tables.h"

#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char root[] = "/tmp/pmcfs-sysroot.XXXXXX";

static int remove_entry(const char *path, const struct stat *stat, int type, struct FTW *walk)
{
	(void)stat, (void)type, (void)walk;
	return remove(path);
}

static void remove_root(void)
{
	builtins_finish();
	names_finish();
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void sysroot_make(void)
{
	char tables[PATH_MAX];
	struct error why;

	if (!mkdtemp(root))
		err(1, "cannot make %s", root);
	atexit(remove_root);
	sysroot_set(root);
	sysroot_write("/tables/x86/mapfile.csv", "", 0);
	snprintf(tables, sizeof(tables), "%s/tables", root);
	if (tables_set_directory(tables, &why) < 0)
		errx(1, "%s", why.text);
}

void sysroot_write(const char *name, const void *bytes, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	remove(path); /* Some file systems flush a file that is rewritten in place. */
	FILE *file = fopen(path, "we");
	if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
		err(1, "cannot write %s", path);
}

static void add_file(const char *entry)
{
	const int length = (int)strcspn(entry, "=");
	char name[PATH_MAX], *line;
	const int size = asprintf(&line, "%s\n", entry + length + 1);

	if (size < 0)
		err(1, "%s", entry);
	snprintf(name, sizeof(name), PMU_DIRECTORY "/%.*s", length, entry);
	sysroot_write(name, line, (size_t)size);
	free(line);
}

void sysroot_add(const char *entry, ...)
{
	va_list entries;

	va_start(entries, entry);
	for (; entry; entry = va_arg(entries, const char *))
		add_file(entry);
	va_end(entries);
}

void sysroot_add_core(const char *pmu, int type)
{
	static const char *const files[] = {
		"format/event=config:0-7",
		"format/umask=config:8-15",
		"format/edge=config:18",
		"format/any=config:21",
		"format/cmask=config:24-31",
		"format/ldlat=config1:0-15",
		"events/cpu-cycles=event=0x3c",
		"events/instructions=event=0xc0",
		"events/mem-loads=event=0xcd,umask=0x1,ldlat=3",
	};
	char entry[256];

	snprintf(entry, sizeof(entry), "%s/type=%d", pmu, type);
	add_file(entry);
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		snprintf(entry, sizeof(entry), "%s/%s", pmu, files[i]);
		add_file(entry);
	}
}
