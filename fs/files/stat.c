#include "fs/files/files.h"
#include "fs/files/slot_table.h"
#include "fs/tree/tree.h"

static int print_bank(struct bank *bank, void *out, struct error *err)
{
	struct tallies tallies;

	if (bank_tally(bank, &tallies, err) < 0)
		return -1;
	table_rows(out, bank, &tallies, 0);
	tallies_free(&tallies);
	return 0;
}

static int stat_show(const struct view *view, struct text *out, struct error *err)
{
	table_header(out, 0);
	return view->bank ? print_bank(view->bank, out, err) : tree_each_bank(print_bank, out, err);
}

static int percpu_show(const struct view *view, struct text *out, struct error *err)
{
	struct tallies tallies;

	if (bank_tally_cpus(view->bank, &tallies, err) < 0)
		return -1;
	table_header(out, COLUMN_CPU);
	table_rows(out, view->bank, &tallies, COLUMN_CPU);
	tallies_free(&tallies);
	return 0;
}

const struct file_type stat_file = {
	.name = "stat", .class = FILE_COUNTS, .quick = true, .show = stat_show
};
const struct file_type percpu_file = { .name = "percpu",
				       .class = FILE_COUNTS,
				       .show = percpu_show };
