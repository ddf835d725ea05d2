/* The energy of Intel's integrated GPUs: RAPL's domain PP1, which powercap calls uncore. */

#include "gpu/backend/backend.h"
#include "gpu/backend/window.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <stdio.h>
#include <string.h>

enum {
	MAX_SUBZONES = 4,
	MAX_WATTS = 100, /* more than any integrated GPU draws */
};

struct rapl_state {
	uint64_t range, last, wrapped; /* in microjoules */
	uint64_t sampled_ns;
};

static int attach_energy(struct meter_handle *handle, struct error *err)
{
	struct rapl_state *rapl = METER_NUMBERS(handle, struct rapl_state);

	return attribute_read(&rapl->range, handle->meter->path, "max_energy_range_uj", err);
}

static int sample_energy(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct rapl_state *rapl = METER_NUMBERS(handle, struct rapl_state);

	if (attribute_read(value, handle->meter->path, "energy_uj", err) < 0)
		return -1;
	const uint64_t now = clock_now_ns();
	/* The register also falls when a system suspend resets it. */
	if (*value < rapl->last) {
		const uint64_t most = (now - rapl->sampled_ns + NS_PER_S) / 1000 * MAX_WATTS;

		if (rapl->range - rapl->last + *value <= most)
			rapl->wrapped += rapl->range;
		else
			handle->has_gap = true;
	}
	rapl->sampled_ns = now;
	rapl->last = *value;
	*value += rapl->wrapped;
	return 0;
}

static int attach_power(struct meter_handle *handle, struct error *err)
{
	return attach_energy(handle, err) < 0 ? -1 : energy_rate_start(handle, sample_energy, err);
}

#define RAPL_OPS(attacher, sampler)                                                                \
	{                                                                                          \
		.source = "rapl", .state_size = sizeof(struct energy_rate), .never_wakes = true,   \
		.attach = (attacher), .sample = (sampler)                                          \
	}

static const struct meter_ops energy_ops = RAPL_OPS(attach_energy, sample_energy);
static const struct meter_ops power_ops = RAPL_OPS(attach_power, energy_rate_sample);

static const struct meter_def meters[] = {
	{ "rapl.energy", &energy_ops, TOTAL_MICROJOULES, 1, "energy used, as the CPU measures it" },
	{ "rapl.power", &power_ops, GAUGE_MICROWATTS, 1, "mean power, from the energy used" },
};

void rapl_add_meters(const struct card *card, struct catalogue *catalogue)
{
	char zone[64], name[32];

	for (unsigned n = 0; n < MAX_SUBZONES && card_is_intel_integrated(card); n++) {
		snprintf(zone, sizeof(zone), "/sys/class/powercap/intel-rapl:0:%u", n);
		if (catalogue_check(catalogue, sysfs_read(name, sizeof(name), "%s/name", zone)) <
			    0 ||
		    strcmp(name, "uncore") != 0)
			continue;
		for (size_t i = 0; i < ARRAY_LEN(meters); i++) {
			struct meter model = meter_from_def(&meters[i]);

			model.poll_ns = model.ops == &energy_ops ? WRAP_POLL_NS : 0;
			snprintf(model.path, sizeof(model.path), "%s", zone);
			catalogue_add(catalogue, &model, "%s", meters[i].name);
		}
	}
}
