/* `wait`: blocks until an alarm is reached. One alarm_timer polls for all the bank's readers. */

#include "fs/files/files.h"
#include "fs/files/slot_table.h"

static void *wait_open(const struct view *view, struct error *err)
{
	(void)err;
	view->dir->alarm_waiters++;
	return view->dir;
}

static int wait_pull(void *state, struct text *out, uint64_t *again_ns, struct error *err)
{
	struct dir *dir = state;
	struct slot_table table = slot_table_for(out, FORMAT_TEXT, COLUMNS_USUAL);
	struct tallies reached;

	if (bank_tally_alarms(dir->bank, &reached, again_ns, err) < 0)
		return -1;
	const bool any = reached.count > 0;
	if (any) {
		slot_table_header(&table);
		slot_table_rows(&table, &reached);
	} else {
		timer_arm(&dir->alarm_timer, *again_ns);
	}
	*again_ns = NEVER;
	tallies_free(&reached);
	return any;
}

static void wait_close(void *state)
{
	struct dir *dir = state;

	dir->alarm_waiters--;
}

/* A reader has no position. */
static void wait_transfer(struct state_io *io, void *state)
{
	(void)io;
	(void)state;
}

static const struct stream_type wait_stream = { wait_open, wait_pull, wait_close, wait_transfer };

const struct file_type wait_file = { .name = "wait", .class = FILE_COUNTS, .stream = &wait_stream };
