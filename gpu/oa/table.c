#include "gpu/oa/table.h"

#include "gpu/oa/stream.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <stdlib.h>

struct oa_table {
	struct oa_subscriber subscriber;
	struct oa_unit *unit;
	struct oa_program *program;
	size_t columns[OA_MAX_METRICS], width;
	struct oa_number values[OA_MAX_METRICS];
	uint64_t elapsed_ticks;
	struct oa_span open;
	bool has_open;
	size_t first, count;
	/* A ring, whose pages are touched only if needed. */
	struct oa_span waiting[OA_MAX_WAITING_ROWS];
	struct oa_recording_reader reader;
};

/* When the ring is full, its last row becomes a gap that covers all further spans. */
static void enqueue(struct oa_table *table, const struct oa_span *span)
{
	if (table->count < OA_MAX_WAITING_ROWS) {
		table->waiting[(table->first + table->count++) % OA_MAX_WAITING_ROWS] = *span;
		return;
	}
	struct oa_span *last =
		&table->waiting[(table->first + table->count - 1) % OA_MAX_WAITING_ROWS];
	last->lost += (unsigned)!last->gap + !span->gap + span->lost;
	last->sums[OA_TIME] += span->sums[OA_TIME];
	last->gap = true;
}

static void end_row(struct oa_table *table)
{
	if (!table->has_open)
		return;
	enqueue(table, &table->open);
	table->open = (struct oa_span){ 0 };
	table->has_open = false;
}

static void consume(struct oa_subscriber *subscriber, const struct oa_span *delta)
{
	struct oa_table *table = CONTAINER_OF(subscriber, struct oa_table, subscriber);

	if (delta->gap) {
		end_row(table);
		enqueue(table, delta);
		return;
	}
	oa_span_extend(&table->open, delta);
	table->has_open = true;
	if (delta->context_ends ||
	    (!table->unit->recording && oa_unit_interval_elapsed(table->unit, &table->open)))
		end_row(table);
}

static int attach(struct oa_table *table, struct error *err)
{
	struct oa_unit *unit = table->unit;

	table->program = oa_unit_program(unit, err);
	if (!table->program)
		return -1;
	for (size_t i = 0; i < table->program->set->metric_count; i++)
		if (table->program->metrics[i].available)
			table->columns[table->width++] = i;
	table->subscriber =
		(struct oa_subscriber){ .set = table->program->set, .consume = consume };
	table->reader.recording = unit->recording;
	return unit->recording ? 0 : oa_stream_subscribe(unit, &table->subscriber, err);
}

struct oa_table *oa_table_open(struct oa_unit *unit, struct error *err)
{
	struct oa_table *table = allocate(sizeof(*table), err);

	if (!table)
		return NULL;
	table->unit = unit;
	pthread_mutex_lock(&unit->lock);
	const int result = attach(table, err);
	pthread_mutex_unlock(&unit->lock);
	if (result == 0)
		return table;
	oa_program_free(table->program);
	free(table);
	return NULL;
}

void oa_table_close(struct oa_table *table)
{
	if (!table->unit->recording) {
		GUARD(&table->unit->lock);
		oa_stream_unsubscribe(table->unit, &table->subscriber);
	}
	oa_program_free(table->program);
	free(table);
}

size_t oa_table_width(const struct oa_table *table)
{
	return table->width;
}

const char *oa_table_column(const struct oa_table *table, size_t column)
{
	return table->program->set->metrics[table->columns[column]].name;
}

/* Pops the oldest row, or returns `otherwise` if there is none. */
static enum oa_progress dequeue(struct oa_table *table, struct oa_span *span,
				enum oa_progress otherwise)
{
	if (!table->count)
		return otherwise;
	*span = table->waiting[table->first];
	table->first = --table->count ? (table->first + 1) % OA_MAX_WAITING_ROWS : 0;
	return OA_ROW;
}

static enum oa_progress next_recorded(struct oa_table *table, struct oa_span *span,
				      struct error *err)
{
	int more = 1;

	while (!table->count && (more = oa_recording_next(&table->reader, span, err)) > 0)
		consume(&table->subscriber, span);
	if (more == 0)
		end_row(table);
	return dequeue(table, span, more < 0 ? OA_FAILED : OA_ENDED);
}

static enum oa_progress next_live(struct oa_table *table, struct oa_span *span, uint64_t *again_ns,
				  struct error *err)
{
	struct oa_unit *unit = table->unit;
	enum oa_progress progress = OA_LATER;

	GUARD(&unit->lock);
	if (unit->stream.set != table->subscriber.set)
		progress = OA_ENDED;
	else if (!table->count && oa_stream_drain(unit, err) < 0)
		progress = OA_FAILED;
	if (progress != OA_LATER)
		end_row(table);
	progress = dequeue(table, span, progress);
	if (progress == OA_LATER)
		*again_ns = clock_now_ns() + oa_stream_poll_ns(unit);
	return progress;
}

/* Recordings use i915-perf-reader's arithmetic, except in spans where a counter wrapped fully. */
static void evaluate(struct oa_table *table, const struct oa_span *span)
{
	const bool wrapping =
		table->unit->recording && !oa_span_wraps(span, table->unit->device.chip);

	oa_program_run(table->program, span->sums, wrapping ? OA_WRAPPING : OA_EXACT,
		       table->values);
	for (size_t i = 0; i < table->width; i++)
		table->values[i] = table->values[table->columns[i]];
}

enum oa_progress oa_table_next(struct oa_table *table, struct oa_row *row, uint64_t *again_ns,
			       struct error *err)
{
	struct oa_span span;
	const enum oa_progress progress = table->unit->recording
						  ? next_recorded(table, &span, err)
						  : next_live(table, &span, again_ns, err);

	if (progress != OA_ROW)
		return progress;
	if (table->unit->recording)
		span.sums[OA_TIME] = oa_recording_ticks(table->unit->recording, span.sums[OA_TIME]);
	if (!span.gap)
		evaluate(table, &span);
	*row = (struct oa_row){ .time_ns = oa_device_ns(&table->unit->device, table->elapsed_ticks),
				.lost = span.lost,
				.context = span.context,
				.values = span.gap ? NULL : table->values };
	table->elapsed_ticks += span.sums[OA_TIME];
	return OA_ROW;
}
