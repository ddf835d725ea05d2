#pragma once

#include "pmc/base/error.h"

#include <stdint.h>

/* Serves HTTP on a listening socket, from the mount on `directory`. Returns only on failure. */
int server_run(int listener, const char *directory, uint64_t timeout_ns, struct error *err);
