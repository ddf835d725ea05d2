#include "fs/profile/perf_synth.h"

#include "fs/profile/perf_format.h"
#include "pmc/base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct synthesizer {
	struct samples *samples;
	struct text *out;
	struct perf_sample_id sample_id; /* of the current sample */
	struct pairmap comms;		 /* the last comm emitted, by pid and tid */
	struct pairmap mappings;	 /* the last map_range emitted, by pid and start */
	bool has_kernel;
	uint64_t lost; /* emitted so far */
};

static void add_record(const struct synthesizer *synth, struct perf_event_header header,
		       const void *body, size_t body_size, const char *name)
{
	header.size = (uint16_t)(sizeof(header) + body_size + (name ? perf_string_size(name) : 0) +
				 sizeof(synth->sample_id));
	text_append(synth->out, &header, sizeof(header));
	text_append(synth->out, body, body_size);
	if (name)
		perf_add_string(synth->out, name);
	text_append(synth->out, &synth->sample_id, sizeof(synth->sample_id));
}

static int emit_comm(struct synthesizer *synth, const char *comm, struct error *err)
{
	const struct perf_comm_body body = { synth->sample_id.pid, synth->sample_id.tid };
	char *emitted = pairmap_add(&synth->comms, (uint64_t)body.pid, (uint64_t)body.tid);

	if (!emitted)
		return fail_memory(err);
	if (strcmp(emitted, comm) == 0)
		return 0;
	snprintf(emitted, COMM_SIZE, "%s", comm);
	add_record(synth, (struct perf_event_header){ .type = PERF_RECORD_COMM }, &body,
		   sizeof(body), comm);
	return 0;
}

static void add_kernel_map(struct synthesizer *synth, uint64_t start, uint64_t length)
{
	const struct perf_mmap2_body body = { -1,     0,     start,
					      length, start, .protection = PROT_READ | PROT_EXEC };

	add_record(synth,
		   (struct perf_event_header){ PERF_RECORD_MMAP2, PERF_RECORD_MISC_KERNEL, 0 },
		   &body, sizeof(body), "[kernel.kallsyms]_stext");
}

static int emit_kernel_map(struct synthesizer *synth, struct error *err)
{
	uint64_t start;

	if (symbols_kernel_start(&synth->samples->symbols, &start, err) < 0)
		return -1;
	synth->has_kernel = true;
	if (start)
		add_kernel_map(synth, start, UINT64_MAX - start);
	return 0;
}

/*
 * Mappings are emitted in the order of their samples, so each is clipped to its visible range, or
 * an older one could replace a newer one in perf. The build id, or else " (deleted)", stops perf
 * from taking symbols from a different file at the same path.
 */
static int emit_mmap(struct synthesizer *synth, struct map_range range, struct error *err)
{
	const struct mapping *mapping = range.mapping;
	struct map_range *emitted =
		pairmap_add(&synth->mappings, (uint64_t)synth->sample_id.pid, range.start);

	if (!emitted)
		return fail_memory(err);
	if (emitted->mapping == mapping && emitted->end == range.end)
		return 0;
	*emitted = range;

	struct perf_event_header header = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, 0 };
	struct perf_mmap2_body body = { synth->sample_id.pid,
					synth->sample_id.tid,
					range.start,
					range.end - range.start,
					mapping->offset + (range.start - mapping->start),
					.protection = PROT_READ | PROT_EXEC,
					.flags = MAP_PRIVATE };
	const bool is_file = mapping->dso->kind == DSO_FILE;
	const struct binary *binary = NULL;
	char path[PATH_MAX + 16];

	if (is_file && symbols_binary(&synth->samples->symbols, mapping, &binary, err) < 0)
		return -1;
	/* The binary may be the one that was kept, and say nothing of what is at the path now. */
	const int is_safe =
		!binary ? !is_file
		: binary->build_id_size
			? 1
			: symbols_file_is_at_path(&synth->samples->symbols, mapping, err);
	if (is_safe < 0)
		return -1;
	if (binary && binary->build_id_size) {
		header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = (uint8_t)binary->build_id_size;
		memcpy(body.build_id, binary->build_id, binary->build_id_size);
	}
	snprintf(path, sizeof(path), "%s%s", mapping->dso->path, is_safe ? "" : " (deleted)");
	add_record(synth, header, &body, sizeof(body), path);
	return 0;
}

static int emit_for_sample(struct synthesizer *synth, const struct reader_entry *entry,
			   struct error *err)
{
	const struct sample *sample = entry->sample;

	synth->sample_id = (struct perf_sample_id){ sample->pid, sample->tid, entry->time_ns,
						    (uint32_t)entry->log->cpu,
						    .id = perf_id_of(entry->log->source.slot) };
	if (sample->kernel_depth && !synth->has_kernel && emit_kernel_map(synth, err) < 0)
		return -1;
	for (unsigned i = sample->kernel_depth; i < sample->depth; i++) {
		const struct frame frame = reader_frame(&synth->samples->reader, entry, i);

		if (frame.range.mapping && emit_mmap(synth, frame.range, err) < 0)
			return -1;
	}
	return emit_comm(synth, entry->comm, err);
}

static void emit_lost(struct synthesizer *synth, const struct reader_entry *entry)
{
	synth->lost += entry->lost;
	synth->sample_id =
		(struct perf_sample_id){ -1, -1, entry->time_ns, (uint32_t)entry->log->cpu,
					 .id = perf_id_of(entry->log->source.slot) };
	add_record(synth, (struct perf_event_header){ .type = PERF_RECORD_LOST_SAMPLES },
		   &entry->lost, sizeof(entry->lost), NULL);
}

static int emit_for_entry(struct synthesizer *synth, const struct reader_entry *entry,
			  uint64_t max_bytes, struct error *err)
{
	if (entry->lost)
		emit_lost(synth, entry);
	else if (emit_for_sample(synth, entry, err) < 0)
		return -1;
	return check_bytes(synth->out->length + pairmap_bytes(&synth->comms) +
				   pairmap_bytes(&synth->mappings),
			   max_bytes, err);
}

int perf_synthesize(struct samples *samples, struct text *out, uint64_t max_bytes,
		    struct error *err)
{
	struct synthesizer synth = { samples, out, .comms = PAIRMAP_OF(char[COMM_SIZE]),
				     .mappings = PAIRMAP_OF(struct map_range) };
	const struct recording *recording = &samples->recording;
	struct reader_entry entry;
	int result = 0;

	while (result >= 0 && (result = reader_next(&samples->reader, NEVER, &entry, err)) > 0)
		result = emit_for_entry(&synth, &entry, max_bytes, err);
	/* Losses from when a sample_log could not be allocated appear only in the totals. */
	if (result == 0 && synth.lost < recording->totals.lost && recording->span_count)
		emit_lost(&synth,
			  &(struct reader_entry){ recording->spans[0].log, synth.sample_id.time_ns,
						  .lost = recording->totals.lost - synth.lost });
	/* Without any kernel map, perf report warns of kptr_restrict though it needs none. */
	if (!synth.has_kernel && synth.sample_id.id)
		add_kernel_map(&synth, 0, 0);
	pairmap_clear(&synth.comms);
	pairmap_clear(&synth.mappings);
	return result < 0 ? -1 : 0;
}
