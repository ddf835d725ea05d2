/* Finds an NVIDIA card's processes. NVML reports their memory, but no busy time. */

#include "gpu/card/card.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIRST_CAPACITY = 64
};

struct nvml_process {
	unsigned pid;
	uint64_t bytes; /* CLIENT_UNKNOWN if NVML cannot tell */
	unsigned gpu_instance, compute_instance;
};

/* Returns the number of processes. The caller frees `*processes`, even on failure. */
static int list_processes(const struct nvml *nvml, const char *function,
			  struct nvml_process **processes, struct error *err)
{
	for (unsigned capacity = FIRST_CAPACITY; capacity <= MAX_NVML_PROCESSES; capacity *= 4) {
		unsigned count = capacity;

		free(*processes);
		*processes = calloc(capacity, sizeof(**processes));
		if (!*processes)
			return fail_memory(err);
		if (NVML_CALL(nvml, err, function, (void *, unsigned *, void *), nvml->device,
			      &count, *processes) == 0)
			return (int)(count < capacity ? count : capacity);
		if (err->code != ENOBUFS)
			return -1;
	}
	return fail(err, E2BIG, "NVML lists more than %d processes", MAX_NVML_PROCESSES);
}

/* A process may be in both lists with the same memory, or in one list once per MIG instance. */
static int add_process(struct client_rows *rows, const struct nvml_process *process,
		       const char *kind, struct error *err)
{
	for (size_t i = 0; i < rows->count; i++) {
		struct client_row *row = &rows->rows[i];

		if (row->pid != (pid_t)process->pid)
			continue;
		if (strcmp(row->engine, kind) != 0)
			snprintf(row->engine, sizeof(row->engine), "compute+graphics");
		else if (__builtin_add_overflow(row->memory, process->bytes, &row->memory))
			row->memory = CLIENT_UNKNOWN;
		return 0;
	}

	struct client_row *row = client_rows_add(rows, (pid_t)(process->pid & INT_MAX), err);
	if (!row)
		return -1;
	snprintf(row->engine, sizeof(row->engine), "%s", kind);
	row->memory = process->bytes;
	return 0;
}

static int add_processes(const struct nvml *nvml, const char *function, const char *kind,
			 struct client_rows *rows, struct error *err)
{
	struct nvml_process *processes = NULL;
	const int count = list_processes(nvml, function, &processes, err);
	int result = count < 0 ? -1 : 0;

	for (int i = 0; i < count && result == 0; i++)
		result = add_process(rows, &processes[i], kind, err);
	free(processes);
	return result;
}

int client_scan_nvml(struct card *card, struct client_rows *rows, struct error *err)
{
	struct nvml *nvml = &card->scan.nvml;

	if (nvml_acquire(nvml, &card->options, card->identity.slot, err) < 0)
		return -1;
	int result = add_processes(nvml, "nvmlDeviceGetComputeRunningProcesses_v3", "compute", rows,
				   err);
	/* A compute-only card has no list of graphics processes. */
	if (result == 0 &&
	    add_processes(nvml, "nvmlDeviceGetGraphicsRunningProcesses_v3", "graphics", rows, err) <
		    0 &&
	    err->code != EOPNOTSUPP)
		result = -1;
	nvml_release(nvml);
	return result;
}
