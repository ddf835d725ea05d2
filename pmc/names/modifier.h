#pragma once

/* The letters that perf allows after a name, as in cycles:u and cpu/event=0x3c/pp. */

#include "pmc/event/event.h"

/* Copies the name without its modifiers to `stem`, which must hold `name`, and returns them. */
const char *modifiers_split(const char *name, char *stem);
/* Adds a group's modifiers, such as ":u", to a name that is not empty and may have its own. */
void modifiers_join(struct text *name, const char *group);
/* Sets event->levels from u and k. Other letters go into each attr, and onto event->name. */
int modifiers_apply(const char *modifiers, struct event *event, struct error *err);
