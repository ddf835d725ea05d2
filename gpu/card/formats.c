#include "gpu/card/formats.h"

#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/text.h"

#include <limits.h>
#include <string.h>

static const char blanks[] = " \t\r";

int number_in_name(const char *name, const char *prefix)
{
	uint64_t number;
	const char *rest = number_scan_after(name, prefix, &number);

	return rest && !*rest && number <= INT_MAX ? (int)number : -1;
}

/* Splits the next line that contains the separator. Returns the key, or NULL at the end. */
static char *next_pair(char **text, char separator, char **value)
{
	for (char *line; (line = strsep(text, "\n"));) {
		char *middle = strchr(line, separator);

		if (!middle)
			continue;
		*middle++ = '\0';
		*value = middle + strspn(middle, blanks);
		for (char *end = strchr(*value, '\0'); end > *value && strchr(blanks, end[-1]);)
			*--end = '\0';
		return line;
	}
	return NULL;
}

/* Names go into tables, so each must be one plain word. */
static bool copy_name(char name[MAX_DRM_NAME + 1], const char *word)
{
	const size_t length = strlen(word);

	for (size_t i = 0; i < length; i++)
		if (word[i] <= ' ' || word[i] > '~')
			return false;
	if (length == 0 || length > MAX_DRM_NAME)
		return false;
	memcpy(name, word, length + 1);
	return true;
}

static void parse_pci_id(const char *text, struct identity *identity)
{
	uint64_t vendor, device;
	const char *colon = number_scan(text, 16, &vendor);

	if (colon && *colon == ':' && number_parse(colon + 1, 16, &device) &&
	    (vendor | device) <= UINT16_MAX) {
		identity->vendor = (unsigned)vendor;
		identity->device = (unsigned)device;
	}
}

bool uevent_parse(char *text, struct identity *identity)
{
	*identity = (struct identity){ 0 };
	for (char *key, *value; (key = next_pair(&text, '=', &value));) {
		if (strcmp(key, "DRIVER") == 0)
			copy_name(identity->driver, value);
		else if (strcmp(key, "PCI_SLOT_NAME") == 0)
			copy_name(identity->slot, value);
		else if (strcmp(key, "PCI_ID") == 0)
			parse_pci_id(value, identity);
	}
	return identity->driver[0] != '\0';
}

bool dpm_parse(const char *text, uint64_t *megahertz)
{
	const char *at = strchr(text, '*');

	while (at && at > text && at[-1] != ':' && at[-1] != '\n')
		at--;
	if (!at || at == text || at[-1] != ':')
		return false;
	at = number_scan(at + strspn(at, blanks), 10, megahertz);
	return at && strncasecmp(at, "MHz", 3) == 0;
}

static bool parse_with_unit(const char *value, const char *unit, uint64_t *number)
{
	const char *rest = number_scan(value, 10, number);

	return rest && strcmp(rest + strspn(rest, blanks), unit) == 0;
}

enum region_kind {
	REGION_VRAM,
	REGION_SYSTEM,
	REGION_STOLEN, /* xe takes it from VRAM if the card has any */
	REGION_UNKNOWN,
	REGION_COUNT
};

static enum region_kind region_of(const char *name)
{
	static const struct {
		const char *prefix;
		enum region_kind region;
	} regions[] = {
		{ "vram", REGION_VRAM },	 { "local", REGION_VRAM },
		{ "stolen-local", REGION_VRAM }, { "stolen-system", REGION_SYSTEM },
		{ "system", REGION_SYSTEM },	 { "gtt", REGION_SYSTEM },
		{ "cpu", REGION_SYSTEM },	 { "memory", REGION_SYSTEM },
		{ "stolen", REGION_STOLEN },
	};

	for (size_t i = 0; i < ARRAY_LEN(regions); i++)
		if (skip_prefix(name, regions[i].prefix))
			return regions[i].region;
	return REGION_UNKNOWN;
}

