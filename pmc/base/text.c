#include "pmc/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <unistr.h>

bool text_reserve(struct text *text, size_t extra)
{
	const size_t needed = text->length + extra + 1;

	if (text->failed || needed <= text->capacity)
		return !text->failed;

	size_t capacity = text->capacity ? text->capacity * 2 : 256;
	if (capacity < needed)
		capacity = needed;
	char *data = realloc(text->data, capacity);
	if (!data) {
		text->failed = true;
		return false;
	}
	text->data = data;
	text->capacity = capacity;
	return true;
}

bool text_read(struct text *text, int fd, size_t limit)
{
	ssize_t got = 1;

	while (got > 0 && text->length < limit && text_reserve(text, 2048)) {
		got = read(fd, text->data + text->length,
			   MIN(text->capacity - text->length - 1, limit - text->length));
		text->length += got > 0 ? (size_t)got : 0;
		text->data[text->length] = '\0';
	}
	return got >= 0;
}

void text_add_decimal(struct text *text, uint64_t number)
{
	char digits[20];
	size_t first = sizeof(digits);

	do
		digits[--first] = (char)('0' + number % 10);
	while (number /= 10);
	text_append(text, digits + first, sizeof(digits) - first);
}

void text_printf(struct text *text, const char *format, ...)
{
	for (size_t needed = 0; text_reserve(text, needed);) {
		const size_t room = text->capacity - text->length;
		va_list args;

		va_start(args, format);
		const int length = vsnprintf(text->data + text->length, room, format, args);
		va_end(args);
		text->failed = length < 0;
		needed = (size_t)length;
		if (needed < room) {
			text->length += needed;
			return;
		}
		text->data[text->length] = '\0';
	}
}

size_t printable_length(const char *string)
{
	ucs4_t code = (unsigned char)*string;
	const int length = code < 0x80 ? 1 : u8_strmbtouc(&code, (const uint8_t *)string);
	const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	const bool illegal_in_xml = code == 0xfffe || code == 0xffff;

	return length < 0 || control || illegal_in_xml ? 0 : (size_t)length;
}

void text_add_field(struct text *text, const char *string, char separator)
{
	while (*string) {
		size_t run = 0;

		while (string[run] >= ' ' && string[run] <= '~' && string[run] != separator)
			run++;
		for (size_t length;
		     string[run] != separator && (length = printable_length(string + run));)
			run += length;
		text_append(text, string, run);
		string += run;
		if (*string)
			text_printf(text, "\\x%02x", (unsigned char)*string++);
	}
}

void text_add_printable(struct text *text, const char *string)
{
	text_add_field(text, string, '\0');
}

void text_slice(struct text *text, const struct text *from, uint64_t offset, size_t size)
{
	text->failed |= from->failed;
	if (offset < from->length)
		text_append(text, from->data + offset,
			    size < from->length - offset ? size : from->length - offset);
}

void text_clear(struct text *text)
{
	text->length = 0;
	text->failed = false;
	if (text->data)
		text->data[0] = '\0';
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}
