/* Finds an NVIDIA card's processes. NVML reports their memory and load, but no busy time. */

#include "gpu/card/card.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIRST_CAPACITY = 128,
	US_PER_S = 1000000,
	LOAD_WINDOW_S = 2, /* longer than the driver's sample period */
};

/* nvmlProcessInfo_v2_t. In drivers 535.43 to 535.86, the _v3 functions write larger entries. */
struct nvml_process {
	unsigned pid;
	uint64_t bytes; /* CLIENT_UNKNOWN if NVML cannot tell */
	unsigned gpu_instance, compute_instance;
};

/* nvmlProcessUtilizationSample_t */
struct nvml_load {
	unsigned pid;
	uint64_t time_us;
	unsigned sm, memory, encoder, decoder;
};

struct nvml_list {
	int (*fetch)(struct nvml *nvml, struct nvml_list *list, struct error *err);
	const char *function;
	size_t item_size;
	void *items; /* to be freed, even after a failure */
	unsigned count;
};

static int fetch_processes(struct nvml *nvml, struct nvml_list *list, struct error *err)
{
	return NVML_CALL(nvml, err, list->function, (void *, unsigned *, void *), nvml->device,
			 &list->count, list->items);
}

static int fetch_loads(struct nvml *nvml, struct nvml_list *list, struct error *err)
{
	const uint64_t since_us = (uint64_t)(time(NULL) - LOAD_WINDOW_S) * US_PER_S;

	if (NVML_CALL(nvml, err, list->function, (void *, void *, unsigned *, uint64_t),
		      nvml->device, list->items, &list->count, since_us) == 0)
		return 0;
	list->count = 0;
	return nvml->code == NVML_NOT_FOUND ? 0 : -1;
}

static int fill_list(struct nvml *nvml, struct nvml_list *list, struct error *err)
{
	for (unsigned capacity = FIRST_CAPACITY; capacity <= MAX_NVML_PROCESSES; capacity *= 2) {
		free(list->items);
		list->items = calloc(capacity, list->item_size);
		if (!list->items)
			return fail_memory(err);
		list->count = capacity;
		const int result = list->fetch(nvml, list, err);
		if (result < 0 ? nvml->code != NVML_TOO_SMALL : list->count <= capacity)
			return result;
	}
	return fail(err, E2BIG, "NVML lists more than %d processes", MAX_NVML_PROCESSES);
}

/* A process may be in both lists with the same memory, or in one list once per compute instance. */
static int add_process(struct client_rows *rows, const struct nvml_process *process,
		       const char *kind, struct error *err)
{
	const uint64_t instance =
		process->gpu_instance == UINT_MAX ? CLIENT_UNKNOWN : process->gpu_instance;

	for (size_t i = 0; i < rows->count; i++) {
		struct client_row *row = &rows->rows[i];

		if (row->pid != (pid_t)process->pid || row->gpu_instance != instance)
			continue;
		if (strcmp(row->engine, kind) != 0)
			snprintf(row->engine, sizeof(row->engine), "compute+graphics");
		else if (__builtin_add_overflow(row->memory, process->bytes, &row->memory))
			row->memory = CLIENT_UNKNOWN;
		row->vram = row->memory;
		return 0;
	}

	struct client_row *row = client_rows_add(rows, (pid_t)(process->pid & INT_MAX), err);
	if (!row)
		return -1;
	snprintf(row->engine, sizeof(row->engine), "%s", kind);
	row->memory = row->vram = process->bytes;
	row->gpu_instance = instance;
	return 0;
}

static int add_processes(struct nvml *nvml, const char *function, const char *kind,
			 struct client_rows *rows, struct error *err)
{
	struct nvml_list list = { fetch_processes, function,
				  .item_size = sizeof(struct nvml_process) };
	int result = fill_list(nvml, &list, err);

	for (size_t i = 0; result == 0 && i < list.count; i++)
		result = add_process(rows, (const struct nvml_process *)list.items + i, kind, err);
	free(list.items);
	return result;
}

/* NVML has samples only for processes whose load is not 0. */
static struct nvml_load latest_load(const struct nvml_list *list, pid_t pid)
{
	const struct nvml_load *loads = list->items;
	struct nvml_load latest = { 0 };

	for (size_t i = 0; i < list->count; i++)
		if (loads[i].pid == (unsigned)pid && loads[i].time_us >= latest.time_us)
			latest = loads[i];
	return latest;
}

static int add_video_row(struct client_rows *rows, size_t process, const char *engine,
			 unsigned load, struct error *err)
{
	if (!load)
		return 0;
	struct client_row *row = client_rows_add(rows, 0, err);
	if (!row)
		return -1;
	*row = rows->rows[process];
	snprintf(row->engine, sizeof(row->engine), "%s", engine);
	row->load = load;
	return 0;
}

/* Under MIG, NVML has no loads. Their absence is shown, and hides no process. */
static int add_loads(struct nvml *nvml, struct client_rows *rows, struct error *err)
{
	struct nvml_list list = { fetch_loads, "nvmlDeviceGetProcessUtilization",
				  .item_size = sizeof(struct nvml_load) };
	const size_t processes = fill_list(nvml, &list, err) == 0 ? rows->count : 0;
	int result = !processes && (nvml->broken || is_shortage(err->code)) ? -1 : 0;

	for (size_t i = 0; result == 0 && i < processes; i++) {
		const struct nvml_load load = latest_load(&list, rows->rows[i].pid);

		rows->rows[i].load = load.sm;
		if (add_video_row(rows, i, "encoder", load.encoder, err) < 0 ||
		    add_video_row(rows, i, "decoder", load.decoder, err) < 0)
			result = -1;
	}
	free(list.items);
	return result;
}

static int add_rows(struct nvml *nvml, struct client_rows *rows, struct error *err)
{
	if (add_processes(nvml, "nvmlDeviceGetComputeRunningProcesses_v2", "compute", rows, err) <
	    0)
		return -1;
	/* A compute-only card has no list of graphics processes. */
	if (add_processes(nvml, "nvmlDeviceGetGraphicsRunningProcesses_v2", "graphics", rows, err) <
		    0 &&
	    err->code != EOPNOTSUPP)
		return -1;
	return rows->count ? add_loads(nvml, rows, err) : 0;
}

int client_scan_nvml(struct card *card, struct client_rows *rows, struct error *err)
{
	struct nvml *nvml = &card->scan.nvml;

	if (nvml_acquire(nvml, err) < 0)
		return -1;
	const int result = add_rows(nvml, rows, err);
	nvml_release(nvml);
	return result;
}
