/* Rules from a parser that has been taken over, followed on a stack that is made of the same bytes.
 */
#include "pmc/base/clock.h"
#include "pmc/sample/decode.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

enum {
	CODE_END = 0x10000,
	STACK_START = 0x20000
};

static struct code_info find(uint64_t address, void *block)
{
	return (struct code_info){ address < CODE_END ? CODE_KNOWN : CODE_UNMAPPED,
				   cfi_find(block, address), .end = CODE_END };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct user_stack stack = { { [REG_STACK] = STACK_START, [REG_FRAME] = STACK_START },
				    data,
				    size,
				    STACK_START + 16,
				    2,
				    (uint64_t[]){ 1, CODE_END * 2 } };
	struct parser parser = PARSER_CLOSED;
	union sample_buffer buffer = { .sample.depth = 1 };
	const struct sample *sample = &buffer.sample;
	struct cfi_block block;
	struct error err;

	parser.channel = memory_file(data, size);
	parser.deadline_ns = clock_now_ns() + 60 * NS_PER_S;
	cfi_receive(&block, &parser, &err);
	parser_close(&parser);
	unwind(&buffer.sample, &stack, find, &block);
	for (unsigned i = 0; i < sample->depth - (unsigned)sample_is_truncated(sample); i++)
		if (sample->frames[i] > CODE_END + 1)
			abort();
	free(block.rules);
	return 0;
}
