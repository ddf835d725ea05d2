/* Finds the machine's GPUs in sysfs, and owns a struct card for each. */

#include "gpu/gpu.h"

#include "gpu/backend/backend.h"
#include "gpu/card/record.h"
#include "gpu/leftovers.h"
#include "gpu/oa/oa.h"
#include "gpu/pci.h"
#include "gpu/probe.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVIDIA_DRIVER "/sys/bus/pci/drivers/nvidia"

static struct gpu_options mount_options;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct card **cards;
static size_t card_count;
/* The GPUs on PCI at mount. Each has its position as its index, whenever its driver loads. */
static struct pci_slots reserved;
static unsigned unreserved_count;

struct scan {
	const char *device; /* as for gpus_rescan */
};

/* amdgpu's unique_id is cached, so reading it does not wake the card. */
static int name_card(struct card *card, struct error *err)
{
	struct card_names *names = &card->names;

	if (card_driver_is(card, "amdgpu") &&
	    sysfs_read(names->uuid, sizeof(names->uuid), "%s/unique_id", CARD_DEVICE(card)) < 0) {
		if (is_shortage(errno))
			return fail_shortage(err, errno);
		names->uuid[0] = '\0';
	}
	if (!card->identity.vendor)
		return 0;
	return pci_model(&card->identity, names->model, sizeof(names->model), err);
}

/* Reads nothing from the card. */
static struct card *create_card(const struct identity *identity, int number, const char *bus_device,
				struct error *err)
{
	struct card *card = ARRAY_GROW(cards, card_count) ? malloc(sizeof(*card)) : NULL;
	if (!card && fail_memory(err))
		return NULL;
	*card = (struct card){ .source.ops = &card_source_ops,
			       .identity = *identity,
			       .options = mount_options,
			       .number = number,
			       .names_lock = PTHREAD_MUTEX_INITIALIZER,
			       .lock = PTHREAD_MUTEX_INITIALIZER };
	snprintf(card->bus_device, sizeof(card->bus_device), "%s", bus_device);
	workqueue_init(&card->queue);
	workqueue_init(&card->scan.queue);
	nvml_init(&card->nvml, &card->options, card, &card->queue);
	nvml_init(&card->scan.nvml, &card->options, card, &card->scan.queue);
	pmu_set_name(card);
	return cards[card_count++] = card;
}

static int add_card(const struct identity *identity, int number, const char *bus_device,
		    struct error *err)
{
	struct card *card = create_card(identity, number, bus_device, err);

	return !card || oa_create(card, err) < 0 ? -1 : name_card(card, err);
}

/* A card that is not on PCI is known by its driver and DRM number. */
static struct card *find_card(const struct identity *identity, int number)
{
	for (size_t i = 0; i < card_count; i++) {
		struct card *card = cards[i];

		if (strcmp(card->identity.slot, identity->slot) == 0 &&
		    (identity->slot[0] ||
		     (card->number == number && card_driver_is(card, identity->driver))))
			return card;
	}
	return NULL;
}

