/* NVIDIA's GPU Performance Monitoring (GPM) metrics, on Hopper and later. */

#include "gpu/backend/nvidia.h"
#include "gpu/backend/window.h"

#include "pmc/base/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
	GPM_VERSION = 1,
	GPM_ENTRIES = 333,
};

static const struct nvml_activity {
	const char *name;
	unsigned id;
	const char *description;
} activities[] = {
	{ "gr.activity", 1, "share of time with graphics or compute work" },
	{ "sm.activity", 2, "share of the multiprocessors that were busy" },
	{ "sm.occupancy", 3, "active warps, as a share of the most there can be" },
	{ "tensor.activity", 5, "share of time spent on tensor operations" },
	{ "dram.activity", 10, "share of the memory bandwidth in use" },
	{ "fp64.activity", 11, "share of time spent on 64-bit floating point" },
	{ "fp32.activity", 12, "share of time spent on 32-bit floating point" },
	{ "fp16.activity", 13, "share of time spent on 16-bit floating point" },
};

struct gpm_request {
	unsigned version, count;
	void *first, *second;
	struct gpm_metric {
		unsigned id;
		int status;
		double value;
		const char *names[3];
	} metrics[GPM_ENTRIES];
};

/*
 * One for the card and for each GPU instance. Its metrics share one pair of samples, so they all
 * cover the same period.
 */
struct gpm {
	unsigned users;
	struct rate_window window;
	void *samples[2]; /* the older one first */
	struct gpm_metric means[ARRAY_LEN(activities)];
};

struct gpm_state {
	struct nvidia_state nvidia;
	struct gpm *gpm;
	uint64_t seen_ns; /* the end of the last window that this meter gave */
};

void gpm_free(struct card *card)
{
	struct error ignored;

	for (size_t i = 0; card->gpm && i <= WHOLE_CARD; i++)
		for (size_t j = 0; j < ARRAY_LEN(card->gpm->samples); j++)
			if (card->gpm[i].samples[j])
				(void)NVML_CALL(&card->nvml, &ignored, "nvmlGpmSampleFree",
						(void *), card->gpm[i].samples[j]);
	free(card->gpm);
	card->gpm = NULL;
}

/* Reuses the older sample's buffer. */
static int take_sample(struct meter_handle *handle, struct error *err)
{
	struct gpm *gpm = ((struct gpm_state *)handle->state)->gpm;
	struct nvml *nvml = &handle->card->nvml;
	const unsigned instance = handle->meter->instance;
	void *sample = gpm->samples[0], *device;

	gpm->window = (struct rate_window){ 0 };
	if (nvidia_device(handle, &device, err) < 0 ||
	    (!sample && NVML_CALL(nvml, err, "nvmlGpmSampleAlloc", (void **), &sample) < 0))
		return -1;
	gpm->samples[0] = gpm->samples[1];
	gpm->samples[1] = sample;
	if (instance == WHOLE_CARD)
		(void)NVML_CALL(nvml, err, "nvmlGpmSampleGet", (void *, void *), nvml->device,
				sample);
	else
		(void)NVML_CALL(nvml, err, "nvmlGpmMigSampleGet", (void *, unsigned, void *),
				nvml->device, instance, sample);
	if (nvml->code != NVML_OK)
		return -1;
	gpm->window.start_ns = clock_now_ns();
	return 0;
}

/* The first meter to be enabled starts the window. */
static int attach(struct meter_handle *handle, struct error *err)
{
	struct gpm_state *state = handle->state;
	struct card *card = handle->card;

	if (nvidia_attach(handle, err) < 0)
		return -1;
	if (!card->gpm && !(card->gpm = calloc(WHOLE_CARD + 1, sizeof(*card->gpm))))
		return fail_memory(err);
	state->gpm = &card->gpm[handle->meter->instance];
	state->seen_ns = state->gpm->window.start_ns;
	if (state->gpm->users++ || window_is_fresh(&state->gpm->window))
		return 0;
	return take_sample(handle, err);
}

static void detach(struct meter_handle *handle)
{
	const struct gpm_state *state = handle->state;

	if (state->gpm)
		state->gpm->users--;
	nvidia_detach(handle);
}

static int measure(struct nvml *nvml, struct gpm *gpm, struct error *err)
{
	struct gpm_request request = { .version = GPM_VERSION,
				       .count = ARRAY_LEN(activities),
				       .first = gpm->samples[0],
				       .second = gpm->samples[1] };

	for (size_t i = 0; i < ARRAY_LEN(activities); i++)
		request.metrics[i].id = activities[i].id;
	if (NVML_CALL(nvml, err, "nvmlGpmMetricsGet", (void *), &request) < 0)
		return -1;
	memcpy(gpm->means, request.metrics, sizeof(gpm->means));
	gpm->window.has_mean = true;
	return 0;
}

/* Gives all the activities in one read of a table the same window, however slow the other slots. */
static bool has_unseen_mean(const struct gpm_state *state)
{
	const struct rate_window *window = &state->gpm->window;

	return window->has_mean && state->seen_ns != window->start_ns &&
	       clock_now_ns() - window->start_ns < NS_PER_S;
}

static int sample(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct gpm_state *state = handle->state;
	struct nvml *nvml = &handle->card->nvml;
	const struct gpm_metric *mean = &state->gpm->means[handle->meter->code];
	const int advanced =
		has_unseen_mean(state)
			? 0
			: window_advance(&state->gpm->window, UINT64_MAX, take_sample, handle, err);

	if (advanced < 0 || (advanced && measure(nvml, state->gpm, err) < 0) ||
	    nvml_check(nvml, handle->meter->name, mean->status, err) < 0)
		return -1;
	state->seen_ns = state->gpm->window.start_ns;
	if (!(mean->value >= 0 && mean->value < 1000))
		return fail(err, ENODATA, "NVML gave %g%% for %s", mean->value,
			    handle->meter->name);
	*value = (uint64_t)llround(mean->value * 1000);
	return 0;
}

void gpm_add_meters(struct catalogue *catalogue)
{
	static const struct meter_ops ops = { .source = "nvml",
					      .state_size = sizeof(struct gpm_state),
					      .attach = attach,
					      .sample = sample,
					      .detach = detach };

	for (unsigned i = 0; i < ARRAY_LEN(activities); i++) {
		const struct meter model = { .description = activities[i].description,
					     .ops = &ops,
					     .quantity = GAUGE_MILLIPERCENT,
					     .factor = 1,
					     .code = i };

		nvidia_add_per_instance(catalogue, model, activities[i].name);
	}
}
