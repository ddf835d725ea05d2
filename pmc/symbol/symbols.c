#include "pmc/symbol/symbols.h"

#include "pmc/base/clock.h"
#include "pmc/elf/demangle.h"
#include "pmc/sample/dso_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct dso_table {
	const struct dso *dso; /* NULL for the kernel */
	/* Cached display names: the fallback, the file's symbols, then the debug file's. */
	const char **names;	   /* NULL until loaded */
	const struct binary *kept; /* the history's; without it, the reader's own is `file` */
	struct dso_file file, debug;
	bool stale; /* a JIT map lacked an address, and may have grown since */
	bool path_is_checked;
	uint64_t at_path_since_ns;
};

struct jit_name {
	struct frame frame;
	const char *name;
};

static const struct binary *binary_of(const struct dso_table *table)
{
	return table->kept ?: &table->file.binary;
}

static uint64_t own_bytes(const struct dso_table *table)
{
	return binary_bytes(&table->file.binary) + binary_bytes(&table->debug.binary);
}

static size_t name_count(const struct dso_table *table)
{
	return 1 + binary_of(table)->table.count + table->debug.binary.table.count;
}

static bool is_incomplete(const struct dso_table *table)
{
	return table->file.incomplete || table->debug.incomplete;
}

size_t symbols_limit(const struct caller *caller)
{
	return caller->privileged ? ROOT_SYMBOL_BYTES : USER_SYMBOL_BYTES;
}

void symbols_init(struct symbols *symbols, const struct caller *caller, struct name_pool *names)
{
	*symbols = (struct symbols){ *caller,
				     names,
				     NULL,
				     PAIRMAP_OF(struct dso_table),
				     symbols_limit(caller),
				     .jit_names = PAIRMAP_OF(struct jit_name) };
}

static void unload(struct dso_table *table)
{
	binary_free(&table->file.binary);
	binary_free(&table->debug.binary);
	free(table->names);
	*table = (struct dso_table){ 0 };
}

void symbols_free(struct symbols *symbols)
{
	struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		unload(table);
	pairmap_clear(&symbols->tables);
	pairmap_clear(&symbols->jit_names);
	history_unref(symbols->history);
	kallsyms_unref(symbols->kallsyms);

	const bool remembers = symbols->remembers;
	symbols_init(symbols, &symbols->caller, symbols->names);
	symbols->remembers = remembers;
}

void symbols_use(struct symbols *symbols, struct history *history)
{
	if (symbols->history == history)
		return;
	/* An heir has the same dsos. */
	if (history && symbols->history && symbols->history->heir == history)
		history_unref(symbols->history);
	else
		symbols_free(symbols);
	symbols->history = history_ref(history);
}

static void reload_later(struct symbols *symbols, struct dso_table *table)
{
	symbols->budget += own_bytes(table);
	unload(table);
}

void symbols_refresh(struct symbols *symbols)
{
	struct dso_table *table;

	symbols->kernel_scope = KERNEL_TEXT;
	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		if (table->stale || is_incomplete(table))
			reload_later(symbols, table);
}

void symbols_drop_tables(struct symbols *symbols)
{
	struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));) {
		if (!table->dso)
			unload(table);
		symtab_free(&table->file.binary.table);
		symtab_free(&table->debug.binary.table);
		free(table->names);
		table->names = NULL;
	}
	kallsyms_unref(symbols->kallsyms);
	symbols->kallsyms = NULL;
	pairmap_clear(&symbols->jit_names);
}

/* Lists the files that were looked for. False if a table is known to be outdated. */
static bool list_checks(const struct symbols *symbols, struct dso_check *checks, size_t *count)
{
	const struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));) {
		if (!table->dso)
			continue;
		if (is_incomplete(table) ||
		    table->kept != dso_kept_for(table->dso, &symbols->caller))
			return false;
		if (table->file.place_count)
			checks[(*count)++] = (struct dso_check){ table->dso, .file = &table->file };
		if (table->debug.place_count)
			checks[(*count)++] = (struct dso_check){ table->dso, binary_of(table),
								 .file = &table->debug };
	}
	return true;
}

static bool jit_names_hold(struct symbols *symbols)
{
	const struct jit_name *known;

	for (size_t i = 0; (known = pairmap_next(&symbols->jit_names, &i));) {
		const struct jit_name old = *known;

		if (symbols_name(symbols, &old.frame, &(struct error){ 0 }) != old.name)
			return false;
	}
	return symbols->jit_names.count > 0;
}

