/* `stat` and `percpu`: a row for each slot in use and each metric, or for each of its CPUs. */

#include "fs/files/files.h"
#include "fs/files/slot_table.h"
#include "fs/tree/tree.h"

static int print_bank(struct bank *bank, void *table, struct error *err)
{
	struct tallies tallies;

	if (bank_tally(bank, &tallies, err) < 0)
		return -1;
	const int result = slot_table_all_rows(table, &tallies, err);
	tallies_free(&tallies);
	return result;
}

static int stat_show(const struct view *view, struct text *out, struct error *err)
{
	struct slot_table table = slot_table_for(out, view->format, COLUMNS_USUAL);

	slot_table_header(&table);
	return view->bank ? print_bank(view->bank, &table, err)
			  : tree_each_bank(print_bank, &table, err);
}

static int percpu_show(const struct view *view, struct text *out, struct error *err)
{
	struct slot_table table = slot_table_for(out, view->format, COLUMNS_WITH_CPU);
	struct tallies tallies;

	if (bank_tally_cpus(view->bank, &tallies, err) < 0)
		return -1;
	slot_table_header(&table);
	const int result = slot_table_all_rows(&table, &tallies, err);
	tallies_free(&tallies);
	return result;
}

const struct file_type stat_file = { STAT_NAME, FILE_COUNTS, .show = stat_show, .quick = true };
const struct file_type percpu_file = { "percpu", FILE_COUNTS, .show = percpu_show };
