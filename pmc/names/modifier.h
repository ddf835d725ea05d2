#pragma once

/* The letters that perf allows after a name, as in cycles:u and cpu/event=0x3c/pp. */

#include "pmc/event/event.h"

/* Copies the name less its modifiers to `stem`, which is as large, and returns the modifiers. */
const char *modifiers_split(const char *name, char *stem);
/* Adds a group's modifiers, such as ":u", to a name that is not empty and may have its own. */
void modifiers_join(struct text *name, const char *group);
/* The levels go to event->levels, and the others into each part and back onto the name. */
int modifiers_apply(const char *modifiers, struct event *event, struct error *err);
