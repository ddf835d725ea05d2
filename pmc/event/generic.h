#pragma once

#include "pmc/event.h"

/* Adds the parts of a hardware, cache, raw or software event, with what is known about it. */
int generic_add(struct event *event, uint32_t type, uint64_t config, struct error *err);
/* Gives an event the flags, unit and warning of the software event with this config. */
void generic_describe_software(struct event *event, uint64_t config);
/* The config of a generic hardware name such as "cycles", or -1. */
int generic_hardware_config(const char *name);
