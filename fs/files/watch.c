#include "fs/files/files.h"
#include "fs/files/slot_table.h"

#include <stdlib.h>

struct watch {
	struct bank *bank;
	uint64_t opened_ns;
	uint64_t beat_ns; /* when the last block was due; counting from there keeps out drift */
	bool has_header;
	struct tallies earlier;
};

static void *watch_open(const struct view *view, struct error *err)
{
	struct watch *watch = allocate(sizeof(*watch), err);

	if (!watch)
		return NULL;
	watch->bank = view->bank;
	watch->opened_ns = watch->beat_ns = clock_now_ns();
	if (bank_tally(view->bank, &watch->earlier, err) == 0)
		return watch;
	free(watch);
	return NULL;
}

static const struct tally *find_slot(const struct tallies *tallies, unsigned slot)
{
	for (size_t i = 0; i < tallies->count; i++)
		if (tallies->rows[i].slot == slot)
			return &tallies->rows[i];
	return NULL;
}

static int watch_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct watch *watch = state;
	const uint64_t interval = bank_options(watch->bank).interval_ns;
	const uint64_t now = clock_now_ns();
	struct row_extras extras = { .columns = COLUMN_TIME, .time_ns = now - watch->opened_ns };
	struct tallies tallies;

	if (!watch->has_header)
		table_header(out, COLUMN_TIME);
	watch->has_header = true;
	if (now - watch->beat_ns >= interval) {
		if (bank_tally(watch->bank, &tallies, err) < 0)
			return -1;
		for (size_t i = 0; i < tallies.count; i++) {
			extras.earlier = find_slot(&watch->earlier, tallies.rows[i].slot);
			table_row(out, watch->bank, &tallies.rows[i], &extras);
		}
		tallies_free(&watch->earlier);
		watch->earlier = tallies;
		/* A slow reader skips beats, and its next delta covers them. */
		watch->beat_ns = now - (now - watch->beat_ns) % interval;
	}
	*again_ns = watch->beat_ns + interval;
	return 0;
}

static void watch_close(void *state)
{
	struct watch *watch = state;

	tallies_free(&watch->earlier);
	free(watch);
}

static const struct stream_type watch_stream = { watch_open, watch_pull, watch_close };

const struct file_type watch_file = { .name = "watch",
				      .class = FILE_COUNTS,
				      .stream = &watch_stream };
