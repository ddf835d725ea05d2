#pragma once

/*
 * The device files that an earlier daemon had open. Their last close waits for the GPU, so it is
 * left to the cards' workqueues. NVIDIA's stay open until NVML has started again, since that driver
 * may otherwise shut a card down and restart its totals.
 */

#include "gpu/card/card.h"

void leftovers_claim(struct card *const *cards, size_t count);
/* Call once the counters have queued their first samples. */
void leftovers_close(struct card *const *cards, size_t count);
