#pragma once

/*
 * Finds out, on first use, what a card can measure. A meter that would wake a sleeping card stays
 * METER_UNPROBED. These functions may block, so call them with no lock held.
 */

#include "gpu/card/card.h"

/* Lists the card's meters without probing them. */
int card_fill_catalogue(struct card *card, struct error *err);
/* Makes the next use list and probe the meters again. Does not block. */
void card_expire_catalogue(struct card *card);
/* Fails, with the reason, if the meter was probed and does not work. */
int card_probe_meter(struct card *card, struct meter *meter, struct error *err);
/* Lists and probes every meter. Returns 1 if some were skipped because the card is asleep. */
int card_probe_all(struct card *card, struct error *err);
/* Fails if the card is gone, its driver is stuck in a call, or NVML does not start. */
int card_probe_driver(struct card *card, struct error *err);