struct memory_sum {
	uint64_t bytes, regions[REGION_COUNT];
	bool seen, bad, has_vram;
};

static void add_memory(struct memory_sum *sum, const char *name, const char *value)
{
	static const char *const units[] = { "", "KiB", "MiB", "GiB" };
	const enum region_kind region = region_of(name);
	uint64_t number, bytes;

	sum->seen = true;
	sum->has_vram |= region == REGION_VRAM;
	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		if (parse_with_unit(value, units[i], &number) &&
		    !__builtin_mul_overflow(number, UINT64_C(1) << (10 * i), &bytes) &&
		    !__builtin_add_overflow(sum->bytes, bytes, &sum->bytes)) {
			sum->regions[region] += bytes;
			return;
		}
	}
	sum->bad = true;
}

static struct engine_use *find_engine(struct fdinfo *info, const char *name)
{
	for (size_t i = 0; i < info->engine_count; i++)
		if (strcmp(info->engines[i].name, name) == 0)
			return &info->engines[i];
	if (info->engine_count == MAX_CLIENT_ENGINES)
		return NULL;

	struct engine_use *engine = &info->engines[info->engine_count];
	if (!copy_name(engine->name, name))
		return NULL;
	engine->capacity = 1;
	info->engine_count++;
	return engine;
}

static void parse_engine_key(struct fdinfo *info, const char *key, const char *value)
{
	enum {
		CAPACITY,
		NS,
		CYCLES,
		TOTAL_CYCLES,
		KINDS
	};
	/* "drm-engine-" comes second because it is a prefix of "drm-engine-capacity-". */
	static const char *const prefixes[KINDS] = { "drm-engine-capacity-", "drm-engine-",
						     "drm-cycles-", "drm-total-cycles-" };
	unsigned kind = 0;
	uint64_t number;

	while (kind < KINDS && !skip_prefix(key, prefixes[kind]))
		kind++;
	if (kind == KINDS || !parse_with_unit(value, kind == NS ? "ns" : "", &number))
		return;
	struct engine_use *engine = find_engine(info, skip_prefix(key, prefixes[kind]));
	if (!engine)
		return;
	uint64_t *const fields[KINDS] = { &engine->capacity, &engine->ns, &engine->cycles,
					  &engine->total_cycles };
	if (kind != CAPACITY || number > 0)
		*fields[kind] = number;
	engine->has_ns |= kind == NS;
	engine->has_cycles |= kind == CYCLES;
}

bool fdinfo_parse(char *text, struct fdinfo *info)
{
	struct memory_sum resident = { 0 }, legacy = { 0 };
	bool has_client = false;

	*info = (struct fdinfo){ 0 };
	for (char *key, *value; (key = next_pair(&text, ':', &value));) {
		if (strcmp(key, "drm-driver") == 0)
			copy_name(info->card.driver, value);
		else if (strcmp(key, "drm-pdev") == 0)
			copy_name(info->card.slot, value);
		else if (strcmp(key, "drm-client-id") == 0)
			has_client = number_parse(value, 10, &info->client);
		else if (skip_prefix(key, "drm-resident-"))
			add_memory(&resident, skip_prefix(key, "drm-resident-"), value);
		else if (skip_prefix(key, "drm-memory-"))
			add_memory(&legacy, skip_prefix(key, "drm-memory-"), value);
		else
			parse_engine_key(info, key, value);
	}
	/* amdgpu may report the same memory as both drm-resident-* and drm-memory-*. */
	const struct memory_sum *memory = resident.seen ? &resident : &legacy;
	info->memory = memory->bytes;
	info->has_memory = memory->seen && !memory->bad;
	info->vram = memory->regions[REGION_VRAM] +
		     (memory->has_vram ? memory->regions[REGION_STOLEN] : 0);
	info->has_regions = info->has_memory && !memory->regions[REGION_UNKNOWN];
	return info->card.driver[0] && has_client;
}
