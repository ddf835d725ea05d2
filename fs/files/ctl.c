/* The files that take commands. */

#include "fs/ctl/ctl_line.h"
#include "fs/ctl/save.h"
#include "fs/files/files.h"

static int ctl_store(const struct view *view, char *line, struct error *err)
{
	return ctl_line_run((struct node){ view->dir, 0 }, &view->caller, line, err);
}

static int slot_ctl_store(const struct view *view, char *line, struct error *err)
{
	return ctl_line_run(node_of_slot(view->dir, view->slot), &view->caller, line, err);
}

static int clone_show(const struct view *view, struct text *out, struct error *err)
{
	(void)err;
	text_printf(out, "%s\n", dir_name(view->dir));
	return 0;
}

const struct file_type ctl_file = {
	.name = CTL_NAME, .class = FILE_PRIVATE, .show = ctl_show, .quick = true, .store = ctl_store
};

const struct file_type slot_ctl_file = {
	"ctl",	       FILE_PRIVATE,	.show = slot_ctl_show, .store = slot_ctl_store,
	.quick = true, .is_short = true
};

/* Opening `clone` makes a bank, and the descriptor then serves as that bank's ctl. */
const struct file_type clone_file = { .name = CLONE_NAME,
				      .makes_clone = true,
				      .class = FILE_PRIVATE,
				      .show = clone_show,
				      .store = ctl_store };
