#pragma once

#include "pmc/base/error.h"

/* The `reload` command. */
int config_reload(struct error *err);
