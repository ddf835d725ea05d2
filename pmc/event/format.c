#include "pmc/event/format.h"

#include "pmc/base/number.h"
#include "pmc/base/sysfs.h"
#include "pmc/event/pmu.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

bool format_parse(struct format *format, const char *text)
{
	const char *at = skip_prefix(text, "config");

	*format = (struct format){ 0 };
	if (!at)
		return false;
	if (*at >= '1' && *at <= '3')
		format->word = (unsigned)(*at++ - '0');
	if (*at != ':')
		return false;
	do {
		uint64_t first = 0;

		at = number_scan(at + 1, 10, &first);
		uint64_t last = first;
		if (at && *at == '-')
			at = number_scan(at + 1, 10, &last);
		if (!at || last < first || last > 63)
			return false;
		format->bits |= UINT64_MAX >> (63 - (last - first)) << first;
	} while (*at == ',');
	return *at == '\0';
}

static uint64_t format_largest(const struct format *format)
{
	return UINT64_MAX >> (64 - __builtin_popcountll(format->bits));
}

/* NULL for config3. */
static __u64 *word_of(const struct format *format, struct perf_event_attr *attr)
{
	__u64 *const words[] = { &attr->config, &attr->config1, &attr->config2, NULL };

	return words[format->word];
}

bool format_deposit(const struct format *format, uint64_t value, struct perf_event_attr *attr)
{
	__u64 *word = word_of(format, attr);

	if (!word || value > format_largest(format))
		return value == 0;
	for (uint64_t bits = format->bits; value; bits &= bits - 1, value >>= 1)
		if (value & 1)
			*word |= bits & -bits;
	return true;
}

bool field_is_config(struct format *format, const char *name)
{
	const size_t stem = strlen("config");
	char text[32];

	if (strncasecmp(name, "config", stem) != 0 || strlen(name) > stem + 1)
		return false;
	snprintf(text, sizeof(text), "config%s:0-63", name + stem);
	return format_parse(format, text);
}

int field_find(struct format *format, const char *pmu, const char *name, struct error *err)
{
	char lower[NAME_MAX + 1], text[256];

	snprintf(lower, sizeof(lower), "%s", name);
	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (field_is_config(format, name))
		return 1;
	int found = pmu_read(text, sizeof(text), err, "%s/format/%s", pmu, name);
	if (found == 0)
		found = pmu_read(text, sizeof(text), err, "%s/format/%s", pmu, lower);
	if (found <= 0)
		return found;
	if (!format_parse(format, text))
		return fail(err, EOPNOTSUPP, "%s of %s has the unknown format \"%s\"", lower, pmu,
			    text);
	return 1;
}

static int append_name(void *text, const char *name, struct error *err)
{
	(void)err;
	text_printf(text, " %s", name);
	return 0;
}

static int fail_no_field(const char *pmu, const char *name, struct error *err)
{
	char directory[PATH_MAX];
	struct text fields = { 0 };

	snprintf(directory, sizeof(directory), PMU_DIRECTORY "/%s/format", pmu);
	if (sysfs_visit(directory, append_name, &fields, err) == 0)
		error_set(err, EINVAL, "%s has no field \"%.60s\"; it has config%s", pmu, name,
			  fields.data ? fields.data : "");
	text_free(&fields);
	return -1;
}

int field_set(struct perf_event_attr *attr, const char *pmu, const struct term *term,
	      struct error *err)
{
	struct format format;
	uint64_t value = 1;
	const int found = field_find(&format, pmu, term->name, err);

	if (found <= 0)
		return found < 0 ? -1 : fail_no_field(pmu, term->name, err);
	const char *end = term->value ? value_scan(term->value, &value) : "";
	if (!end || *end)
		return fail(err, EINVAL, "%s needs a number, not \"%.60s\"", term->name,
			    term->value);
	if (value > format_largest(&format))
		return fail(err, EINVAL, "%s of %s is at most 0x%jx", term->name, pmu,
			    (uintmax_t)format_largest(&format));
	if (!format_deposit(&format, value, attr))
		return fail(err, EOPNOTSUPP, "%s is in config3, which pmcfs cannot set",
			    term->name);
	return 0;
}

int field_clear(struct perf_event_attr *attr, const char *pmu, const char *name, struct error *err)
{
	struct format format;
	const int found = field_find(&format, pmu, name, err);
	__u64 *word = found > 0 ? word_of(&format, attr) : NULL;

	if (word)
		*word &= ~format.bits;
	return found < 0 ? -1 : 0;
}
