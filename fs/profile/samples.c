#include "fs/profile/samples.h"

#include "fs/profile/archive.h"

void samples_init(struct samples *samples, const struct view *view, struct name_pool *names)
{
	samples->recording = (struct recording){ 0 };
	reader_init(&samples->reader);
	symbols_init(&samples->symbols, &view->caller, names);
}

int samples_snapshot(struct samples *samples, const struct view *view, struct error *err)
{
	struct recorder *recorder = bank_recorder(view->bank);

	recording_free(&samples->recording);
	const int result = recorder_snapshot(recorder, &samples->recording, err);
	recorder_unref(recorder);
	return result;
}

int samples_load(struct samples *samples, const struct view *view, struct error *err)
{
	if (archive_serves(view))
		return fail(err, EOPNOTSUPP,
			    "history keeps profiles, but no single samples; read profile, use "
			    "nohistory, "
			    "or sample in another bank");
	if (samples_snapshot(samples, view, err) < 0)
		return -1;
	symbols_use(&samples->symbols, samples->recording.history);
	return reader_load(&samples->reader, &samples->recording, err);
}

void samples_free(struct samples *samples)
{
	symbols_free(&samples->symbols);
	reader_free(&samples->reader);
	recording_free(&samples->recording);
}

uint64_t samples_version(const struct view *view)
{
	if (view->period)
		return archive_version(view);

	struct recorder *recorder = bank_recorder(view->bank);
	const uint64_t version = recorder_version(recorder);

	recorder_unref(recorder);
	return hash_pair(version, archive_version(view));
}

bool samples_are_live(const struct view *view)
{
	struct recorder *recorder = bank_recorder(view->bank);
	const bool live = recorder_is_live(recorder);

	recorder_unref(recorder);
	return live;
}

bool samples_are_empty(const struct view *view)
{
	if (archive_serves(view))
		return archive_is_empty(view);

	struct recorder *recorder = bank_recorder(view->bank);
	const bool empty = !recorder_has_samples(recorder);

	recorder_unref(recorder);
	return empty;
}
