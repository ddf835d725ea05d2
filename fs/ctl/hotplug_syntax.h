#pragma once

#include "fs/tree/node.h"

/* Checks a line that is addressed to a GPU, as far as that can be done without the card. */
int hotplug_check_syntax(const char *text, const struct caller *caller, struct error *err);
