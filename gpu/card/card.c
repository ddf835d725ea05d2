#include "gpu/card/card.h"

#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <string.h>

const char *card_format_device(char path[DEVICE_PATH_SIZE], const struct card *card)
{
	const int number = card->number;

	if (card->bus_device[0] || number < 0)
		return card->bus_device;
	snprintf(path, DEVICE_PATH_SIZE, DRM_CLASS "/card%d/device", number);
	return path;
}

struct card_names card_names(struct card *card)
{
	GUARD(&card->names_lock);
	return card->names;
}

void card_set_uuid(struct card *card, const char *uuid)
{
	GUARD(&card->names_lock);
	snprintf(card->names.uuid, sizeof(card->names.uuid), "%s", uuid);
}

int device_identity(const char *device, struct identity *identity)
{
	char text[4096];

	if (sysfs_read(text, sizeof(text), "%s/uevent", device) < 0)
		return -1;
	errno = ENODEV;
	return uevent_parse(text, identity) ? 0 : -1;
}

int device_render_node(const char *device)
{
	struct dirent **nodes;
	const int count = sysfs_list(&nodes, "%s/drm", device);
	int number = -1;

	if (count < 0)
		return -1;
	for (int i = 0; i < count && number < 0; i++)
		number = number_in_name(nodes[i]->d_name, "renderD");
	sysfs_list_free(nodes, count);
	errno = ENODEV;
	return number;
}

bool card_driver_is(const struct card *card, const char *driver)
{
	return strcmp(card->identity.driver, driver) == 0;
}

bool card_is_intel(const struct card *card)
{
	return card_driver_is(card, "i915") || card_driver_is(card, "xe");
}

bool card_is_intel_integrated(const struct card *card)
{
	return card_is_intel(card) && strcmp(card->identity.slot, "0000:00:02.0") == 0;
}

enum card_state card_state(const struct card *card, struct error *err)
{
	const char *device = CARD_DEVICE(card);
	struct identity now;
	char status[32];

	if (!device[0])
		return CARD_AWAKE;
	const int result = device_identity(device, &now);
	if (result < 0 && errno != ENOENT && errno != ENODEV) {
		error_set_errno(err, "cannot read %s/uevent", device);
		return CARD_GONE;
	}
	/* DRM reuses card numbers, so check that this is still the same device. */
	if (result < 0 || strcmp(now.slot, card->identity.slot) != 0 ||
	    !card_driver_is(card, now.driver)) {
		error_set(err, ENODEV, "the card is no longer at %s", device);
		return CARD_GONE;
	}
	if (sysfs_read(status, sizeof(status), "%s/power/runtime_status", device) < 0) {
		if (!is_shortage(errno))
			return CARD_AWAKE;
		error_set_shortage(err, errno);
		return CARD_GONE;
	}
	if (!skip_prefix(status, "suspend"))
		return CARD_AWAKE;
	error_set(err, ENODATA, "the card is asleep, and asking would wake it");
	return CARD_ASLEEP;
}

struct event *card_event_create(const char *name, const char *unit, double scale, bool gauge,
				struct error *err)
{
	struct event *event = event_create(name, err);

	if (!event)
		return NULL;
	snprintf(event->unit, sizeof(event->unit), "%s", unit);
	event->scale = scale;
	event->flags =
		EVENT_PACKAGE | EVENT_NO_LEVELS | EVENT_NO_SAMPLES | (gauge ? EVENT_GAUGE : 0);
	return event;
}
