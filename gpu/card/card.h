#pragma once

/* One GPU: its identity, its meters, and the workqueues that call its driver. */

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
	struct nvidia *nvidia; /* used only on `queue`; allocated at first use */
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
 * Reads power/runtime_status, which does not wake the card. Sets `err` unless the card is awake. A
 * failed read also gives CARD_GONE, but with a code other than ENODEV.
 */
enum card_state card_state(const struct card *card, struct error *err);
bool card_driver_is(const struct card *card, const char *driver);

/* Creates a GPU event. These count the whole card, ignore privilege levels and cannot sample. */
struct event *card_event_create(const char *name, const char *unit, double scale, bool gauge,
				struct error *err);
