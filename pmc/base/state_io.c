/* The encoding of records: numbers in LEB128, and everything else as bytes after their count. */

#include "pmc/base/array.h"
#include "pmc/base/state.h"

enum {
	MAX_NUMBER_BYTES = 10
};

static _Noreturn void refuse_damage(void)
{
	state_refuse(&(struct error){ EBADMSG, "a record of the state is damaged" });
}

void state_require(bool holds)
{
	if (!holds)
		refuse_damage();
}

void state_require_memory(bool has_memory)
{
	struct error err;

	if (!has_memory && fail_memory(&err))
		state_refuse(&err);
}

void *state_allocated(void *memory)
{
	state_require_memory(memory);
	return memory;
}

void *state_allocate(size_t size)
{
	return state_allocated(allocate(size, &(struct error){ 0 }));
}

static const unsigned char *take(struct state_io *io, size_t size)
{
	if (size > (size_t)(io->end - io->next))
		refuse_damage();
	io->next += size;
	return io->next - size;
}

static uint64_t load_number(struct state_io *io)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		const unsigned char byte = *take(io, 1);

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	refuse_damage();
}

static inline bool has_room(struct text *out, size_t size)
{
	return out->capacity - out->length > size || text_reserve(out, size);
}

static inline void put_number(struct text *out, uint64_t number)
{
	unsigned char *const start = (unsigned char *)out->data + out->length, *next = start;

	for (; number >= 0x80; number >>= 7)
		*next++ = (unsigned char)(number | 0x80);
	*next++ = (unsigned char)number;
	out->length += (size_t)(next - start);
}

static inline void put_counted(struct text *out, uint64_t number, const void *bytes, size_t size)
{
	if (!has_room(out, MAX_NUMBER_BYTES + size))
		return;
	put_number(out, number);
	if (size > 0)
		memcpy(out->data + out->length, bytes, size);
	out->length += size;
}

void state_numbers(struct state_io *io, uint64_t *numbers, size_t count)
{
	if (io->loading) {
		for (size_t i = 0; i < count; i++)
			numbers[i] = load_number(io);
	} else if (has_room(&io->out, count * MAX_NUMBER_BYTES)) {
		/* A copy stays in registers, which stores of bytes would otherwise prevent. */
		struct text out = io->out;

		for (size_t i = 0; i < count; i++)
			put_number(&out, numbers[i]);
		io->out.length = out.length;
	}
}

uint64_t state_number(struct state_io *io, uint64_t number)
{
	if (io->loading)
		return load_number(io);
	put_counted(&io->out, number, NULL, 0);
	return number;
}

void state_bytes(struct state_io *io, void *bytes, size_t size)
{
	if (!io->loading)
		text_append(&io->out, bytes, size);
	else if (size > 0)
		memcpy(bytes, take(io, size), size);
}

void state_sparse(struct state_io *io, void *bytes, size_t size)
{
	static const char zeroes[512];
	size_t length = io->loading ? 0 : size;

	for (size_t step = sizeof(zeroes); step >= sizeof(uint64_t); step /= 8)
		while (length >= step && memcmp((char *)bytes + length - step, zeroes, step) == 0)
			length -= step;
	STATE(io, length);
	if (length > size)
		refuse_damage();
	state_bytes(io, bytes, length);
	if (io->loading)
		memset((char *)bytes + length, 0, size - length);
}

void state_chars(struct state_io *io, char *string, size_t size)
{
	const size_t length = io->loading ? load_number(io) : *string ? strlen(string) : 0;

	if (!io->loading) {
		put_counted(&io->out, length, string, length);
		return;
	}
	if (length >= size)
		refuse_damage();
	memcpy(string, take(io, length), length);
	string[length] = '\0';
}

void state_string(struct state_io *io, char **string)
{
	const size_t size = io->loading ? load_number(io) : *string ? strlen(*string) + 1 : 0;

	if (!io->loading) {
		put_counted(&io->out, size, *string, size ? size - 1 : 0);
		return;
	}
	const unsigned char *bytes = take(io, size ? size - 1 : 0);
	*string = size ? memcpy(state_allocate(size), bytes, size - 1) : NULL;
}

void state_text(struct state_io *io, struct text *text)
{
	const size_t length = state_number(io, text->length);

	if (!io->loading) {
		state_bytes(io, text->data, length);
		return;
	}
	text_clear(text);
	if (length > 0)
		text_append(text, take(io, length), length);
	state_require_memory(!text->failed);
}

void state_error(struct state_io *io, struct error *error)
{
	STATE(io, error->code);
	if (error->code)
		STATE_CHARS(io, error->text);
}

void state_fd(struct state_io *io, int *fd)
{
	const uint64_t number = state_number(io, (uint64_t)*fd + 1);

	if (io->loading && (*fd = (int)number - 1) >= 0)
		state_claim(*fd);
}

void *state_array(const struct state_io *io, size_t count, size_t item_size)
{
	size_t capacity = 1;

	if (count > (size_t)(io->end - io->next))
		refuse_damage();
	while (capacity < count)
		capacity *= 2;
	return count ? state_allocate(capacity * item_size) : NULL;
}

void *state_pairmap(struct state_io *io, struct pairmap *map, size_t *position)
{
	void *value = io->loading ? NULL : pairmap_next(map, position);

	if (!state_number(io, value != NULL))
		return NULL;
	const uint64_t a = state_number(io, value ? pairmap_key(value)[0] : 0);
	const uint64_t b = state_number(io, value ? pairmap_key(value)[1] : 0);
	return value ?: state_allocated(pairmap_add(map, a, b));
}

/* 0 is NULL, and objects are numbered from 1 as they are first mentioned. */
bool state_object(struct state_io *io, void *pointer_to_pointer, size_t size)
{
	void *object;
	size_t number = 0;

	memcpy(&object, pointer_to_pointer, sizeof(object));
	if (!io->loading && object)
		while (number++ < io->object_count && io->objects[number - 1] != object)
			continue;
	number = state_number(io, number);
	const bool is_new = number > io->object_count;
	if (io->loading) {
		if (number > io->object_count + 1)
			refuse_damage();
		object = is_new ? state_allocate(size) : number ? io->objects[number - 1] : NULL;
		memcpy(pointer_to_pointer, &object, sizeof(object));
	}
	if (!is_new)
		return false;
	if (ARRAY_GROW(io->objects, io->object_count))
		io->objects[io->object_count++] = object;
	else if (io->loading)
		state_require_memory(false);
	else
		io->out.failed = true;
	return true;
}
