/* Makes one row for each client and engine of what census_drm.c or census_nvml.c finds. */

#include "gpu/card/client_scan.h"

#include "gpu/card/card.h"
#include "pmc/base/array.h"
#include "pmc/base/procfs.h"
#include "pmc/base/sysfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct clients_request {
	struct client_scan *scan;
	struct caller caller;
	struct client_rows rows;
};

void client_scan_init(struct client_scan *scan, const struct card *card)
{
	*scan = (struct client_scan){ .card = card };
	workqueue_init(&scan->queue);
}

bool client_scan_finish(struct client_scan *scan)
{
	if (!workqueue_finish(&scan->queue))
		return false;
	nvml_unload(&scan->nvml);
	free(scan->last.rows);
	return true;
}

struct client_row *client_rows_add(struct client_rows *rows, pid_t pid, struct error *err)
{
	struct client_row *grown = array_grow(rows->rows, rows->count, sizeof(*grown));

	if (!grown) {
		(void)fail_memory(err);
		return NULL;
	}
	rows->rows = grown;
	grown[rows->count] = (struct client_row){ .pid = pid,
						  .client = CLIENT_UNKNOWN,
						  .busy_ns = CLIENT_UNKNOWN,
						  .capacity = CLIENT_UNKNOWN,
						  .memory = CLIENT_UNKNOWN };
	return &grown[rows->count++];
}

/* NVML has no client numbers: there, a process is a client. */
static int compare_clients(const struct client_row *a, const struct client_row *b)
{
	if (a->client != b->client)
		return a->client < b->client ? -1 : 1;
	return a->client == CLIENT_UNKNOWN ? a->pid - b->pid : 0;
}

static int compare_engines(const void *left, const void *right)
{
	const struct client_row *a = left, *b = right;
	const int order = compare_clients(a, b);

	return order ? order : strcmp(a->engine, b->engine);
}

static int compare_holders(const void *left, const void *right)
{
	const struct client_row *a = left, *b = right;
	const int order = compare_engines(a, b);

	return order ? order : a->pid - b->pid;
}

static int may_see(const struct caller *caller, pid_t pid, struct error *err)
{
	errno = 0;
	if (!caller || caller->privileged || thread_belongs_to(pid, caller->uid, caller->gid))
		return 1;
	return is_shortage(errno) ? fail_shortage(err, errno) : 0;
}

/* Keeps each client's rows once, under the lowest pid that the caller, if any, may see. */
static int deduplicate(struct client_rows *rows, const struct caller *caller, struct error *err)
{
	size_t kept = 0;

	for (size_t i = 0; i < rows->count; i++) {
		const struct client_row *row = &rows->rows[i];
		struct client_row *first = kept ? &rows->rows[kept - 1] : NULL;

		/* Each holder is asked at another moment. */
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

/* Drivers may let a time step back for a while, and ask readers to keep the larger. */
static int keep_monotonic(struct client_scan *scan, struct client_rows *rows, struct error *err)
{
	struct client_rows *last = &scan->last;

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
	struct client_scan *scan = request->scan;
	struct client_rows *rows = &request->rows;
	const struct card *card = scan->card;
	const bool is_nvidia = card_driver_is(card, "nvidia");
	const enum card_state state = card_state(card, err);

	/* Other drivers answer from their own books. */
	if (state == CARD_GONE ||
	    (state == CARD_ASLEEP && (is_nvidia || card_driver_is(card, "xe"))))
		return -1;
	if (card->options.oa_replay)
		return 0;
	if ((is_nvidia ? client_scan_nvml : client_scan_drm)(scan, rows, err) < 0)
		return -1;
	if (rows->count == 0) {
		scan->last.count = 0;
		return 0;
	}
	qsort(rows->rows, rows->count, sizeof(*rows->rows), compare_holders);
	if (keep_monotonic(scan, rows, err) < 0 || deduplicate(rows, &request->caller, err) < 0)
		return -1;
	return read_comms(rows, err);
}

static void discard_rows(void *job)
{
	struct clients_request *request = job;

	free(request->rows.rows);
}

int gpu_clients(struct source *source, const struct caller *caller, struct client_rows *rows,
		struct error *err)
{
	struct client_scan *scan = &CONTAINER_OF(source, struct card, source)->scan;
	struct clients_request request = { .scan = scan, .caller = *caller };

	if (workqueue_run(&scan->queue, scan_clients, discard_rows, &request, sizeof(request),
			  err) < 0) {
		discard_rows(&request);
		return -1;
	}
	*rows = request.rows;
	return 0;
}
