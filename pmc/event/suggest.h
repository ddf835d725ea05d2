#pragma once

#include "pmc/event/event.h"

typedef void name_lister(event_visitor *visit, void *context, void *owner);

/* Adds to the reason the known names nearest to a misspelt one. False if it says where to look. */
bool suggest_among(const char *name, name_lister *list, void *owner, struct error *err);
/* Adds words to the end of the reason. */
void suggest_remedy(struct error *err, const char *words);
