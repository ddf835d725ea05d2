/* Finds the machine's GPUs in sysfs, and owns a struct card for each. */

#include "gpu/gpu.h"

#include "gpu/backend/backend.h"
#include "gpu/oa/oa.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVIDIA_DRIVER "/sys/bus/pci/drivers/nvidia"

static struct gpu_options mount_options;
static struct card **cards;
static size_t card_count;

static int add_card(const struct identity *identity, int number, const char *device,
		    struct error *err)
{
	struct card *card = ARRAY_GROW(cards, card_count) ? malloc(sizeof(*card)) : NULL;
	if (!card)
		return fail_memory(err);
	*card = (struct card){ .source.ops = &card_source_ops,
			       .identity = *identity,
			       .options = mount_options,
			       .number = number,
			       .lock = PTHREAD_MUTEX_INITIALIZER };
	snprintf(card->device, sizeof(card->device), "%s", device);
	workqueue_init(&card->queue);
	workqueue_init(&card->scan.queue);
	pmu_find(card);
	cards[card_count++] = card;
	return oa_create(card, err);
}

static bool is_known(const char *slot)
{
	for (size_t i = 0; i < card_count && *slot; i++)
		if (strcmp(cards[i]->identity.slot, slot) == 0)
			return true;
	return false;
}

/* A BMC or a firmware framebuffer is a DRM card too, but has no render node. */
static int is_display_only(const struct identity *identity, const char *device, struct error *err)
{
	static const char *const gpu_drivers[] = { "i915", "xe", "amdgpu", "nvidia" };

	for (size_t i = 0; i < ARRAY_LEN(gpu_drivers); i++)
		if (strcmp(identity->driver, gpu_drivers[i]) == 0)
			return 0;
	if (device_render_node(device) >= 0)
		return 0;
	return is_shortage(errno) ? fail_shortage(err, errno) : errno == ENODEV;
}

static int add_device(const char *device, int number, struct error *err)
{
	struct identity identity;

	if (device_identity(device, &identity) < 0)
		return is_shortage(errno) ? fail_errno(err, "cannot read %s", device) : 0;
	const int unwanted = is_known(identity.slot) ? 1 : is_display_only(&identity, device, err);
	if (unwanted)
		return unwanted < 0 ? -1 : 0;
	return add_card(&identity, number, device, err);
}

/* /sys/class/drm also holds connectors, such as card1-DP-1. */
static int add_drm_entry(void *context, const char *name, struct error *err)
{
	const int number = number_in_name(name, "card");
	char device[64];

	(void)context;
	if (number < 0)
		return 0;
	snprintf(device, sizeof(device), DRM_CLASS "/card%d/device", number);
	return add_device(device, number, err);
}

/* Headless machines often run NVIDIA's driver without its DRM module. */
static int add_nvidia_entry(void *context, const char *name, struct error *err)
{
	char device[64];

	(void)context;
	if (!strchr(name, ':') ||
	    snprintf(device, sizeof(device), NVIDIA_DRIVER "/%s", name) >= (int)sizeof(device))
		return 0;
	return add_device(device, -1, err);
}

static int add_nvml_device(const struct nvml *nvml, unsigned index, struct error *err)
{
	struct identity identity = { .driver = "nvidia" };
	struct {
		char short_slot[16];
		unsigned domain, bus, device, id, subsystem;
		char slot[32];
	} pci;
	void *device;

	if (NVML_CALL(nvml, err, "nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), index,
		      &device) < 0 ||
	    NVML_CALL(nvml, err, "nvmlDeviceGetPciInfo_v3", (void *, void *), device, &pci) < 0) {
		if (is_shortage(err->code))
			return -1;
		log_error("leaving out NVIDIA card %u: %s", index, err->text);
		return 0;
	}
	snprintf(identity.slot, sizeof(identity.slot), "%04x:%02x:%02x.0", pci.domain, pci.bus,
		 pci.device);
	identity.vendor = pci.id & 0xffff;
	identity.device = pci.id >> 16;
	return add_card(&identity, -1, "", err);
}

/* For a sandbox whose sysfs hides the cards. NVML wakes them, so this needs -o nvml. */
static int add_nvml_devices(struct error *err)
{
	struct nvml nvml = { 0 };
	unsigned count = 0;

	for (size_t i = 0; i < card_count; i++)
		if (card_driver_is(cards[i], "nvidia"))
			return 0;
	int result = nvml_acquire(&nvml, &mount_options, NULL, err);
	if (result == 0) {
		result = NVML_CALL(&nvml, err, "nvmlDeviceGetCount_v2", (unsigned *), &count);
		for (unsigned i = 0; i < count && result == 0; i++)
			result = add_nvml_device(&nvml, i, err);
		nvml_release(&nvml);
	}
	nvml_unload(&nvml);
	if (result == 0 || is_shortage(err->code))
		return result;
	log_error("found no NVIDIA card: %s", err->text);
	return 0;
}

static int add_cards(struct error *err)
{
	static const struct identity replay = { .driver = "replay", .vendor = VENDOR_INTEL };

	if (mount_options.oa_replay)
		return add_card(&replay, -1, "", err);
	if (sysfs_visit(DRM_CLASS, add_drm_entry, NULL, err) < 0 ||
	    sysfs_visit(NVIDIA_DRIVER, add_nvidia_entry, NULL, err) < 0)
		return -1;
	return mount_options.nvml ? add_nvml_devices(err) : 0;
}

/* A longer PCI address has a larger domain. Cards that are not on PCI come last. */
static int compare_cards(const void *left, const void *right)
{
	const struct card *a = *(struct card *const *)left, *b = *(struct card *const *)right;
	const size_t length_a = strlen(a->identity.slot), length_b = strlen(b->identity.slot);

	if (!length_a && !length_b)
		return a->number - b->number;
	if (length_a != length_b)
		return length_a && (!length_b || length_a < length_b) ? -1 : 1;
	return strcmp(a->identity.slot, b->identity.slot);
}

int gpus_discover(const struct gpu_options *options, struct error *err)
{
	mount_options = *options;
	if (add_cards(err) < 0) {
		gpus_finish();
		return -1;
	}
	if (card_count)
		qsort(cards, card_count, sizeof(struct card *), compare_cards);
	return (int)card_count;
}

struct source *gpu_source(unsigned index)
{
	return &cards[index]->source;
}

static void destroy_card(struct card *card)
{
	/* A worker that is stuck in the driver still uses the card, so leak it until exit. */
	if (!workqueue_finish(&card->queue) || !workqueue_finish(&card->scan.queue))
		return;
	nvml_unload(&card->scan.nvml);
	free(card->scan.last.rows);
	oa_destroy(card->oa);
	nvidia_destroy(card->nvidia);
	catalogue_free(&card->catalogue);
	free(card);
}

void gpus_finish(void)
{
	for (size_t i = 0; i < card_count; i++)
		destroy_card(cards[i]);
	free(cards);
	cards = NULL;
	card_count = 0;
}
