#include "gpu/oa/capture.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
	BUFFER_BYTES = 64 << 10,
	MAX_READS = 512, /* in one drain: twice what the kernel's buffer holds */
	MAX_EXPONENT = 31,
};

#define LONGEST_PERIOD_NS (100 * NS_PER_MS)
#define RETRY_NS NS_PER_S
#define SILENCE_NS (5 * NS_PER_S)
#define POLL_NS (5 * NS_PER_MS)

/* Reports come every 2 << exponent ticks: at least once an interval, and twice a lap. */
static unsigned suitable_exponent(const struct oa_unit *unit)
{
	const uint64_t half_lap_ns = oa_shortest_lap_ns(unit->device.chip) / 2;
	const uint64_t ticks =
		oa_device_ticks(&unit->device, MIN(oa_capture_pace_ns(unit), half_lap_ns));
	unsigned exponent = 0;

	while (exponent < MAX_EXPONENT && UINT64_C(4) << exponent <= ticks)
		exponent++;
	return exponent;
}

uint64_t oa_capture_pace_ns(const struct oa_unit *unit)
{
	return MIN(unit->options.interval_ns, LONGEST_PERIOD_NS);
}

static void tell(struct oa_capture *capture, const struct oa_span *step)
{
	struct oa_listener *listener;

	LIST_FOREACH(listener, &capture->listeners, link)
		if (listener->set == capture->set)
			listener->take(listener, step);
}

static void take_record(void *context, uint32_t type, const uint8_t *payload)
{
	struct oa_capture *capture = context;
	struct oa_span step;

	if (oa_decode(&capture->decoder, type, payload, &step))
		tell(capture, &step);
}

static void close_stream(struct oa_unit *unit)
{
	struct oa_capture *capture = &unit->capture;

	if (capture->stream < 0)
		return;
	oa_port_close_stream(&unit->port, capture->stream);
	capture->stream = -1;
	capture->changed_ns = clock_now_ns();
	free(capture->buffer);
	capture->buffer = NULL;
}

static int start_sampling(struct oa_unit *unit, const struct oa_program *program, struct error *err)
{
	struct oa_capture *capture = &unit->capture;
	const struct oa_chip *chip = unit->device.chip;
	uint8_t *buffer = malloc(BUFFER_BYTES);

	if (!buffer)
		return fail_memory(err);
	capture->exponent = suitable_exponent(unit);
	capture->stream =
		oa_port_open_stream(&unit->port, program, chip->format, capture->exponent, err);
	if (capture->stream < 0) {
		free(buffer);
		return -1;
	}
	capture->buffer = buffer;
	capture->set = program->set;
	capture->decoder = (struct oa_decoder){
		.chip = chip,
		.longest_ticks = oa_device_ticks(&unit->device, oa_shortest_lap_ns(chip)),
	};
	return 0;
}

/* Whoever was listening already is told of the time without a stream. */
static int open_stream(struct oa_unit *unit, struct error *err)
{
	struct oa_capture *capture = &unit->capture;
	struct oa_program *program = oa_unit_program(unit, err);
	const int result = program ? start_sampling(unit, program, err) : -1;
	const uint64_t now = clock_now_ns();
	struct oa_span gap = { .gap = true, .lost = 1 };

	oa_program_free(program);
	if (result < 0) {
		capture->failure = *err;
		return -1;
	}
	gap.sums[OA_TIME] = oa_device_ticks(&unit->device, now - capture->changed_ns);
	capture->changed_ns = capture->heard_ns = now;
	tell(capture, &gap);
	return 0;
}

static void drain(struct oa_unit *unit)
{
	struct oa_capture *capture = &unit->capture;

	for (unsigned reads = 0; capture->stream >= 0 && reads < MAX_READS; reads++) {
		if (unit->port.driver->read_stream(capture->stream, capture->buffer, BUFFER_BYTES,
						   take_record, capture) == 0) {
			capture->heard_ns = clock_now_ns();
			continue;
		}
		if (errno == EAGAIN || errno == EINTR)
			return;
		error_set_errno(&capture->failure, "the OA stream of card%d has failed",
				unit->port.card->number);
		close_stream(unit);
	}
}

int oa_capture_drain(struct oa_unit *unit, struct error *err)
{
	drain(unit);
	if (unit->capture.stream >= 0)
		return 0;
	*err = unit->capture.failure;
	return -1;
}

/* Makes sure of a stream that suits the options. */
static int tune(struct oa_unit *unit, struct error *err)
{
	struct oa_capture *capture = &unit->capture;

	drain(unit);
	if (capture->stream >= 0 && capture->set == oa_unit_set(unit, err) &&
	    capture->exponent == suitable_exponent(unit))
		return 0;
	close_stream(unit);
	return open_stream(unit, err);
}

/* Keeps the kernel's buffer from filling while nobody reads, and brings a failed stream back. */
static void tend(struct timer *timer)
{
	struct oa_unit *unit = CONTAINER_OF(timer, struct oa_unit, capture.timer);
	struct error ignored;

	pthread_mutex_lock(&unit->lock);
	if (!LIST_EMPTY(&unit->capture.listeners)) {
		const bool up = oa_capture_drain(unit, &ignored) == 0 || tune(unit, &ignored) == 0;

		timer_arm(timer, clock_now_ns() + (up ? LONGEST_PERIOD_NS : RETRY_NS));
	}
	pthread_mutex_unlock(&unit->lock);
}

void oa_capture_init(struct oa_capture *capture)
{
	*capture = (struct oa_capture){ .stream = -1, .timer.run = tend };
}

int oa_capture_join(struct oa_unit *unit, struct oa_listener *listener, struct error *err)
{
	if (tune(unit, err) < 0)
		return -1;
	LIST_INSERT_HEAD(&unit->capture.listeners, listener, link);
	timer_arm(&unit->capture.timer, clock_now_ns() + LONGEST_PERIOD_NS);
	return 0;
}

void oa_capture_leave(struct oa_unit *unit, struct oa_listener *listener)
{
	struct error ignored;

	drain(unit);
	LIST_REMOVE(listener, link);
	if (LIST_EMPTY(&unit->capture.listeners))
		close_stream(unit);
	else
		oa_capture_retune(unit, &ignored);
}

int oa_capture_retune(struct oa_unit *unit, struct error *err)
{
	const struct oa_listener *listener;

	LIST_FOREACH(listener, &unit->capture.listeners, link)
		if (listener->interval_ns && (listener->interval_ns != unit->options.interval_ns ||
					      listener->set != oa_unit_set(unit, err)))
			return 0;
	return LIST_EMPTY(&unit->capture.listeners) ? 0 : tune(unit, err);
}

int oa_capture_check_pulse(const struct oa_unit *unit, struct error *err)
{
	if (clock_now_ns() - unit->capture.heard_ns < SILENCE_NS)
		return 0;
	return fail(err, ENODATA,
		    "the OA unit of card%d has stopped reporting; disable its slots, close oa, and "
		    "start again",
		    unit->port.card->number);
}

bool oa_capture_await(const struct oa_unit *unit, uint64_t since_ns)
{
	const struct timespec pause = clock_timespec(POLL_NS);
	const uint64_t patience_ns = 3 * oa_capture_pace_ns(unit) + 4 * POLL_NS;

	if (clock_now_ns() - since_ns > patience_ns)
		return false;
	nanosleep(&pause, NULL);
	return true;
}
