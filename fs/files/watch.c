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
	struct tallies earlier;
};

static void *watch_open(const struct view *view, struct error *err)
{
	struct watch *watch = allocate(sizeof(*watch), err);

	if (!watch)
		return NULL;
	watch->bank = view->bank;
	watch->format = view->format;
	watch->opened_ns = watch->due_ns = clock_now_ns();
	if (bank_tally(view->bank, &watch->earlier, err) == 0)
		return watch;
	free(watch);
	return NULL;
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
		table.earlier = &watch->earlier;
		slot_table_rows(&table, &tallies);
		tallies_free(&watch->earlier);
		watch->earlier = tallies;
		/* A slow reader skips blocks, and its next delta covers them. */
		watch->due_ns = now - (now - watch->due_ns) % interval;
	}
	*again_ns = watch->due_ns + interval;
	return 0;
}

static void watch_close(void *state)
{
	struct watch *watch = state;

	tallies_free(&watch->earlier);
	free(watch);
}

static const struct stream_type watch_stream = { watch_open, watch_pull, watch_close };

const struct file_type watch_file = { "watch", FILE_COUNTS, .stream = &watch_stream };
