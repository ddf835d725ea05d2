/* The text formats that name code: JIT maps, kallsyms and /proc/PID/maps. */
#include "pmc/elf/symtab.h"
#include "pmc/sample/maps.h"
#include "test/fuzz/fuzz.h"
#include "test/sample/memory_file.h"

#include <string.h>

static void check_table(void (*read)(struct symtab *, int, size_t), const uint8_t *data,
			size_t size)
{
	struct symtab table = { 0 };
	const int fd = memory_file(data, size);

	read(&table, fd, 1 << 16);
	for (size_t i = 0; i < table.count; i++) {
		const struct symbol *found = symtab_find(&table, table.symbols[i].start);
		const char *name = table.names + table.symbols[i].name;

		if (!found || found->start != table.symbols[i].start || !*name ||
		    strchr(name, '\n'))
			abort();
	}
	symtab_free(&table);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *line = strndup((const char *)data, size);
	struct region region;

	if (!line || (region_parse(&region, line) && strchr(region.name, '\n')))
		abort();
	free(line);
	check_table(symtab_read_jit_map, data, size);
	check_table(symtab_read_kallsyms, data, size);
	return 0;
}
