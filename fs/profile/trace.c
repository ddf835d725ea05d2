/* `trace`: a row for each sample and each loss, from the oldest kept until sampling stops. */

#include "fs/format/table.h"
#include "fs/profile/samples.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "pmc/base/timer.h"
#include "pmc/sample/recorder.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define PACE_NS (100 * NS_PER_MS)
#define IDLE_NS (2 * NS_PER_S)

enum {
	BATCH_BYTES = 64 << 10
};

struct trace {
	const struct view *view;
	struct timer idle_timer;
	LIST_ENTRY(trace) link;
	uint64_t cached_bytes; /* under traces_lock */

	pthread_mutex_t lock; /* guards the rest against the idle timer */
	struct name_pool names;
	struct samples samples;
	bool has_header;
	uint64_t resume_ns;  /* the next pull, once the reader has caught up */
	uint64_t refresh_ns; /* when JIT maps may be read again */
	uint64_t idle_ns;
	/* The time of the last row, and how many had it. An earlier daemon sent those to `skipped`.
	 */
	struct trace_position {
		uint64_t time_ns, rows;
	} sent, skipped;
};

static pthread_mutex_t traces_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, trace) traces;

/* Symbols, names and the history are a cache, which the next pull can fill again. */
static void drop_cache(struct trace *trace)
{
	symbols_free(&trace->samples.symbols);
	reader_release(&trace->samples.reader);
	name_pool_free(&trace->names);
	GUARD(&traces_lock);
	trace->cached_bytes = 0;
}

/* Whether to keep the cache: not if the user's other traces already hold symbols_limit bytes. */
static bool keep_cache(struct trace *trace)
{
	const struct caller *caller = &trace->view->caller;
	const uint64_t bytes = symbols_bytes(&trace->samples.symbols) + trace->names.bytes +
			       replay_bytes(trace->samples.reader.replay);
	const struct trace *other;
	uint64_t others = 0;

	GUARD(&traces_lock);
	LIST_FOREACH(other, &traces, link)
		if (other != trace && other->view->caller.uid == caller->uid)
			others += other->cached_bytes;
	const bool kept = others < symbols_limit(caller);
	trace->cached_bytes = kept ? bytes : 0;
	return kept;
}

/* Frees a stalled reader's cache, which holds the history and its open files. */
static void on_idle_timer(struct timer *timer)
{
	struct trace *trace = CONTAINER_OF(timer, struct trace, idle_timer);

	/* A pull in progress arms the timer again. */
	if (pthread_mutex_trylock(&trace->lock) != 0)
		return;
	if (clock_now_ns() < trace->idle_ns)
		timer_arm(timer, trace->idle_ns);
	else
		drop_cache(trace);
	pthread_mutex_unlock(&trace->lock);
}

static void *trace_open(const struct view *view, struct error *err)
{
	struct trace *trace = allocate(sizeof(*trace), err);

	if (!trace)
		return NULL;
	trace->view = view;
	trace->idle_timer.run = on_idle_timer;
	pthread_mutex_init(&trace->lock, NULL);
	samples_init(&trace->samples, view, &trace->names);
	GUARD(&traces_lock);
	LIST_INSERT_HEAD(&traces, trace, link);
	return trace;
}

static void trace_close(void *state)
{
	struct trace *trace = state;

	timer_cancel(&trace->idle_timer);
	pthread_mutex_lock(&traces_lock);
	LIST_REMOVE(trace, link);
	pthread_mutex_unlock(&traces_lock);
	samples_free(&trace->samples);
	name_pool_free(&trace->names);
	pthread_mutex_destroy(&trace->lock);
	free(trace);
}

/* A sample, or else a loss, which has no `sample`. */
struct trace_row {
	struct reader_entry entry;
	int cpu;
	unsigned slot;
	bool has_address;
	uint64_t address;
	const char *symbol;
};

/* The kernel gives -1 for a task that has been reaped. */
static void id_cell(struct table *table, const char *name, const pid_t *id)
{
	if (!table_number(table, name, 0, id) || !id)
		return;
	text_add(table->out, *id < 0 ? "-" : "");
	text_add_decimal(table->out, (uint64_t)labs(*id));
}

static void trace_columns(struct table *table, const void *data)
{
	const struct trace_row *row = data;
	const struct sample *sample = row->entry.sample;
	char slot[SLOT_NAME_SIZE];

	table_fixed(table, "time", 0, true, row->entry.time_ns, 9);
	table_integer(table, "cpu", 0, true, (uint64_t)row->cpu);
	id_cell(table, "pid", sample ? &(pid_t){ sample->pid } : NULL);
	id_cell(table, "tid", sample ? &(pid_t){ sample->tid } : NULL);
	table_string(table, "slot", 0, slot_name(row->slot, slot), BLANKS_KEPT);
	if (table_number(table, "address", 0, row->has_address))
		text_printf(table->out, "0x%" PRIx64, row->address);
	table_string(table, "comm", 0, sample ? row->entry.comm : NULL, BLANKS_ESCAPED);
	table_integer(table, "period", 0, sample, sample ? sample->period : 0);
	table_string(table, "symbol", 0, row->symbol, BLANKS_KEPT);
}

