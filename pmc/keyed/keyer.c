/* A keyer's lifetime, and its sweeper thread. */

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/keyed/entries.h"
#include "pmc/perf/closer.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* After a sweep that could make no room. It doubles with each further one. */
#define FIRST_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (3 * NS_PER_S)

/* It fails only for a CPU that is offline. */
void keyer_flush(const struct keyer *keyer, int only_cpu)
{
	if (keyer->programs.code[PROGRAM_FLUSH] < 0)
		return;
	if (only_cpu != ALL_CPUS) {
		program_run_on(keyer->programs.code[PROGRAM_FLUSH], only_cpu, 0);
		return;
	}
	keyer_for_each_cpu(cpu, keyer) program_run_on(keyer->programs.code[PROGRAM_FLUSH], cpu, 0);
}

static int discard(void *context, void *record, size_t size)
{
	(void)context;
	(void)record;
	(void)size;
	return 0;
}

/* Returns whether the table is still nearly full. */
static bool sweep(struct keyer *keyer)
{
	struct entries entries;
	struct error ignored;

	GUARD(&keyer->rows_lock);
	const bool is_full =
		entries_read(&entries, keyer, &ignored) < 0 || entries.count > CROWDED_ROWS;
	entries_free(&entries);
	return is_full;
}

static bool lacks_room(const struct keyer *keyer)
{
	return __atomic_load_n(&keyer->programs.globals->room, __ATOMIC_RELAXED) <= 0;
}

/* The programs wake it when the rows have used up their room, or a task has changed cgroup. */
static void *run_sweeper(void *argument)
{
	struct keyer *keyer = argument;
	struct pollfd fds[] = { { keyer->stop_fd, POLLIN, 0 },
				{ ring_buffer__epoll_fd(keyer->wakeups), POLLIN, 0 } };
	uint64_t resume_ns = 0, pause_ns = 0;

	for (int timeout_ms = lacks_room(keyer) ? 0 : -1;
	     poll(fds, ARRAY_LEN(fds), timeout_ms) < 0 || !fds[0].revents;) {
		ring_buffer__consume(keyer->wakeups);
		keyer_flush(keyer, ALL_CPUS);
		if (lacks_room(keyer) && clock_now_ns() >= resume_ns) {
			pause_ns = sweep(keyer)
					   ? MIN(2 * pause_ns + FIRST_PAUSE_NS, LONGEST_PAUSE_NS)
					   : 0;
			resume_ns = clock_now_ns() + pause_ns;
		}
		const uint64_t now_ns = clock_now_ns();
		timeout_ms = !lacks_room(keyer)
				     ? -1
				     : (int)((MAX(resume_ns, now_ns) - now_ns) / NS_PER_MS + 1);
	}
	return NULL;
}

int keyer_start_sweeper(struct keyer *keyer, struct error *err)
{
	if (!keyer->layout.shape.key_words || keyer->stop_fd >= 0)
		return 0;
	if ((keyer->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
	    !(keyer->wakeups =
		      ring_buffer__new(keyer->programs.maps[MAP_WAKEUPS], discard, NULL, NULL)) ||
	    (errno = thread_start(&keyer->sweeper, run_sweeper, keyer)))
		return fail_errno(err, "cannot follow the BPF programs");
	keyer->has_sweeper = true;
	return 0;
}

static void destroy(struct timer *timer)
{
	struct keyer *keyer = CONTAINER_OF(timer, struct keyer, destroy_timer);

	if (keyer->has_sweeper) {
		eventfd_write(keyer->stop_fd, 1);
		pthread_join(keyer->sweeper, NULL);
	}
	ring_buffer__free(keyer->wakeups);
	if (keyer->stop_fd >= 0)
		close(keyer->stop_fd);
	programs_unload(&keyer->programs);
	target_unref(keyer->target);
	pthread_mutex_destroy(&keyer->lock);
	pthread_mutex_destroy(&keyer->rows_lock);
	free(keyer);
	closer_done();
}

static void initialise(struct keyer *keyer)
{
	keyer->destroy_timer.run = destroy;
	keyer->stop_fd = -1;
	programs_init(&keyer->programs);
	pthread_mutex_init(&keyer->lock, NULL);
	pthread_mutex_init(&keyer->rows_lock, NULL);
}

/* The kernel gets a shape as bytes, and its padding is zero. */
static bool has_same_programs(const struct keyer *a, const struct keyer *b)
{
	return a->target == b->target &&
	       /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison) */
	       memcmp(&a->layout.shape, &b->layout.shape, sizeof(struct shape)) == 0 &&
	       memcmp(a->layout.tracepoints, b->layout.tracepoints,
		      sizeof(a->layout.tracepoints)) == 0;
}

