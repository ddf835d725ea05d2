#pragma once

#include "fs/tree/node.h"

/* Applies "[ADDRESS] COMMAND [; COMMAND]...", written to the ctl of `node`, whole or not at all. */
int ctl_line_run(struct node node, const struct caller *caller, char *line, struct error *err);
