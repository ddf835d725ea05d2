#pragma once

/*
 * Reading a ctl gives the commands that recreate its state. The root's is the saved configuration.
 */

#include "fs/tree/file.h"

int ctl_show(const struct view *view, struct text *out, struct error *err);
int slot_ctl_show(const struct view *view, struct text *out, struct error *err);
