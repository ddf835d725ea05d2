#pragma once

/*
 * What the files of this directory share. The functions of oa.h and table.h take the unit's lock,
 * and those here and in feed.h need it held.
 */

#include "gpu/oa/drm.h"
#include "gpu/oa/oa.h"
#include "gpu/oa/recording.h"
#include "pmc/base/timer.h"

#include <pthread.h>

#define OA_PREFIX "oa:"

/* A started slot or a reader. It hears nothing while the card samples another set than its own. */
struct oa_subscriber {
	const struct oa_set *set;
	void (*consume)(struct oa_subscriber *subscriber, const struct oa_span *delta);
	uint64_t interval_ns; /* that a slot was opened with; 0 for a reader */
	LIST_ENTRY(oa_subscriber) link;
};

/* A card's one stream, which is open only while it has listeners. */
struct oa_stream {
	LIST_HEAD(, oa_subscriber) subscribers;
	int fd;		      /* -1 while there are listeners means that it has failed */
	struct error failure; /* and this is why */
	const struct oa_set *set;
	unsigned exponent;
	uint64_t changed_ns;   /* when it was opened or closed */
	uint64_t last_read_ns; /* when it was opened or last gave records */
	struct oa_decoder decoder;
	struct timer timer;
};

struct oa_unit {
	pthread_mutex_t lock;
	struct oa_sets sets;		/* empty until it is first needed */
	struct oa_device device;	/* likewise, but for the chip and id */
	struct oa_recording *recording; /* if so, the rest is unused but for the options */
	struct oa_drm drm;
	struct oa_stream stream;
	struct bank_options options;
};

/* These read the XML and ask the card about itself, if that is still to do. */
int oa_unit_load(struct oa_unit *unit, struct error *err);
const struct oa_set *oa_unit_set(struct oa_unit *unit, struct error *err);
struct oa_program *oa_unit_compile(struct oa_unit *unit, const struct oa_set *set,
				   struct error *err);
/* The chosen set, compiled. */
struct oa_program *oa_unit_program(struct oa_unit *unit, struct error *err);

bool oa_unit_knows_device(const struct oa_unit *unit);
/* A card offers every set in its XML, and a recording the one that it holds. */
bool oa_unit_offers(const struct oa_unit *unit, const struct oa_set *set);
/* Whether a span is as long as the bank's interval. */
bool oa_unit_interval_elapsed(const struct oa_unit *unit, const struct oa_span *span);

/* Which of the program's metrics an event is, or -1 if it cannot be counted with that set. */
int oa_metric_of_event(struct oa_unit *unit, const struct oa_program *program,
		       const struct event *event, struct error *err);
