#pragma once

#include "pmc/event/event.h"

/* Adds the parts of a hardware, cache, raw or software event, with what is known about it. */
int generic_add(struct event *event, uint32_t type, uint64_t config, struct error *err);
/* Gives an event the flags, unit and warning of the software event with this config. */
void generic_describe_software(struct event *event, uint64_t config);
/* Whether the name is a generic hardware event's, as "cycles" is. */
bool generic_is_hardware(const char *name);
/* Whether the name is a raw code, as "r1c2" is. */
bool raw_parse(const char *name, uint64_t *config);
