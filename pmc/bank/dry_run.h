#pragma once

#include "pmc/source.h"

/*
 * Opens a counter to see that the kernel takes it, closes it, and returns one that never counts. A
 * device is not asked, since its source belongs to the bank that is in use.
 */
struct counter *dry_run_open(struct source *source, const struct counter_spec *spec,
			     struct error *err);
