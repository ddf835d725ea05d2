#pragma once

/* Probing the mount, for systemd's watchdog and for the parent. */

#include "pmc/base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* How often systemd should get WATCHDOG=1 from this process, or NEVER. */
uint64_t watchdog_period_ns(void);
/* Forks a process that exits with 0 once the mount has answered. It first closes `device`. */
pid_t watchdog_probe(const char *mountpoint, int device);

/* For a daemon that has no parent. Does nothing without a period. Call it before any thread. */
int watchdog_start(const char *mountpoint, struct error *err);
/* Wait only after the unmount, since the probe may be in a call that SIGKILL does not end. */
void watchdog_stop(bool waits);
