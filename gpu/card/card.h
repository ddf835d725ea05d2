#pragma once

/* One GPU: its identity, its meters, and the workqueues that call its driver. */

#include "gpu/card/catalogue.h"
#include "gpu/card/clients.h"
#include "gpu/card/options.h"
#include "gpu/card/workqueue.h"

#define DRM_CLASS "/sys/class/drm"

enum {
	DEVICE_PATH_SIZE = 96
};

struct card_names {
	char model[96], uuid[96]; /* each "" if it is not known */
};

struct card {
	struct source source;
	struct identity identity;
	struct gpu_options options;
	unsigned index;	   /* N of gpuNNNN */
	atomic_int number; /* N of /sys/class/drm/cardN, or -1; a new bind may change it */
	char bus_device[DEVICE_PATH_SIZE]; /* in sysfs, if it was not found through DRM */
	char pmu[48];			   /* the name that its driver gives to a PMU, or "" */
	struct oa_unit *oa;

	pthread_mutex_t names_lock;
	struct card_names names;

	pthread_mutex_t lock; /* for filling the catalogue */
	atomic_bool catalogued;
	struct catalogue catalogue;

	struct workqueue queue;
	struct nvml nvml; /* of `queue` */
	struct gpm *gpm;  /* used only on `queue`; allocated at first use */
	struct client_scan scan;
	struct work_item close_leftovers;
};

/* The card's directory in sysfs, or "". The buffer lasts to the end of the enclosing block. */
#define CARD_DEVICE(card) card_format_device((char[DEVICE_PATH_SIZE]){ 0 }, card)
const char *card_format_device(char path[DEVICE_PATH_SIZE], const struct card *card);

struct card_names card_names(struct card *card);
void card_set_uuid(struct card *card, const char *uuid);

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
bool card_is_intel(const struct card *card);
bool card_is_intel_integrated(const struct card *card);

/* Creates a GPU event. These count the whole card, ignore privilege levels and cannot sample. */
struct event *card_event_create(const char *name, const char *unit, double scale, bool gauge,
				struct error *err);
