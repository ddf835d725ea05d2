#pragma once

/* NVIDIA's management library, loaded with dlopen. Structure layouts are those of NVML API 13. */

#include "gpu/card/options.h"
#include "gpu/card/workqueue.h"
#include "pmc/base/timer.h"

#include <stdatomic.h>

enum {
	NVML_OK = 0,
	NVML_UNINITIALIZED = 1,
	NVML_INVALID_ARGUMENT = 2,
	NVML_UNSUPPORTED = 3,
	NVML_NO_PERMISSION = 4,
	NVML_NOT_FOUND = 6,
	NVML_TOO_SMALL = 7,
	NVML_DRIVER_NOT_LOADED = 9,
	NVML_TIMEOUT = 10,
	NVML_NO_FUNCTION = 13,
	NVML_GPU_LOST = 15,
	NVML_RESET_REQUIRED = 16,
	NVML_OPERATING_SYSTEM = 17,
	NVML_VERSION_MISMATCH = 18,
	NVML_NO_MEMORY = 20,
};

enum {
	MAX_GPU_INSTANCES = 32, /* a bound on MIG's GPU instance ids */
	/* A start takes seconds without persistence mode. This outlasts a 15 s scrape interval. */
	NVML_LINGER_S = 20,
};

/* One workqueue's reference to the library. Only nvml_flush may be called from elsewhere. */
struct nvml {
	const struct gpu_options *options;
	struct card *card; /* NULL, like `queue`, when it only lists the cards */
	struct workqueue *queue;
	void *library;
	unsigned users;
	atomic_bool started;
	bool broken;  /* a call has failed in a way that only a new start can cure */
	int code;     /* the last nvmlReturn_t */
	void *device; /* valid while it is started */
	void *instances[MAX_GPU_INSTANCES];
	uint64_t instances_ns; /* when they were listed */
	uint64_t stop_ns;
	struct timer timer;
	struct work_item expire, flush;
};

void nvml_init(struct nvml *nvml, const struct gpu_options *options, struct card *card,
	       struct workqueue *queue);
/* Starts the library if need be, which wakes the card. */
int nvml_acquire(struct nvml *nvml, struct error *err);
/* The library is shut down NVML_LINGER_S after its last user. */
void nvml_release(struct nvml *nvml);
/* Shuts it down now if it has no user, and waits up to `limit_s` for that. */
void nvml_flush(struct nvml *nvml, unsigned limit_s);
/* Call once the workqueue has finished. */
void nvml_unload(struct nvml *nvml);

/* Gives a MIG device of this GPU instance, or fails with EOPNOTSUPP. */
int nvml_instance(struct nvml *nvml, unsigned id, void **device, struct error *err);

/* `name` if the library has that symbol, or else `older`. */
const char *nvml_choose(const struct nvml *nvml, const char *name, const char *older);
/* Looks up a symbol into `*function` and clears errno, or fails with EOPNOTSUPP. */
int nvml_find(struct nvml *nvml, const char *name, void *function, struct error *err);
/* Converts an nvmlReturn_t, and the errno that the call left, into 0 or a failure. */
int nvml_check(struct nvml *nvml, const char *name, int code, struct error *err);

/* Calls `int name(types)` with the remaining arguments, and checks what it returns. */
#define NVML_CALL(nvml, err, name, types, ...)                                                     \
	__extension__({                                                                            \
		int(*function_) types; /* NOLINT(bugprone-macro-parentheses): a parameter list */  \
		nvml_find(nvml, name, &function_, err) < 0                                         \
			? -1                                                                       \
			: nvml_check(nvml, name, function_(__VA_ARGS__), err);                     \
	})
