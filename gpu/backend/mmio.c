/*
 * Estimates engine time on Intel generations 2 to 6 by polling the ring registers. On later
 * generations that can hang the machine.
 */

#include "gpu/backend/backend.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/timer.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAPPED_BYTES = 512 << 10, /* the smallest register BAR; it covers every ring */
	/* A ring's registers, in words from its base. */
	RING_TAIL = 0,
	RING_HEAD = 1,
	RING_CONTROL = 3,
	ADDRESS_MASK = 0x001ffffc,
	CONTROL_VALID = 1 << 0,
	CONTROL_SEMAPHORE = 1 << 10,
	CONTROL_WAITING = 1 << 11,
};

static const uint16_t safe_devices[][14] = {
	[2] = { 0x3577, 0x2562, 0x3582, 0x358e, 0x2572 },
	[3] = { 0x2582, 0x258a, 0x2592, 0x2772, 0x27a2, 0x27ae, 0x29b2, 0x29c2, 0x29d2, 0xa001,
		0xa011 },
	[4] = { 0x2972, 0x2982, 0x2992, 0x29a2, 0x2a02, 0x2a12, 0x2a42, 0x2e02, 0x2e12, 0x2e22,
		0x2e32, 0x2e42, 0x2e92 },
	[5] = { 0x0042, 0x0046 },
	[6] = { 0x0102, 0x0106, 0x010a, 0x0112, 0x0116, 0x0122, 0x0126 },
};

static const struct command_ring {
	const char *name;
	unsigned base, first_generation, last_generation;
} rings[] = {
	{ "render", 0x2030, 2, 6 },
	{ "video", 0x4030, 4, 5 },
	{ "video", 0x12030, 6, 6 },
	{ "copy", 0x22030, 6, 6 },
};

static const struct ring_activity {
	const char *name, *description;
	uint32_t control_bit; /* 0 tests for head != tail instead */
	unsigned first_generation;
} activities[] = {
	{ "busy", "time with work in the ring, polled at 1 kHz", 0, 2 },
	{ "wait", "time spent waiting for an event, polled at 1 kHz", CONTROL_WAITING, 3 },
	{ "sema", "time spent waiting on a semaphore, polled at 1 kHz", CONTROL_SEMAPHORE, 6 },
};

/* 0 for a card that must not be polled. */
static unsigned safe_generation(const struct card *card)
{
	if (card->identity.vendor != VENDOR_INTEL || !card_driver_is(card, "i915"))
		return 0;
	for (unsigned generation = 0; generation < ARRAY_LEN(safe_devices); generation++)
		for (const uint16_t *id = safe_devices[generation]; *id; id++)
			if (*id == card->identity.device)
				return generation;
	return 0;
}

struct poller {
	struct timer timer;
	void *mapping;
	const volatile uint32_t *ring;
	uint32_t control_bit;
	int forcewake;
	uint64_t polled_ns;
	_Atomic uint64_t active_ns;
	atomic_bool lost;
};

/* A device that has stopped answering reads as all ones. */
static bool is_valid(uint32_t control)
{
	return control != UINT32_MAX && (control & CONTROL_VALID);
}

static void poll_ring(struct timer *timer)
{
	struct poller *poller = CONTAINER_OF(timer, struct poller, timer);
	const uint32_t control = poller->ring[RING_CONTROL];
	const uint32_t backlog = (poller->ring[RING_HEAD] ^ poller->ring[RING_TAIL]) & ADDRESS_MASK;
	const uint64_t now = clock_now_ns();

	if (!is_valid(control)) {
		poller->lost = true;
		return;
	}
	if (poller->control_bit ? control & poller->control_bit : backlog)
		poller->active_ns += now - poller->polled_ns;
	poller->polled_ns = now;
	timer_arm(timer, now + NS_PER_MS);
}

/* Generation 6's registers read as 0 in RC6. Holding this file open keeps it out of RC6. */
static int hold_forcewake(const struct card *card, struct poller *poller, struct error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/sys/kernel/debug/dri/%d/i915_forcewake_user", sysroot(),
		 card->number);
	poller->forcewake = open(path, O_RDONLY | O_CLOEXEC);
	if (poller->forcewake < 0)
		return fail_errno(err, "polling needs root and a mounted debugfs: cannot open %s",
				  path);
	return 0;
}

