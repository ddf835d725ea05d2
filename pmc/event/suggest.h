#pragma once

/* "Did you mean" suggestions for a misspelt event name. */

#include "pmc/event/event.h"

typedef void name_lister(event_visitor *visit, void *context, void *owner);

/* Appends the nearest names to err->text, or else a pointer to ctrdesc and returns false. */
bool suggest_among(const char *name, name_lister *list, void *owner, struct error *err);
/* Appends to err->text. */
void suggest_remedy(struct error *err, const char *words);
