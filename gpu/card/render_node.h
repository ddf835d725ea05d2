#pragma once

/* A card's render node, and the query ioctls of i915 and xe. */

#include "gpu/card/card.h"

/* Returns a descriptor. Opening wakes the card. */
int render_node_open(const struct card *card, struct error *err);
/* Retries on EINTR and EAGAIN, like libdrm's drmIoctl, but at most 100 times. */
int drm_ioctl(int fd, unsigned long request, void *argument);
/*
 * Both return a query's result, to be freed, or NULL with errno set. It is padded with zeroes to
 * `*size` bytes, and `*size` becomes its length.
 */
void *i915_query(int fd, uint32_t name, size_t *size);
void *xe_query(int fd, uint32_t name, size_t *size);
