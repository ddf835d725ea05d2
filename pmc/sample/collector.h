#pragma once

/* A sampler's thread, which drains the recorder whenever a ring passes its watermark, and
 * runs the checks of its admission. */

#include "pmc/base/ring.h"

enum {
	COLLECTOR_DESCRIPTORS = 3
};

struct sampler;

struct collector *collector_create(struct sampler *sampler, struct error *err);
int collector_watch(struct collector *collector, const struct ring *ring, bool of_sidebands,
		    struct error *err);
/* Wakes the thread when sampling starts, so that it polls for samples below the watermark. */
void collector_alert(struct collector *collector);
/* Joins the thread, so the recorder's lock must not be held. Accepts NULL. */
void collector_destroy(struct collector *collector);
