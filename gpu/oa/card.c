#include "gpu/oa/card.h"

#include "pmc/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CARD "/sys/class/drm/card%u"

enum {
	MAX_IOCTL_TRIES = 100,
	HZ_PER_MHZ = 1000000,
};

int oa_ioctl(int fd, unsigned long request, void *argument)
{
	int result, tries = 0;

	do
		result = ioctl(fd, request, argument);
	while (result < 0 && (errno == EINTR || errno == EAGAIN) && ++tries < MAX_IOCTL_TRIES);
	return result;
}

bool oa_card_sleeps(const struct oa_card *card)
{
	char status[32];

	return sysfs_read(status, sizeof(status), CARD "/device/power/runtime_status",
			  card->number) >= 0 &&
	       strncmp(status, "suspend", strlen("suspend")) == 0;
}

/* Not the primary node: whoever opens that first becomes the master of the display. */
static int open_render_node(const struct oa_card *card, struct error *err)
{
	char path[PATH_MAX] = "";
	struct dirent **entries;
	const int count = sysfs_list(&entries, CARD "/device/drm", card->number);
	int drm;

	if (count < 0 && errno != ENOENT)
		return fail_errno(err, "cannot list the nodes of card%u", card->number);
	for (int i = 0; i < count; i++)
		if (strncmp(entries[i]->d_name, "renderD", strlen("renderD")) == 0)
			snprintf(path, sizeof(path), "%s/dev/dri/%s", sysroot(),
				 entries[i]->d_name);
	if (count >= 0)
		sysfs_list_free(entries, count);
	if (!*path)
		return fail(err, ENODEV, "card%u has no render node to reach its OA unit through",
			    card->number);
	drm = open(path, O_RDWR | O_CLOEXEC);
	if (drm < 0 && errno == EACCES)
		return fail(err, EACCES, "cannot open %s; run pmcfs as root or in its group", path);
	return drm < 0 ? fail_errno(err, "cannot open %s", path) : drm;
}

static uint64_t read_hz(const struct oa_card *card, const char *file)
{
	uint64_t mhz;

	return sysfs_read_number(&mhz, CARD "/%s", card->number, file) < 0 ? 0 : mhz * HZ_PER_MHZ;
}

int oa_card_describe(const struct oa_card *card, struct oa_device *device, struct error *err)
{
	const int drm = open_render_node(card, err);
	int result;

	if (drm < 0)
		return -1;
	result = card->driver->describe(drm, device, err);
	close(drm);
	if (result == 0 && (!device->timestamp_hz || !device->eu_count))
		return fail(err, EOPNOTSUPP, "%s offers no OA unit on card%u", card->driver->name,
			    card->number);
	device->min_hz = read_hz(card, card->driver->min_mhz);
	device->max_hz = read_hz(card, card->driver->max_mhz);
	return result;
}

/* Explains errno. */
static int refused(const struct oa_card *card, const char *action, const struct oa_set *set,
		   struct error *err)
{
	const char *driver = card->driver->name;

	if (errno == EACCES)
		return fail(err, EACCES, "OA metrics need root, CAP_PERFMON or the sysctl %s=0",
			    card->driver->sysctl);
	if (errno == EBUSY)
		return fail(err, EBUSY,
			    "the OA unit of card%u serves one program at a time; stop the profiler "
			    "or recorder that has it",
			    card->number);
	if (errno == ENODEV)
		return fail(err, ENODEV, "%s offers no OA unit on card%u, or the card is gone",
			    driver, card->number);
	return fail_errno(err, "%s refuses to %s metric set %s", driver, action, set->name);
}

static bool find_config(const struct oa_card *card, const struct oa_set *set, uint64_t *id)
{
	return sysfs_read_number(id, CARD "/metrics/%s/id", card->number, set->uuid) >= 0;
}

static int load_config(const struct oa_card *card, int drm, const struct oa_program *program,
		       uint64_t *id, struct error *err)
{
	int added;

	if (find_config(card, program->set, id))
		return 0;
	added = card->driver->add_config(drm, program);
	if (added >= 0) {
		*id = (uint64_t)added;
		return 0;
	}
	/* Another program may have added it since. */
	if (errno == EADDRINUSE && find_config(card, program->set, id))
		return 0;
	return refused(card, "register", program->set, err);
}

int oa_card_register(const struct oa_card *card, const struct oa_program *program,
		     struct error *err)
{
	const int drm = open_render_node(card, err);
	uint64_t id;
	int result;

	if (drm < 0)
		return -1;
	result = load_config(card, drm, program, &id, err);
	close(drm);
	return result;
}

int oa_card_open_stream(const struct oa_card *card, const struct oa_program *program,
			enum oa_format format, unsigned exponent, struct error *err)
{
	const int drm = open_render_node(card, err);
	int stream = -1;
	uint64_t id;

	if (drm < 0)
		return -1;
	if (load_config(card, drm, program, &id, err) == 0) {
		stream = card->driver->open_stream(drm, format, id, exponent);
		if (stream < 0)
			refused(card, "sample", program->set, err);
	}
	/* The stream has its own reference to the device. */
	close(drm);
	return stream;
}
