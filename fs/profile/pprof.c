/* `profile.pb.gz`: the call tree as pprof's perftools.profiles.Profile message, in gzip. */

#include "fs/profile/fold.h"
#include "fs/profile/fold_cache.h"
#include "fs/profile/samples.h"
#include "fs/profile/text_image.h"

#include <inttypes.h>
#include <pb_encode.h>
#include <stdio.h>
#define ZLIB_CONST
#include <zlib.h>

/* The field numbers of profile.proto. */
enum pprof_field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING_TABLE = 6,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,

	VALUE_TYPE_TYPE = 1,
	VALUE_TYPE_UNIT = 2,

	SAMPLE_LOCATION_ID = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3,

	LABEL_KEY = 1,
	LABEL_STR = 2,
	LABEL_NUM = 3,

	MAPPING_ID = 1,
	MAPPING_MEMORY_START = 2,
	MAPPING_MEMORY_LIMIT = 3,
	MAPPING_FILE_OFFSET = 4,
	MAPPING_FILENAME = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,

	LOCATION_ID = 1,
	LOCATION_MAPPING_ID = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,

	LINE_FUNCTION_ID = 1,

	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
};

enum {
	MAX_VARINT_BYTES = 10,
	/* For a sample's locations, values and labels. */
	MAX_MESSAGE_BYTES = (MAX_STACK + 2 * MAX_SLOTS + 32) * MAX_VARINT_BYTES,
	SMALL_MESSAGE_BYTES = 8 * (1 + MAX_VARINT_BYTES),
	GZIP_WINDOW_BITS = MAX_WBITS + 16,
	GZIP_BLOCK_BYTES = 4096,
};

/* A stream for an embedded message, whose buffer lasts to the end of the enclosing block. */
#define MESSAGE(size) pb_ostream_from_buffer((pb_byte_t[size]){ 0 }, size)

/*
 * A location's id is its frame's index, a mapping's its own, and a function's that of its name. The
 * string table is the tree's strings, and then those that add_string appends.
 */
struct encoder {
	const struct calltree *tree;
	pb_ostream_t profile;
	z_stream gzip;
	struct text *out;
	uint64_t max_length; /* encoding stops past this */
	struct text scratch;
	uint64_t string_count;
	uint64_t pid_key, comm_key, cgroup_key;
};

static bool deflate_all(struct encoder *encoder, int flush)
{
	Bytef block[GZIP_BLOCK_BYTES];

	do {
		encoder->gzip.next_out = block;
		encoder->gzip.avail_out = sizeof(block);
		deflate(&encoder->gzip, flush);
		text_append(encoder->out, block, sizeof(block) - encoder->gzip.avail_out);
	} while (encoder->gzip.avail_out == 0);
	return !encoder->out->failed;
}

static bool write_compressed(pb_ostream_t *stream, const pb_byte_t *bytes, size_t length)
{
	struct encoder *encoder = stream->state;

	encoder->gzip.next_in = bytes;
	encoder->gzip.avail_in = (uInt)length;
	return encoder->out->length <= encoder->max_length && deflate_all(encoder, Z_NO_FLUSH);
}

/* nanopb keeps a stream's first error in `errmsg`, so these leave the checking to the end. */
static void put_number(pb_ostream_t *stream, enum pprof_field field, uint64_t number)
{
	if (number && pb_encode_tag(stream, PB_WT_VARINT, field))
		pb_encode_varint(stream, number);
}

static void put_bytes(pb_ostream_t *stream, enum pprof_field field, const void *bytes,
		      size_t length)
{
	if (pb_encode_tag(stream, PB_WT_STRING, field))
		pb_encode_string(stream, bytes, length);
}

/* Also for a packed array. */
static void put_message(pb_ostream_t *stream, enum pprof_field field, const pb_ostream_t *message)
{
	if (message->errmsg)
		stream->errmsg = message->errmsg;
	put_bytes(stream, field, (const pb_byte_t *)message->state - message->bytes_written,
		  message->bytes_written);
}