static int add_row(struct trace *trace, const struct reader_entry *entry, struct text *out,
		   struct error *err)
{
	struct trace_row row = { *entry, entry->log->cpu, .slot = entry->log->source.slot };
	char loss[sizeof("lost 18446744073709551615")];

	if (entry->lost) {
		snprintf(loss, sizeof(loss), "lost %" PRIu64, entry->lost);
		row.symbol = loss;
	} else {
		const struct frame frame = reader_frame(&trace->samples.reader, entry, 0);

		row.has_address = frame.kind == FRAME_USER || trace->view->caller.privileged;
		row.address = frame.address;
		if (!(row.symbol = symbols_name(&trace->samples.symbols, &frame, err)))
			return -1;
	}
	table_row(&(struct table){ trace_columns, .out = out }, &row);
	return 0;
}

/* Counts an entry, and returns whether an earlier daemon has sent it. */
static bool was_sent(struct trace *trace, const struct reader_entry *entry)
{
	struct trace_position *sent = &trace->sent;

	/* A sample that came late is sent out of order. */
	if (entry->time_ns < sent->time_ns || entry->time_ns < trace->skipped.time_ns)
		return entry->time_ns < trace->skipped.time_ns;
	sent->rows = entry->time_ns == sent->time_ns ? sent->rows + 1 : 1;
	sent->time_ns = entry->time_ns;
	return sent->time_ns == trace->skipped.time_ns && sent->rows <= trace->skipped.rows;
}

/* Returns 1 if there may be more. */
static int add_batch(struct trace *trace, uint64_t until_ns, struct text *out, struct error *err)
{
	const size_t full = out->length + BATCH_BYTES;
	struct reader_entry entry;
	int result = 1;

	while (out->length < full && !out->failed &&
	       (result = reader_next(&trace->samples.reader, until_ns, &entry, err)) > 0)
		if (!was_sent(trace, &entry) && add_row(trace, &entry, out, err) < 0)
			return -1;
	return out->failed ? fail_memory(err) : result;
}

/* Returns 1 if there may be more. */
static int add_rows(struct trace *trace, bool live, struct text *out, struct error *err)
{
	struct samples *samples = &trace->samples;
	const struct history *history = samples->symbols.history;

	if (live && clock_now_ns() >= trace->refresh_ns) {
		symbols_refresh(&samples->symbols);
		trace->refresh_ns = clock_now_ns() + NS_PER_S;
	}

	int more = samples_load(samples, trace->view, err);
	if (samples->symbols.history != history)
		name_pool_free(&trace->names);
	if (more == 0)
		more = add_batch(trace, live ? samples->recording.settled_ns : NEVER, out, err);
	/* A stalled reader must not keep a reset from freeing the samples. */
	recording_free(&samples->recording);
	if (more < 0 || !keep_cache(trace))
		drop_cache(trace);
	return more;
}

static int trace_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct trace *trace = state;
	const uint64_t now_ns = clock_now_ns();
	const bool live = samples_are_live(trace->view);

	*again_ns = trace->resume_ns;
	if (live && now_ns < trace->resume_ns)
		return 0;
	if (!trace->has_header)
		table_header(&(struct table){ trace_columns, .out = out },
			     &(struct trace_row){ 0 });
	trace->has_header = true;

	pthread_mutex_lock(&trace->lock);
	const int more = add_rows(trace, live, out, err);
	const uint64_t idle_ns = trace->idle_ns = clock_now_ns() + IDLE_NS;
	pthread_mutex_unlock(&trace->lock);
	timer_arm(&trace->idle_timer, idle_ns);
	*again_ns = trace->resume_ns = more ? now_ns : now_ns + PACE_NS;
	return more < 0 ? -1 : !more && !live;
}

static void trace_transfer(struct state_io *io, void *state)
{
	struct trace *trace = state;
	const bool is_skipping = trace->sent.time_ns == trace->skipped.time_ns &&
				 trace->sent.rows < trace->skipped.rows;
	struct trace_position *position =
		io->loading || is_skipping ? &trace->skipped : &trace->sent;

	STATE(io, trace->has_header, position->time_ns, position->rows);
	trace->sent.time_ns = position->time_ns;
}

static const struct stream_type trace_stream = { trace_open, trace_pull, trace_close,
						 trace_transfer };
const struct file_type trace_file = { "trace", FILE_PRIVATE, .stream = &trace_stream };
