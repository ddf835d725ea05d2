#pragma once

/* Special cases: top-down groups, the any and exclusive bits, and the scale of RAPL. */

#include "pmc/event/event.h"

/* Applies them to a parsed event. They go by its config, so its spelling does not matter. */
int quirks_apply(struct event *event, struct error *err);
