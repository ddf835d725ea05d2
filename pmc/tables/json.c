#include "pmc/tables/json.h"

#include <jansson.h>
#include <pthread.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>

/*
 * Jansson's lexer does not check its allocations, and then reads past its buffer. So each parse
 * gets all that it can need beforehand. The dearest input is an array of empty objects.
 */
enum {
	BYTES_FOR_EACH_BYTE = 128,
	SPARE_BYTES = 4096,
};

static _Thread_local char *arena, *arena_end;

static void *arena_take(size_t size)
{
	size += -size % alignof(max_align_t);
	if (size > (size_t)(arena_end - arena))
		return NULL;
	arena += size;
	return arena - size;
}

static void arena_keep(void *memory)
{
	(void)memory;
}

static void set_allocator(void)
{
	json_set_alloc_funcs(arena_take, arena_keep);
	json_object_seed(0);
}

/* A value of another type must not pass for an absent one, which means 0. */
static int make_strings(json_t *object, struct error *err)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
		const json_t *value = json_object_iter_value(at);
		char text[32] = "no string";

		if (json_is_string(value) || json_is_null(value))
			continue;
		if (json_is_integer(value))
			snprintf(text, sizeof(text), "%lld", json_integer_value(value));
		if (json_object_iter_set_new(object, at, json_string(text)) < 0)
			return fail_memory(err);
	}
	return 0;
}

int json_entry_parse(struct json_entry *entry, const char *text, size_t length, unsigned *line,
		     struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const size_t size = length * BYTES_FOR_EACH_BYTE + SPARE_BYTES;
	json_error_t error;

	pthread_once(&once, set_allocator);
	if (!(entry->memory = malloc(size)))
		return fail_memory(err);
	arena = entry->memory;
	arena_end = arena + size;
	entry->object = json_loadb(text, length, 0, &error);
	if (entry->object)
		return make_strings(entry->object, err);
	*line = error.line > 0 ? (unsigned)error.line - 1 : 0;
	return fail(err, EINVAL, "%s", error.text);
}

const char *json_entry_get(const struct json_entry *entry, const char *key)
{
	const char *value = json_string_value(json_object_get(entry->object, key));

	return value ? value : "";
}

void json_entry_free(struct json_entry *entry)
{
	free(entry->memory);
	*entry = (struct json_entry){ 0 };
}
