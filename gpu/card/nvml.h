#pragma once

/* NVIDIA's management library, loaded with dlopen. Structure layouts are those of NVML API 13. */

#include "gpu/card/options.h"
#include "pmc/base/error.h"

enum {
	NVML_OK = 0,
	NVML_UNSUPPORTED = 3,
	NVML_NO_PERMISSION = 4,
	NVML_NOT_FOUND = 6,
	NVML_TOO_SMALL = 7,
	NVML_TIMEOUT = 10,
	NVML_NO_FUNCTION = 13,
	NVML_GPU_LOST = 15,
	NVML_NO_MEMORY = 20,
};

/* One thread's reference to the library, for one card. Initialise it with zeroes. */
struct nvml {
	void *library;
	unsigned users;
	void *device; /* valid while there are users */
};

/*
 * The first user calls nvmlInit, which wakes the card. With a NULL PCI slot, `device` is not set.
 */
int nvml_acquire(struct nvml *nvml, const struct gpu_options *options, const char *slot,
		 struct error *err);
void nvml_release(struct nvml *nvml);
void nvml_unload(struct nvml *nvml);

/* Looks up a symbol into `*function` and clears errno, or fails with EOPNOTSUPP. */
int nvml_find(const struct nvml *nvml, const char *name, void *function, struct error *err);
/* Converts an nvmlReturn_t, and the errno that the call left, into 0 or a failure. */
int nvml_check(const struct nvml *nvml, const char *name, int code, struct error *err);

/* Calls `int name(types)` with the remaining arguments, and checks what it returns. */
#define NVML_CALL(nvml, err, name, types, ...)                                                     \
	__extension__({                                                                            \
		int(*function_) types; /* NOLINT(bugprone-macro-parentheses): a parameter list */  \
		nvml_find(nvml, name, &function_, err) < 0                                         \
			? -1                                                                       \
			: nvml_check(nvml, name, function_(__VA_ARGS__), err);                     \
	})