/* proto3 allows only UTF-8. Returns the string's index. */
static uint64_t add_string(struct encoder *encoder, const char *string)
{
	text_clear(&encoder->scratch);
	text_add_printable(&encoder->scratch, string);
	encoder->out->failed |= encoder->scratch.failed;
	put_bytes(&encoder->profile, PROFILE_STRING_TABLE, encoder->scratch.data,
		  encoder->scratch.length);
	return encoder->string_count++;
}

static void add_value_type(struct encoder *encoder, enum pprof_field field, uint64_t type,
			   const char *unit)
{
	pb_ostream_t message = MESSAGE(SMALL_MESSAGE_BYTES);

	put_number(&message, VALUE_TYPE_TYPE, type);
	put_number(&message, VALUE_TYPE_UNIT, add_string(encoder, unit));
	put_message(&encoder->profile, field, &message);
}

static bool shares_event(const struct calltree *tree, const struct call_slot *slot)
{
	for (uint32_t i = 0; i < tree->slot_count; i++)
		if (&tree->slots[i] != slot && tree->slots[i].event == slot->event)
			return true;
	return false;
}

/* The first value of a sample is its number of samples, and each slot has one for its periods. */
static void add_sample_types(struct encoder *encoder)
{
	const struct calltree *tree = encoder->tree;

	add_value_type(encoder, PROFILE_SAMPLE_TYPE, add_string(encoder, "samples"), "count");
	for (uint32_t i = 0; i < tree->slot_count; i++) {
		const struct call_slot *slot = &tree->slots[i];
		const char *unit = slot->is_time ? "nanoseconds" : "count";
		char name[SLOT_NAME_SIZE];
		const uint64_t type = shares_event(tree, slot)
					      ? add_string(encoder, slot_name(slot->number, name))
					      : slot->event;

		add_value_type(encoder, PROFILE_SAMPLE_TYPE, type, unit);
		if (i > 0)
			continue;
		add_value_type(encoder, PROFILE_PERIOD_TYPE, type, unit);
		put_number(&encoder->profile, PROFILE_DEFAULT_SAMPLE_TYPE, type);
		if (slot->samples)
			put_number(&encoder->profile, PROFILE_PERIOD,
				   (slot->periods + slot->samples / 2) / slot->samples);
	}
}

static void put_label(pb_ostream_t *sample, uint64_t key, enum pprof_field field, uint64_t value)
{
	pb_ostream_t label = MESSAGE(SMALL_MESSAGE_BYTES);

	put_number(&label, LABEL_KEY, key);
	put_number(&label, field, value);
	if (value)
		put_message(sample, SAMPLE_LABEL, &label);
}

static bool is_location(const struct call_frame *frame)
{
	return frame->kind != CALL_THREAD && frame->kind != CALL_SLOT;
}

static void add_sample(struct encoder *encoder, uint32_t index)
{
	const struct calltree *tree = encoder->tree;
	const struct call_node *call = &tree->calls[index];
	pb_byte_t buffers[2][MAX_MESSAGE_BYTES];
	pb_ostream_t sample = pb_ostream_from_buffer(buffers[0], MAX_MESSAGE_BYTES);
	pb_ostream_t packed = pb_ostream_from_buffer(buffers[1], MAX_MESSAGE_BYTES);
	uint32_t frames[MAX_STACK];

	for (unsigned i = calltree_stack(tree, index, frames); i-- > 0;)
		if (is_location(&tree->frames[frames[i]]))
			pb_encode_varint(&packed, frames[i]);
	put_message(&sample, SAMPLE_LOCATION_ID, &packed);

	packed = pb_ostream_from_buffer(buffers[1], MAX_MESSAGE_BYTES);
	pb_encode_varint(&packed, index == tree->lost_call ? tree->totals.lost : call->samples);
	for (uint32_t i = 0; i < tree->slot_count; i++)
		pb_encode_varint(&packed, i == call->slot ? call->periods : 0);
	put_message(&sample, SAMPLE_VALUE, &packed);

	const struct call_frame *thread = &tree->frames[frames[0]];
	if (thread->kind == CALL_THREAD) {
		put_label(&sample, encoder->pid_key, LABEL_NUM, (uint32_t)thread->pid);
		put_label(&sample, encoder->comm_key, LABEL_STR, thread->name);
		put_label(&sample, encoder->cgroup_key, LABEL_STR, thread->cgroup);
	}
	put_message(&encoder->profile, PROFILE_SAMPLE, &sample);
}

