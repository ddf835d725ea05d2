#pragma once

/*
 * The Observation Architecture (OA) unit of an Intel GPU, or a recording of one. It provides the
 * card's events named "oa:METRIC". These functions are thread-safe.
 */

#include "pmc/source.h"

struct card;
struct oa_unit;

/*
 * Sets `card->oa` if the card has a unit, without touching the device or the XML. With
 * -o oa-replay it checks the whole recording instead, and takes the card's PCI id from it.
 */
int oa_create(struct card *card, struct error *err);
/* Accepts NULL. Call after every counter and table has been closed. */
void oa_destroy(struct oa_unit *unit);

/* Whether the name starts with "oa:", in either case. */
bool oa_is_event_name(const char *event_name);

/* As in source_ops. Without the XML, oa_list lists nothing and oa_resolve says where to get it. */
struct event *oa_resolve(struct oa_unit *unit, const char *name, struct error *err);
int oa_list(struct oa_unit *unit, event_visitor *visit, void *context, struct error *err);
int oa_configure(struct oa_unit *unit, const struct bank_options *options, struct error *err);
struct counter *oa_open(struct oa_unit *unit, const struct counter_spec *spec, struct error *err);
void oa_adopt(struct oa_unit *unit, const struct bank_options *options);
/* With a NULL unit, for a recording that is gone, it loads no counter. */
void oa_transfer(struct oa_unit *unit, struct state_io *io, const struct counter_spec *spec,
		 struct counter **counter);
/* Visits only the names of the chosen set's events, without calling the driver. */
void oa_list_names(struct oa_unit *unit, event_visitor *visit, void *context);

struct oa_set_listing {
	const char *name, *uuid, *description;
	bool chosen;
};

typedef void oa_set_visitor(const struct oa_set_listing *set, void *context);
int oa_list_sets(struct oa_unit *unit, oa_set_visitor *visit, void *context, struct error *err);
