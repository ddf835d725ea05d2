/* What a parser sends, which a hostile file may have taken over. */
#include "pmc/base/clock.h"
#include "pmc/elf/binary.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct parser parser = PARSER_CLOSED;
	struct binary binary;
	struct error err;
	uint64_t address;

	parser.channel = memory_file(data, size);
	parser.deadline_ns = clock_now_ns() + 60 * NS_PER_S;
	binary_receive(&binary, &parser, 1 << 16, &err);
	parser_close(&parser);
	for (size_t i = 0; i < binary.table.count; i++) {
		const struct symbol *symbol = &binary.table.symbols[i];

		binary_address(&binary, symbol->start, &address);
		symtab_find(&binary.table, symbol->start);
		if (symbol->name != NO_NAME && !strlen(binary.table.names + symbol->name))
			abort();
	}
	if (binary.build_id_size > MAX_BUILD_ID || strchr(binary.debug_link, '/') ||
	    binary_bytes(&binary) > 1 << 16 || !binaries_equal(&binary, &binary))
		abort();
	binary_free(&binary);
	return 0;
}
