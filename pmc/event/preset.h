#pragma once

#include "pmc/source.h"

/* As source_ops.preset. */
int preset_find(const char *name, struct preset *preset, struct error *err);
/* Adds the name of each preset that this machine supports, each after a blank. */
int preset_list(struct text *out, struct error *err);
