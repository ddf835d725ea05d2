#include "pmc/keyed/keys.h"

#include "pmc/base/number.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

const char *key_kind_name(enum key_kind kind)
{
	static const char *const names[] = { "pid", "tid",    "comm",  "uid",
					     "cpu", "cgroup", "field", "log2" };

	return names[kind];
}

bool is_field_name(const char *text)
{
	size_t length = 1;

	while (*text == '.' && (isalnum((unsigned char)text[length]) || text[length] == '_'))
		length++;
	return length > 1 && length <= MAX_FIELD_NAME + 1 && !text[length];
}

static bool parse_key(struct key *key)
{
	const char *inner = skip_prefix(key->text, "log2("), *rest;
	char field[sizeof(key->text)];
	uint64_t depth;

	for (key->kind = KEY_PID; key->kind < KEY_FIELD; key->kind++)
		if (strcmp(key->text, key_kind_name(key->kind)) == 0)
			return true;
	if ((rest = number_scan_after(key->text, "cgroup:", &depth))) {
		key->kind = KEY_CGROUP;
		key->depth = (unsigned)depth;
		return !*rest && depth >= 1 && depth <= MAX_CGROUP_DEPTH;
	}
	if (inner && key->text[strlen(key->text) - 1] != ')')
		return false;
	key->kind = inner ? KEY_LOG2 : KEY_FIELD;
	snprintf(field, sizeof(field), "%s", inner ? inner : key->text);
	if (inner)
		field[strlen(field) - 1] = '\0';
	snprintf(key->field, sizeof(key->field), "%.*s", MAX_FIELD_NAME, field + !!*field);
	return is_field_name(field);
}

static int refuse_key(const char *text, size_t length, const struct event *event, struct error *err)
{
	struct text fields = { 0 };

	if (strcspn(text, " \t") < length)
		return fail(err, EINVAL, "by takes commas between its keys, as in by pid,comm");
	if (skip_prefix(text, "cgroup:"))
		return fail(err, EINVAL, "cgroup:N takes a depth from 1 to %d", MAX_CGROUP_DEPTH);
	if (!event || event_list_fields(event, &fields, err) == 0)
		error_set(err, EINVAL,
			  "unknown key \"%.*s\"; the keys are pid tid comm uid cpu cgroup "
			  "cgroup:N%s%s",
			  (int)(length < 40 ? length : 40), text,
			  fields.length ? " log2(.FIELD)"
			  : event	? ""
					: " log2(.FIELD) .FIELD",
			  fields.length ? fields.data : "");
	text_free(&fields);
	return -1;
}

static int add_key(struct keys *keys, const struct key *key, struct error *err)
{
	for (const struct key *old = keys->list; old < keys->list + keys->count; old++)
		if (old->kind == key->kind && strcmp(old->field, key->field) == 0)
			return fail(err, EINVAL, "by takes each key once, but has %s and %s",
				    old->text, key->text);
	if (key->kind >= KEY_FIELD && keys->field_count++ == MAX_KEY_FIELDS)
		return fail(err, E2BIG, "by takes at most %d fields", MAX_KEY_FIELDS);
	keys->list[keys->count++] = *key;
	return 0;
}

int keys_parse(struct keys *keys, const char *by, const struct event *event, struct error *err)
{
	keys->count = keys->field_count = 0;
	for (bool more = *by; more;) {
		const char *start = after_blanks(by), *end = strchrnul(start, ',');
		struct key key = { 0 };

		more = *end;
		by = end + 1;
		while (end > start && isblank((unsigned char)end[-1]))
			end--;
		const size_t length = (size_t)(end - start);
		if (length < sizeof(key.text))
			memcpy(key.text, start, length);
		if (!parse_key(&key))
			return refuse_key(start, length, event, err);
		if (add_key(keys, &key, err) < 0)
			return -1;
	}
	return 0;
}

static int warn_of_field(struct text *out, const struct event *event, const char *name,
			 struct error *err)
{
	struct trace_field field;

	if (!*name)
		return 0;
	if (event_field(event, name, &field, err) < 0)
		return is_shortage(err->code) ? -1 : 0;
	if (field.may_hold_address)
		text_printf(out,
			    "# %s: .%s can hold a kernel address, which readers of this bank's "
			    "counts then see\n",
			    event->name, name);
	return 0;
}

int keys_warn(struct text *out, const char *by, const struct slot_config *config, struct error *err)
{
	struct keys keys;

	if (keys_parse(&keys, by, NULL, err) < 0)
		return -1;
	for (size_t i = 0; i < keys.count; i++)
		if (warn_of_field(out, config->event, keys.list[i].field, err) < 0)
			return -1;
	return warn_of_field(out, config->event, config->sum, err);
}
