/* Sorts, deduplicates and filters the rows from client_scan_drm.c or client_scan_nvml.c. */

#include "gpu/card/card.h"
#include "pmc/base/array.h"
#include "pmc/base/procfs.h"
#include "pmc/base/sysfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct clients_request {
	struct card *card;
	struct caller caller;
	struct client_rows rows;
};

static int compare_engines(const void *left, const void *right)
{
	const struct client_row *a = left, *b = right;

	if (a->client != b->client)
		return a->client < b->client ? -1 : 1;
	/* NVML has no client ids, so there the pid identifies the client. */
	if (a->client == CLIENT_UNKNOWN && a->pid != b->pid)
		return a->pid - b->pid;
	return COMPARE(a->gpu_instance, b->gpu_instance) ?: strcmp(a->engine, b->engine);
}

/* A seat manager opens the card for a compositor. logind also stores the descriptor in PID 1. */
static int custody_rank(const struct client_row *row)
{
	static const char *const managers[] = { "systemd-logind", "elogind", "elogind-daemon",
						"seatd" };

	for (size_t i = 0; i < ARRAY_LEN(managers); i++)
		if (strcmp(row->comm, managers[i]) == 0)
			return 1;
	return row->pid == 1 ? 2 : 0;
}

static int compare_holders(const void *left, const void *right)
{
	const struct client_row *a = left, *b = right;
	const int order = compare_engines(a, b);

	if (order)
		return order;
	const int custody = custody_rank(a) - custody_rank(b);
	return custody ? custody : a->pid - b->pid;
}

static int may_see(const struct caller *caller, pid_t pid, struct error *err)
{
	errno = 0;
	if (!caller || caller->privileged || thread_belongs_to(pid, caller->uid, caller->gid))
		return 1;
	return is_shortage(errno) ? fail_shortage(err, errno) : 0;
}

/* Keeps one row per client and engine, with the first holder that `caller` (NULL: root) may see. */
static int deduplicate(struct client_rows *rows, const struct caller *caller, struct error *err)
{
	size_t kept = 0;

	for (size_t i = 0; i < rows->count; i++) {
		const struct client_row *row = &rows->rows[i];
		struct client_row *first = kept ? &rows->rows[kept - 1] : NULL;

		/* Each descriptor's fdinfo was read at a different time. */
		if (first && compare_engines(first, row) == 0) {
			first->busy_ns = MAX(first->busy_ns, row->busy_ns);
			continue;
		}
		const int visible = may_see(caller, row->pid, err);
		if (visible < 0)
			return -1;
		if (visible)
			rows->rows[kept++] = *row;
	}
	rows->count = kept;
	return 0;
}

/*
 * drm-usage-stats.rst lets drm-engine-* fall briefly, and tells readers to keep the larger value.
 */
static int keep_monotonic(struct client_rows *last, struct client_rows *rows, struct error *err)
{
	for (size_t i = 0; i < rows->count && last->count; i++) {
		struct client_row *row = &rows->rows[i];
		const struct client_row *before =
			bsearch(row, last->rows, last->count, sizeof(*row), compare_engines);

		if (before && before->busy_ns != CLIENT_UNKNOWN && before->busy_ns > row->busy_ns)
			row->busy_ns = before->busy_ns;
	}

	struct client_row *copy = reallocarray(last->rows, rows->count, sizeof(*copy));
	if (!copy)
		return fail_memory(err);
	*last = (struct client_rows){ memcpy(copy, rows->rows, rows->count * sizeof(*copy)),
				      rows->count };
	return deduplicate(last, NULL, err);
}

static int read_comms(struct client_rows *rows, struct error *err)
{
	for (size_t i = 0; i < rows->count; i++) {
		struct client_row *row = &rows->rows[i];

		if (sysfs_read(row->comm, sizeof(row->comm), "/proc/%d/comm", row->pid) == 0)
			continue;
		if (is_shortage(errno))
			return fail_shortage(err, errno);
		row->comm[0] = '\0';
	}
	return 0;
}

static int scan_clients(void *job, struct error *err)
{
	struct clients_request *request = job;
	struct client_rows *rows = &request->rows;
	struct card *card = request->card;
	const bool is_nvidia = card_driver_is(card, "nvidia");
	const enum card_state state = card_state(card, err);

	/* NVML and xe's fdinfo would wake the card. Other drivers only report software counters. */
	if (state == CARD_GONE ||
	    (state == CARD_ASLEEP && (is_nvidia || card_driver_is(card, "xe"))))
		return -1;
	if (card->options.oa_replay)
		return 0;
	if ((is_nvidia ? client_scan_nvml : client_scan_drm)(card, rows, err) < 0)
		return -1;
	if (rows->count == 0) {
		card->scan.last.count = 0;
		return 0;
	}
	if (read_comms(rows, err) < 0)
		return -1;
	qsort(rows->rows, rows->count, sizeof(*rows->rows), compare_holders);
	if (keep_monotonic(&card->scan.last, rows, err) < 0)
		return -1;
	return deduplicate(rows, &request->caller, err);
}

static void discard_rows(void *job)
{
	free(((struct clients_request *)job)->rows.rows);
}

int gpu_clients(struct source *source, const struct caller *caller, struct client_rows *rows,
		struct error *err)
{
	struct card *card = CONTAINER_OF(source, struct card, source);
	struct clients_request request = { .card = card, .caller = *caller };

	if (workqueue_run(&card->scan.queue, scan_clients, discard_rows, &request, sizeof(request),
			  err) < 0) {
		discard_rows(&request);
		return -1;
	}
	*rows = request.rows;
	return 0;
}
