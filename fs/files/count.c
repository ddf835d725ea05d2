/* `ctrNN` and `counts`: bare numbers, for scripts that read often. */

#include "fs/files/files.h"
#include "fs/format/lines.h"
#include "pmc/base/number.h"

struct load {
	unsigned slot;
	uint64_t count;
};

/* Without printf, which is much of the daemon's own work in this read. */
static void print_hex_line(struct text *out, uint64_t count)
{
	char line[sizeof("0xffffffffffffffff")], *at = line + sizeof(line);

	*--at = '\n';
	do
		*--at = "0123456789abcdef"[count % 16];
	while (count /= 16);
	*--at = 'x';
	*--at = '0';
	text_append(out, at, (size_t)(line + sizeof(line) - at));
}

static int count_show(const struct view *view, struct text *out, struct error *err)
{
	uint64_t count;

	if (bank_count(view->bank, view->slot, &count, err) < 0)
		return -1;
	print_hex_line(out, count);
	return 0;
}

static int load_draft(struct draft *draft, void *context, struct error *err)
{
	const struct load *load = context;

	if (draft_extend(draft, load->slot + 1, err) < 0)
		return -1;
	return draft_load(&draft->slots[load->slot], load->count, err);
}

static int count_store(const struct view *view, char *line, struct error *err)
{
	const char *number = line_next_command(&line, NULL);
	struct load load = { .slot = view->slot };

	if (!number)
		return 0;
	if (!number_parse(number + (*number == '+'), 0, &load.count) ||
	    line_next_command(&line, NULL))
		return fail(err, EINVAL,
			    "a count is a 64-bit number such as 12345 or 0x3039; commands go to "
			    "ctr%02uctl",
			    view->slot);
	return dir_edit(view->dir, &view->caller, load_draft, &load, err);
}

const struct file_type count_file = {
	"", FILE_COUNTS, .show = count_show, .store = count_store, .quick = true, .is_short = true
};

static void print_count(const uint64_t *count, void *context)
{
	struct text *out = context;

	text_add(out, out->length ? " " : "");
	if (count)
		text_add_decimal(out, *count);
	else
		text_add(out, "-");
}

static int counts_show(const struct view *view, struct text *out, struct error *err)
{
	const int result = bank_counts(view->bank, print_count, out, err);

	text_add(out, "\n");
	return result;
}

const struct file_type counts_file = { "counts", FILE_COUNTS, .show = counts_show, .quick = true,
				       .is_short = true };
