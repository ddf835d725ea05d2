#include "fs/format/amounts.h"

#include "pmc/base/clock.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

const struct amount_unit time_units[] = {
	{ "s", NS_PER_S },
	{ "ms", NS_PER_MS },
	{ "us", NS_PER_US },
	{ "ns", 1 },
	{ "sec", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ NULL, 0 },
};

const struct amount_unit long_time_units[] = {
	{ "h", 3600 * NS_PER_S }, { "m", 60 * NS_PER_S },
	{ "s", NS_PER_S },	  { "d", 86400 * NS_PER_S },
	{ "min", 60 * NS_PER_S }, { "sec", NS_PER_S },
	{ "ms", NS_PER_MS },	  { NULL, 0 },
};

const struct amount_unit size_units[] = {
	{ "G", 1 << 30 },   { "M", 1 << 20 },	{ "K", 1 << 10 },   { "", 1 },
	{ "GB", 1 << 30 },  { "MB", 1 << 20 },	{ "KB", 1 << 10 },  { "B", 1 },
	{ "GiB", 1 << 30 }, { "MiB", 1 << 20 }, { "KiB", 1 << 10 }, { NULL, 0 },
};

const struct amount_unit rate_units[] = { { "", 1 }, { "Hz", 1 }, { "kHz", 1000 }, { NULL, 0 } };

bool amount_parse(const char *string, const struct amount_unit *units, uint64_t *amount)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool fraction = false, any = false;

	for (; isdigit((unsigned char)*string) || (*string == '.' && !fraction); string++) {
		any |= *string != '.';
		if (*string == '.') {
			fraction = true;
		} else if (digits <= UINT64_MAX && divisor <= UINT64_MAX) {
			digits = digits * 10 + (unsigned)(*string - '0');
			divisor *= fraction ? 10 : 1;
		}
	}
	string += strspn(string, " \t");
	while (units->suffix && strcasecmp(units->suffix, string) != 0)
		units++;
	const unsigned __int128 exact = digits * units->factor / divisor;
	*amount = exact > UINT64_MAX ? UINT64_MAX : (uint64_t)exact;
	return any && units->suffix;
}

void amount_print(struct text *out, const struct amount_unit *units, uint64_t amount)
{
	while (amount % units->factor != 0)
		units++;
	text_printf(out, "%ju%s", (uintmax_t)(amount / units->factor), units->suffix);
}

void decimal_print(struct text *out, double number, int decimals)
{
	text_printf(out, "%.*f", decimals, number == 0 ? 0 : number);
	if (out->failed)
		return;
	while (out->data[out->length - 1] == '0')
		out->length--;
	out->length -= out->data[out->length - 1] == '.';
	out->data[out->length] = '\0';
}

void real_print(struct text *out, double number)
{
	decimal_print(out, number, number == 0 ? 1 : (int)fmax(6, 5 - floor(log10(fabs(number)))));
}
