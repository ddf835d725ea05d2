/* `hot`: a table of functions, by the share of the sampled events that each accounts for. */

#include "fs/profile/fold_cache.h"
#include "fs/profile/samples.h"
#include "fs/profile/text_image.h"

struct hot_row {
	const struct call_slot *slot; /* NULL in the row of lost samples */
	const char *file, *symbol;
	uint64_t self, total; /* periods */
	uint64_t samples;
	uint32_t last_call; /* that was added to `total`, so that recursion counts once */
};

static void percent_cell(struct table *table, const char *name, const struct hot_row *row,
			 uint64_t periods)
{
	const uint64_t all = row->slot ? row->slot->periods : 0;
	const unsigned __int128 scaled = (unsigned __int128)periods * 10000 + all / 2;

	table_fixed(table, name, 6, all, all ? (uint64_t)(scaled / all) : 0, 2);
}

static void hot_columns(struct table *table, const void *data)
{
	const struct hot_row *row = data;

	percent_cell(table, "self", row, row->self);
	percent_cell(table, "total", row, row->total);
	table_integer(table, "samples", 8, true, row->samples);
	table_string(table, "file", 40, row->file, BLANKS_ESCAPED);
	table_string(table, "symbol", 0, row->symbol, BLANKS_KEPT);
}

static void hot_slot_columns(struct table *table, const void *data)
{
	const struct hot_row *row = data;
	char name[SLOT_NAME_SIZE];

	table_string(table, "slot", 5, row->slot ? slot_name(row->slot->number, name) : NULL,
		     BLANKS_KEPT);
	hot_columns(table, row);
}

static int add_call(const struct calltree *tree, uint32_t index, struct pairmap *rows,
		    struct error *err)
{
	const struct call_node *call = &tree->calls[index];
	uint32_t frames[MAX_STACK];
	const unsigned count = calltree_stack(tree, index, frames);

	for (unsigned i = 0; i < count; i++) {
		const struct call_frame *frame = &tree->frames[frames[i]];
		const uint32_t path = tree->mappings[frame->mapping].path;

		if (frame->kind != CALL_FUNCTION && frame->kind != CALL_KERNEL)
			continue;
		struct hot_row *row =
			pairmap_add(rows, (uint64_t)path << 32 | frame->name, call->slot);
		if (!row)
			return fail_memory(err);
		row->slot = &tree->slots[call->slot];
		row->file = tree->strings[path];
		row->symbol = tree->strings[frame->name];
		row->total += row->last_call == index ? 0 : call->periods;
		row->last_call = index;
		row->self += i + 1 == count ? call->periods : 0;
		row->samples += i + 1 == count ? call->samples : 0;
	}
	return 0;
}

static int hottest_first(const void *left, const void *right)
{
	const struct hot_row *a = *(const struct hot_row *const *)left;
	const struct hot_row *b = *(const struct hot_row *const *)right;

	if (a->slot != b->slot)
		return a->slot->number < b->slot->number ? -1 : 1;
	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	const int order = strcmp(a->symbol, b->symbol);
	return order ? order : strcmp(a->file, b->file);
}

static int print_rows(const struct pairmap *rows, struct table *table, uint64_t max_length,
		      struct error *err)
{
	const struct hot_row **sorted = allocate((rows->count + 1) * sizeof(void *), err);

	if (!sorted)
		return -1;
	for (size_t i = 0, position = 0; i < rows->count; i++)
		sorted[i] = pairmap_next(rows, &position);
	qsort(sorted, rows->count, sizeof(void *), hottest_first);
	for (size_t i = 0; i < rows->count && table->out->length <= max_length; i++)
		table_row(table, sorted[i]);
	free(sorted);
	return check_bytes(table->out->length, max_length, err);
}

static int hot_print(const struct calltree *tree, enum table_format format, uint64_t max_bytes,
		     struct text *out, struct error *err)
{
	struct table table = { tree->slot_count > 1 ? hot_slot_columns : hot_columns, out,
			       .format = format };
	const struct hot_row lost = { .symbol = "[lost]", .samples = tree->totals.lost };
	struct pairmap rows = PAIRMAP_OF(struct hot_row);
	uint64_t bytes = 0;
	int result = 0;

	for (uint32_t call = 1; call < tree->call_count && result == 0; call++) {
		if (tree->calls[call].samples)
			result = add_call(tree, call, &rows, err);
		bytes = calltree_bytes(tree) + pairmap_bytes(&rows);
		if (result == 0)
			result = check_bytes(bytes, max_bytes, err);
	}
	table_header(&table, &lost);
	if (result == 0)
		result = print_rows(&rows, &table, max_bytes - bytes, err);
	if (lost.samples)
		table_row(&table, &lost);
	pairmap_clear(&rows);
	return result;
}

static struct image *hot_render(const struct view *view, uint64_t max_bytes, struct error *err)
{
	struct calltree tree;
	struct text out = { 0 };
	int result = fold(&tree, view, TREE_FILES, max_bytes, err);

	if (result == 0)
		result = hot_print(&tree, view->format, max_bytes, &out, err);
	calltree_free(&tree);
	return text_image(&out, result, max_bytes, err);
}

static const struct image_type hot_image = { samples_version, hot_render, NULL };
const struct file_type hot_file = { "hot", FILE_PRIVATE, .image = &hot_image };
