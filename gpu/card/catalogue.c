#include "gpu/card/catalogue.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool meter_names_match(const char *a, const char *b)
{
	static const char separators[] = " \t-_";

	while (*a && *b) {
		const size_t gap_a = strspn(a, separators), gap_b = strspn(b, separators);

		if (gap_a && gap_b) {
			a += gap_a;
			b += gap_b;
		} else if (tolower((unsigned char)*a++) != tolower((unsigned char)*b++)) {
			return false;
		}
	}
	return *a == *b;
}

struct meter *catalogue_find(const struct catalogue *catalogue, const char *name)
{
	for (size_t i = 0; i < catalogue->count; i++)
		if (meter_names_match(catalogue->meters[i]->name, name))
			return catalogue->meters[i];
	return NULL;
}

void catalogue_add(struct catalogue *catalogue, const struct meter *model, const char *format, ...)
{
	char name[sizeof(model->name)];
	va_list args;

	va_start(args, format);
	const int length = vsnprintf(name, sizeof(name), format, args);
	va_end(args);
	if (catalogue->failure.code || length > MAX_METER_NAME || catalogue_find(catalogue, name))
		return;

	if (catalogue->count == MAX_METERS) {
		error_set(&catalogue->failure, E2BIG, "the card has over %d events", MAX_METERS);
		return;
	}

	const size_t size = strlen(model->description) + 1;
	struct meter *meter = malloc(sizeof(*meter) + size);
	if (!meter) {
		(void)fail_memory(&catalogue->failure);
		return;
	}
	*meter = *model;
	meter->description = memcpy(meter + 1, model->description, size);
	memcpy(meter->name, name, (size_t)length + 1);
	meter->awaits_probe = meter_needs_probe(meter);
	meter->presence = meter->awaits_probe ? METER_UNPROBED : METER_PRESENT;
	catalogue->meters[catalogue->count] = meter;
	catalogue->count++;
}

int catalogue_check(struct catalogue *catalogue, int result)
{
	if (result < 0 && is_shortage(errno))
		error_set_errno(&catalogue->failure, "cannot list the card's events");
	return result;
}

void catalogue_free(struct catalogue *catalogue)
{
	for (size_t i = 0; i < catalogue->count; i++)
		free(catalogue->meters[i]);
	catalogue->count = 0;
}
