#include "gpu/pci.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define PCI_DEVICES "/sys/bus/pci/devices"

enum {
	PCI_BASE_CLASS_DISPLAY = 0x03,
	PCI_BASE_CLASS_ACCELERATOR = 0x12,
};

/* An attribute that cannot be read is 0. */
static int read_id(const char *slot, const char *name, uint64_t *id, struct error *err)
{
	char text[32];

	*id = 0;
	if (sysfs_read(text, sizeof(text), PCI_DEVICES "/%s/%s", slot, name) < 0)
		return is_shortage(errno) ? fail_shortage(err, errno) : 0;
	if (skip_prefix(text, "0x"))
		number_parse(text + 2, 16, id);
	return 0;
}

/* AMD's Instinct cards are of the accelerator class. Intel's devices of that class are NPUs. */
static bool is_gpu(uint64_t vendor, uint64_t base_class)
{
	if (base_class == PCI_BASE_CLASS_ACCELERATOR)
		return vendor == VENDOR_AMD;
	return base_class == PCI_BASE_CLASS_DISPLAY &&
	       (vendor == VENDOR_INTEL || vendor == VENDOR_AMD || vendor == VENDOR_NVIDIA);
}

static int add_slot(void *context, const char *slot, struct error *err)
{
	struct pci_slots *slots = context;
	const size_t length = strlen(slot);
	uint64_t vendor, class;
	char physfn[64];

	/* Old cards have a second function for their second display. */
	if (length > MAX_DRM_NAME || slot[length - 1] != '0')
		return 0;
	if (read_id(slot, "class", &class, err) < 0 || read_id(slot, "vendor", &vendor, err) < 0)
		return -1;
	snprintf(physfn, sizeof(physfn), "%s/physfn", slot);
	if (!is_gpu(vendor, class >> 16) || sysfs_has(PCI_DEVICES, physfn))
		return 0;
	if (!ARRAY_GROW(slots->names, slots->count))
		return fail_memory(err);
	memcpy(slots->names[slots->count++], slot, length + 1);
	return 0;
}

/* A longer address has a larger domain. */
int pci_compare_slots(const char *a, const char *b)
{
	if (strlen(a) != strlen(b))
		return strlen(a) < strlen(b) ? -1 : 1;
	return strcmp(a, b);
}

static int compare_names(const void *left, const void *right)
{
	return pci_compare_slots(left, right);
}

int pci_list_gpus(struct pci_slots *slots, struct error *err)
{
	if (sysfs_visit(PCI_DEVICES, add_slot, slots, err) < 0)
		return -1;
	if (slots->count)
		qsort(slots->names, slots->count, sizeof(*slots->names), compare_names);
	return 0;
}

/* A vendor's line is "1002  Name", and those of its devices follow it, each after one tab. */
static void find_model(FILE *ids, const struct identity *identity, char *model, size_t size)
{
	char line[512], vendor[16], device[16];
	bool in_vendor = false;

	snprintf(vendor, sizeof(vendor), "%04x  ", identity->vendor);
	snprintf(device, sizeof(device), "\t%04x  ", identity->device);
	while (fgets(line, sizeof(line), ids)) {
		const char *name = in_vendor ? skip_prefix(line, device) : NULL;

		if (name) {
			snprintf(model, size, "%.*s", (int)strcspn(name, "\n"), name);
			return;
		}
		if (!strchr("\t#\n", line[0]))
			in_vendor = skip_prefix(line, vendor) != NULL;
	}
}

int pci_model(const struct identity *identity, char *model, size_t size, struct error *err)
{
	static const char *const directories[] = { "misc", "hwdata" };
	char path[PATH_MAX];

	snprintf(model, size, "%04x:%04x", identity->vendor, identity->device);
	for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
		snprintf(path, sizeof(path), "%s/usr/share/%s/pci.ids", sysroot(), directories[i]);
		FILE *ids = fopen(path, "re");

		if (ids) {
			find_model(ids, identity, model, size);
			fclose(ids);
			break;
		}
		if (is_shortage(errno))
			return fail_shortage(err, errno);
	}
	return 0;
}
