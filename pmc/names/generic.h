#pragma once

/* Generic and raw events, for the other syntaxes that resolve to them. */

#include "pmc/event/event.h"

/* Adds the parts and flags of a hardware, cache, raw or software event. Returns ENCODED or -1. */
int generic_add(struct event *event, uint32_t type, uint64_t config, struct error *err);
/* Gives an event the flags, unit and warning of the software event with this config. */
void generic_describe_software(struct event *event, uint64_t config);
/* Whether the name is a generic hardware event's, as "cycles" is. */
bool generic_is_hardware(const char *name);
/* Whether the name is a raw code, as "r1c2" is. */
bool raw_parse(const char *name, uint64_t *config);
