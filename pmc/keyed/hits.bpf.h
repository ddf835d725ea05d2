#pragma once

/* Counts the hits of a tracepoint by its fields, or adds up a field. */

#include "pmc/keyed/counters.bpf.h"

static __always_inline __u64 read_number(const void *record,
					 const volatile struct field_place *field)
{
	const __u32 size = field->size, unused_bits = 64 - 8 * size;
	__u64 value;

	/* A record's buffer is longer than its last field, and the excess is shifted out. */
	bpf_probe_read_kernel(&value, sizeof(value), record + field->offset);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	value <<= unused_bits;
#endif
	return field->kind == FIELD_SIGNED ? (__u64)((__s64)value >> unused_bits)
					   : value >> unused_bits;
}

static __always_inline __u64 read_amount(const void *record,
					 const volatile struct field_place *field)
{
	const __u64 value = read_number(record, field);

	return field->kind == FIELD_SIGNED && (__s64)value < 0 ? 0 : value;
}

/* `limit` is how many bytes the source can have, with a NUL. */
static __always_inline bool read_string(char *to, __u64 size, const char *from, __u64 limit,
					bool is_users)
{
	const bool may_be_cut = limit > size;

	barrier_var(limit);
	if (limit > size)
		limit = size;
	long length = is_users ? bpf_probe_read_user_str(to, limit, from)
			       : bpf_probe_read_kernel_str(to, limit, from);
	if (length < 0) {
		to[1] = TEXT_UNREADABLE;
		return false;
	}
	length -= size;
	barrier_var(length);
	if (length == 0 && may_be_cut) {
		char *last = to + size - 1;

		length = is_users ? bpf_probe_read_user(last, 1, from + size - 1)
				  : bpf_probe_read_kernel(last, 1, from + size - 1);
		*last = length == 0 && !*last ? TEXT_WHOLE : 0;
	}
	return true;
}

/* Returns false if a user's string is not in memory. */
static __always_inline bool read_text(__u64 *to, __u32 words, const void *record,
				      const volatile struct field_place *field)
{
	const __u32 kind = field->kind;
	__u64 size = words * sizeof(__u64), from = (__u64)record + field->offset, limit = size + 1;

	for (__u32 i = 0; i < MAX_TEXT_WORDS && i < words; i++)
		((volatile __u64 *)to)[i] = 0;
	const __u64 value = kind == FIELD_CHARS ? 0 : read_number(record, field);
	if (kind == FIELD_USER_STRING)
		return !value || read_string((char *)to, size, (void *)value, limit, true);
	/* An array need not end in a NUL. */
	if (kind == FIELD_CHARS) {
		limit = field->size + 1;
	} else if (kind == FIELD_KERNEL_STRING) {
		from = value;
	} else {
		from = (kind == FIELD_REL_LOC ? from + 4 : (__u64)record) + (value & 0xffff);
		limit = (value >> 16) + 1;
	}
	if (from)
		read_string((char *)to, size, (void *)from, limit, false);
	return true;
}

static __always_inline bool fill_field_key(__u64 *key, const void *record,
					   const volatile struct input *input)
{
	bool whole = true;

	for (__u32 i = 0; i < MAX_KEY_FIELDS && i < shape.field_count; i++) {
		__u64 *to = word_at(key, shape.fields[i].at);

		if (shape.fields[i].is_text)
			whole &= read_text(to, shape.fields[i].words, record, &input->fields[i]);
		else if (shape.fields[i].is_log2)
			*to = round_to_power(read_amount(record, &input->fields[i]));
		else
			*to = read_number(record, &input->fields[i]);
	}
	return whole;
}

static __always_inline void hold(struct held_hit *hit, const __u64 *key, __u64 amount, bool has_key)
{
	for (__u32 i = 0; i < MAX_KEY_WORDS && i < shape.key_words; i++)
		hit->key[i] = ((const volatile __u64 *)key)[i];
	hit->amount = amount;
	hit->has_key = has_key;
	hit->counts = true;
}

static __always_inline void count_held(const struct held_hit *hit, __u32 column, struct cell *cell)
{
	__u64 *row = shape.key_words && hit->has_key ? find_named_row(hit->key) : NULL;

	count(row, column, cell, hit->amount);
}

