#include "gpu/pci.h"

#include "gpu/card/card.h"
#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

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

/* A driver_override binds nothing else, even if its own driver has not been loaded yet. */
static int is_passed_through(const char *slot, struct error *err)
{
	static const char stubs[] = "?(*[-_])@(vfio[-_]pci|pci[-_]stub|pciback)";
	char device[sizeof(PCI_DEVICES "/") + MAX_DRM_NAME], driver[NAME_MAX + 1];
	struct identity identity;

	snprintf(device, sizeof(device), PCI_DEVICES "/%s", slot);
	if (device_identity(device, &identity) == 0)
		return fnmatch(stubs, identity.driver, FNM_EXTMATCH) == 0;
	if (!is_shortage(errno) &&
	    sysfs_read(driver, sizeof(driver), "%s/driver_override", device) >= 0)
		return fnmatch(stubs, driver, FNM_EXTMATCH) == 0;
	return is_shortage(errno) ? fail_shortage(err, errno) : 0;
}

/* A line of modules.alias is "alias PATTERN MODULE". Framebuffer drivers claim whole vendors. */
static bool has_gpu_module(FILE *aliases, const char *modalias)
{
	char line[512], pattern[256], module[64];

	while (fgets(line, sizeof(line), aliases))
		if (skip_prefix(line, "alias pci:") &&
		    sscanf(line, "alias %255s %63s", pattern, module) == 2 &&
		    fnmatch(pattern, modalias, 0) == 0 && fnmatch("*fb", module, 0) != 0)
			return true;
	return ferror(aliases);
}

/* Whether the card has no driver, and this kernel has no module for it. False if it is unknown. */
static int is_unsupported(const char *slot, struct error *err)
{
	char path[PATH_MAX], modalias[128];
	struct utsname system;
	FILE *aliases = NULL;

	snprintf(path, sizeof(path), "%s/driver", slot);
	if (sysfs_has(PCI_DEVICES, path))
		return 0;
	uname(&system);
	snprintf(path, sizeof(path), "%s/lib/modules/%s/modules.alias", sysroot(), system.release);
	if (sysfs_read(modalias, sizeof(modalias), PCI_DEVICES "/%s/modalias", slot) < 0 ||
	    !(aliases = fopen(path, "re")))
		return is_shortage(errno) ? fail_shortage(err, errno) : 0;
	const bool is_supported = has_gpu_module(aliases, modalias);
	fclose(aliases);
	return !is_supported;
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
	/* Such a card never gets a bank, so a number for it would only shift the others'. */
	int unusable = is_passed_through(slot, err);
	if (unusable || (unusable = is_unsupported(slot, err)))
		return unusable < 0 ? -1 : 0;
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
