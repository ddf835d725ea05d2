#pragma once

/* A thread that drains a recorder when a ring asks for it, and sleeps otherwise. */

#include "pmc/base/ring.h"

enum {
	COLLECTOR_DESCRIPTORS = 2
};

struct recorder;

struct collector *collector_create(struct recorder *recorder, struct error *err);
int collector_watch(struct collector *collector, const struct ring *ring, struct error *err);
/* Samples are about to come. */
void collector_alert(struct collector *collector);
/* Accepts NULL. Hold no recorder's lock. */
void collector_destroy(struct collector *collector);