static void add_mapping(struct encoder *encoder, uint32_t id)
{
	const struct call_mapping *mapping = &encoder->tree->mappings[id];
	pb_ostream_t message = MESSAGE(SMALL_MESSAGE_BYTES);

	put_number(&message, MAPPING_ID, id);
	put_number(&message, MAPPING_MEMORY_START, mapping->start);
	put_number(&message, MAPPING_MEMORY_LIMIT, mapping->start + mapping->size);
	put_number(&message, MAPPING_FILE_OFFSET, mapping->offset);
	put_number(&message, MAPPING_FILENAME, mapping->path);
	put_number(&message, MAPPING_BUILD_ID, mapping->build_id);
	put_number(&message, MAPPING_HAS_FUNCTIONS, true);
	put_message(&encoder->profile, PROFILE_MAPPING, &message);
}

static bool is_program(const struct calltree *tree, uint32_t mapping)
{
	const char *path = tree->strings[tree->mappings[mapping].path];

	return *path == '/' && !strstr(strrchr(path, '/'), ".so");
}

/* The mapping of the program that is in the most samples' stacks, or 0. */
static uint32_t find_main_program(const struct calltree *tree, uint64_t *samples)
{
	uint32_t frames[MAX_STACK], best = 0;

	for (uint32_t call = 1; call < tree->call_count; call++) {
		unsigned left = tree->calls[call].samples ? calltree_stack(tree, call, frames) : 0;

		while (left && !is_program(tree, tree->frames[frames[left - 1]].mapping))
			left--;
		if (!left)
			continue;
		const uint32_t mapping = tree->frames[frames[left - 1]].mapping;
		samples[mapping] += tree->calls[call].samples;
		best = samples[mapping] > samples[best] ? mapping : best;
	}
	return best;
}

/* pprof takes the first mapping for the main program. */
static void add_mappings(struct encoder *encoder)
{
	const struct calltree *tree = encoder->tree;
	uint64_t *samples = calloc(tree->mapping_count, sizeof(*samples));
	const uint32_t first = samples ? find_main_program(tree, samples) : 0;

	encoder->out->failed |= !samples;
	free(samples);
	if (first)
		add_mapping(encoder, first);
	for (uint32_t id = 1; id < tree->mapping_count; id++)
		if (id != first)
			add_mapping(encoder, id);
}

static void add_location(struct encoder *encoder, uint32_t id)
{
	const struct call_frame *frame = &encoder->tree->frames[id];
	pb_ostream_t location = MESSAGE(SMALL_MESSAGE_BYTES), line = MESSAGE(SMALL_MESSAGE_BYTES);

	put_number(&location, LOCATION_ID, id);
	put_number(&location, LOCATION_MAPPING_ID, frame->mapping);
	put_number(&location, LOCATION_ADDRESS, frame->address);
	put_number(&line, LINE_FUNCTION_ID, frame->name);
	put_message(&location, LOCATION_LINE, &line);
	put_message(&encoder->profile, PROFILE_LOCATION, &location);
}

/* There is no system_name: pprof would simplify a name that equals it, and so drop templates. */
static void add_function(struct encoder *encoder, uint32_t name)
{
	pb_ostream_t function = MESSAGE(SMALL_MESSAGE_BYTES);

	put_number(&function, FUNCTION_ID, name);
	put_number(&function, FUNCTION_NAME, name);
	put_message(&encoder->profile, PROFILE_FUNCTION, &function);
}

