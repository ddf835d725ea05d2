#include "gpu/oa/table.h"

#include "gpu/oa/feed.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdlib.h>

struct oa_table {
	struct oa_listener listener;
	struct oa_unit *unit;
	struct oa_program *program;
	struct oa_playback *playback; /* for a recording */
	size_t columns[OA_MAX_METRICS], width;
	struct oa_number values[OA_MAX_METRICS];
	uint64_t elapsed_ticks;
	struct oa_span open;
	bool has_open;
	size_t first, count;
	/* A ring, whose pages are touched only if needed. */
	struct oa_span waiting[OA_MAX_WAITING_ROWS];
};

/* When the ring is full, its last row becomes a gap that swallows the rest. */
static void enqueue(struct oa_table *table, const struct oa_span *span)
{
	struct oa_span *last;

	if (table->count < OA_MAX_WAITING_ROWS) {
		table->waiting[(table->first + table->count++) % OA_MAX_WAITING_ROWS] = *span;
		return;
	}
	last = &table->waiting[(table->first + table->count - 1) % OA_MAX_WAITING_ROWS];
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

static void take(struct oa_listener *listener, const struct oa_span *step)
{
	struct oa_table *table = CONTAINER_OF(listener, struct oa_table, listener);

	if (step->gap) {
		end_row(table);
		enqueue(table, step);
		return;
	}
	oa_span_extend(&table->open, step);
	table->has_open = true;
	if (step->context_ends || (!table->playback && oa_unit_is_due(table->unit, &table->open)))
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
	table->listener = (struct oa_listener){ .set = table->program->set, .take = take };
	if (!unit->recording)
		return oa_feed_join(unit, &table->listener, err);
	table->playback = calloc(1, sizeof(*table->playback));
	if (!table->playback)
		return fail_memory(err);
	table->playback->recording = unit->recording;
	return 0;
}

static void destroy(struct oa_table *table)
{
	oa_program_free(table->program);
	free(table->playback);
	free(table);
}

struct oa_table *oa_table_open(struct oa_unit *unit, struct error *err)
{
	struct oa_table *table = allocate(sizeof(*table), err);
	int result;

	if (!table)
		return NULL;
	table->unit = unit;
	pthread_mutex_lock(&unit->lock);
	result = attach(table, err);
	pthread_mutex_unlock(&unit->lock);
	if (result == 0)
		return table;
	destroy(table);
	return NULL;
}

void oa_table_close(struct oa_table *table)
{
	if (!table->playback) {
		pthread_mutex_lock(&table->unit->lock);
		oa_feed_leave(table->unit, &table->listener);
		pthread_mutex_unlock(&table->unit->lock);
	}
	destroy(table);
}

size_t oa_table_width(const struct oa_table *table)
{
	return table->width;
}

const char *oa_table_column(const struct oa_table *table, size_t column)
{
	return table->program->set->metrics[table->columns[column]].name;
}

/* Gives the oldest row, if there is one. */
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

	while (!table->count && (more = oa_playback_next(table->playback, span, err)) > 0)
		take(&table->listener, span);
	if (more == 0)
		end_row(table);
	return dequeue(table, span, more < 0 ? OA_FAILED : OA_ENDED);
}

static enum oa_progress next_live(struct oa_table *table, struct oa_span *span, uint64_t *again_ns,
				  struct error *err)
{
	struct oa_unit *unit = table->unit;
	enum oa_progress progress = OA_LATER;

	pthread_mutex_lock(&unit->lock);
	if (unit->feed.set != table->listener.set)
		progress = OA_ENDED;
	else if (!table->count && oa_feed_drain(unit, err) < 0)
		progress = OA_FAILED;
	if (progress != OA_LATER)
		end_row(table);
	progress = dequeue(table, span, progress);
	if (progress == OA_LATER)
		*again_ns = clock_now_ns() + oa_feed_pace_ns(unit);
	pthread_mutex_unlock(&unit->lock);
	return progress;
}

/* A recording gives what i915-perf-reader gives, for each span whose two ends tell that enough. */
static void evaluate(struct oa_table *table, const struct oa_span *span)
{
	const bool wrapping = table->playback && !oa_span_laps(span, table->unit->device.chip);

	oa_program_run(table->program, span->sums, wrapping ? OA_WRAPPING : OA_EXACT,
		       table->values);
	for (size_t i = 0; i < table->width; i++)
		table->values[i] = table->values[table->columns[i]];
}

enum oa_progress oa_table_next(struct oa_table *table, struct oa_row *row, uint64_t *again_ns,
			       struct error *err)
{
	struct oa_span span;
	const enum oa_progress progress = table->playback ? next_recorded(table, &span, err)
							  : next_live(table, &span, again_ns, err);

	if (progress != OA_ROW)
		return progress;
	if (table->playback)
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
