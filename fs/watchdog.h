#pragma once

#include "pmc/base/error.h"

/* Does nothing unless systemd expects WATCHDOG=1. Call it before any thread starts. */
int watchdog_start(const char *mountpoint, struct error *err);
/* Call it after the unmount. */
void watchdog_stop(void);
