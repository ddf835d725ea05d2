#pragma once

#include "pmc/event/event.h"

/* Gives certain codes their group leader, or keeps them for root, however they were spelt. */
int quirks_apply(struct event *event, struct error *err);
