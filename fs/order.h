#pragma once

#include "fs/node.h"
#include "pmc/draft.h"

/* Applies "[ADDRESS] COMMAND [; COMMAND]...", written to the ctl of `node`, whole or not at all. */
int order_run(struct node node, const struct caller *caller, char *line, struct error *err);
/* bank_edit, and then tells whoever waits on the bank. */
int home_edit(struct home *home, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err);
