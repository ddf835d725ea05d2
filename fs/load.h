#pragma once

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum {
	MAX_CONFIG_BYTES = 64 << 20
};

int config_read(const char *path, struct text *config, struct error *err);
/* Applies each line as the root ctl would, and reports those that fail. */
void config_apply(const char *path, const struct text *config);
