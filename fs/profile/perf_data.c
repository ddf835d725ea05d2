/*
 * `perf.data`: the header and attrs, the synthesized records, the samples, and the feature
 * sections. Each read translates its samples from the logs, one log after another; perf sorts them
 * by time.
 */

#include "fs/format/window.h"
#include "fs/profile/perf_features.h"
#include "fs/profile/perf_synth.h"
#include "pmc/base/array.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
	CHECKPOINT_BYTES = 32 << 10
};

/* A point in the file from which translation can start. */
struct checkpoint {
	uint64_t offset;
	const struct span *span;
	struct sample_pos pos;
};

struct perf_data {
	struct image image;
	struct recording recording;
	struct perf_file_info info;
	bool has_stacks;
	struct text front, back; /* what comes before and after the samples */
	struct checkpoint *checkpoints;
	size_t checkpoint_count;
};

/* An unprivileged reader gets one kernel frame, at address 0. */
static void translate_chain(const struct perf_data *data, const struct sample *sample,
			    struct perf_sample_record *record)
{
	uint64_t *chain = record->chain;

	if (sample->kernel_depth) {
		*chain++ = (uint64_t)PERF_CONTEXT_KERNEL;
		*chain++ = record->address;
	}
	for (unsigned i = 1; i < sample->kernel_depth && data->info.privileged; i++)
		*chain++ = sample->frames[i];
	if (sample->kernel_depth < sample->depth)
		*chain++ = (uint64_t)PERF_CONTEXT_USER;
	for (unsigned i = sample->kernel_depth;
	     i < sample->depth - (unsigned)sample_is_truncated(sample); i++)
		*chain++ = sample->frames[i];
	record->chain_length = (uint64_t)(chain - record->chain);
	record->header.size = (uint16_t)((char *)chain - (char *)record);
}

static void put_sample(const struct perf_data *data, const struct sample_log *log,
		       const struct sample *sample, struct image_window *window)
{
	const uint16_t mode =
		sample->kernel_depth ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	struct perf_sample_record record;

	if (sample->is_loss)
		return;
	record.header =
		(struct perf_event_header){ PERF_RECORD_SAMPLE, mode,
					    offsetof(struct perf_sample_record, chain_length) };
	record.id = perf_id_of(log->source.slot);
	record.address = sample->in_guest || (sample->kernel_depth && !data->info.privileged)
				 ? 0
				 : sample->frames[0];
	record.pid = sample->pid;
	record.tid = sample->tid;
	record.time_ns = sample->time_ns;
	record.cpu = (uint32_t)log->cpu;
	record.unused = 0;
	record.period = sample->period;
	if (data->has_stacks)
		translate_chain(data, sample, &record);
	window_put(window, &record, record.header.size);
}

