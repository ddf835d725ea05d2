#pragma once

#include "fs/files/prom_family.h"
#include "pmc/base/text.h"

/* Adds the series that describe the daemon itself. */
void prom_add_daemon(struct text lines[FAMILY_COUNT]);

/* How many daemons have taken over this mount, and why. Set before any request is served. */
extern struct restart_counts {
	uint64_t commands, crashes, hangs;
} restarts;
