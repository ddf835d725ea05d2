#include "pmc/keyed/rows.h"

#include "pmc/base/thread.h"
#include "pmc/keyed/entries.h"

#include <string.h>
#include <unictype.h>
#include <unistr.h>

/* Generated from the system's headers. An entry may be NULL. */
extern const char *const syscall_names[];
extern const size_t syscall_name_count;

/* Of a character that shows as itself, or else 0. Tables escape a plain space if they need to. */
static size_t visible_length(const char *string)
{
	const size_t length = printable_length(string);
	ucs4_t code;

	if (length < 2)
		return length;
	u8_mbtouc(&code, (const uint8_t *)string, length);
	return uc_is_property_white_space(code) || uc_is_general_category(code, UC_FORMAT) ||
			       uc_is_property_default_ignorable_code_point(code)
		       ? 0
		       : length;
}

/* Two keys must never print alike, or as (other) or no value: Prometheus refuses duplicates. */
static void add_escaped(struct text *out, const char *string)
{
	const bool is_reserved = strcmp(string, OTHER_KEY) == 0 || strcmp(string, "-") == 0 ||
				 strcmp(string, "(unreadable)") == 0;

	for (const char *at = string; *at;) {
		size_t run = 0;

		for (size_t length; at[run] != '\\' && !(is_reserved && at == string) &&
				    (length = visible_length(at + run));)
			run += length;
		text_append(out, at, run);
		at += run;
		if (*at)
			text_printf(out, "\\x%02x", (unsigned char)*at++);
	}
}

static void add_syscall(struct text *out, uint64_t number)
{
	if (number < syscall_name_count && syscall_names[number])
		text_add(out, syscall_names[number]);
	else
		text_printf(out, "%s_%d", number & SYSCALL_COMPAT ? "compat" : "syscall",
			    (int32_t)number);
}

static void add_field(struct text *out, const uint64_t *word, const struct trace_field *field,
		      const struct key_field *place)
{
	const char *text = (const char *)word;

	if (place->is_text && !text[0] && text[1] == TEXT_UNREADABLE) {
		text_add(out, "(unreadable)");
	} else if (place->is_text) {
		const size_t room = place->words * sizeof(*word) - 1, length = strnlen(text, room);
		char copy[MAX_TEXT_WORDS * sizeof(*word)];

		*(char *)mempcpy(copy, text, length) = '\0';
		add_escaped(out, copy);
		if (length == room && text[room] != TEXT_WHOLE &&
		    (field->place.kind != FIELD_CHARS || length < field->place.size))
			text_add(out, "...");
	} else if (field->place.kind == FIELD_SYSCALL) {
		add_syscall(out, *word);
	} else if (field->place.kind == FIELD_SIGNED && (int64_t)*word < 0) {
		text_printf(out, "%jd", (intmax_t)*word);
	} else {
		text_add_decimal(out, *word);
	}
}

/* The key after which the comm column goes, if it is not a key itself. */
static size_t comm_follows(const struct keyed_layout *layout)
{
	size_t last = SIZE_MAX;

	for (size_t i = 0; layout->shape.comm_at == NOT_IN_KEY && i < layout->keys.count; i++)
		last = layout->keys.list[i].kind <= KEY_TID ? i : last;
	return last;
}

static void add_texts(struct text *out, const struct keyed_layout *layout,
		      const struct entries *entries, const struct entry *entry)
{
	const struct key_field *place = layout->shape.fields;
	const struct owner *task = entry->thread ? entry->thread : entry->process;
	const size_t before_comm = comm_follows(layout);

	for (size_t i = 0; i < layout->keys.count; i++) {
		const enum key_kind kind = layout->keys.list[i].kind;
		const uint64_t *word = entry->key + layout->words[i];

		if (kind >= KEY_FIELD)
			add_field(out, word, &layout->fields[i], place++);
		else if (kind == KEY_COMM)
			add_escaped(out, (const char *)word);
		else if (kind == KEY_CGROUP)
			add_escaped(out, entries->names.data + entry->cgroup->name);
		else
			text_add_decimal(out, (uint32_t)*word);
		text_append(out, "", 1);
		if (i == before_comm) {
			add_escaped(out, entries->names.data + task->name);
			text_append(out, "", 1);
		}
	}
}

