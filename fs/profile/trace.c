/* `trace`: a row for each sample and each loss, from the oldest kept until sampling stops. */

#include "fs/profile/samples.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/timer.h"
#include "pmc/sample/recorder.h"

#include <inttypes.h>
#include <pthread.h>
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

	pthread_mutex_t lock; /* for the rest, between a pull and the timer */
	struct name_pool names;
	struct samples samples;
	bool has_header;
	uint64_t resume_ns;  /* after catching up */
	uint64_t refresh_ns; /* when JIT maps may be read again */
	uint64_t idle_ns;
};

static pthread_mutex_t traces_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, trace) traces;

/* Symbols, names and the history are a cache, which the next pull can fill again. */
static void drop_cache(struct trace *trace)
{
	symbols_free(&trace->samples.symbols);
	reader_release(&trace->samples.reader);
	name_pool_free(&trace->names);
	pthread_mutex_lock(&traces_lock);
	trace->cached_bytes = 0;
	pthread_mutex_unlock(&traces_lock);
}

/* A trace keeps its cache unless its user's other traces hold one reader's worth of symbols. */
static bool keep_cache(struct trace *trace)
{
	const struct caller *caller = &trace->view->caller;
	const uint64_t bytes = symbols_bytes(&trace->samples.symbols) + trace->names.bytes +
			       replay_bytes(trace->samples.reader.replay);
	const struct trace *other;
	uint64_t others = 0;

	pthread_mutex_lock(&traces_lock);
	LIST_FOREACH(other, &traces, link)
		if (other != trace && other->view->caller.uid == caller->uid)
			others += other->cached_bytes;
	const bool kept = others < symbols_limit(caller);
	trace->cached_bytes = kept ? bytes : 0;
	pthread_mutex_unlock(&traces_lock);
	return kept;
}

/* A reader that stalls must not keep a history, with its open files, from being freed. */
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
	pthread_mutex_lock(&traces_lock);
	LIST_INSERT_HEAD(&traces, trace, link);
	pthread_mutex_unlock(&traces_lock);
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

static uint64_t find_pause(struct bank *bank)
{
	struct recorder *recorder = bank_recorder(bank);
	const uint64_t pause = recorder_pause(recorder);

	recorder_unref(recorder);
	return pause;
}

/* A line can stop a slot and start it again. Taking the bank's lock once more waits that out. */
static bool is_live(struct bank *bank)
{
	const uint64_t pause = find_pause(bank);

	return !pause || find_pause(bank) != pause;
}

static int add_row(struct trace *trace, const struct reader_entry *entry, struct text *out,
		   struct error *err)
{
	const unsigned slot = entry->log->source.slot;

	text_printf(out, "%" PRIu64 ".%09" PRIu64 " %d ", entry->time_ns / NS_PER_S,
		    entry->time_ns % NS_PER_S, entry->log->cpu);
	if (entry->lost) {
		text_printf(out, "- - ctr%02u - - - lost %" PRIu64 "\n", slot, entry->lost);
		return 0;
	}

	const struct frame frame = reader_frame(&trace->samples.reader, entry, 0);
	const char *name = symbols_name(&trace->samples.symbols, &frame, err);
	if (!name)
		return -1;
	text_printf(out, "%d %d ctr%02u ", entry->sample->pid, entry->sample->tid, slot);
	if (frame.kind == FRAME_USER || trace->view->caller.privileged)
		text_printf(out, "0x%" PRIx64 " ", frame.address);
	else
		text_add(out, "- ");
	text_add_field(out, entry->comm, ' ');
	text_add(out, " ");
	text_add_decimal(out, entry->sample->period);
	text_add(out, " ");
	text_add_printable(out, name);
	text_add(out, "\n");
	return 0;
}

/* Returns 1 if there may be more. */
static int add_batch(struct trace *trace, uint64_t until_ns, struct text *out, struct error *err)
{
	const size_t full = out->length + BATCH_BYTES;
	struct reader_entry entry;
	int result = 1;

	while (out->length < full && !out->failed &&
	       (result = reader_next(&trace->samples.reader, until_ns, &entry, err)) > 0)
		if (add_row(trace, &entry, out, err) < 0)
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
	/* A reader that stalls must not keep samples from being freed. */
	recording_free(&samples->recording);
	if (more < 0 || !keep_cache(trace))
		drop_cache(trace);
	return more;
}

static int trace_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct trace *trace = state;
	const uint64_t now_ns = clock_now_ns();
	const bool live = is_live(trace->view->bank);

	*again_ns = trace->resume_ns;
	if (live && now_ns < trace->resume_ns)
		return 0;
	if (!trace->has_header)
		text_add(out, "time cpu pid tid slot address comm period symbol\n");
	trace->has_header = true;

	pthread_mutex_lock(&trace->lock);
	const int more = add_rows(trace, live, out, err);
	const uint64_t idle_ns = trace->idle_ns = clock_now_ns() + IDLE_NS;
	pthread_mutex_unlock(&trace->lock);
	timer_arm(&trace->idle_timer, idle_ns);
	*again_ns = trace->resume_ns = more ? now_ns : now_ns + PACE_NS;
	return more < 0 ? -1 : !more && !live;
}

static const struct stream_type trace_stream = { trace_open, trace_pull, trace_close };
const struct file_type trace_file = { "trace", FILE_PRIVATE, .stream = &trace_stream };
