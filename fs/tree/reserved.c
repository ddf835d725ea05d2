#include "fs/tree/reserved.h"

#include "pmc/base/array.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

struct reserved_name {
	uint64_t list; /* the latest that had it */
	char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *names;
static uint64_t latest_list, oldest_list;

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static struct reserved_name *entry_of(void *name)
{
	return CONTAINER_OF(name, struct reserved_name, name);
}

void reserved_begin(void)
{
	GUARD(&lock);
	latest_list++;
}

int reserved_add(const char *name, size_t length, struct error *err)
{
	struct reserved_name *entry = allocate(sizeof(*entry) + length + 1, err);

	if (!entry)
		return -1;
	memcpy(entry->name, name, length);
	GUARD(&lock);
	char **found = tsearch(entry->name, &names, compare_names);
	if (found)
		entry_of(*found)->list = latest_list;
	if (!found || *found != entry->name)
		free(entry);
	return found ? 0 : fail_memory(err);
}

void reserved_drop_earlier(void)
{
	GUARD(&lock);
	oldest_list = latest_list;
}

bool name_is_reserved(const char *name)
{
	GUARD(&lock);
	char **found = tfind(name, &names, compare_names);
	return found && entry_of(*found)->list >= oldest_list;
}

static void save_name(const void *node, VISIT visit, void *io)
{
	char *name = *(char *const *)node;

	if ((visit == postorder || visit == leaf) && entry_of(name)->list >= oldest_list)
		state_string(io, &name);
}

static void transfer_names(struct state_io *io, void *unused)
{
	char *name = NULL;
	struct error err;

	(void)unused;
	if (!io->loading)
		twalk_r(names, save_name, io);
	for (state_string(io, &name); name; state_string(io, &name)) {
		if (reserved_add(name, strlen(name), &err) < 0)
			state_refuse(&err);
		free(name);
	}
}

void reserved_save(void)
{
	GUARD(&lock);
	state_save(RECORD_RESERVED, 0, transfer_names, NULL);
}

void reserved_adopt(void)
{
	state_load(RECORD_RESERVED, 0, transfer_names, NULL);
}

static void free_name(void *name)
{
	free(entry_of(name));
}

void reserved_finish(void)
{
	tdestroy(names, free_name);
	names = NULL;
}
