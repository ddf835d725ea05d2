#pragma once

/* The argument of `by`. */

#include "pmc/config.h"
#include "pmc/keyed/fields.h"

enum key_kind {
	KEY_PID,
	KEY_TID,
	KEY_COMM,
	KEY_UID,
	KEY_CPU,
	KEY_CGROUP,
	KEY_FIELD,
	KEY_LOG2,
};

enum {
	MAX_BY_KEYS = KEY_FIELD + MAX_KEY_FIELDS
};

struct key {
	enum key_kind kind;
	unsigned depth; /* of cgroup:N, or 0 */
	char field[MAX_FIELD_NAME + 1];
	char text[MAX_FIELD_NAME + sizeof("log2(.)")]; /* as it was typed */
};

struct keys {
	size_t count, field_count;
	struct key list[MAX_BY_KEYS];
};

/* A refusal lists the fields of `event`, which may be NULL. */
int keys_parse(struct keys *keys, const char *by, const struct event *event, struct error *err);
const char *key_kind_name(enum key_kind kind);
/* Whether the text is ".NAME". */
bool is_field_name(const char *text);
/* Adds a comment line for each field in `by` or the slot's `sum` that can hold a kernel address. */
int keys_warn(struct text *out, const char *by, const struct slot_config *config,
	      struct error *err);
