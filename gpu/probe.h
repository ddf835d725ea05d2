#pragma once

/*
 * Finds out what a card can measure, when that is first asked. A meter that the card would have to
 * wake for stays untried. These may block, so hold no lock.
 */

#include "gpu/card/card.h"

/* Fills the catalogue, and tries nothing. */
int card_fill_catalogue(struct card *card, struct error *err);
/* Fails, with the reason, for a meter that is tried and does not work. */
int card_probe_meter(struct card *card, struct meter *meter, struct error *err);
/* Fills the catalogue and tries its meters. Returns 1 if some could not be, as the card sleeps. */
int card_probe_all(struct card *card, struct error *err);
