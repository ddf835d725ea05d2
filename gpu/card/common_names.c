#include "gpu/card/common_names.h"

#include "pmc/base/array.h"

#include <stdio.h>
#include <string.h>

const struct common_name common_names[] = {
	/* Intel's PMUs add the engine classes themselves, as sums over each class. */
	{ "render busy", true, { "gpu_busy_percent", "utilization.gpu", "mmio:render busy" } },
	{ "render wait", false, { "mmio:render wait" } },
	{ "render sema", false, { "mmio:render sema" } },
	{ "copy busy", true, { "mmio:copy busy" } },
	{ "copy wait", false, { "mmio:copy wait" } },
	{ "copy sema", false, { "mmio:copy sema" } },
	{ "video busy", true, { "vcn_busy_percent", "mmio:video busy" } },
	{ "video wait", false, { "mmio:video wait" } },
	{ "video sema", false, { "mmio:video sema" } },
	{ "enhance busy", true, { NULL } },
	{ "enhance wait", false, { NULL } },
	{ "enhance sema", false, { NULL } },
	{ "compute busy", true, { NULL } },
	{ "compute wait", false, { NULL } },
	{ "compute sema", false, { NULL } },
	{ "rc6",
	  true,
	  { "rc6-residency", "rc6-residency-gt0", "gt0.rc6_residency_ms", "rc6_residency_ms",
	    "gt0.idle_residency_ms" } },
	{ "frequency",
	  true,
	  { "gt0.rps_act_freq_mhz", "gt_act_freq_mhz", "gt0.act_freq", "frequency sclk",
	    "pp_dpm_sclk", "clocks.graphics" } },
	{ "requested frequency",
	  false,
	  { "gt0.rps_cur_freq_mhz", "gt_cur_freq_mhz", "gt0.cur_freq" } },
	{ "memory frequency", false, { "frequency mclk", "pp_dpm_mclk", "clocks.memory" } },
	{ "temperature", true, { "temperature pkg", "temp1_input", "temperature.gpu" } },
	{ "memory temperature",
	  false,
	  { "temperature mem", "temperature vram", "temperature.memory" } },
	/* Some xe cards have a first energy channel, for the whole card, that stays at 0. */
	{ "power",
	  true,
	  { "power1_average", "power1_input", "power pkg", "energy1_rate", "power.draw" } },
	{ "power limit",
	  false,
	  { "power1_cap", "power1_max", "power2_max", "enforced.power.limit" } },
	{ "energy", true, { "energy pkg", "energy1_input", "energy.total" } },
	{ "memory used", true, { "mem_info_vram_used", "memory.used" } },
	{ "memory total", true, { "mem_info_vram_total", "memory.total" } },
	{ "memory busy", false, { "mem_busy_percent", "utilization.memory" } },
	{ "active", false, { NULL } },
	{ 0 },
};

/* Scripts know the preset's slots by number, so a new row goes at the end. */
const struct appended_default appended_defaults[] = {
	{ "video busy", "vcn_activity" },
	{ "temperature", "temperature junction" },
	{ "power", "rapl.power" },
	{ "energy", "rapl.energy" },
	{ "energy", "energy_accumulator" },
	{ "memory used", "vram.used" },
	{ "memory total", "vram.total" },
	{ "active", "gt0.active" },
	{ 0 },
};

static void add_alias(struct catalogue *catalogue, const char *name, const char *native_name,
		      const struct appended_default *appended)
{
	const struct meter *native = catalogue_find(catalogue, native_name);
	char description[160];

	if (!native || native->no_alias || catalogue_find(catalogue, name))
		return;
	struct meter model = { 0 };
	memcpy(&model, native, offsetof(struct meter, presence));
	snprintf(description, sizeof(description), "%.90s (%s)", native->description, native->name);
	model.description = description;
	model.appended = appended;
	model.native = native->native ?: native;
	if (model.quantity == GAUGE_MILLIPERCENT)
		model.warning = "a present share, not a total of busy time";
	catalogue_add(catalogue, &model, "%s", name);
}

void common_names_add_meters(struct catalogue *catalogue)
{
	for (const struct common_name *common = common_names; common->name; common++)
		for (size_t i = 0; i < ARRAY_LEN(common->natives) && common->natives[i]; i++)
			add_alias(catalogue, common->name, common->natives[i], NULL);
	for (const struct appended_default *row = appended_defaults; row->name; row++)
		add_alias(catalogue, row->name, row->native, row);
}

bool is_common_name(const char *name)
{
	for (const struct common_name *common = common_names; common->name; common++)
		if (meter_names_match(common->name, name))
			return true;
	return false;
}
