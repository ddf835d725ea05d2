/* Finds a card's clients in /proc/PID/fdinfo. */

#include "gpu/card/card.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
	DRM_MAJOR = 226,
	MAX_CLOCK_SHIFT = 4
};

struct drm_scan {
	struct card *card;
	struct client_rows *rows;
	bool calibrated;
	pid_t pid;
	int fd;
};

/* The nodes of an MI300's partitions are on platform devices. Their fdinfo names the real card. */
static bool is_amdgpu_partition(const char *node)
{
	char uevent[512];

	if (sysfs_read(uevent, sizeof(uevent), "/sys/class/%s/device/uevent", node) < 0)
		return is_shortage(errno);
	return strstr(uevent, "MODALIAS=platform:amdgpu_xcp") != NULL;
}

/*
 * Reading every descriptor's fdinfo would be slow, and would wake other cards. AT_STATX_DONT_SYNC
 * stops a process from stalling the scan with a FUSE file system of its own.
 */
static bool may_be_ours(const struct drm_scan *walk)
{
	const char *device = CARD_DEVICE(walk->card);
	char path[PATH_MAX], primary[32], render[32];
	struct statx file;

	snprintf(path, sizeof(path), "%s/proc/%d/fd/%d", sysroot(), walk->pid, walk->fd);
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) < 0)
		return errno == ENOENT; /* a captured /proc has no fd/ */
	if (!S_ISCHR(file.stx_mode) || file.stx_rdev_major != DRM_MAJOR)
		return false;
	snprintf(primary, sizeof(primary), "drm/card%u", file.stx_rdev_minor);
	snprintf(render, sizeof(render), "drm/renderD%u", file.stx_rdev_minor);
	if (sysfs_has(device, primary) || sysfs_has(device, render) || !sysfs_has(device, "drm"))
		return true;
	return card_driver_is(walk->card, "amdgpu") &&
	       (is_amdgpu_partition(render) || is_amdgpu_partition(primary));
}

/* Returns 1 for a client of this card. */
static int read_client(const struct drm_scan *walk, struct fdinfo *info)
{
	const struct card *card = walk->card;
	char text[16384];

	if (sysfs_read(text, sizeof(text), "/proc/%d/fdinfo/%d", walk->pid, walk->fd) < 0)
		return is_shortage(errno) ? -1 : 0;
	if (!fdinfo_parse(text, info) || strcmp(info->card.slot, card->identity.slot) != 0)
		return 0;
	/* Without PCI there is no drm-pdev, so only the driver can be compared. */
	return info->card.slot[0] || card_driver_is(card, info->card.driver);
}

/* The Intel timestamp frequency that lies in the range, or 0 if none or several do. */
static uint64_t find_clock(double lowest_hz, double highest_hz)
{
	static const uint64_t crystals_hz[] = { 24000000, 25000000, 38400000 };
	uint64_t found = 0;

	for (size_t i = 0; i < ARRAY_LEN(crystals_hz); i++)
		for (unsigned shift = 0; shift <= MAX_CLOCK_SHIFT; shift++) {
			const uint64_t hz = crystals_hz[i] >> shift;

			if ((double)hz < lowest_hz * 0.995 || (double)hz > highest_hz * 1.005)
				continue;
			if (found)
				return 0;
			found = hz;
		}
	return found;
}

struct clock_reading {
	uint64_t before_ns, cycles, after_ns;
};

static bool read_clock(const struct drm_scan *walk, struct clock_reading *reading)
{
	struct fdinfo info;

	reading->before_ns = clock_now_ns();
	if (read_client(walk, &info) <= 0)
		return false;
	reading->after_ns = clock_now_ns();
	reading->cycles = info.engines[0].total_cycles;
	return true;
}

/*
 * xe's fdinfo gives cycles but not their frequency. Querying that means opening the card, so time
 * it.
 */
static void calibrate_clock(struct drm_scan *walk)
{
	const struct timespec pause = clock_timespec(50 * NS_PER_MS);
	struct clock_reading first, second;

	walk->calibrated = true;
	if (!read_clock(walk, &first) || nanosleep(&pause, NULL) < 0 || !read_clock(walk, &second))
		return;
	const double cycles = (double)(second.cycles - first.cycles) * 1e9;
	walk->card->scan.clock_hz =
		find_clock(cycles / (double)(second.after_ns - first.before_ns),
			   cycles / (double)(second.before_ns - first.after_ns));
}

static uint64_t busy_ns(struct drm_scan *walk, const struct engine_use *engine)
{
	if (engine->has_ns)
		return engine->ns;
	if (!engine->has_cycles || !card_driver_is(walk->card, "xe"))
		return CLIENT_UNKNOWN;
	if (!walk->card->scan.clock_hz && !walk->calibrated)
		calibrate_clock(walk);

	const uint64_t hz = walk->card->scan.clock_hz;
	if (!hz)
		return CLIENT_UNKNOWN;
	return engine->cycles / hz * NS_PER_S + engine->cycles % hz * NS_PER_S / hz;
}

static int visit_descriptor(void *context, const char *name, struct error *err)
{
	struct drm_scan *walk = context;
	struct fdinfo info;

	walk->fd = number_in_name(name, "");
	const int found = walk->fd >= 0 && may_be_ours(walk) ? read_client(walk, &info) : 0;
	if (found <= 0)
		return found < 0 ? fail_errno(err, "cannot read /proc/%d/fdinfo", walk->pid) : 0;
	for (size_t i = 0; i == 0 || i < info.engine_count; i++) {
		struct client_row *row = client_rows_add(walk->rows, walk->pid, err);

		if (!row)
			return -1;
		row->client = info.client;
		row->memory = info.has_memory ? info.memory : CLIENT_UNKNOWN;
		row->vram = info.has_regions ? info.vram : CLIENT_UNKNOWN;
		row->system_memory = info.has_regions ? info.memory - info.vram : CLIENT_UNKNOWN;
		if (info.engine_count == 0)
			break;
		memcpy(row->engine, info.engines[i].name, sizeof(row->engine));
		row->busy_ns = busy_ns(walk, &info.engines[i]);
		row->capacity = info.engines[i].capacity;
	}
	return 0;
}

static int visit_process(void *context, const char *name, struct error *err)
{
	struct drm_scan *walk = context;
	char directory[32];

	walk->pid = number_in_name(name, "");
	if (walk->pid < 0)
		return 0;
	snprintf(directory, sizeof(directory), "/proc/%d/fdinfo", walk->pid);
	return sysfs_visit(directory, visit_descriptor, walk, err);
}

int client_scan_drm(struct card *card, struct client_rows *rows, struct error *err)
{
	struct drm_scan walk = { .card = card, .rows = rows };

	return sysfs_visit("/proc", visit_process, &walk, err);
}