/* A JIT's map grows all the time, and mostly by code that no earlier sample was in. */
bool symbols_are_current(struct symbols *symbols, const struct caller *caller)
{
	struct dso_check *checks = calloc(2 * symbols->tables.count + 1, sizeof(*checks));
	size_t count = 0;
	bool has_new_maps = false;

	symbols->caller = *caller;
	symbols->kernel_scope = KERNEL_TEXT;
	bool is_current = checks && list_checks(symbols, checks, &count) &&
			  (!count || dso_files_check(checks, count, symbols->history, caller,
						     &(struct error){ 0 }) == 0);
	for (size_t i = 0; is_current && i < count; i++) {
		if (!checks[i].has_changed)
			continue;
		is_current = has_new_maps = checks[i].dso->kind == DSO_JIT;
		reload_later(symbols, pairmap_find(&symbols->tables, (uintptr_t)checks[i].dso, 0));
	}
	free(checks);
	return is_current && (!has_new_maps || jit_names_hold(symbols));
}

uint64_t symbols_bytes(const struct symbols *symbols)
{
	uint64_t bytes = pairmap_bytes(&symbols->tables) + pairmap_bytes(&symbols->jit_names);
	const struct dso_table *table;

	for (size_t i = 0; (table = pairmap_next(&symbols->tables, &i));)
		bytes += own_bytes(table) +
			 (table->names ? name_count(table) * sizeof(*table->names) : 0);
	return bytes;
}

/* Has `symbols->kallsyms` be right for this address. */
static int update_kernel(struct symbols *symbols, uint64_t address, struct error *err)
{
	while (symbols->caller.privileged) {
		struct kallsyms *old = symbols->kallsyms;
		const enum kernel_scope scope = old ? kallsyms_scope(old, address) : KERNEL_TEXT;

		if (old && scope <= symbols->kernel_scope)
			break;
		struct kallsyms *fresh = kallsyms_get(scope, err);
		if (!fresh)
			return -1;
		struct dso_table *table = pairmap_find(&symbols->tables, 0, 0);
		if (table && fresh != old)
			unload(table);
		symbols->kallsyms = fresh;
		symbols->kernel_scope = scope;
		kallsyms_unref(old);
	}
	return 0;
}

/* A reader who may not have the kept contents needs a file with the same that they can open. */
static int load_dso(struct dso_table *table, const struct symbols *symbols, const struct dso *dso,
		    struct error *err)
{
	struct dso_request request = { symbols->history,  dso,
				       &symbols->caller,  symbols->budget,
				       .like = dso->kept, .interim = -1 };

	table->kept = dso_kept_for(dso, &symbols->caller);
	if (dso->kind == DSO_NAMELESS)
		return 0;
	if (!table->kept && clock_now_ns() < dso->broken_until_ns)
		table->file = (struct dso_file){ .since_ns = NEVER, .incomplete = true };
	else if (!table->kept && dso_file_read(&table->file, &request, err) < 0)
		return -1;

	const struct binary *binary = binary_of(table);
	request.debug_of = binary;
	request.budget -= own_bytes(table);
	if ((binary->build_id_size || *binary->debug_link) &&
	    dso_file_read(&table->debug, &request, err) < 0)
		return -1;
	if (is_incomplete(table) && symbols->history)
		symbols->history->incomplete_loads++;
	return 0;
}

static int load(struct dso_table *table, const struct symbols *symbols, const struct dso *dso,
		struct error *err)
{
	table->dso = dso;
	if (dso && load_dso(table, symbols, dso, err) < 0)
		return -1;
	if (!dso && symbols->kallsyms)
		table->kept = &symbols->kallsyms->binary;
	table->names = allocate(name_count(table) * sizeof(*table->names), err);
	return table->names ? 0 : -1;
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
	if (load(table, symbols, dso, err) < 0) {
		unload(table);
		return NULL;
	}
	symbols->budget -= MIN(own_bytes(table), symbols->budget);
	return table;
}

/* A forked process's own map comes first, then those of the processes that it has the memory from.
 */
static struct dso_table *find_jit_table(struct symbols *symbols, const struct frame *frame,
					struct error *err)
{
	const struct dso *maker = frame->range.mapping->dso, *dso = frame->range.heir ?: maker;

	for (;; dso = dso->jit_parent ?: maker) {
		struct dso_table *table = find_table(symbols, dso, err);

		if (!table || symtab_find(&table->file.binary.table, frame->address))
			return table;
		table->stale = true;
		if (dso == maker)
			return table;
	}
}

struct found_symbol {
	const struct symbol *symbol; /* or NULL */
	const char *name;	     /* NULL if only .eh_frame knows the function */
	size_t index;		     /* in dso_table.names */
};

static struct found_symbol search(const struct symtab *table, uint64_t address, size_t first_index)
{
	const struct symbol *symbol = symtab_find(table, address);

