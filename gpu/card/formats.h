#pragma once

/* Parsers for the text that GPU drivers put in sysfs and in /proc/PID/fdinfo. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	MAX_DRM_NAME = 31,
	MAX_CLIENT_ENGINES = 16,
	VENDOR_AMD = 0x1002,
	VENDOR_NVIDIA = 0x10de,
	VENDOR_INTEL = 0x8086,
};

/* The number in a name such as "card1", or -1 if the name is anything else. */
int number_in_name(const char *name, const char *prefix);

/* From a device's `uevent`. A device that is not on PCI has only `driver`. */
struct identity {
	char driver[MAX_DRM_NAME + 1];
	char slot[MAX_DRM_NAME + 1];
	unsigned vendor, device;
};

/* False if no driver is bound. Overwrites the text. */
bool uevent_parse(char *text, struct identity *identity);

/* Parses the current level, marked with '*', of an amdgpu pp_dpm_* file. */
bool dpm_parse(const char *text, uint64_t *megahertz);

struct engine_use {
	char name[MAX_DRM_NAME + 1];
	uint64_t ns, cycles, total_cycles, capacity;
	bool has_ns, has_cycles;
};

struct fdinfo {
	struct identity card;
	uint64_t client;
	uint64_t memory; /* resident bytes, in every region */
	uint64_t vram;	 /* those that are on the card */
	bool has_memory;
	bool has_regions; /* every region is known to be VRAM or system memory */
	struct engine_use engines[MAX_CLIENT_ENGINES];
	size_t engine_count;
};

/* False unless it names a DRM driver and a client. Skips bad lines, and overwrites the text. */
bool fdinfo_parse(char *text, struct fdinfo *info);
