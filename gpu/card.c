#include "gpu/card.h"

#include "pmc/base/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int identity_read(struct identity *identity, const char *device)
{
	char text[4096];

	if (sysfs_read(text, sizeof(text), "%s/uevent", device) < 0)
		return -1;
	errno = ENODEV;
	return uevent_parse(text, identity) ? 0 : -1;
}

bool sysfs_has(const char *directory, const char *name)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s%s/%s", sysroot(), directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

bool card_driver_is(const struct card *card, const char *driver)
{
	return strcmp(card->identity.driver, driver) == 0;
}

enum card_state card_state(const struct card *card, struct error *err)
{
	struct identity now;
	char status[32];

	if (!card->device[0])
		return CARD_AWAKE;
	const int result = identity_read(&now, card->device);
	if (result < 0 && errno != ENOENT && errno != ENODEV) {
		error_set_errno(err, "cannot read %s/uevent", card->device);
		return CARD_GONE;
	}
	/* A card that comes later may be given the number of one that left. */
	if (result < 0 || strcmp(now.slot, card->identity.slot) != 0 ||
	    !card_driver_is(card, now.driver)) {
		error_set(err, ENODEV, "the card is no longer at %s", card->device);
		return CARD_GONE;
	}
	if (sysfs_read(status, sizeof(status), "%s/power/runtime_status", card->device) < 0 ||
	    strncmp(status, "suspend", strlen("suspend")) != 0)
		return CARD_AWAKE;
	error_set(err, ENODATA, "the card is asleep, and asking would wake it");
	return CARD_ASLEEP;
}