static int map_registers(const struct card *card, struct poller *poller, struct error *err)
{
	char path[PATH_MAX];
	struct stat file;
	int result = 0;

	snprintf(path, sizeof(path), "%s%s/resource%d", sysroot(), CARD_DEVICE(card),
		 safe_generation(card) == 2);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	if (fstat(fd, &file) < 0 || file.st_size < MAPPED_BYTES)
		result = fail(err, EOPNOTSUPP, "%s is too small to be the registers", path);
	else if ((poller->mapping = mmap(NULL, MAPPED_BYTES, PROT_READ, MAP_SHARED, fd, 0)) ==
		 MAP_FAILED)
		result = fail_errno(err, "cannot map %s", path);
	close(fd);
	return result;
}

static int attach(struct meter_handle *handle, struct error *err)
{
	struct poller *poller = handle->state;
	const unsigned code = handle->meter->code;

	poller->timer.run = poll_ring;
	poller->mapping = MAP_FAILED;
	poller->forcewake = -1;
	if ((safe_generation(handle->card) == 6 && hold_forcewake(handle->card, poller, err) < 0) ||
	    map_registers(handle->card, poller, err) < 0)
		return -1;
	poller->ring = (const volatile uint32_t *)poller->mapping +
		       rings[code / ARRAY_LEN(activities)].base / sizeof(uint32_t);
	poller->control_bit = activities[code % ARRAY_LEN(activities)].control_bit;
	if (!is_valid(poller->ring[RING_CONTROL]))
		return fail(err, EOPNOTSUPP, "the ring for %s is not running", handle->meter->name);
	poller->polled_ns = clock_now_ns();
	timer_arm(&poller->timer, poller->polled_ns + NS_PER_MS);
	return 0;
}

static int sample(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct poller *poller = handle->state;

	*value = poller->active_ns;
	return poller->lost ? fail(err, EIO, "the ring was stopped; read again") : 0;
}

static void detach(struct meter_handle *handle)
{
	struct poller *poller = handle->state;

	timer_cancel(&poller->timer);
	if (poller->mapping != MAP_FAILED)
		munmap(poller->mapping, MAPPED_BYTES);
	if (poller->forcewake >= 0)
		close(poller->forcewake);
}

void mmio_add_meters(const struct card *card, struct catalogue *catalogue)
{
	static const struct meter_ops ops = { .source = "mmio",
					      .state_size = sizeof(struct poller),
					      .ends_with_daemon = true,
					      .attach = attach,
					      .sample = sample,
					      .detach = detach };
	const unsigned generation = card->options.mmio ? safe_generation(card) : 0;

	for (unsigned code = 0; code < ARRAY_LEN(rings) * ARRAY_LEN(activities); code++) {
		const struct command_ring *ring = &rings[code / ARRAY_LEN(activities)];
		const struct ring_activity *activity = &activities[code % ARRAY_LEN(activities)];
		struct meter model = {
			.description = activity->description,
			.ops = &ops,
			.quantity = TOTAL_NANOSECONDS,
			.factor = 1,
			.warning = "an estimate from polling at 1 kHz, which keeps the card awake",
			.keeps_awake = true,
			.code = code,
		};

		if (generation >= ring->first_generation && generation <= ring->last_generation &&
		    generation >= activity->first_generation)
			catalogue_add(catalogue, &model, "mmio:%s %s", ring->name, activity->name);
	}
}

bool mmio_explain_absence(const struct card *card, const char *name, struct error *err)
{
	if (strncasecmp(name, "mmio:", strlen("mmio:")) != 0)
		return false;
	if (!safe_generation(card))
		error_set(err, EOPNOTSUPP,
			  "polling registers is safe only on Intel's generations 2 to 6, and "
			  "%04x:%04x is none of those; use \"render busy\"",
			  card->identity.vendor, card->identity.device);
	else if (!card->options.mmio)
		error_set(err, EOPNOTSUPP, "polling registers is off; mount with -o mmio");
	else
		return false;
	return true;
}
