#include "fs/profile/perf_context.h"

#include "fs/profile/perf_format.h"
#include "pmc/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct context {
	struct samples *samples;
	struct text *out;
	struct perf_record_tail tail; /* of the sample at hand */
	struct pairmap comms;	      /* what perf has been told, by process and thread */
	struct pairmap mappings;      /* likewise, by process and start */
	bool has_kernel;
	uint64_t lost; /* told so far */
};

struct told {
	char comm[COMM_SIZE];
	struct piece piece;
};

size_t perf_string_size(const char *string)
{
	return strlen(string) / 8 * 8 + 8;
}

void perf_add_string(struct text *out, const char *string)
{
	text_add(out, string);
	text_append(out, &(uint64_t){ 0 }, perf_string_size(string) - strlen(string));
}

static void add_record(const struct context *context, struct perf_event_header header,
		       const void *body, size_t body_size, const char *name)
{
	header.size = (uint16_t)(sizeof(header) + body_size + (name ? perf_string_size(name) : 0) +
				 sizeof(context->tail));
	text_append(context->out, &header, sizeof(header));
	text_append(context->out, body, body_size);
	if (name)
		perf_add_string(context->out, name);
	text_append(context->out, &context->tail, sizeof(context->tail));
}

static int tell_comm(struct context *context, const char *comm, struct error *err)
{
	const struct perf_comm_body body = { context->tail.pid, context->tail.tid };
	struct told *told = pairmap_add(&context->comms, (uint64_t)body.pid, (uint64_t)body.tid);

	if (!told)
		return fail_memory(err);
	if (strcmp(told->comm, comm) == 0)
		return 0;
	snprintf(told->comm, sizeof(told->comm), "%s", comm);
	add_record(context, (struct perf_event_header){ .type = PERF_RECORD_COMM }, &body,
		   sizeof(body), comm);
	return 0;
}

static void add_kernel_map(struct context *context, uint64_t start, uint64_t length)
{
	const struct perf_map_body body = { -1,	    0,	   start,
					    length, start, .protection = PROT_READ | PROT_EXEC };

	add_record(context,
		   (struct perf_event_header){ PERF_RECORD_MMAP2, PERF_RECORD_MISC_KERNEL, 0 },
		   &body, sizeof(body), "[kernel.kallsyms]_stext");
}

static int tell_kernel(struct context *context, struct error *err)
{
	uint64_t start;

	if (symbols_kernel_start(&context->samples->symbols, &start, err) < 0)
		return -1;
	context->has_kernel = true;
	if (start)
		add_kernel_map(context, start, UINT64_MAX - start);
	return 0;
}

/*
 * perf hears of mappings in the order of their samples, so an older one must not cover a newer.
 * The build id, or else the mark of a deleted file, keeps perf from another file at that path.
 */
static int tell_piece(struct context *context, struct piece piece, struct error *err)
{
	const struct mapping *mapping = piece.mapping;
	struct told *told =
		pairmap_add(&context->mappings, (uint64_t)context->tail.pid, piece.start);

	if (!told)
		return fail_memory(err);
	if (told->piece.mapping == mapping && told->piece.end == piece.end)
		return 0;
	told->piece = piece;

	struct perf_event_header header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, 0 };
	struct perf_map_body body = { context->tail.pid,
				      context->tail.tid,
				      piece.start,
				      piece.end - piece.start,
				      mapping->offset + (piece.start - mapping->start),
				      .protection = PROT_READ | PROT_EXEC,
				      .flags = MAP_PRIVATE };
	const bool is_file = mapping->dso->kind == DSO_FILE;
	const struct binary *binary = NULL;
	char path[PATH_MAX + 16];

	if (is_file && symbols_binary(&context->samples->symbols, mapping, &binary, err) < 0)
		return -1;
	if (binary && binary->build_id_size) {
		header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = (uint8_t)binary->build_id_size;
		memcpy(body.build_id, binary->build_id, binary->build_id_size);
	}
	snprintf(path, sizeof(path), "%s%s", mapping->dso->path,
		 is_file && !binary ? " (deleted)" : "");
	add_record(context, header, &body, sizeof(body), path);
	return 0;
}

static int tell_sample(struct context *context, const struct reader_entry *entry, struct error *err)
{
	const struct sample *sample = entry->sample;

	context->tail = (struct perf_record_tail){ sample->pid, sample->tid, entry->time_ns,
						   (uint32_t)entry->log->cpu,
						   .id = perf_id_of(entry->log->source.slot) };
	if (sample->kernel_depth && !context->has_kernel && tell_kernel(context, err) < 0)
		return -1;
	for (unsigned i = sample->kernel_depth; i < sample->depth; i++) {
		const struct frame frame = reader_frame(&context->samples->reader, entry, i);

		if (frame.piece.mapping && tell_piece(context, frame.piece, err) < 0)
			return -1;
	}
	return tell_comm(context, entry->comm, err);
}

static void tell_loss(struct context *context, const struct reader_entry *entry)
{
	context->lost += entry->lost;
	context->tail =
		(struct perf_record_tail){ -1, -1, entry->time_ns, (uint32_t)entry->log->cpu,
					   .id = perf_id_of(entry->log->source.slot) };
	add_record(context, (struct perf_event_header){ .type = PERF_RECORD_LOST_SAMPLES },
		   &entry->lost, sizeof(entry->lost), NULL);
}

static int tell_entry(struct context *context, const struct reader_entry *entry, uint64_t max_bytes,
		      struct error *err)
{
	if (entry->lost)
		tell_loss(context, entry);
	else if (tell_sample(context, entry, err) < 0)
		return -1;
	return check_bytes(context->out->length + pairmap_bytes(&context->comms) +
				   pairmap_bytes(&context->mappings),
			   max_bytes, err);
}

int perf_context_write(struct samples *samples, struct text *out, uint64_t max_bytes,
		       struct error *err)
{
	struct context context = { samples, out, .comms = PAIRMAP_OF(struct told),
				   .mappings = PAIRMAP_OF(struct told) };
	const struct recording *recording = &samples->recording;
	struct reader_entry entry;
	int result = 0;

	while (result >= 0 && (result = reader_next(&samples->reader, NEVER, &entry, err)) > 0)
		result = tell_entry(&context, &entry, max_bytes, err);
	/* Samples for which there was no memory to make a lane are in the totals alone. */
	if (result == 0 && context.lost < recording->totals.lost && recording->span_count)
		tell_loss(&context,
			  &(struct reader_entry){ recording->spans[0].log, context.tail.time_ns,
						  .lost = recording->totals.lost - context.lost });
	/* Without any kernel map, perf report warns of kptr_restrict though it needs none. */
	if (!context.has_kernel && context.tail.id)
		add_kernel_map(&context, 0, 0);
	pairmap_clear(&context.comms);
	pairmap_clear(&context.mappings);
	return result < 0 ? -1 : 0;
}
