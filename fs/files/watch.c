/* `watch`: a block of rows each interval. */

#include "fs/files/files.h"
#include "fs/files/slot_table.h"

#include <stdlib.h>

struct watch {
	struct bank *bank;
	enum table_format format;
	uint64_t opened_ns;
	uint64_t due_ns; /* of the last block; the next is timed from this, so that none drifts */
	bool has_header;
	struct count_marks since;
};

static void *watch_open(const struct view *view, struct error *err)
{
	struct watch *watch = allocate(sizeof(*watch), err);
	struct tallies tallies;

	if (!watch)
		return NULL;
	watch->bank = view->bank;
	watch->format = view->format;
	watch->opened_ns = watch->due_ns = clock_now_ns();
	if (bank_tally(view->bank, &tallies, err) < 0) {
		free(watch);
		return NULL;
	}
	tallies_mark(&tallies, &watch->since);
	tallies_free(&tallies);
	return watch;
}

static int watch_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct watch *watch = state;
	const uint64_t interval = bank_options(watch->bank).interval_ns;
	const uint64_t now = clock_now_ns();
	struct slot_table table = slot_table_for(out, watch->format, COLUMNS_WITH_TIME);
	struct tallies tallies;

	if (!watch->has_header)
		slot_table_header(&table);
	watch->has_header = true;
	if (now - watch->due_ns >= interval) {
		if (bank_tally(watch->bank, &tallies, err) < 0)
			return -1;
		table.time_ns = now - watch->opened_ns;
		table.since = &watch->since;
		const int result = slot_table_all_rows(&table, &tallies, err);
		tallies_mark(&tallies, &watch->since);
		tallies_free(&tallies);
		if (result < 0)
			return -1;
		/* A slow reader skips blocks, and its next delta covers them. */
		watch->due_ns = now - (now - watch->due_ns) % interval;
	}
	*again_ns = watch->due_ns + interval;
	return 0;
}

static void watch_transfer(struct state_io *io, void *state)
{
	struct watch *watch = state;

	STATE(io, watch->opened_ns, watch->due_ns, watch->has_header, watch->since.time_ns);
	for (struct count_mark *mark = watch->since.slots; mark < watch->since.slots + MAX_SLOTS;
	     mark++) {
		STATE(io, mark->known);
		if (mark->known)
			STATE(io, mark->count, mark->enabled_ns, mark->epoch);
	}
}

static const struct stream_type watch_stream = { watch_open, watch_pull, free, watch_transfer };

const struct file_type watch_file = { "watch", FILE_COUNTS, .stream = &watch_stream };
