#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/*
 * A growing string; zero-initialize it. When memory runs out it sets `failed` and
 * ignores the rest, so writers check once, at the end. `data` ends in a NUL unless it is NULL.
 */
struct text {
	char *data;
	size_t length;
	size_t capacity;
	bool failed;
};

/* Makes room for `extra` more bytes and the NUL. */
bool text_reserve(struct text *text, size_t extra);

/* Inline, because tables and metrics are made of thousands of tiny pieces. */
static inline void text_append(struct text *text, const void *bytes, size_t length)
{
	if ((text->failed || length >= text->capacity - text->length) &&
	    !text_reserve(text, length))
		return;
	char *end = text->data + text->length;
	if (length)
		memcpy(end, bytes, length);
	end[length] = '\0';
	text->length += length;
}

static inline void text_add(struct text *text, const char *string)
{
	text_append(text, string, strlen(string));
}

/* Appends from `fd` until its end, or until the length is `limit`. False if a read fails. */
bool text_read(struct text *text, int fd, size_t limit);
void text_add_decimal(struct text *text, uint64_t number);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Adds untrusted bytes as one line of UTF-8: controls and invalid bytes become \xNN. */
void text_add_printable(struct text *text, const char *string);
/* The same, and `separator` becomes \xNN too. */
void text_add_field(struct text *text, const char *string, char separator);
/* Adds up to `size` bytes of another text, and inherits its `failed`. */
void text_slice(struct text *text, const struct text *from, uint64_t offset, size_t size);
/* Empties the text and keeps its memory. */
void text_clear(struct text *text);
void text_free(struct text *text);

/* The length of the printable UTF-8 character that starts `string`, or 0 if there is none. */
size_t printable_length(const char *string);

/* Skips spaces and tabs. Passes NULL through. */
static inline const char *after_blanks(const char *string)
{
	return string ? string + strspn(string, " \t") : NULL;
}

/* What follows `prefix` in `string`, or NULL if the prefix does not match. */
static inline const char *skip_prefix(const char *string, const char *prefix)
{
	return strncmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}

/* NULL is the same as an empty string. */
static inline bool same_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "") == 0;
}
