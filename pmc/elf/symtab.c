#include "pmc/elf/symtab.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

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

static uint32_t priority(const struct symbol *symbol)
{
	return symbol->name + 1; /* NO_NAME wraps to 0 */
}

static uint64_t end_of(const struct symbol *symbol)
{
	return symbol->start + MIN(symbol->size, UINT64_MAX - symbol->start);
}

static int by_start(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (priority(a) > priority(b)) - (priority(a) < priority(b));
}

/* Most tables come sorted. */
static void sort(struct symtab *table)
{
	for (size_t i = 1; i < table->count; i++)
		if (table->symbols[i].start < table->symbols[i - 1].start) {
			qsort(table->symbols, table->count, sizeof(*table->symbols), by_start);
			return;
		}
}

/* A max-heap by priority. */
static void heap_push(struct symbol *heap, size_t *count, struct symbol symbol)
{
	size_t at = (*count)++;

	for (; at && priority(&heap[(at - 1) / 2]) < priority(&symbol); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = symbol;
}

static void heap_pop(struct symbol *heap, size_t *count)
{
	const struct symbol last = heap[--*count];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < *count; at = child) {
		child += child + 1 < *count && priority(&heap[child + 1]) > priority(&heap[child]);
		if (priority(&heap[child]) <= priority(&last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
}

static void add_piece(struct symtab *table, const struct symbol *symbol, uint64_t start,
		      uint64_t end)
{
	struct symbol *last = table->count ? &table->symbols[table->count - 1] : NULL;

	if (last && last->name == symbol->name && end_of(last) == start && start != symbol->start &&
	    end - last->start <= UINT32_MAX)
		last->size += (uint32_t)(end - start);
	else
		symtab_add(table, &(struct symbol){ start, (uint32_t)(end - start), symbol->name });
}

/* Sweeps upwards. The heap of symbols that have begun reuses the part of the array that is done. */
void symtab_flatten(struct symtab *table)
{
	sort(table);

	struct symbol *all = table->symbols;
	const size_t count = table->count;
	size_t next = 0, begun = 0;

	table->symbols = NULL;
	table->count = 0;
	for (uint64_t at = 0; next < count || begun;) {
		if (!begun)
			at = all[next].start;
		for (; next < count && all[next].start == at; next++)
			heap_push(all, &begun, all[next]);
		if (end_of(&all[0]) <= at) {
			heap_pop(all, &begun);
			continue;
		}
		const uint64_t end =
			MIN(end_of(&all[0]), next < count ? all[next].start : UINT64_MAX);
		add_piece(table, &all[0], at, end);
		at = end;
	}
	free(all);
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
		struct symbol symbol = { 0 };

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

/* BPF programs and trampolines are listed like modules, but are not contiguous as a module is. */
static bool is_module(const char *owner)
{
	return *owner && strcmp(owner, "\t[bpf]") != 0 && !skip_prefix(owner, "\t[__builtin__");
}

void symtab_read_kallsyms(struct symtab *table, int fd, size_t budget)
{
	read_lines(table, fd, budget, parse_kallsyms);
	sort(table);
	for (size_t i = 0; i < table->count; i++) {
		struct symbol *symbol = &table->symbols[i];
		char *owner = strchrnul(table->names + symbol->name, '\t');

		if (is_module(owner) && i + 1 < table->count &&
		    strcmp(owner, strchrnul(table->names + symbol[1].name, '\t')) == 0)
			symbol->size = (uint32_t)MIN(symbol[1].start - symbol->start, symbol->size);
		*owner = '\0';
	}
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
	read_lines(table, fd, budget, parse_jit_map);
	symtab_flatten(table);
}
