#pragma once

/* Looking at sysfs and /proc, under the sysroot, in ways that wake no card. */

#include "gpu/card/formats.h"
#include "pmc/base/error.h"

/* These take a device's directory, and fail with errno set: to ENODEV if it has no such thing. */
int device_identity(const char *device, struct identity *identity);
/* Returns N of renderDN. */
int device_render_node(const char *device);