/*
 * The kernel applies a filter after it has run the program. So a hit is held until the next hit or
 * read, and counts if the filtered perf event has advanced by then.
 */
static __noinline int settle(__u32 index, const volatile struct input *input)
{
	struct cell *cell = element(&cells, index);
	const struct held_hit *hit = element(&held, index);
	struct bpf_perf_event_value value;

	if (!cell || !hit || !cell->primed || !read_event(index, false, &value))
		return 0;
	cell->seen = value.counter;
	const __u64 advance = take_advance(cell, false);
	if (advance && hit->counts)
		count_held(hit, input->column, cell);
	/* An interrupt hit the tracepoint between the program and the filter. */
	if (advance > 1 && !input->weighted)
		cell->misses++;
	return 0;
}

static __always_inline __u64 retry_id(__u32 input)
{
	return (__u64)input << 32 | (__u32)bpf_get_current_pid_tgid();
}

/* A program cannot take a page fault, but the system call will, so read again at its exit. */
static __noinline bool retry_later(__u32 number, const volatile struct input *input,
				   const void *record, const __u64 *key, __u64 amount)
{
	const __u64 id = retry_id(number);
	const void *zeroes = element(&blank, 0);

	if (!zeroes || bpf_map_update_elem(&retries, &id, zeroes, BPF_NOEXIST) != 0)
		return false;
	__sync_fetch_and_add(&globals.retries, 1);
	struct retry *retry = bpf_map_lookup_elem(&retries, &id);
	if (!retry)
		return false;
	hold(&retry->hit, key, amount, true);
	for (__u32 i = 0; i < MAX_KEY_FIELDS && i < shape.field_count; i++)
		if (input->fields[i].kind == FIELD_USER_STRING)
			retry->addresses[i] = read_number(record, &input->fields[i]);
	return true;
}

/* With `reads` false, the strings stay unreadable, as when the address space has been replaced. */
static __noinline int finish_retries(bool reads)
{
	for (__u32 number = 0; number < MAX_INPUTS && number < shape.input_count; number++) {
		const __u64 id = retry_id(number);
		struct retry *retry = bpf_map_lookup_elem(&retries, &id);
		struct cell *cell = element(&cells, cell_index(number));

		if (!retry || !cell)
			continue;
		for (__u32 i = 0; reads && i < MAX_KEY_FIELDS && i < shape.field_count; i++) {
			char *text = (char *)word_at(retry->hit.key, shape.fields[i].at);

			if (!shape.fields[i].is_text || !retry->addresses[i] || text[0])
				continue;
			text[1] = 0;
			read_string(text, shape.fields[i].words * sizeof(__u64),
				    (void *)retry->addresses[i], ~0ULL, true);
		}
		count_held(&retry->hit, shape.inputs[number].column, cell);
		bpf_map_delete_elem(&retries, &id);
		__sync_fetch_and_add(&globals.retries, -1);
	}
	return 0;
}

static __always_inline void count_hit(void *record)
{
	__u64 *key = element(&keys, KEY_FOR_HIT), number = bpf_get_attach_cookie(record);
	const struct task_struct *task = bpf_get_current_task_btf();
	struct held_hit *hit = NULL;
	struct position position;

	barrier_var(number);
	if (!key || number >= MAX_INPUTS)
		return;
	const volatile struct input *input = &shape.inputs[number];
	const __u32 index = cell_index(number);
	struct cell *cell = element(&cells, index);
	if (!cell || !cell->wanted)
		return;
	if (input->filtered && (hit = element(&held, index))) {
		settle(index, input);
		hit->counts = false;
	}
	locate(task, &position);
	if (member_exec_ns(task, &position) < (__s64)cell->exec_ns)
		return;
	const __u64 amount = input->sum.kind ? read_amount(record, &input->sum) : 1;
	fill_task_key(key, task, &position);
	const bool whole = fill_field_key(key, record, input);
	if (hit)
		hold(hit, key, amount, name_owners(key, task, &position));
	else if (whole || !shape.reads_user_strings || !name_owners(key, task, &position) ||
		 !retry_later(number, input, record, key, amount))
		count(find_row(key, task, &position), input->column, cell, amount);
}
