#include "fs/tree/periods.h"
#include "pmc/base/array.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

void period_unref(struct period *period)
{
	if (!period || --period->references > 0)
		return;
	quota_return(&period->charge);
	archives->free_tree(period->tree);
	free(period);
}

unsigned period_id(const struct period *period)
{
	return (unsigned)((period->serial - 1) % PERIOD_IDS) + 1;
}

void period_name(const struct period *period, char name[PERIOD_NAME_SIZE])
{
	struct tm utc;

	strftime(name, PERIOD_NAME_SIZE, "%Y%m%dT%H%M%SZ", gmtime_r(&period->began, &utc));
}

static struct period *search(const struct dir *dir, const void *key,
			     int (*compare)(const void *, const void *))
{
	struct period *const *found = dir->period_count
					      ? bsearch(key, dir->periods, dir->period_count,
							sizeof(struct period *), compare)
					      : NULL;

	return found ? *found : NULL;
}

static int compare_serial(const void *key, const void *item)
{
	const uint64_t a = *(const uint64_t *)key, b = (*(struct period *const *)item)->serial;

	return COMPARE(a, b);
}

struct period *period_with_id(const struct dir *dir, unsigned id)
{
	const uint64_t newest = dir->period_count ? dir->periods[dir->period_count - 1]->serial : 0;
	const uint64_t serial = newest - (newest - id) % PERIOD_IDS;

	return search(dir, &serial, compare_serial);
}

static int compare_name(const void *key, const void *item)
{
	char name[PERIOD_NAME_SIZE];

	period_name(*(struct period *const *)item, name);
	return strcmp(key, name);
}

struct period *period_with_name(const struct dir *dir, const char *name)
{
	return search(dir, name, compare_name);
}
