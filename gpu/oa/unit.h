#pragma once

/*
 * The state of an OA unit, private to this directory. The functions in oa.h and table.h take the
 * unit's lock. Those here and in stream.h need it held.
 */

#include "gpu/oa/drm.h"
#include "gpu/oa/oa.h"
#include "gpu/oa/recording.h"
#include "pmc/base/timer.h"

#include <pthread.h>

#define OA_PREFIX "oa:"

/* A started counter or a table. It gets no deltas while the stream samples another set. */
struct oa_subscriber {
	const struct oa_set *set;
	void (*consume)(struct oa_subscriber *subscriber, const struct oa_span *delta);
	uint64_t interval_ns; /* a counter's, at its open; 0 for a table */
	LIST_ENTRY(oa_subscriber) link;
};

/* A card's one stream, which is open only while it has subscribers. */
struct oa_stream {
	LIST_HEAD(, oa_subscriber) subscribers;
	int fd;		      /* -1 while there are subscribers means that it failed */
	struct error failure; /* why it failed */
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
	struct oa_device device;	/* only `chip` and `id` are set until first needed */
	struct oa_recording *recording; /* if set, the driver and the stream are unused */
	struct oa_drm drm;
	struct oa_stream stream;
	struct bank_options options;
};

/* These load the XML and query the device on first use. */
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

/* The event's index among the program's metrics, or -1 if that set cannot count it. */
int oa_metric_of_event(struct oa_unit *unit, const struct oa_program *program,
		       const struct event *event, struct error *err);
