#include "pmc/elf/binary.h"

#include "pmc/elf/demangle.h"

#include <stdlib.h>
#include <string.h>

static bool header_is_sound(const struct binary *binary)
{
	return binary->segment_count <= MAX_CODE_SEGMENTS &&
	       binary->build_id_size <= MAX_BUILD_ID && !binary->debug_link[NAME_MAX] &&
	       !strchr(binary->debug_link, '/');
}

static int receive_arrays(struct binary *binary, struct parser *parser, size_t budget,
			  struct error *err)
{
	struct symtab *table = &binary->table;

	if (!header_is_sound(binary))
		return parser_refuse_reply(err);
	if (table->count > budget || table->names_size > budget || binary->frames_size > budget ||
	    binary_bytes(binary) > budget)
		return fail(err, EFBIG, "its tables would pass the limit on symbols");
	if (!(table->symbols =
		      parser_read_new(parser, table->count * sizeof(struct symbol), err)) ||
	    !(table->names = parser_read_new(parser, table->names_size, err)) ||
	    !(binary->frames = parser_read_new(parser, binary->frames_size, err)))
		return -1;
	for (size_t i = 0; i < table->count; i++) {
		const uint32_t name = table->symbols[i].name;

		if (name != NO_NAME && (name >= table->names_size || !table->names[name]))
			return parser_refuse_reply(err);
	}
	/* The unwinder searches names for each sample, under the recorder's lock. */
	for (size_t at = 0, length; at < table->names_size; at += length + 1)
		if ((length = strlen(table->names + at)) > MAX_SYMBOL_NAME)
			return parser_refuse_reply(err);
	return 0;
}

int binary_receive(struct binary *binary, struct parser *parser, size_t budget, struct error *err)
{
	*binary = (struct binary){ 0 };

	const int result = parser_read(parser, binary, sizeof(*binary), err);
	binary->table = (struct symtab){ .count = binary->table.count,
					 .names_size = binary->table.names_size };
	binary->frames = NULL;
	if (result == 0 && receive_arrays(binary, parser, budget, err) == 0)
		return 0;
	binary_free(binary);
	return -1;
}

int binary_read(struct binary *binary, struct parser *parser, enum parser_task task, uid_t user,
		const struct binary_request *request, struct error *err)
{
	*binary = (struct binary){ 0 };
	if (parser_start(parser, task, user, request->budget, err) < 0 ||
	    parser_write(parser, request, sizeof(*request), err) < 0)
		return -1;
	return binary_receive(binary, parser, request->budget, err);
}

void binary_transfer(struct state_io *io, struct binary *binary)
{
	struct symtab *table = &binary->table;

	STATE(io, binary->segment_count, binary->build_id_size, binary->crc, binary->debug_crc,
	      binary->entry, binary->frames_size, table->count, table->names_size);
	STATE_CHARS(io, binary->debug_link);
	state_require(header_is_sound(binary));
	state_bytes(io, binary->segments, binary->segment_count * sizeof(struct segment));
	state_bytes(io, binary->build_id, binary->build_id_size);
	if (io->loading) {
		table->symbols = state_allocate(table->count * sizeof(struct symbol) + 1);
		table->names = state_allocate(table->names_size + 1);
		binary->frames = state_allocate(binary->frames_size + 1);
	}
	state_bytes(io, table->symbols, table->count * sizeof(struct symbol));
	state_bytes(io, table->names, table->names_size);
	state_bytes(io, binary->frames, binary->frames_size);
}

void binary_free(struct binary *binary)
{
	symtab_free(&binary->table);
	free(binary->frames);
	*binary = (struct binary){ 0 };
}

uint64_t binary_bytes(const struct binary *binary)
{
	return symtab_bytes(&binary->table) + binary->frames_size;
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size)
{
	return a_size == b_size && (!a_size || memcmp(a, b, a_size) == 0);
}

bool binaries_match(const struct binary *a, const struct binary *b)
{
	return a->crc == b->crc &&
	       same_bytes(a->build_id, a->build_id_size, b->build_id, b->build_id_size);
}

bool binaries_equal(const struct binary *a, const struct binary *b)
{
	return binaries_match(a, b) && a->debug_crc == b->debug_crc && a->entry == b->entry &&
	       same_bytes(a->frames, a->frames_size, b->frames, b->frames_size) &&
	       strcmp(a->debug_link, b->debug_link) == 0 &&
	       same_bytes(a->segments, a->segment_count * sizeof(struct segment), b->segments,
			  b->segment_count * sizeof(struct segment)) &&
	       same_bytes(a->table.symbols, a->table.count * sizeof(struct symbol),
			  b->table.symbols, b->table.count * sizeof(struct symbol)) &&
	       same_bytes(a->table.names, a->table.names_size, b->table.names, b->table.names_size);
}

bool binary_address(const struct binary *binary, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct segment *segment = &binary->segments[i];

		if (offset - segment->offset < segment->size) {
			*address = offset - segment->offset + segment->address;
			return true;
		}
	}
	return false;
}
