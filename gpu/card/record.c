#include "gpu/card/record.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <sys/param.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t resumed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, counter_record) records;
static uint64_t last_id;
static bool is_paused;

static void transfer_progress(struct state_io *io, void *object)
{
	struct counter_progress *progress = object;
	struct reading *reading = &progress->reading;
	struct meter_memory *kept = &progress->kept;

	STATE(io, reading->count, reading->enabled_ns, reading->running_ns, progress->accounted_ns,
	      progress->running);
	STATE(io, progress->has_baseline, progress->baseline, progress->watched_ns, kept->fd_count);
	if (kept->fd_count > ARRAY_LEN(kept->fds))
		state_refuse(
			&(struct error){ EBADMSG, "a GPU's counter has too many descriptors" });
	for (unsigned i = 0; i < kept->fd_count; i++)
		state_fd(io, &kept->fds[i]);
	state_sparse(io, kept->numbers, sizeof(kept->numbers));
}

static void save(struct counter_record *record)
{
	if (record->id)
		state_save(RECORD_GPU_COUNTER, record->id, transfer_progress, &record->saved);
}

void record_create(struct counter_record *record)
{
	GUARD(&lock);
	record->id = ++last_id;
	LIST_INSERT_HEAD(&records, record, link);
	save(record);
}

bool record_transfer(struct state_io *io, struct counter_record *record)
{
	STATE(io, record->id);
	if (!io->loading)
		return true;
	if (!state_load(RECORD_GPU_COUNTER, record->id, transfer_progress, &record->saved))
		return false;
	last_id = MAX(last_id, record->id);
	LIST_INSERT_HEAD(&records, record, link);
	return true;
}

void record_update(struct counter_record *record, const struct counter_progress *progress)
{
	GUARD(&lock);
	while (is_paused)
		pthread_cond_wait(&resumed, &lock);
	record->saved = *progress;
	save(record);
}

struct reading record_drop_baseline(struct counter_record *record)
{
	GUARD(&lock);
	record->saved.has_baseline = false;
	save(record);
	return record->saved.reading;
}

void record_drop(struct counter_record *record)
{
	GUARD(&lock);
	state_drop(RECORD_GPU_COUNTER, record->id);
	LIST_REMOVE(record, link);
	record->id = 0;
}

void records_catch_up(void)
{
	struct counter_record *record;

	LIST_FOREACH(record, &records, link)
		record->catch_up(record);
}

void records_set_paused(bool paused)
{
	GUARD(&lock);
	is_paused = paused;
	pthread_cond_broadcast(&resumed);
}

void records_save(void)
{
	struct counter_record *record;

	GUARD(&lock);
	LIST_FOREACH(record, &records, link)
		save(record);
}
