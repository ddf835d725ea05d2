/*
 * `perf.data`: a header, the records that give samples their context, the samples, and the
 * feature sections. The samples are translated from the store as they are read. perf sorts by time.
 */

#include "fs/format/window.h"
#include "fs/profile/perf_context.h"
#include "fs/profile/perf_features.h"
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
	bool privileged, has_stacks;
	const struct sample_source *sources[MAX_SLOTS];
	uint32_t source_count;
	uint64_t first_ns, last_ns; /* 0 without samples */
	struct text front, back;    /* what comes before and after the samples */
	struct checkpoint *checkpoints;
	size_t checkpoint_count;
};

/* Other users get one kernel frame, at address 0. */
static void translate_chain(const struct perf_data *data, const struct sample *sample,
			    struct perf_sample_record *record)
{
	uint64_t *chain = record->chain;

	if (sample->kernel_depth) {
		*chain++ = (uint64_t)PERF_CONTEXT_KERNEL;
		*chain++ = record->address;
	}
	for (unsigned i = 1; i < sample->kernel_depth && data->privileged; i++)
		*chain++ = sample->frames[i];
	if (sample->kernel_depth < sample->depth)
		*chain++ = (uint64_t)PERF_CONTEXT_USER;
	for (unsigned i = sample->kernel_depth; i < sample->depth; i++)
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
	record.address = sample->in_guest || (sample->kernel_depth && !data->privileged)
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
	text_free(&data->front);
	text_free(&data->back);
	free(data->checkpoints);
	free(data);
}

static void survey(struct perf_data *data, const struct recording *recording)
{
	/* perf refuses a file without an event. */
	static const struct sample_source nothing = {
		.event = "none", .attr = { .type = PERF_TYPE_SOFTWARE, .sample_period = 1 }
	};
	const struct sample_source *by_slot[MAX_SLOTS] = { recording->span_count ? NULL
										 : &nothing };

	for (size_t i = 0; i < recording->span_count; i++) {
		const struct span *span = &recording->spans[i];

		by_slot[span->log->source.slot] = &span->log->source;
		data->has_stacks |= span->has_stacks;
	}
	data->source_count = 0;
	for (size_t slot = 0; slot < MAX_SLOTS; slot++)
		if (by_slot[slot])
			data->sources[data->source_count++] = by_slot[slot];
}

/*
 * The other fields can hold the daemon's addresses, or the kernel's. Tracepoints and probes pass
 * as raw events, since for those types perf wants the fields that these samples do not have.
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

/* Leaves the header blank, and returns it as far as it is known. */
static struct perf_file_header write_attrs(struct perf_data *data)
{
	struct perf_file_header header = { PERF_FILE_MAGIC, sizeof(header),
					   sizeof(struct perf_file_attr), .features = { 0 } };

	text_append(&data->front, &header, sizeof(header));
	for (size_t i = 0; i < data->source_count; i++)
		text_append(&data->front, &(uint64_t){ perf_id_of(data->sources[i]->slot) },
			    sizeof(uint64_t));
	header.attrs =
		(struct perf_section){ data->front.length, data->source_count * header.attr_size };
	for (size_t i = 0; i < data->source_count; i++) {
		const struct perf_file_attr attr = {
			public_attr(data, data->sources[i]),
			{ sizeof(header) + i * sizeof(uint64_t), sizeof(uint64_t) },
		};

		text_append(&data->front, &attr, sizeof(attr));
	}
	header.data.offset = data->front.length;
	return header;
}

static void describe_events(const struct perf_data *data, struct text *out)
{
	text_append(out, (uint32_t[]){ data->source_count, sizeof(struct perf_event_attr) }, 8);
	for (size_t i = 0; i < data->source_count; i++) {
		const struct sample_source *source = data->sources[i];
		const struct perf_event_attr attr = public_attr(data, source);

		text_append(out, &attr, sizeof(attr));
		text_append(out, &(uint32_t){ 1 }, sizeof(uint32_t));
		perf_add_counted_string(out, source->event);
		text_append(out, &(uint64_t){ perf_id_of(source->slot) }, sizeof(uint64_t));
	}
}

static int write_features(struct perf_data *data, struct perf_file_header *header, const char *bank,
			  struct error *err)
{
	const struct recording *recording = &data->recording;
	struct text events = { 0 };
	struct perf_facts facts = { bank,
				    data->privileged,
				    &events,
				    data->first_ns,
				    data->last_ns,
				    .wall_offset_ns =
					    recording->span_count
						    ? recording->spans[0].log->wall_offset_ns
						    : clock_wall_offset_ns() };

	for (size_t i = 0; i < recording->span_count; i++)
		facts.last_cpu = MAX(facts.last_cpu, recording->spans[i].log->cpu);
	describe_events(data, &events);
	const int result = perf_features_write(&data->back, header, &facts, err);
	text_free(&events);
	return result;
}

static void note_time(struct perf_data *data, const struct sample *sample)
{
	if (sample->is_loss)
		return;
	data->first_ns = data->first_ns ? MIN(data->first_ns, sample->time_ns) : sample->time_ns;
	data->last_ns = MAX(data->last_ns, sample->time_ns);
}

static int lay_out_span(struct perf_data *data, const struct span *span,
			struct image_window *measure, struct error *err)
{
	struct sample_pos pos = { 0 };

	for (const struct sample *sample = NULL; !pos.chunk || sample;) {
		struct checkpoint *checkpoints =
			array_grow(data->checkpoints, data->checkpoint_count, sizeof(*checkpoints));
		const uint64_t end = measure->position + CHECKPOINT_BYTES;

		if (!checkpoints)
			return fail_memory(err);
		data->checkpoints = checkpoints;
		checkpoints[data->checkpoint_count++] =
			(struct checkpoint){ measure->position, span, pos };
		while (measure->position < end && (sample = span_next(span, &pos))) {
			note_time(data, sample);
			put_sample(data, span->log, sample, measure);
		}
	}
	return 0;
}

static int lay_out(struct perf_data *data, struct samples *samples, const char *bank,
		   uint64_t max_bytes, struct error *err)
{
	/* perf takes a file without records for a recording that was cut short. */
	static const struct perf_event_header new_round = { PERF_RECORD_FINISHED_ROUND, 0,
							    sizeof(new_round) };

	survey(data, &samples->recording);
	struct perf_file_header header = write_attrs(data);
	text_append(&data->front, &new_round, sizeof(new_round));
	if (perf_context_write(samples, &data->front, max_bytes, err) < 0)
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
	/* The origins were in the lanes that the spans have left. */
	survey(data, &data->recording);
	if (data->front.failed)
		return fail_memory(err);
	header.data.size = measure.position - header.data.offset;
	if (write_features(data, &header, bank, err) < 0)
		return -1;
	memcpy(data->front.data, &header, sizeof(header));
	own_bytes += data->checkpoint_count * sizeof(*data->checkpoints) + data->back.length;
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
	data->privileged = view->caller.privileged;
	samples_init(&samples, view, NULL);
	const bool made = samples_load(&samples, view, err) == 0 &&
			  lay_out(data, &samples, bank_name(view->bank), max_bytes, err) == 0;
	samples_free(&samples);
	if (made)
		return &data->image;
	perf_data_destroy(&data->image);
	return NULL;
}

static const struct image_type perf_data_image = { samples_version, perf_data_render, NULL };
const struct file_type perf_data_file = { "perf.data", FILE_PRIVATE, .image = &perf_data_image };