static void add_locations(struct encoder *encoder)
{
	const struct calltree *tree = encoder->tree;
	bool *has_function = calloc(tree->string_count, sizeof(bool));

	encoder->out->failed |= !has_function;
	for (uint32_t id = 1; has_function && id < tree->frame_count; id++) {
		const struct call_frame *frame = &tree->frames[id];

		if (!is_location(frame))
			continue;
		add_location(encoder, id);
		if (!has_function[frame->name])
			add_function(encoder, frame->name);
		has_function[frame->name] = true;
	}
	free(has_function);
}

static void add_comments(struct encoder *encoder)
{
	const struct calltree *tree = encoder->tree;
	char comment[64 + DOUBTS_NAME_SIZE], doubts[DOUBTS_NAME_SIZE];

	snprintf(comment, sizeof(comment), "%" PRIu64 " samples were lost", tree->totals.lost);
	if (tree->totals.lost)
		put_number(&encoder->profile, PROFILE_COMMENT, add_string(encoder, comment));
	snprintf(comment, sizeof(comment), "throttled %" PRIu64 " times", tree->totals.throttled);
	if (tree->totals.throttled)
		put_number(&encoder->profile, PROFILE_COMMENT, add_string(encoder, comment));
	snprintf(comment, sizeof(comment), "in doubt: %s", doubts_name(tree->doubts, doubts));
	if (tree->doubts)
		put_number(&encoder->profile, PROFILE_COMMENT, add_string(encoder, comment));
}

static void add_profile(struct encoder *encoder)
{
	const struct calltree *tree = encoder->tree;

	for (uint32_t i = 0; i < tree->string_count; i++)
		add_string(encoder, tree->strings[i]);
	encoder->pid_key = add_string(encoder, "pid");
	encoder->comm_key = add_string(encoder, "comm");
	encoder->cgroup_key = add_string(encoder, "cgroup");
	add_sample_types(encoder);
	put_number(&encoder->profile, PROFILE_TIME_NANOS, tree->start_ns);
	put_number(&encoder->profile, PROFILE_DURATION_NANOS, tree->duration_ns);
	add_comments(encoder);
	add_mappings(encoder);
	add_locations(encoder);
	for (uint32_t call = 0; !encoder->profile.errmsg && (call = calltree_next(tree, call));)
		if (tree->calls[call].samples || call == tree->lost_call)
			add_sample(encoder, call);
}

static int pprof_encode(const struct calltree *tree, uint64_t max_bytes, struct text *out,
			struct error *err)
{
	const uint64_t bytes = calltree_bytes(tree);
	struct encoder encoder = { tree,
				   { write_compressed, &encoder, .max_size = SIZE_MAX },
				   .out = out,
				   .max_length = max_bytes - bytes };

	if (check_bytes(bytes, max_bytes, err) < 0)
		return -1;
	if (deflateInit2(&encoder.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return fail_memory(err);
	add_profile(&encoder);
	encoder.gzip.avail_in = 0;
	deflate_all(&encoder, Z_FINISH);
	deflateEnd(&encoder.gzip);
	text_free(&encoder.scratch);
	if (out->failed)
		return fail_memory(err);
	if (check_bytes(out->length, encoder.max_length, err) < 0)
		return -1;
	return encoder.profile.errmsg
		       ? fail(err, EIO, "cannot encode the profile: %s", encoder.profile.errmsg)
		       : 0;
}

static struct image *pprof_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct calltree tree;
	struct text out = { 0 };
	int result = fold(&tree, view, TREE_FILES | TREE_ADDRESSES | TREE_PROCESSES | TREE_LOSSES,
			  max_bytes, err);

	if (result == 0)
		result = pprof_encode(&tree, max_bytes, &out, err);
	calltree_free(&tree);
	return text_image(&out, result, max_bytes, err);
}

static const struct image_type pprof_image = { fold_version, pprof_render, NULL };
const struct file_type pprof_file = { "profile.pb.gz", FILE_PRIVATE, .image = &pprof_image };
