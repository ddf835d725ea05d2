#pragma once

#include "pmc/base/error.h"

/* Adds to the reason the known names that are nearest to a misspelt one, or where to look. */
void suggest_names(const char *name, struct error *err);