static int start(struct keyer *keyer, struct error *err)
{
	if (programs_load(&keyer->programs, &keyer->layout, err) < 0)
		return -1;
	keyer->programs.globals->room = CROWDED_ROWS;
	return keyer_start_sweeper(keyer, err);
}

struct keyer *keyer_create(const struct keyer_request *request, struct keyer *present,
			   struct error *err)
{
	struct keyer *keyer = keyer_ref(allocate(sizeof(*keyer), err)), *result = NULL;

	if (!keyer)
		return NULL;
	initialise(keyer);
	keyer->target = target_ref(request->target);
	if (layout_make(&keyer->layout, request, err) == 0)
		result = present && has_same_programs(keyer, present) ? present
			 : start(keyer, err) == 0		      ? keyer
								      : NULL;
	keyer_ref(result);
	keyer_unref(keyer);
	return result;
}

void keyer_transfer(struct state_io *io, const struct bank_options *options, struct keyer **pointer)
{
	const bool is_first = STATE_OBJECT(io, *pointer);
	struct keyer *keyer = io->loading ? keyer_ref(*pointer) : *pointer;

	if (!is_first)
		return;
	if (io->loading) {
		initialise(keyer);
		keyer->linger_ns = options->linger_ns;
	}
	programs_transfer(io, &keyer->programs);
	layout_transfer(io, &keyer->layout, options->by);
	target_transfer(io, &keyer->target);
	for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
		if (keyer->layout.slots[slot].count)
			STATE(io, keyer->loaded[slot]);
}

struct keyer *keyer_ref(struct keyer *keyer)
{
	if (keyer)
		keyer->references++;
	return keyer;
}

void keyer_unref(struct keyer *keyer)
{
	if (!keyer || --keyer->references > 0)
		return;
	closer_expect();
	timer_arm(&keyer->destroy_timer, 0);
}

void keyer_set_linger(struct keyer *keyer, uint64_t linger_ns)
{
	keyer->linger_ns = linger_ns;
}

void keyer_reload(struct keyer *keyer, const bool chosen[MAX_SLOTS],
		  const uint64_t loaded[MAX_SLOTS])
{
	const struct slot_inputs *slots = keyer->layout.slots;
	bool all = true, any = false;

	for (unsigned slot = 0; slot < MAX_SLOTS; slot++) {
		all &= chosen[slot] || !slots[slot].count;
		any |= chosen[slot] && slots[slot].count;
	}
	if (!any)
		return;
	thread_expect_delay();
	GUARD(&keyer->rows_lock);
	if (all)
		entries_remove_all(keyer);
	for (unsigned slot = 0; slot < MAX_SLOTS; slot++) {
		if (!chosen[slot] || !slots[slot].count)
			continue;
		keyer->loaded[slot] = loaded[slot];
		for (unsigned i = 0; i <= slots[slot].is_wait; i++) {
			keyer->programs.globals->evicted[slots[slot].column + i] = 0;
			if (!all)
				program_run_on(keyer->programs.code[PROGRAM_CLEAR_COLUMN], NO_CPU,
					       slots[slot].column + i);
		}
		keyer_for_each_cpu(cpu, keyer) for (unsigned i = 0; i < slots[slot].count; i++)
		{
			volatile struct cell *cell = keyer_cell(keyer, cpu, slots[slot].first + i);

			cell->other = cell->other_hits = 0;
		}
	}
}