static void put_samples(const struct perf_data *data, struct image_window *window)
{
	const struct checkpoint *checkpoint = &data->checkpoints[window_seek(
		data->checkpoints, data->checkpoint_count, sizeof(*checkpoint), window->offset)];
	const struct span *end = data->recording.spans + data->recording.span_count;
	const struct sample *sample;
	struct sample_pos pos = checkpoint->pos;

	window->position = checkpoint->offset;
	for (const struct span *span = checkpoint->span; span < end;
	     span++, pos = (struct sample_pos){ 0 })
		while (!window_is_full(window) && (sample = span_next(span, &pos)))
			put_sample(data, span->log, sample, window);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the window writes to it */
static void perf_data_read(const struct image *image, char *buffer, uint64_t offset, size_t length)
{
	const struct perf_data *data = CONTAINER_OF(image, struct perf_data, image);
	struct image_window window = { buffer, offset, length, 0 };

	window_put(&window, data->front.data, data->front.length);
	if (data->checkpoint_count)
		put_samples(data, &window);
	window.position = image->size - data->back.length;
	window_put(&window, data->back.data, data->back.length);
}

static void perf_data_destroy(struct image *image)
{
	struct perf_data *data = CONTAINER_OF(image, struct perf_data, image);

	recording_free(&data->recording);
	text_free(&data->info.event_desc);
	text_free(&data->front);
	text_free(&data->back);
	free(data->checkpoints);
	free(data);
}

/* Lists the slots that have samples, in order, and returns how many there are. */
static uint32_t list_sources(struct perf_data *data, const struct recording *recording,
			     const struct sample_source *sources[MAX_SLOTS])
{
	/* perf refuses a file without an event. */
	static const struct sample_source nothing = {
		.event = "none", .attr = { .type = PERF_TYPE_SOFTWARE, .sample_period = 1 }
	};
	const struct sample_source *by_slot[MAX_SLOTS] = { 0 };
	uint32_t count = 0;

	for (size_t i = 0; i < recording->span_count; i++) {
		const struct span *span = &recording->spans[i];

		by_slot[span->log->source.slot] = &span->log->source;
		data->has_stacks |= span->has_stacks;
		data->info.last_cpu = MAX(data->info.last_cpu, span->log->cpu);
	}
	for (size_t slot = 0; slot < MAX_SLOTS; slot++)
		if (by_slot[slot])
			sources[count++] = by_slot[slot];
	if (!count)
		sources[count++] = &nothing;
	return count;
}

/*
 * Copies only the fields that cannot hold a daemon or kernel address. Tracepoints and probes become
 * PERF_TYPE_RAW, since for their types perf expects PERF_SAMPLE_RAW and tracing data.
 */
static struct perf_event_attr public_attr(const struct perf_data *data,
					  const struct sample_source *source)
{
	const struct perf_event_attr *attr = &source->attr;
	const bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_SOFTWARE ||
			     attr->type == PERF_TYPE_HW_CACHE;

	return (struct perf_event_attr){
		.type = generic ? attr->type : PERF_TYPE_RAW,
		.size = sizeof(*attr),
		.config = attr->config,
		.sample_period = attr->sample_period,
		.sample_type =
			PERF_FILE_SAMPLE_TYPE | (data->has_stacks ? PERF_SAMPLE_CALLCHAIN : 0),
		.exclude_user = attr->exclude_user,
		.exclude_kernel = attr->exclude_kernel,
		.freq = attr->freq,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = attr->clockid,
	};
}

/* Writes a placeholder header, the ids, the attrs and HEADER_EVENT_DESC. Returns the header. */
static struct perf_file_header write_events(struct perf_data *data,
					    const struct recording *recording)
{
	const struct sample_source *sources[MAX_SLOTS];
	const uint32_t count = list_sources(data, recording, sources);
	struct text *desc = &data->info.event_desc;
	struct perf_file_header header = { PERF_FILE_MAGIC, sizeof(header),
					   sizeof(struct perf_file_attr), .features = { 0 } };

	text_append(&data->front, &header, sizeof(header));
	for (size_t i = 0; i < count; i++)
		text_append(&data->front, &(uint64_t){ perf_id_of(sources[i]->slot) },
			    sizeof(uint64_t));
	header.attrs = (struct perf_section){ data->front.length, count * header.attr_size };
	text_append(desc, (uint32_t[]){ count, sizeof(struct perf_event_attr) }, 8);
	for (size_t i = 0; i < count; i++) {
		const struct perf_file_attr entry = {
			public_attr(data, sources[i]),
			{ sizeof(header) + i * sizeof(uint64_t), sizeof(uint64_t) },
		};

		text_append(&data->front, &entry, sizeof(entry));
		text_append(desc, &entry.attr, sizeof(entry.attr));
		text_append(desc, &(uint32_t){ 1 }, sizeof(uint32_t)); /* the number of ids */
		perf_add_counted_string(desc, sources[i]->event);
		text_append(desc, &(uint64_t){ perf_id_of(sources[i]->slot) }, sizeof(uint64_t));
	}
	header.data.offset = data->front.length;
	return header;
}

static void extend_time_range(struct perf_file_info *info, const struct sample *sample)
{
	if (sample->is_loss)
		return;
	info->first_ns = info->first_ns ? MIN(info->first_ns, sample->time_ns) : sample->time_ns;
	info->last_ns = MAX(info->last_ns, sample->time_ns);
}

/* Measures the span's part of the file, and adds a checkpoint every CHECKPOINT_BYTES. */
static int lay_out_span(struct perf_data *data, const struct span *span,
			struct image_window *measure, struct error *err)
{
	struct sample_pos pos = { 0 };

	for (const struct sample *sample = NULL; !pos.chunk || sample;) {
		const uint64_t end = measure->position + CHECKPOINT_BYTES;

		if (!ARRAY_GROW(data->checkpoints, data->checkpoint_count))
			return fail_memory(err);
		data->checkpoints[data->checkpoint_count++] =
			(struct checkpoint){ measure->position, span, pos };
		while (measure->position < end && (sample = span_next(span, &pos))) {
			extend_time_range(&data->info, sample);
			put_sample(data, span->log, sample, measure);
		}
	}
	return 0;
}

static int lay_out(struct perf_data *data, struct samples *samples, uint64_t max_bytes,
		   struct error *err)
{
	/* perf takes a file without records for a recording that was cut short. */
	static const struct perf_event_header new_round = { PERF_RECORD_FINISHED_ROUND, 0,
							    sizeof(new_round) };

	struct perf_file_header header = write_events(data, &samples->recording);
	text_append(&data->front, &new_round, sizeof(new_round));
	if (perf_synthesize(samples, &data->front, max_bytes, err) < 0)
		return -1;
	data->recording = samples->recording;
	samples->recording = (struct recording){ 0 };
	/* Only the samples are needed from here on, and the history holds files open. */
	history_unref(data->recording.history);
	data->recording.history = NULL;

	struct image_window measure = { .position = data->front.length };
	uint64_t own_bytes = sizeof(*data) + data->front.length, sample_bytes = 0;
	for (size_t i = 0; i < data->recording.span_count; i++) {
		struct span *span = &data->recording.spans[i];

		if (!span_detach(span, &sample_bytes, &own_bytes))
			return fail_memory(err);
		if (check_bytes(own_bytes, max_bytes, err) < 0 ||
		    (span->samples && lay_out_span(data, span, &measure, err) < 0))
			return -1;
	}
	if (data->front.failed)
		return fail_memory(err);
	header.data.size = measure.position - header.data.offset;
	data->info.wall_offset_ns = data->recording.span_count
					    ? data->recording.spans[0].log->wall_offset_ns
					    : clock_wall_offset_ns();
	if (perf_features_write(&data->back, &header, &data->info, err) < 0)
		return -1;
	memcpy(data->front.data, &header, sizeof(header));
	own_bytes += data->checkpoint_count * sizeof(*data->checkpoints) + data->back.length +
		     data->info.event_desc.length;
	data->image = (struct image){ measure.position + data->back.length, perf_data_read,
				      perf_data_destroy, own_bytes, sample_bytes };
	return check_bytes(own_bytes, max_bytes, err);
}

static struct image *perf_data_render(const struct view *view, uint64_t max_bytes,
				      struct error *err)
{
	struct perf_data *data = allocate(sizeof(*data), err);
	struct samples samples;

	if (!data)
		return NULL;
	data->info.bank = bank_name(view->bank);
	data->info.privileged = view->caller.privileged;
	samples_init(&samples, view, NULL);
	const bool made = samples_load(&samples, view, err) == 0 &&
			  lay_out(data, &samples, max_bytes, err) == 0;
	samples_free(&samples);
	if (made)
		return &data->image;
	perf_data_destroy(&data->image);
	return NULL;
}

static const struct image_type perf_data_image = { samples_version, perf_data_render, NULL };
const struct file_type perf_data_file = { "perf.data", FILE_PRIVATE, .image = &perf_data_image };
