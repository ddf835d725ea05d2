/* `trace`: a row for each sample and each loss, from the oldest kept until sampling stops. */

#include "fs/sample/samples.h"
#include "pmc/base/clock.h"
#include "pmc/sample/recorder.h"

#include <inttypes.h>
#include <stdlib.h>

#define PACE_NS (100 * NS_PER_MS)

enum {
	BATCH_BYTES = 64 << 10
};

struct trace {
	const struct view *view;
	struct name_pool names;
	struct samples samples;
	bool has_header;
	uint64_t resume_ns;  /* after catching up */
	uint64_t refresh_ns; /* when JIT maps may be read again */
};

static void *trace_open(const struct view *view, struct error *err)
{
	struct trace *trace = allocate(sizeof(*trace), err);

	if (!trace)
		return NULL;
	trace->view = view;
	samples_init(&trace->samples, view, &trace->names);
	return trace;
}

static void trace_close(void *state)
{
	struct trace *trace = state;

	samples_free(&trace->samples);
	name_pool_free(&trace->names);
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

static int add_row(struct trace *trace, const struct entry *entry, struct text *out,
		   struct error *err)
{
	const unsigned slot = entry->lane->origin.slot;

	text_printf(out, "%" PRIu64 ".%09" PRIu64 " %d ", entry->time_ns / NS_PER_S,
		    entry->time_ns % NS_PER_S, entry->lane->cpu);
	if (entry->lost) {
		text_printf(out, "- - ctr%02u - - lost %" PRIu64 "\n", slot, entry->lost);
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
	text_add_printable(out, name);
	text_add(out, "\n");
	return 0;
}

/* Returns 1 if there may be more. */
static int add_batch(struct trace *trace, uint64_t until_ns, struct text *out, struct error *err)
{
	const size_t full = out->length + BATCH_BYTES;
	struct entry entry;
	int result = 1;

	while (out->length < full && !out->failed &&
	       (result = reader_next(&trace->samples.reader, until_ns, &entry, err)) > 0)
		if (add_row(trace, &entry, out, err) < 0)
			return -1;
	return out->failed ? fail_memory(err) : result;
}

static int trace_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct trace *trace = state;
	struct recording *recording = &trace->samples.recording;
	const uint64_t now_ns = clock_now_ns();
	const bool live = is_live(trace->view->bank);

	*again_ns = trace->resume_ns;
	if (live && now_ns < trace->resume_ns)
		return 0;
	if (!trace->has_header)
		text_add(out, "time cpu pid tid slot address comm symbol\n");
	trace->has_header = true;
	if (live && now_ns >= trace->refresh_ns) {
		symbols_refresh(&trace->samples.symbols);
		trace->refresh_ns = now_ns + NS_PER_S;
	}

	int more = samples_load(&trace->samples, trace->view, err);
	if (more == 0)
		more = add_batch(trace, live ? recording->settled_ns : NEVER, out, err);
	/* A reader that stalls must not keep samples from being freed. */
	recording_free(recording);
	*again_ns = trace->resume_ns = more ? now_ns : now_ns + PACE_NS;
	return more < 0 ? -1 : !more && !live;
}

static const struct stream_type trace_stream = { trace_open, trace_pull, trace_close };
const struct file_type trace_file = { "trace", FILE_PRIVATE, .stream = &trace_stream };
