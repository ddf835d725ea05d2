/* Meters that read the sysfs attributes of amdgpu, i915 and xe. */

#include "gpu/backend/backend.h"

#include "pmc/base/clock.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"

#include <stdio.h>
#include <string.h>

int attribute_fail(const char *directory, const char *name, struct error *err)
{
	/* amdgpu returns EPERM or EBUSY while it resets or suspends the card. */
	if (errno == EPERM || errno == EBUSY)
		return fail(err, EBUSY, "the card is being reset or suspended; try again later");
	return fail_errno(err, "cannot read %s/%s", directory, name);
}

static int read_text(char *text, size_t size, const char *directory, const char *name,
		     struct error *err)
{
	if (sysfs_read(text, size, "%s/%s", directory, name) == 0)
		return 0;
	return attribute_fail(directory, name, err);
}

int attribute_read(uint64_t *number, const char *directory, const char *name, struct error *err)
{
	char text[256];

	if (read_text(text, sizeof(text), directory, name, err) < 0)
		return -1;
	if (number_parse(text, 10, number))
		return 0;
	if (text[0] == '-' && number_parse(text + 1, 10, number))
		return fail(err, ERANGE, "%s is %s, and a count cannot be negative", name, text);
	return fail(err, EIO, "%s/%s does not hold a number", directory, name);
}

#define DRM_DIRECTORY(card) format_drm_directory((char[DEVICE_PATH_SIZE]){ 0 }, card)

static const char *format_drm_directory(char path[DEVICE_PATH_SIZE], const struct card *card)
{
	snprintf(path, DEVICE_PATH_SIZE, DRM_CLASS "/card%d", card->number);
	return path;
}

static int sample_number(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	return attribute_read(value, DRM_DIRECTORY(handle->card), handle->meter->path, err);
}

static int sample_clock_table(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	char text[4096];

	if (read_text(text, sizeof(text), DRM_DIRECTORY(handle->card), handle->meter->path, err) <
	    0)
		return -1;
	if (!dpm_parse(text, value))
		return fail(err, ENODATA, "%s marks no level as the present one",
			    handle->meter->path);
	return 0;
}

/* Time outside C6. Unlike xe's engine events, reading it does not hold forcewake. */
struct active_time {
	uint64_t idle_ms, suspended_ms, sampled_ns;
	int64_t sum_ns; /* falls by up to 1 ms when idle_ms steps */
	uint64_t most_ns;
};

static int sample_active(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	struct active_time *active = METER_NUMBERS(handle, struct active_time);
	uint64_t idle_ms, suspended_ms = 0;

	if (sample_number(handle, &idle_ms, err) < 0)
		return -1;
	const uint64_t now = clock_now_ns();
	if (sysfs_read_number(&suspended_ms, "%s/power/runtime_suspended_time",
			      CARD_DEVICE(handle->card)) < 0 &&
	    is_shortage(errno))
		return fail_shortage(err, errno);
	active->sum_ns +=
		(int64_t)(now - active->sampled_ns - (idle_ms - active->idle_ms) * NS_PER_MS);
	/* The residency may stop while the card is powered off, and go on while the system is. */
	if (!active->sampled_ns || idle_ms < active->idle_ms ||
	    suspended_ms != active->suspended_ms ||
	    active->sum_ns < (int64_t)(active->most_ns - NS_PER_S)) {
		handle->has_gap = true;
		active->sum_ns = (int64_t)active->most_ns;
	}
	active->idle_ms = idle_ms;
	active->suspended_ms = suspended_ms;
	active->sampled_ns = now;
	if (active->sum_ns > (int64_t)active->most_ns)
		active->most_ns = (uint64_t)active->sum_ns;
	*value = active->most_ns;
	return 0;
}

static const struct meter_ops active_ops = { .source = "sysfs", .sample = sample_active };
static const struct meter_ops number_ops = { .source = "sysfs", .sample = sample_number };
static const struct meter_ops dpm_ops = { .source = "sysfs", .sample = sample_clock_table };