	if (!symbol)
		return (struct found_symbol){ 0 };
	return (struct found_symbol){ symbol,
				      symbol->name == NO_NAME ? NULL : table->names + symbol->name,
				      first_index + (size_t)(symbol - table->symbols) };
}

static struct found_symbol find_symbol(const struct dso_table *table, const struct dso *dso,
				       const struct frame *frame)
{
	const struct mapping *mapping = frame->range.mapping;
	const struct binary *binary = binary_of(table);
	uint64_t address = frame->address;

	if (dso && dso->kind != DSO_JIT &&
	    (mapping->wall_ns < table->file.since_ns ||
	     !binary_address(binary, address - mapping->start + mapping->offset, &address)))
		return (struct found_symbol){ 0 };

	const struct found_symbol debug =
		search(&table->debug.binary.table, address, 1 + binary->table.count);
	return debug.name ? debug : search(&binary->table, address, 1);
}

/* Names a frame by its file. `symbol` is a nameless one from .eh_frame, or NULL. */
static void fallback_name(char name[MAX_SYMBOL_NAME + 1], const struct dso *dso,
			  const struct symbol *symbol)
{
	const char *slash = dso ? strrchr(dso->path, '/') : NULL;

	if (dso && symbol)
		snprintf(name, MAX_SYMBOL_NAME + 1, "[%s+0x%" PRIx64 "]",
			 slash ? slash + 1 : "vdso", symbol->start);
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

static const char *remember(struct symbols *symbols, const struct frame *frame, const char *name,
			    struct error *err)
{
	const uint64_t maps =
		hash_pair((uintptr_t)frame->range.mapping->dso, (uintptr_t)frame->range.heir);
	struct jit_name *known = pairmap_add(&symbols->jit_names, maps, frame->address);

	if (!known) {
		(void)fail_memory(err);
		return NULL;
	}
	*known = (struct jit_name){ *frame, name };
	return name;
}

const char *symbols_name(struct symbols *symbols, const struct frame *frame, struct error *err)
{
	if (frame->kind == FRAME_GUEST)
		return intern_name(symbols, "[guest]", err);
	if (frame->kind == FRAME_TRUNCATED)
		return intern_name(symbols, "[truncated]", err);
	if (frame->kind == FRAME_USER && !frame->range.mapping)
		return intern_name(symbols, "[unknown]", err);

	const struct dso *dso = frame->range.mapping ? frame->range.mapping->dso : NULL;
	if (!dso && update_kernel(symbols, frame->address, err) < 0)
		return NULL;
	struct dso_table *table = dso && dso->kind == DSO_JIT ? find_jit_table(symbols, frame, err)
							      : find_table(symbols, dso, err);
	if (!table)
		return NULL;

	const struct found_symbol found = find_symbol(table, dso, frame);
	const char **cached = &table->names[found.index];
	if (!*cached) {
		char name[MAX_SYMBOL_NAME + 1];

		if (!found.name)
			fallback_name(name, dso, found.symbol);
		else if (dso) /* a parser has demangled it */
			snprintf(name, sizeof(name), "%.*s", MAX_SYMBOL_NAME, found.name);
		else
			demangle(name, found.name);
		*cached = intern_name(symbols, name, err);
	}
	if (*cached && dso && dso->kind == DSO_JIT && symbols->remembers)
		return remember(symbols, frame, *cached, err);
	return *cached;
}

int symbols_binary(struct symbols *symbols, const struct mapping *mapping,
		   const struct binary **binary, struct error *err)
{
	const struct dso_table *table = find_table(symbols, mapping->dso, err);

	if (!table)
		return -1;
	*binary = mapping->wall_ns < table->file.since_ns ? NULL : binary_of(table);
	return 0;
}

int symbols_file_is_at_path(struct symbols *symbols, const struct mapping *mapping,
			    struct error *err)
{
	struct dso_table *table = find_table(symbols, mapping->dso, err);

	if (!table)
		return -1;
	if (!table->path_is_checked) {
		const struct dso_request request = { symbols->history, mapping->dso,
						     &symbols->caller, symbols->budget,
						     .interim = -1,    .by_path = true };
		struct dso_file file;

		if (dso_file_read(&file, &request, err) < 0)
			return -1;
		binary_free(&file.binary);
		table->at_path_since_ns = file.since_ns;
		table->path_is_checked = true;
	}
	return mapping->wall_ns >= table->at_path_since_ns;
}

int symbols_kernel_start(struct symbols *symbols, uint64_t *start, struct error *err)
{
	if (symbols->caller.privileged && !symbols->kallsyms &&
	    !(symbols->kallsyms = kallsyms_get(KERNEL_TEXT, err)))
		return -1;
	*start = symbols->kallsyms ? symbols->kallsyms->text_start : 0;
	return 0;
}
