/* ELF files, and the names in them. */
#include "pmc/elf/binary.h"
#include "pmc/elf/demangle.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct binary binary = { 0 };
	char name[MAX_SYMBOL_NAME + 1];
	const int fd = memory_file(data, size);

	binary_read(&binary, fd, 1 << 20);
	for (size_t i = 0; i < binary.table.count; i++) {
		binary_find(&binary, binary.table.symbols[i].start);
		if (binary.table.symbols[i].name == NO_NAME)
			continue;
		demangle(name, binary.table.names + binary.table.symbols[i].name);
		if (!*name)
			abort();
	}
	if (binary.build_id_size > MAX_BUILD_ID || strchr(binary.debug_link, '/'))
		abort();
	symtab_free(&binary.table);
	close(fd);
	return 0;
}
