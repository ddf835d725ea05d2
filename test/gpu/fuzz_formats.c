/* What drivers put in sysfs and fdinfo, and pci.ids. Only gpu_metrics has a NUL. */
#include "gpu/backend/backend.h"
#include "gpu/card/formats.h"
#include "gpu/pci.h"
#include "test/event/sysroot.h"
#include "test/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void expect_word(const char *name)
{
	if (!*name || strnlen(name, MAX_DRM_NAME + 1) > MAX_DRM_NAME || strpbrk(name, " \t\r\n"))
		abort();
}

static void check_fdinfo(char *text)
{
	struct fdinfo info;

	if (!fdinfo_parse(text, &info))
		return;
	expect_word(info.card.driver);
	if (info.engine_count > MAX_CLIENT_ENGINES)
		abort();
	for (size_t i = 0; i < info.engine_count; i++) {
		expect_word(info.engines[i].name);
		if (info.engines[i].capacity == 0)
			abort();
		for (size_t j = 0; j < i; j++)
			if (strcmp(info.engines[i].name, info.engines[j].name) == 0)
				abort();
	}
}

static void check_uevent(char *text)
{
	struct identity identity;

	if (!uevent_parse(text, &identity))
		return;
	expect_word(identity.driver);
	if (identity.vendor > UINT16_MAX || identity.device > UINT16_MAX)
		abort();
}

static void check_clock_table(char *text)
{
	uint64_t megahertz;

	if (dpm_parse(text, &megahertz) && !(strchr(text, '*') && strcasestr(text, "mhz")))
		abort();
}

static void check_model(const uint8_t *data, size_t size)
{
	const struct identity identity = { .vendor = VENDOR_AMD, .device = 0x740f };
	char model[32];

	sysroot_write("/usr/share/misc/pci.ids", data, size);
	if (pci_model(&identity, model, sizeof(model), &(struct error){ 0 }) < 0 ||
	    strchr(model, '\n'))
		abort();
}

static void check_metrics(const uint8_t *data, size_t size)
{
	static struct card card = { .identity.driver = "amdgpu", .bus_device = "/card" };
	uint64_t state[8] = { 0 }, value;

	sysroot_write("/card/gpu_metrics", data, size);
	if (card.catalogue.count == 0)
		gpu_metrics_add_meters(&card, &card.catalogue);
	for (size_t i = 0; i < card.catalogue.count; i++) {
		const struct meter *meter = card.catalogue.meters[i];
		struct meter_handle handle = { &card, meter, .state = state };
		struct error err;

		if (meter->ops->sample(&handle, &value, &err) < 0 && err.code != EIO &&
		    err.code != EOPNOTSUPP)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	void (*const checks[])(char *) = { check_fdinfo, check_uevent, check_clock_table, NULL };
	static bool ready;

	if (!ready)
		sysroot_make();
	ready = true;
	if (size > 0 && memchr(data, '\0', size))
		check_metrics(data, size);
	else if (size > 0 && memmem(data, size, "1002  ", 6))
		check_model(data, size);
	for (size_t i = 0; checks[i]; i++) {
		char *text = strndup((const char *)data, size);

		if (text)
			checks[i](text);
		free(text);
	}
	return 0;
}
