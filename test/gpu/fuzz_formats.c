#include "gpu/card/formats.h"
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	void (*const checks[])(char *) = { check_fdinfo, check_uevent, check_clock_table, NULL };

	for (size_t i = 0; checks[i]; i++) {
		char *text = strndup((const char *)data, size);

		if (text)
			checks[i](text);
		free(text);
	}
	return 0;
}