/* In these tables `name` is a path, whose last component names the meter. */
static const struct meter_def amdgpu[] = {
	{ "gpu_busy_percent", &number_ops, GAUGE_MILLIPERCENT, 1000,
	  "how busy the graphics engine is" },
	{ "mem_busy_percent", &number_ops, GAUGE_MILLIPERCENT, 1000,
	  "how busy the card's memory is" },
	{ "vcn_busy_percent", &number_ops, GAUGE_MILLIPERCENT, 1000,
	  "how busy the video engine is" },
	{ "mem_info_vram_used", &number_ops, GAUGE_BYTES, 1, "video memory in use" },
	{ "mem_info_vram_total", &number_ops, GAUGE_BYTES, 1, "video memory" },
	{ "mem_info_vis_vram_used", &number_ops, GAUGE_BYTES, 1,
	  "video memory in use that the CPU can reach" },
	{ "mem_info_vis_vram_total", &number_ops, GAUGE_BYTES, 1,
	  "video memory that the CPU can reach" },
	{ "mem_info_gtt_used", &number_ops, GAUGE_BYTES, 1, "system memory in use by the card" },
	{ "mem_info_gtt_total", &number_ops, GAUGE_BYTES, 1,
	  "system memory that the card may use" },
	{ "pp_dpm_sclk", &dpm_ops, GAUGE_HERTZ, HZ_PER_MHZ, "present level of the graphics clock" },
	{ "pp_dpm_mclk", &dpm_ops, GAUGE_HERTZ, HZ_PER_MHZ, "present level of the memory clock" },
	{ 0 },
};

static const struct meter_def i915_card[] = {
	{ "gt_act_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "actual frequency" },
	{ "gt_cur_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "requested frequency" },
	{ "gt_min_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "lowest frequency allowed" },
	{ "gt_max_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "highest frequency allowed" },
	{ "power/rc6_residency_ms", &number_ops, TOTAL_NANOSECONDS, NS_PER_MS,
	  "time in the idle state RC6" },
	{ 0 },
};

static const struct meter_def i915_gt[] = {
	{ "rps_act_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "actual frequency" },
	{ "rps_cur_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "requested frequency" },
	{ "rps_min_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "lowest frequency allowed" },
	{ "rps_max_freq_mhz", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "highest frequency allowed" },
	{ "rc6_residency_ms", &number_ops, TOTAL_NANOSECONDS, NS_PER_MS,
	  "time in the idle state RC6" },
	{ 0 },
};

static const struct meter_def xe_gt[] = {
	{ "freq0/act_freq", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ,
	  "actual frequency, which is 0 while idle" },
	{ "freq0/cur_freq", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "requested frequency" },
	{ "freq0/min_freq", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "lowest frequency allowed" },
	{ "freq0/max_freq", &number_ops, GAUGE_HERTZ, HZ_PER_MHZ, "highest frequency allowed" },
	{ "gtidle/idle_residency_ms", &number_ops, TOTAL_NANOSECONDS, NS_PER_MS,
	  "time in the idle state C6" },
	{ 0 },
};

/* `directory` is below the card's, and `prefix` goes before each meter's name. */
static void add_files(const struct card *card, struct catalogue *catalogue,
		      const struct meter_def *files, const char *directory, const char *prefix)
{
	for (const struct meter_def *file = files; file->name; file++) {
		struct meter model = meter_from_def(file);

		model.poll_ns = quantity_is_gauge(file->quantity) ? 0 : WRAP_POLL_NS;
		snprintf(model.path, sizeof(model.path), "%s%s", directory, file->name);
		if (sysfs_has(DRM_DIRECTORY(card), model.path))
			catalogue_add(catalogue, &model, "%s%s", prefix, basename(file->name));
	}
}

static void add_active_time(struct catalogue *catalogue, unsigned gt)
{
	char name[32];

	snprintf(name, sizeof(name), "gt%u.idle_residency_ms", gt);
	const struct meter *idle = catalogue_find(catalogue, name);
	if (!idle)
		return;
	struct meter model = { .description = "time outside the idle state C6",
			       .ops = &active_ops,
			       .quantity = TOTAL_NANOSECONDS,
			       .factor = 1,
			       .poll_ns = WRAP_POLL_NS };
	memcpy(model.path, idle->path, sizeof(model.path));
	catalogue_add(catalogue, &model, "gt%u.active", gt);
}

void attributes_add_meters(const struct card *card, struct catalogue *catalogue)
{
	char directory[32], prefix[16];

	if (card_driver_is(card, "amdgpu"))
		add_files(card, catalogue, amdgpu, "device/", "");
	if (card_driver_is(card, "i915"))
		add_files(card, catalogue, i915_card, "", "");
	for (unsigned gt = 0; gt < MAX_GTS; gt++) {
		snprintf(prefix, sizeof(prefix), "gt%u.", gt);
		snprintf(directory, sizeof(directory), "gt/gt%u/", gt);
		if (card_driver_is(card, "i915"))
			add_files(card, catalogue, i915_gt, directory, prefix);
		/* xe numbers its GTs across tiles. */
		for (unsigned tile = 0; tile <= gt && card_driver_is(card, "xe"); tile++) {
			snprintf(directory, sizeof(directory), "device/tile%u/gt%u/", tile, gt);
			add_files(card, catalogue, xe_gt, directory, prefix);
		}
		add_active_time(catalogue, gt);
	}
}