static void refresh_card(struct card *card, const struct identity *identity, int number)
{
	if (!card_driver_is(card, identity->driver)) {
		log_error("the driver of gpu%04u is now %s; mount pmcfs again to use it",
			  card->index, identity->driver);
		return;
	}
	if (number >= 0)
		card->number = number;
	card_expire_catalogue(card);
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

static int add_device(const struct scan *scan, const char *device, int number, struct error *err)
{
	struct identity identity;

	if (device_identity(device, &identity) < 0)
		return is_shortage(errno) ? fail_errno(err, "cannot read %s", device) : 0;
	if (scan->device && identity.slot[0] && strcmp(scan->device, identity.slot) != 0)
		return 0;
	struct card *known = find_card(&identity, number);
	if (known) {
		refresh_card(known, &identity, number);
		return 0;
	}
	const int unwanted = is_display_only(&identity, device, err);
	if (unwanted)
		return unwanted < 0 ? -1 : 0;
	return add_card(&identity, number, number < 0 ? device : "", err);
}

/* /sys/class/drm also holds connectors, such as card1-DP-1. */
static int add_drm_entry(void *context, const char *name, struct error *err)
{
	const int number = number_in_name(name, "card");
	char device[64];

	if (number < 0)
		return 0;
	snprintf(device, sizeof(device), DRM_CLASS "/card%d/device", number);
	return add_device(context, device, number, err);
}

/* Headless machines often run NVIDIA's driver without its DRM module. */
static int add_nvidia_entry(void *context, const char *name, struct error *err)
{
	char device[64];

	if (!strchr(name, ':') ||
	    snprintf(device, sizeof(device), NVIDIA_DRIVER "/%s", name) >= (int)sizeof(device))
		return 0;
	return add_device(context, device, -1, err);
}

static int add_nvml_device(struct nvml *nvml, unsigned index, struct error *err)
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
	struct nvml nvml;
	unsigned count = 0;

	for (size_t i = 0; i < card_count; i++)
		if (card_driver_is(cards[i], "nvidia"))
			return 0;
	nvml_init(&nvml, &mount_options, NULL, NULL);
	int result = nvml_acquire(&nvml, err);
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

/* NVIDIA's come first, so that their cards do not depend on its DRM module. */
static int add_sysfs_cards(const char *device, struct error *err)
{
	struct scan scan = { device };

	if (sysfs_visit(NVIDIA_DRIVER, add_nvidia_entry, &scan, err) < 0)
		return -1;
	return sysfs_visit(DRM_CLASS, add_drm_entry, &scan, err);
}

static int add_first_cards(struct error *err)
{
	static const struct identity replay = { .driver = "replay", .vendor = VENDOR_INTEL };

	if (mount_options.oa_replay)
		return add_card(&replay, -1, "", err);
	if (pci_list_gpus(&reserved, err) < 0 || add_sysfs_cards(NULL, err) < 0)
		return -1;
	return mount_options.nvml ? add_nvml_devices(err) : 0;
}

/* Cards that are not on PCI come last. */
static int compare_cards(const void *left, const void *right)
{
	const struct card *a = *(struct card *const *)left, *b = *(struct card *const *)right;

	if (!a->identity.slot[0] != !b->identity.slot[0])
		return a->identity.slot[0] ? -1 : 1;
	return a->identity.slot[0] ? pci_compare_slots(a->identity.slot, b->identity.slot)
				   : a->number - b->number;
}

static unsigned take_index(const char *slot)
{
	for (unsigned i = 0; i < reserved.count; i++)
		if (strcmp(reserved.names[i], slot) == 0)
			return i;
	return (unsigned)reserved.count + unreserved_count++;
}

/* Numbers the cards from position `first` on, and returns the total. */
static int number_cards(size_t first)
{
	if (first < card_count)
		qsort(cards + first, card_count - first, sizeof(struct card *), compare_cards);
	for (size_t i = first; i < card_count; i++)
		cards[i]->index = take_index(cards[i]->identity.slot);
	return (int)card_count;
}

static void flush_nvml(struct card *card, unsigned limit_s)
{
	nvml_flush(&card->nvml, limit_s);
	nvml_flush(&card->scan.nvml, limit_s);
}

static void destroy_card(struct card *card)
{
	flush_nvml(card, 0);
	/* A worker that is stuck in the driver still uses the card, so leak it until exit. */
	if (!workqueue_finish(&card->queue) || !workqueue_finish(&card->scan.queue))
		return;
	nvml_unload(&card->nvml);
	nvml_unload(&card->scan.nvml);
	free(card->scan.last.rows);
	oa_destroy(card->oa);
	catalogue_free(&card->catalogue);
	free(card);
}

static void drop_cards(size_t first)
{
	while (card_count > first)
		destroy_card(cards[--card_count]);
}

int gpus_discover(const struct gpu_options *options, struct error *err)
{
	mount_options = *options;
	if (add_first_cards(err) == 0)
		return number_cards(0);
	gpus_finish();
	return -1;
}

static void transfer_card(struct state_io *io, struct card *card)
{
	int number = card->number;

	STATE_CHARS(io, card->identity.driver);
	STATE_CHARS(io, card->identity.slot);
	STATE_CHARS(io, card->bus_device);
	STATE(io, card->identity.vendor, card->identity.device, card->index, number);
	card->number = number;
	GUARD(&card->names_lock);
	STATE_CHARS(io, card->names.model);
	STATE_CHARS(io, card->names.uuid);
}

static void load_card(struct state_io *io)
{
	struct card model = { .names_lock = PTHREAD_MUTEX_INITIALIZER };
	struct error err;

	transfer_card(io, &model);
	struct card *card = create_card(&model.identity, model.number, model.bus_device, &err);
	if (!card)
		state_refuse(&err);
	card->index = model.index;
	card->names = model.names;
	if (oa_create(card, &err) == 0)
		return;
	if (io->is_final)
		state_refuse(&err);
	log_error("%s", err.text);
	oa_destroy(card->oa);
	card->oa = NULL;
}

static void transfer_cards(struct state_io *io, void *unused)
{
	size_t count = card_count;

	(void)unused;
	STATE(io, count, unreserved_count);
	STATE_ARRAY(io, reserved.names, reserved.count);
	for (size_t i = 0; i < reserved.count; i++)
		STATE_CHARS(io, reserved.names[i]);
	for (size_t i = 0; i < count; i++)
		io->loading ? load_card(io) : transfer_card(io, cards[i]);
}

void gpus_adopt(const struct gpu_options *options)
{
	mount_options = *options;
	state_load(RECORD_GPU, 0, transfer_cards, NULL);
	leftovers_claim(cards, card_count);
}

void gpus_save(void)
{
	records_save();
	GUARD(&lock);
	state_save(RECORD_GPU, 0, transfer_cards, NULL);
}

static void hurry_cards(bool hurried)
{
	GUARD(&lock);
	for (size_t i = 0; i < card_count; i++) {
		workqueue_hurry(&cards[i]->queue, hurried);
		workqueue_hurry(&cards[i]->scan.queue, hurried);
	}
}

void gpus_hurry(void)
{
	hurry_cards(true);
}

void gpus_pause(void)
{
	records_catch_up();
	for (size_t i = 0; i < card_count; i++)
		workqueue_drain(&cards[i]->queue);
	records_set_paused(true);
}

void gpus_resume(void)
{
	hurry_cards(false);
	records_set_paused(false);
	records_catch_up();
	leftovers_close(cards, card_count);
}

static int add_new_cards(const char *device, struct error *err)
{
	GUARD(&lock);
	const size_t known = card_count;
	if (!mount_options.oa_replay && add_sysfs_cards(device, err) < 0) {
		drop_cards(known);
		return -1;
	}
	const int count = number_cards(known);
	state_save(RECORD_GPU, 0, transfer_cards, NULL);
	return count;
}

unsigned gpu_count(void)
{
	GUARD(&lock);
	return (unsigned)card_count;
}

struct source *gpu_source(unsigned position)
{
	GUARD(&lock);
	return &cards[position]->source;
}

int gpus_rescan(const char *device, struct error *err)
{
	const int count = add_new_cards(device, err);

	for (int i = 0; i < count && !device; i++)
		flush_nvml(CONTAINER_OF(gpu_source((unsigned)i), struct card, source),
			   WORKQUEUE_SETUP_LIMIT_S);
	return count;
}

void gpus_finish(void)
{
	drop_cards(0);
	free(cards);
	cards = NULL;
	free(reserved.names);
	reserved = (struct pci_slots){ 0 };
	unreserved_count = 0;
}
