#pragma once

/*
 * What one daemon hands over to the next: records in a memfd, and the descriptors that they name,
 * which keep their numbers. A record is replaced atomically, so the state is whole whenever the
 * daemon dies. Under -o keep it is *live*, and each change rewrites its record. For a restart it is
 * *final*: the daemon is paused, and also writes what would be too costly to keep up to date.
 *
 * As in XDR, one function both saves and loads an object. A change to what it writes raises
 * STATE_VERSION, and tests `io->version` to go on loading the earlier ones.
 */

#include "pmc/base/error.h"
#include "pmc/base/pairmap.h"
#include "pmc/base/text.h"

enum {
	STATE_VERSION = 2
};

/* The numbers are part of the format. */
enum record_kind {
	RECORD_DAEMON = 1,
	RECORD_SESSION = 2,
	RECORD_INODE = 3,
	RECORD_HANDLE = 4,
	RECORD_SNAPSHOT = 5,
	RECORD_REFUSAL = 6,
	RECORD_CONFIG = 7,
	RECORD_TREE = 8,
	RECORD_DIR = 9,
	RECORD_BANK = 10,
	RECORD_EDIT = 11,
	RECORD_MONITOR = 12,
	RECORD_TASK_EVENTS = 13,
	RECORD_DESCENDANTS = 14,
	RECORD_PROBES = 15,
	RECORD_SAMPLES = 16,
	RECORD_ARCHIVE = 17,
	RECORD_PERIOD = 18,
	RECORD_BASELINE = 19,
	RECORD_GPU = 20,
	RECORD_RELOAD = 21,
	RECORD_RESERVED = 22,
	RECORD_DICTIONARY = 23,
	RECORD_TOGGLES = 29,
	RECORD_GPU_COUNTER = 30,
	RECORD_WAITING_LINES = 31,
	RECORD_STREAM = 32,
	RECORD_LOCK = 33,
	RECORD_RETRY = 40,
};

/* One record, being saved or loaded. */
struct state_io {
	bool loading;
	bool is_final; /* written by a paused daemon, which is still alive */
	unsigned version;
	uint64_t id;

	struct text out;
	const unsigned char *next, *end;
	void **objects;
	size_t object_count;
};

typedef void state_coder(struct state_io *io, void *object);

enum state_mode {
	STATE_UNUSED, /* state_save and state_drop do nothing */
	STATE_LIVE,
	STATE_FINAL,
};

int state_create(struct error *err);
/*
 * Maps an earlier daemon's state, and notes which descriptors are open, so call it before opening
 * any. The mode stays STATE_UNUSED, since that daemon goes on if this one cannot adopt.
 */
int state_inherit(int fd, struct error *err);
/* The memfd, or -1. */
int state_descriptor(void);
void state_set_mode(enum state_mode wanted);
enum state_mode state_mode(void);
/* Fails if a record has been dropped for want of memory since the mode was set. */
int state_check(struct error *err);
void state_destroy(void);

/* The caller's own lock must order the saves of one record. It may hold any lock. */
void state_save(enum record_kind kind, uint64_t id, state_coder *code, void *object);
void state_drop(enum record_kind kind, uint64_t id);
void state_drop_all(enum record_kind kind);
/* Drops those that this daemon has neither loaded nor saved. */
void state_drop_unused(enum record_kind kind);
/* Returns false if there is no such record. These two may nest, but must not overlap a save. */
bool state_load(enum record_kind kind, uint64_t id, state_coder *code, void *object);
bool state_has(enum record_kind kind, uint64_t id);
/* Copies the last `size` bytes of a record, if there is one. This may overlap a save. */
bool state_read_tail(enum record_kind kind, uint64_t id, void *bytes, size_t size);
/* In the order of their ids. */
void state_load_all(enum record_kind kind, state_coder *code, void *context);

/*
 * A daemon that cannot adopt exits at once, so loading needs no error paths, and a half-built
 * object closes nothing that is still its predecessor's. `report` is called first, or else the log.
 */
void state_report_to(void (*report)(const struct error *err));
_Noreturn void state_refuse(const struct error *err);
void *state_allocate(size_t size);
/* Returns its argument, unless that is NULL for want of memory. */
void *state_allocated(void *memory);
/* Refuses a record as damaged. */
void state_require(bool holds);
/* Refuses for want of memory. */
void state_require_memory(bool has_memory);

