/* The sensors of any card, through the kernel's hwmon class. */

#include "gpu/backend/backend.h"
#include "gpu/backend/window.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* i915 adds a device for each GT of a card that has several. It has only that GT's energy. */
static int is_gt_device(const char *directory)
{
	char name[64];

	if (sysfs_read(name, sizeof(name), "%s/name", directory) < 0)
		return is_shortage(errno) ? -1 : 0;
	return skip_prefix(name, "i915_gt") != NULL;
}

/* Looked up each time, because a card that is reset may come back with another number. */
static int find_directory(const struct card *card, char directory[PATH_MAX])
{
	const char *device = CARD_DEVICE(card);
	struct dirent **entries;
	const int count = sysfs_list(&entries, "%s/hwmon", device);
	int skip = 1;

	for (int i = 0; i < count && skip > 0; i++) {
		snprintf(directory, PATH_MAX, "%s/hwmon/%s", device, entries[i]->d_name);
		skip = i == count - 1 ? 0 : is_gt_device(directory);
	}
	sysfs_list_free(entries, count);
	if (count == 0)
		errno = ENOENT;
	return skip == 0 ? 0 : -1;
}

static int sample_sensor(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	char directory[PATH_MAX];

	if (find_directory(handle->card, directory) < 0)
		return fail_errno(err, "cannot find the card's sensors");
	return attribute_read(value, directory, handle->meter->path, err);
}

static int sample_energy(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	if (sample_sensor(handle, value, err) < 0)
		return -1;
	if (*value == 0)
		return fail(err, EOPNOTSUPP, "%s has never left 0: the card does not measure that",
			    handle->meter->path);
	return 0;
}

static int sample_limit(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	if (sample_sensor(handle, value, err) < 0)
		return -1;
	if (*value == 0)
		return fail(err, ENODATA, "%s is 0, which means that the limit is off",
			    handle->meter->path);
	return 0;
}

static int attach_rate(struct meter_handle *handle, struct error *err)
{
	return energy_rate_start(handle, sample_energy, err);
}

static const struct meter_ops sensor_ops = { .source = "hwmon", .sample = sample_sensor };
static const struct meter_ops limit_ops = { .source = "hwmon", .sample = sample_limit };
static const struct meter_ops energy_ops = { .source = "hwmon",
					     .needs_probe = true,
					     .sample = sample_energy };
static const struct meter_ops rate_ops = { .source = "hwmon",
					   .state_size = sizeof(struct energy_rate),
					   .attach = attach_rate,
					   .sample = energy_rate_sample };

/* hwmon already uses the units of enum quantity, so every factor is 1. */
static const struct sensor {
	const char *prefix, *suffix; /* around the channel's number */
	enum quantity quantity;
	const struct meter_ops *ops;
	const char *kind, *description;
} sensors[] = {
	{ "temp", "_input", GAUGE_MILLICELSIUS, &sensor_ops, "temperature", "temperature" },
	{ "in", "_input", GAUGE_MILLIVOLTS, &sensor_ops, "voltage", "voltage" },
	{ "fan", "_input", GAUGE_RPM, &sensor_ops, "fan", "fan speed" },
	{ "freq", "_input", GAUGE_HERTZ, &sensor_ops, "frequency", "frequency" },
	{ "power", "_average", GAUGE_MICROWATTS, &sensor_ops, "power",
	  "power, as the card averages it" },
	{ "power", "_input", GAUGE_MICROWATTS, &sensor_ops, "power", "power at this instant" },
	{ "power", "_cap", GAUGE_MICROWATTS, &limit_ops, "power limit", "power limit" },
	{ "power", "_max", GAUGE_MICROWATTS, &limit_ops, "power limit", "sustained power limit" },
	{ "energy", "_input", TOTAL_MICROJOULES, &energy_ops, "energy", "energy used" },
};

/* On xe, powerN_cap is PL2. The sustained limit, PL1, is powerN_max. */
static const struct sensor burst_limit = {
	"power", "_cap", GAUGE_MICROWATTS, &limit_ops, "burst power limit", "burst power limit"
};

static const struct sensor *sensor_of(const struct card *card, const struct sensor *sensor)
{
	return card_driver_is(card, "xe") && strcmp(sensor->suffix, "_cap") == 0 ? &burst_limit
										 : sensor;
}

/* A label becomes part of an event's name, so it must be one that `set` can take. */
static bool is_plain(const char *label)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyz"
				    "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-.";

	return !label[strspn(label, plain)];
}

/* Adds a meter by its hwmon name, and by its label if it has one. `file` is what it reads. */
static void add_sensor(struct catalogue *catalogue, const struct sensor *sensor, unsigned channel,
		       const char *file, const char *label)
{
	char description[160];
	struct meter model = { .description = description,
			       .ops = sensor->ops,
			       .quantity = sensor->quantity,
			       .factor = 1,
			       .no_alias = sensor == &burst_limit,
			       .poll_ns = sensor->ops == &energy_ops ? WRAP_POLL_NS : 0 };

	snprintf(description, sizeof(description), "%s%s%s", sensor->description,
		 *label ? ": " : "", label);
	snprintf(model.path, sizeof(model.path), "%s", file);
	catalogue_add(catalogue, &model, "%s%u%s", sensor->prefix, channel, sensor->suffix);
	if (*label)
		catalogue_add(catalogue, &model, "%s %s", sensor->kind, label);
}

static void add_channel(struct catalogue *catalogue, const char *directory,
			const struct sensor *sensor, unsigned channel)
{
	static const struct sensor rate = {
		"energy",  "_rate", GAUGE_MICROWATTS,
		&rate_ops, "power", "mean power, from the energy used"
	};
	char label[32], file[32];

	if (catalogue_check(catalogue, sysfs_read(label, sizeof(label), "%s/%s%u_label", directory,
						  sensor->prefix, channel)) < 0 ||
	    !is_plain(label))
		label[0] = '\0';
	snprintf(file, sizeof(file), "%s%u%s", sensor->prefix, channel, sensor->suffix);
	add_sensor(catalogue, sensor, channel, file, label);
	if (sensor->ops == &energy_ops)
		add_sensor(catalogue, &rate, channel, file, label);
}

static bool is_channel(const char *file, const struct sensor *sensor, uint64_t *channel)
{
	const char *rest = number_scan_after(file, sensor->prefix, channel);

	return rest && *channel <= UINT_MAX && strcmp(rest, sensor->suffix) == 0;
}

void hwmon_add_meters(const struct card *card, struct catalogue *catalogue)
{
	char directory[PATH_MAX];
	struct dirent **files;
	uint64_t channel;

	if (!CARD_DEVICE(card)[0] ||
	    catalogue_check(catalogue, find_directory(card, directory)) < 0)
		return;
	const int count = catalogue_check(catalogue, sysfs_list(&files, "%s", directory));
	for (size_t kind = 0; kind < ARRAY_LEN(sensors); kind++)
		for (int i = 0; i < count; i++)
			if (is_channel(files[i]->d_name, &sensors[kind], &channel))
				add_channel(catalogue, directory, sensor_of(card, &sensors[kind]),
					    (unsigned)channel);
	sysfs_list_free(files, count);
}
