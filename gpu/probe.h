#pragma once

/* Looking at sysfs and /proc, under the sysroot, in ways that wake no card. */

#include "gpu/formats.h"
#include "pmc/base/error.h"

bool sysfs_has(const char *directory, const char *name);

typedef int entry_visitor(void *context, const char *name, struct error *err);
/* Stops at the first visit that fails. A directory that is gone or forbidden has no entries. */
int sysfs_visit(const char *directory, entry_visitor *visit, void *context, struct error *err);

/* These take a device's directory, and fail with errno set: to ENODEV if it has no such thing. */
int device_identity(const char *device, struct identity *identity);
/* Returns N of renderDN. */
int device_render_node(const char *device);
