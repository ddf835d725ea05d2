#include "pmc/symbol/symbols.h"

#include "pmc/elf/demangle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct dso_table {
	/* Cached display names: one for each symbol, then the fallback. NULL until loaded. */
	const char **names;
	struct dso_symbols loaded;
	bool stale; /* a JIT map lacked an address, and may have grown since */
};

size_t symbols_limit(const struct caller *caller)
{
	return caller->privileged ? ROOT_SYMBOL_BYTES : USER_SYMBOL_BYTES;
}

void symbols_init(struct symbols *symbols, const struct caller *caller, struct name_pool *names)
{
	*symbols = (struct symbols){ *caller, names, NULL, PAIRMAP_OF(struct dso_table),
				     symbols_limit(caller) };
}

static void unload(struct dso_table *table)
{
	symtab_free(&table->loaded.binary.table);
	free(table->names);
	*table = (struct dso_table){ 0 };
}

void symbols_free(struct symbols *symbols)
{
	struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		unload(table);
	pairmap_clear(&symbols->tables);
	history_unref(symbols->history);
	symbols_init(symbols, &symbols->caller, symbols->names);
}

void symbols_use(struct symbols *symbols, struct history *history)
{
	if (symbols->history == history)
		return;
	symbols_free(symbols);
	symbols->history = history_ref(history);
}

void symbols_refresh(struct symbols *symbols)
{
	struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		if (table->stale || table->loaded.incomplete) {
			symbols->budget += symtab_bytes(&table->loaded.binary.table);
			unload(table);
		}
}

uint64_t symbols_bytes(const struct symbols *symbols)
{
	uint64_t bytes = pairmap_bytes(&symbols->tables);
	const struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		bytes += symtab_bytes(&table->loaded.binary.table) +
			 table->loaded.binary.table.count * sizeof(*table->names);
	return bytes;
}

static int load_kernel(struct symtab *table, size_t budget, struct error *err)
{
	const int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return is_shortage(errno) ? fail_errno(err, "cannot read the kernel's symbols") : 0;
	symtab_read_kallsyms(table, fd, budget);
	close(fd);
	table->failed |= table->unread; /* seq_file had no memory */
	return 0;
}

/* Loads the table on first use. A NULL dso is the kernel. */
static struct dso_table *find_table(struct symbols *symbols, const struct dso *dso,
				    struct error *err)
{
	struct dso_table *table = pairmap_add(&symbols->tables, (uintptr_t)dso, 0);

	if (!table) {
		(void)fail_memory(err);
		return NULL;
	}
	if (table->names)
		return table;

	struct symtab *symtab = &table->loaded.binary.table;
	if (dso && dso_symbols_load(&table->loaded, symbols->history, dso, &symbols->caller,
				    symbols->budget, err) < 0)
		return NULL;
	if (!dso && symbols->caller.privileged && load_kernel(symtab, symbols->budget, err) < 0)
		return NULL;
	table->names = symtab->failed ? NULL : calloc(symtab->count + 1, sizeof(*table->names));
	if (!table->names) {
		unload(table);
		(void)fail_memory(err);
		return NULL;
	}
	symbols->budget -= MIN(symtab_bytes(symtab), symbols->budget);
	return table;
}

static const struct symbol *find_symbol(struct dso_table *table, const struct frame *frame)
{
	const struct mapping *mapping = frame->range.mapping;
	const struct binary *binary = &table->loaded.binary;

	if (!mapping || mapping->dso->kind == DSO_JIT) {
		const struct symbol *symbol = symtab_find(&binary->table, frame->address);

		table->stale |= mapping && !symbol;
		return symbol;
	}
	if (mapping->wall_ns < table->loaded.since_ns)
		return NULL;
	return binary_find(binary, frame->address - mapping->start + mapping->offset);
}

/* Names a frame by its file. `symbol` is a nameless one from .eh_frame, or NULL. */
static void fallback_name(char name[MAX_SYMBOL_NAME + 1], const struct dso *dso,
			  const struct symbol *symbol)
{
	const char *slash = dso ? strrchr(dso->path, '/') : NULL;

	if (slash && symbol)
		snprintf(name, MAX_SYMBOL_NAME + 1, "[%s+0x%" PRIx64 "]", slash + 1, symbol->start);
	else if (slash)
		snprintf(name, MAX_SYMBOL_NAME + 1, "[%s]", slash + 1);
	else
		snprintf(name, MAX_SYMBOL_NAME + 1, "%s", dso ? dso->path : "[kernel]");
}

static const char *intern_name(struct symbols *symbols, const char *name, struct error *err)
{
	name = name_pool_add(symbols->names, name);
	if (!name)
		(void)fail_memory(err);
	return name;
}

const char *symbols_name(struct symbols *symbols, const struct frame *frame, struct error *err)
{
	if (frame->kind == FRAME_GUEST)
		return intern_name(symbols, "[guest]", err);
	if (frame->kind == FRAME_USER && !frame->range.mapping)
		return intern_name(symbols, "[unknown]", err);

	const struct dso *dso = frame->range.mapping ? frame->range.mapping->dso : NULL;
	struct dso_table *table = find_table(symbols, dso, err);
	if (!table)
		return NULL;

	const struct symtab *symtab = &table->loaded.binary.table;
	const struct symbol *symbol = find_symbol(table, frame);
	const char **cached =
		&table->names[symbol ? (size_t)(symbol - symtab->symbols) : symtab->count];
	if (!*cached) {
		char name[MAX_SYMBOL_NAME + 1];

		if (symbol && symbol->name != NO_NAME)
			demangle(name, symtab->names + symbol->name);
		else
			fallback_name(name, dso, symbol);
		*cached = intern_name(symbols, name, err);
	}
	return *cached;
}

int symbols_binary(struct symbols *symbols, const struct mapping *mapping,
		   const struct binary **binary, struct error *err)
{
	const struct dso_table *table = find_table(symbols, mapping->dso, err);

	if (!table)
		return -1;
	*binary = mapping->wall_ns < table->loaded.since_ns ? NULL : &table->loaded.binary;
	return 0;
}

int symbols_kernel_start(struct symbols *symbols, uint64_t *start, struct error *err)
{
	const struct dso_table *table = find_table(symbols, NULL, err);

	if (!table)
		return -1;

	const struct symtab *symtab = &table->loaded.binary.table;
	*start = 0;
	for (size_t i = 0; !*start && i < symtab->count; i++)
		if (strcmp(symtab->names + symtab->symbols[i].name, "_stext") == 0)
			*start = symtab->symbols[i].start;
	return 0;
}
