#include "pmc/elf/symtab.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/text.h"

#include <stdlib.h>

enum {
	MAX_KERNEL_FUNCTION = 256 << 10 /* kallsyms gives no sizes */
};

/* Returns the name within the line, or NULL to skip it. */
typedef const char *line_parser(const char *line, struct symbol *symbol);

void symtab_add(struct symtab *table, const struct symbol *symbol)
{
	if (!ARRAY_GROW(table->symbols, table->count)) {
		table->failed = true;
		return;
	}
	table->symbols[table->count++] = *symbol;
}

static int by_start_and_rank(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->rank > b->rank) - (a->rank < b->rank);
}

void symtab_sort(struct symtab *table)
{
	if (table->count)
		qsort(table->symbols, table->count, sizeof(*table->symbols), by_start_and_rank);
}

static bool covers(const struct symbol *symbol, uint64_t address)
{
	return address - symbol->start < symbol->size;
}

const struct symbol *symtab_find(const struct symtab *table, uint64_t address)
{
	size_t low = 0, high = table->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (table->symbols[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && covers(&table->symbols[low - 1], address) ? &table->symbols[low - 1] : NULL;
}

uint64_t symtab_bytes(const struct symtab *table)
{
	return table->count * sizeof(*table->symbols) + table->names_size;
}

void symtab_free(struct symtab *table)
{
	free(table->symbols);
	free(table->names);
	*table = (struct symtab){ 0 };
}

/* The file's text becomes the table's names. */
static void read_names(struct symtab *table, int fd, size_t budget)
{
	struct text text = { 0 };

	table->unread = !text_read(&text, fd, budget);
	/* After a partial read, drop the last line, which could give a truncated name. */
	if (text.length >= budget || table->unread)
		while (text.length && text.data[text.length - 1] != '\n')
			text.data[--text.length] = '\0';
	table->names = text.data;
	table->names_size = text.length;
	table->failed = text.failed;
}

static void read_lines(struct symtab *table, int fd, size_t budget, line_parser *parse)
{
	read_names(table, fd, budget / 2);
	size_t at = table->names_size && skip_prefix(table->names, "\xef\xbb\xbf") ? 3 : 0;

	while (at < table->names_size && !table->failed && symtab_bytes(table) < budget) {
		char *line = table->names + at;
		size_t length = strcspn(line, "\n");
		struct symbol symbol = { .rank = (uint32_t)table->count };

		at += length + 1;
		while (length && strchr(" \t\r", line[length - 1]))
			length--;
		line[length] = '\0';
		const char *name = parse(line, &symbol);
		if (name && *name) {
			symbol.name = (uint32_t)(name - table->names);
			symtab_add(table, &symbol);
		}
	}
	symtab_sort(table);
}

/* Reads a number that a blank follows, and returns the next word. Passes NULL through. */
static const char *hex_word(const char *at, uint64_t *number)
{
	at = at ? number_scan(after_blanks(at), 16, number) : NULL;
	return at && after_blanks(at) != at ? after_blanks(at) : NULL;
}

/* "ffffffff81000000 T name", where a tab and "[module]" may follow. */
static const char *parse_kallsyms(const char *line, struct symbol *symbol)
{
	const char *type = hex_word(line, &symbol->start);

	if (!type || !symbol->start || !*type || !strchr("tTwW", *type))
		return NULL;
	symbol->size = MAX_KERNEL_FUNCTION;
	return after_blanks(type + 1);
}

void symtab_read_kallsyms(struct symtab *table, int fd, size_t budget)
{
	read_lines(table, fd, budget, parse_kallsyms);
	for (size_t i = 0; i < table->count; i++)
		*strchrnul(table->names + table->symbols[i].name, '\t') = '\0';
}

static const char *parse_jit_map(const char *line, struct symbol *symbol)
{
	uint64_t size = 0;
	const char *name = hex_word(hex_word(line, &symbol->start), &size);

	symbol->size = (uint32_t)size;
	return size && size <= UINT32_MAX ? name : NULL;
}

void symtab_read_jit_map(struct symtab *table, int fd, size_t budget)
{
	size_t kept = 0;

	read_lines(table, fd, budget, parse_jit_map);
	for (size_t i = 0; i < table->count; i++) {
		const struct symbol *next = &table->symbols[i];
		const struct symbol *last = kept ? &table->symbols[kept - 1] : NULL;

		if (!last || !covers(last, next->start))
			table->symbols[kept++] = *next;
		else if (next->rank > last->rank)
			table->symbols[kept - 1] = *next;
	}
	table->count = kept;
}