/* For state_inherit. */
int state_list_inherited(struct error *err);
/* Keeps an inherited descriptor. state_inherit has made them all close-on-exec. */
void state_claim(int fd);
bool state_is_unclaimed(int fd);
/*
 * Closes those that nobody has claimed, other than 0, 1 and 2. Perf events are stopped at once, but
 * closed on a timer thread, since a tracepoint's last close is slow.
 */
void state_close_unclaimed(void);

/*
 * The kernel frees a perf ring buffer at its last munmap. Under -o keep, this hook has another
 * process map `size` bytes of `fd` until the next daemon has adopted it, or a call with size 0.
 */
extern void (*state_hold_mapping)(int fd, size_t size);

struct deferred_calls {
	struct deferred_call *list;
	size_t count;
};

/*
 * A record must never name a closed descriptor. Between these two, this thread's state_close and
 * state_defer wait, so that the record can be rewritten first. They may nest. If it cannot be
 * rewritten yet, they are added to `later`, which is otherwise NULL.
 */
void state_hold_closes(void);
void state_release_closes(struct deferred_calls *later);
void state_run_deferred(struct deferred_calls *calls);
void state_close(int fd);
void state_defer(void (*run)(void *argument), void *argument);

void state_numbers(struct state_io *io, uint64_t *numbers, size_t count);
/* Returns the number that it has saved or loaded. */
uint64_t state_number(struct state_io *io, uint64_t number);
void state_bytes(struct state_io *io, void *bytes, size_t size);
/* The same without the zeroes at the end, so that a later version's `size` may be larger. */
void state_sparse(struct state_io *io, void *bytes, size_t size);
/* A string in an array of `size` bytes. */
void state_chars(struct state_io *io, char *string, size_t size);
/* An allocated string, or NULL. */
void state_string(struct state_io *io, char **string);
void state_text(struct state_io *io, struct text *text);
void state_error(struct state_io *io, struct error *error);
/* Loading claims it. It may be -1. */
void state_fd(struct state_io *io, int *fd);
void *state_array(const struct state_io *io, size_t count, size_t item_size);
/*
 * For a pointer that may be NULL, or shared within the record. Returns true at the first mention of
 * an object, whose fields must then follow; loading allocates it as `size` bytes of zeroes.
 */
bool state_object(struct state_io *io, void *pointer_to_pointer, size_t size);
/* As pairmap_next, but loading adds each entry. The value's fields must follow. */
void *state_pairmap(struct state_io *io, struct pairmap *map, size_t *position);

#define STATE_EACH_1(f, i, a) f(i, a)
#define STATE_EACH_2(f, i, a, ...) f(i, a) STATE_EACH_1(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_3(f, i, a, ...) f(i, a) STATE_EACH_2(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_4(f, i, a, ...) f(i, a) STATE_EACH_3(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_5(f, i, a, ...) f(i, a) STATE_EACH_4(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_6(f, i, a, ...) f(i, a) STATE_EACH_5(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_7(f, i, a, ...) f(i, a) STATE_EACH_6(f, (i) + 1, __VA_ARGS__)
#define STATE_EACH_8(f, i, a, ...) f(i, a) STATE_EACH_7(f, (i) + 1, __VA_ARGS__)
#define STATE_PICK(a, b, c, d, e, f, g, h, count, ...) STATE_EACH_##count
#define STATE_EACH(f, ...) STATE_PICK(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, 0, __VA_ARGS__)
#define STATE_GET(i, a) (uint64_t)(a),
#define STATE_SET(i, a) (a) = (__typeof__(((void)0, a)))numbers_[i];
/* Up to eight integers, enums or bools. Their widths are not part of the format. */
#define STATE(io, ...)                                                                             \
	({                                                                                         \
		uint64_t numbers_[] = { STATE_EACH(STATE_GET, __VA_ARGS__) };                      \
		state_numbers(io, numbers_, sizeof(numbers_) / sizeof(*numbers_));                 \
		if ((io)->loading) {                                                               \
			STATE_EACH(STATE_SET, __VA_ARGS__)                                         \
		}                                                                                  \
	})
#define STATE_CHARS(io, array) state_chars(io, array, sizeof(array))
/* The count. Loading allocates the items as zeroes, for ARRAY_GROW; their fields must follow. */
#define STATE_ARRAY(io, items, count)                                                              \
	({                                                                                         \
		STATE(io, count);                                                                  \
		if ((io)->loading)                                                                 \
			(items) = state_array(io, (size_t)(count), sizeof(__typeof__(*(items))));  \
	})
#define STATE_OBJECT(io, pointer) state_object(io, &(pointer), sizeof(__typeof__(*(pointer))))
