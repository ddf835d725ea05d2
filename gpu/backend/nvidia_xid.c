/* Xid errors, which NVML delivers as events to each set that has registered for them. */

#include "gpu/backend/nvidia.h"

#include "pmc/base/array.h"

enum {
	EVENT_TYPE_XID = 8,
	MAX_EVENTS_PER_READ = 1000, /* the rest wait for the next read */
};

struct xid_state {
	struct nvidia_state nvidia;
	void *set;
};

struct xid_counts {
	uint64_t count, last;
};

static int attach(struct meter_handle *handle, struct error *err)
{
	struct xid_state *xid = handle->state;
	struct nvml *nvml = &handle->card->nvml;

	if (nvidia_attach(handle, err) < 0 ||
	    NVML_CALL(nvml, err, "nvmlEventSetCreate", (void **), &xid->set) < 0)
		return -1;
	return NVML_CALL(nvml, err, "nvmlDeviceRegisterEvents", (void *, uint64_t, void *),
			 nvml->device, EVENT_TYPE_XID, xid->set);
}

static void detach(struct meter_handle *handle)
{
	const struct xid_state *xid = handle->state;
	struct error ignored;

	if (xid->set)
		(void)NVML_CALL(&handle->card->nvml, &ignored, "nvmlEventSetFree", (void *),
				xid->set);
	nvidia_detach(handle);
}

/* The events that came before a failure, such as the Xid of a lost card, are still reported. */
static int sample(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	const struct xid_state *xid = handle->state;
	struct xid_counts *seen = METER_NUMBERS(handle, struct xid_counts);
	struct nvml *nvml = &handle->card->nvml;
	struct {
		void *device;
		uint64_t type, data;
		unsigned gpu_instance, compute_instance;
	} event;
	unsigned taken = 0;

	while (taken < MAX_EVENTS_PER_READ &&
	       NVML_CALL(nvml, err, "nvmlEventSetWait_v2", (void *, void *, unsigned), xid->set,
			 &event, 0) == 0) {
		seen->last = event.data;
		taken++;
	}
	seen->count += taken;
	*value = quantity_is_gauge(handle->meter->quantity) ? seen->last : seen->count;
	return taken || nvml->code == NVML_TIMEOUT ? 0 : -1;
}

void xid_add_meters(struct catalogue *catalogue)
{
	static const struct meter_ops ops = { .source = "nvml",
					      .state_size = sizeof(struct xid_state),
					      .ends_with_daemon = true,
					      .attach = attach,
					      .sample = sample,
					      .detach = detach };
	static const struct meter_def meters[] = {
		{ "xid.errors", &ops, TOTAL_OCCURRENCES, 1, "Xid errors" },
		{ "xid.last", &ops, GAUGE_NUMBER, 1,
		  "number of the last Xid error since enable, or 0" },
	};

	for (size_t i = 0; i < ARRAY_LEN(meters); i++) {
		const struct meter model = meter_from_def(&meters[i]);

		catalogue_add(catalogue, &model, "%s", meters[i].name);
	}
}
