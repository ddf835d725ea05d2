#include "pmc/elf/cfi.h"

void cfi_reader_init(struct cfi_reader *reader, struct parser *forker)
{
	*reader = (struct cfi_reader){ PARSER_CLOSED, PAIRMAP_OF(uint64_t), 0, forker };
}

void cfi_reader_close(struct cfi_reader *reader)
{
	parser_close(&reader->parser);
	pairmap_clear(&reader->files);
	reader->sent_bytes = 0;
}

static bool rule_is_sound(const struct cfi_rule *rule)
{
	return rule->cfa.base < REG_CFA && rule->pc.base < REG_COUNT &&
	       rule->frame.base < REG_COUNT && rule->spare.base < REG_COUNT;
}

int cfi_receive(struct cfi_block *block, struct parser *parser, struct error *err)
{
	size_t count;

	*block = (struct cfi_block){ 0 };
	if (parser_read(parser, &count, sizeof(count), err) < 0)
		return -1;
	if (count > CFI_BLOCK_BYTES)
		return parser_refuse_reply(err);

	struct cfi_rule *rules = parser_read_new(parser, count * sizeof(*rules), err);
	if (!rules)
		return -1;
	for (size_t i = 0; i < count; i++)
		if (!rule_is_sound(&rules[i])) {
			free(rules);
			return parser_refuse_reply(err);
		}
	*block = (struct cfi_block){ rules, count };
	return 0;
}

static int ask(struct cfi_reader *reader, const struct binary *binary, struct cfi_request *request,
	       struct cfi_block *blocks, uid_t user, size_t budget, struct error *err)
{
	struct parser *parser = &reader->parser;

	if (!parser->pid) {
		if (parser_open(parser, err) < 0 || parser_give(parser, -1, err) < 0)
			return -1;
		parser->forker = reader->forker;
		if (parser_start(parser, PARSE_CFI, user, budget, err) < 0)
			return -1;
	}

	uint64_t *number = pairmap_add(&reader->files, (uintptr_t)binary, 0);
	if (!number)
		return fail_memory(err);
	request->image_size = *number ? 0 : binary->frames_size;
	*number = *number ?: reader->files.count;
	request->file = *number - 1;
	reader->sent_bytes += request->image_size;
	if (parser_write(parser, request, sizeof(*request), err) < 0 ||
	    parser_write(parser, binary->frames, request->image_size, err) < 0)
		return -1;
	for (size_t i = 0; i < request->count; i++)
		if (cfi_receive(&blocks[i], parser, err) < 0) {
			while (i--)
				free(blocks[i].rules);
			return -1;
		}
	return 0;
}

int cfi_read(struct cfi_reader *reader, const struct binary *binary, struct cfi_request *request,
	     struct cfi_block *blocks, uid_t user, size_t budget, struct error *err)
{
	if (reader->sent_bytes > budget)
		cfi_reader_close(reader);

	const bool was_used = reader->parser.pid;
	if (ask(reader, binary, request, blocks, user, budget, err) == 0)
		return 0;
	cfi_reader_close(reader);
	/* An earlier file may be to blame. */
	if (was_used && err->code != ETIMEDOUT &&
	    ask(reader, binary, request, blocks, user, budget, err) == 0)
		return 0;
	cfi_reader_close(reader);
	return -1;
}

const struct cfi_rule *cfi_find(const struct cfi_block *block, uint64_t address)
{
	size_t low = 0, high = block->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (block->rules[middle].start <= address % CFI_BLOCK_BYTES)
			low = middle + 1;
		else
			high = middle;
	}
	return low && block->rules[low - 1].kind != CFI_ABSENT ? &block->rules[low - 1] : NULL;
}
