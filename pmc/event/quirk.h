#pragma once

#include "pmc/event.h"

/* Adds what a core PMU demands of certain codes, however they were spelt. */
int quirks_apply(struct event *event, struct error *err);
