#pragma once

/* One GPU: what it is, what it can measure, and the threads that ask it. */

#include "gpu/card/catalogue.h"
#include "gpu/card/clients.h"
#include "gpu/card/options.h"
#include "gpu/card/workqueue.h"

#define DRM_CLASS "/sys/class/drm"

struct card {
	struct source source;
	struct identity identity;
	struct gpu_options options;
	int number;	 /* N of /sys/class/drm/cardN, or -1 */
	char device[96]; /* its directory in sysfs, or "" */
	char pmu[48];	 /* the name of its PMU, or "" */
	struct oa_unit *oa;

	pthread_mutex_t lock; /* for filling the catalogue */
	bool catalogued;
	struct catalogue catalogue;

	struct workqueue queue;
	struct nvidia *nvidia; /* used on the lane alone; made at first use */
	struct client_scan scan;
};

/* Both take a device's sysfs directory. They fail with errno, ENODEV if it has no such thing. */
int device_identity(const char *device, struct identity *identity);
/* Returns N of renderDN. */
int device_render_node(const char *device);

enum card_state {
	CARD_AWAKE,
	CARD_ASLEEP,
	CARD_GONE,
};

/*
 * Asks the kernel's power management, not the driver. Sets `err` unless the card is awake. A
 * failure to ask gives CARD_GONE too, with another code than ENODEV.
 */
enum card_state card_state(const struct card *card, struct error *err);
bool card_driver_is(const struct card *card, const char *driver);

/* An event as every GPU has them: of the whole card, with no levels and no samples. */
struct event *card_event_create(const char *name, const char *unit, double scale, bool gauge,
				struct error *err);
