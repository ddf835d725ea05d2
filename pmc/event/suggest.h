#pragma once

#include "pmc/source.h"

typedef void name_lister(event_visitor *visit, void *context, void *owner);

/* Adds to the reason the known names that are nearest to a misspelt one, or where to look. */
void suggest_among(const char *name, name_lister *list, void *owner, struct error *err);
/* The same, among the names of every family. */
void suggest_names(const char *name, struct error *err);
