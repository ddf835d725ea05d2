#pragma once

#include "fs/files/prom_family.h"
#include "pmc/base/text.h"

/* Adds the series that describe the daemon itself. */
void prom_add_daemon(struct text lines[FAMILY_COUNT]);