static void describe_columns(struct key_rows *rows, const struct keyer *keyer)
{
	const struct keyed_layout *layout = &keyer->layout;

	for (size_t i = 0; i < layout->keys.count; i++) {
		const struct key *key = &layout->keys.list[i];
		const struct trace_field *field = &layout->fields[i];

		rows->columns[rows->column_count++] = (struct key_column){
			*key, key->kind != KEY_COMM && key->kind != KEY_CGROUP &&
				      !field_is_text(field) && field->place.kind != FIELD_SYSCALL
		};
		if (i == comm_follows(layout))
			rows->columns[rows->column_count++].key =
				(struct key){ KEY_COMM, .text = "comm" };
	}
	for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
		rows->value_of[slot] = layout->slots[slot].column;
	memcpy(rows->loaded, keyer->loaded, sizeof(rows->loaded));
	rows->value_count = layout->shape.column_count;
}

static int compare_keys(const void *left, const void *right, void *shape)
{
	return memcmp(((const struct entry *)left)->key, ((const struct entry *)right)->key,
		      ((const struct shape *)shape)->key_words * sizeof(uint64_t));
}

/* Moves the values of each row to one of those that differ only in a cgroup's incarnation. */
static void merge_twins(struct entries *entries, struct shape *shape)
{
	struct entry *list = entries->list;

	for (size_t i = 0; i < entries->count; i++)
		list[i].key[shape->cgroup_at] = list[i].cgroup->heir->id.number;
	qsort_r(list, entries->count, sizeof(*list), compare_keys, shape);
	for (size_t i = 1; i < entries->count; i++) {
		if (compare_keys(&list[i - 1], &list[i], shape) != 0)
			continue;
		for (unsigned column = 0; column < shape->column_count; column++) {
			list[i].values[column] += list[i - 1].values[column];
			list[i - 1].values[column] = 0;
		}
	}
}

static bool is_zero(const uint64_t *values, size_t count)
{
	while (count && !values[count - 1])
		count--;
	return !count;
}

static struct key_row *add_row(struct key_rows *rows, const uint64_t *values)
{
	struct key_row *row = &rows->list[rows->count];

	row->values = rows->values + rows->count++ * rows->value_count;
	memcpy(row->values, values, rows->value_count * sizeof(*values));
	return row;
}

static int make_rows(struct key_rows *rows, const struct keyed_layout *layout,
		     const struct entries *entries, struct error *err)
{
	if (!(rows->list = allocate((entries->count + 1) * sizeof(*rows->list), err)) ||
	    !(rows->values = allocate(
		      ((entries->count + 1) * rows->value_count + 1) * sizeof(uint64_t), err)))
		return -1;
	for (const struct entry *entry = entries->list; entry < entries->list + entries->count;
	     entry++) {
		const struct owner *task = entry->thread ? entry->thread : entry->process;

		if (is_zero(entry->values, rows->value_count))
			continue;
		add_row(rows, entry->values)->start_ns = task ? task->id.start_ns : 0;
		add_texts(&rows->texts, layout, entries, entry);
	}
	add_row(rows, entries->other)->is_other = true;
	for (size_t i = 0; i < rows->column_count; i++)
		text_append(&rows->texts, OTHER_KEY, sizeof(OTHER_KEY));
	if (rows->texts.failed)
		return fail_memory(err);

	const char *text = rows->texts.data;
	for (size_t i = 0; i < rows->count; i++) {
		rows->list[i].texts = text;
		for (size_t column = 0; column < rows->column_count; column++)
			text = next_text(text);
		rows->list[i].texts_size = (size_t)(text - rows->list[i].texts);
	}
	return 0;
}

int key_rows_read(struct key_rows *rows, struct keyer *keyer, struct error *err)
{
	struct entries entries;

	*rows = (struct key_rows){ 0 };
	thread_expect_delay();
	pthread_mutex_lock(&keyer->rows_lock);
	describe_columns(rows, keyer);
	int result = entries_read(&entries, keyer, err);
	pthread_mutex_unlock(&keyer->rows_lock);
	if (result == 0 && entries.has_twins)
		merge_twins(&entries, &keyer->layout.shape);
	if (result == 0)
		result = make_rows(rows, &keyer->layout, &entries, err);
	entries_free(&entries);
	return result;
}

void key_rows_free(struct key_rows *rows)
{
	free(rows->list);
	free(rows->values);
	text_free(&rows->texts);
}
