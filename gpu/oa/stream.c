#include "gpu/oa/stream.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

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

/*
 * The OA period is 2 << exponent ticks. It must fit in the interval and in half a counter's wrap.
 */
static unsigned suitable_exponent(const struct oa_unit *unit)
{
	const uint64_t half_wrap_ns = oa_min_wrap_ns(unit->device.chip) / 2;
	const uint64_t ticks =
		oa_device_ticks(&unit->device, MIN(oa_stream_poll_ns(unit), half_wrap_ns));
	unsigned exponent = 0;

	while (exponent < MAX_EXPONENT && UINT64_C(4) << exponent <= ticks)
		exponent++;
	return exponent;
}

uint64_t oa_stream_poll_ns(const struct oa_unit *unit)
{
	return MIN(unit->options.interval_ns, LONGEST_PERIOD_NS);
}

static void deliver(struct oa_stream *stream, const struct oa_span *delta)
{
	struct oa_subscriber *subscriber;

	LIST_FOREACH(subscriber, &stream->subscribers, link)
		if (subscriber->set == stream->set)
			subscriber->consume(subscriber, delta);
}

static void take_record(void *context, uint32_t type, const uint8_t *payload)
{
	struct oa_stream *stream = context;
	struct oa_span delta;

	if (oa_decode(&stream->decoder, type, payload, &delta))
		deliver(stream, &delta);
}

static void close_stream(struct oa_unit *unit)
{
	struct oa_stream *stream = &unit->stream;

	if (stream->fd < 0)
		return;
	oa_drm_close_stream(&unit->drm, stream->fd);
	stream->fd = -1;
	stream->changed_ns = clock_now_ns();
}

/* Existing subscribers get a gap for the time without a stream. */
static int open_stream(struct oa_unit *unit, struct error *err)
{
	struct oa_stream *stream = &unit->stream;
	const struct oa_chip *chip = unit->device.chip;
	struct oa_program *program = oa_unit_program(unit, err);

	if (program) {
		stream->exponent = suitable_exponent(unit);
		stream->fd = oa_drm_open_stream(&unit->drm, program, chip->format, stream->exponent,
						err);
		if (stream->fd >= 0)
			stream->set = program->set;
		oa_program_free(program);
	}
	if (stream->fd < 0) {
		stream->failure = *err;
		return -1;
	}
	const uint64_t now = clock_now_ns();
	struct oa_span gap = { .gap = true, .lost = 1 };

	gap.sums[OA_TIME] = oa_device_ticks(&unit->device, now - stream->changed_ns);
	stream->decoder = (struct oa_decoder){
		.chip = chip,
		.longest_ticks = oa_device_ticks(&unit->device, oa_min_wrap_ns(chip)),
	};
	stream->changed_ns = stream->last_read_ns = now;
	deliver(stream, &gap);
	return 0;
}

static void drain(struct oa_unit *unit)
{
	struct oa_stream *stream = &unit->stream;
	uint8_t buffer[BUFFER_BYTES];

	for (unsigned reads = 0; stream->fd >= 0 && reads < MAX_READS; reads++) {
		if (unit->drm.driver->read_stream(stream->fd, buffer, sizeof(buffer), take_record,
						  stream) == 0) {
			stream->last_read_ns = clock_now_ns();
			continue;
		}
		if (errno == EAGAIN || errno == EINTR)
			return;
		error_set_errno(&stream->failure, "the OA stream of card%d has failed",
				unit->drm.card->number);
		close_stream(unit);
	}
}

int oa_stream_drain(struct oa_unit *unit, struct error *err)
{
	drain(unit);
	if (unit->stream.fd >= 0)
		return 0;
	*err = unit->stream.failure;
	return -1;
}

/* Opens the stream, or reopens it if the set or the exponent has changed. */
static int ensure_open(struct oa_unit *unit, struct error *err)
{
	struct oa_stream *stream = &unit->stream;

	drain(unit);
	if (stream->fd >= 0 && stream->set == oa_unit_set(unit, err) &&
	    stream->exponent == suitable_exponent(unit))
		return 0;
	close_stream(unit);
	return open_stream(unit, err);
}

/* Drains the kernel's buffer while nobody reads, and reopens a failed stream. */
static void poll_stream(struct timer *timer)
{
	struct oa_unit *unit = CONTAINER_OF(timer, struct oa_unit, stream.timer);
	struct error ignored;

	GUARD(&unit->lock);
	if (!LIST_EMPTY(&unit->stream.subscribers)) {
		const bool up =
			oa_stream_drain(unit, &ignored) == 0 || ensure_open(unit, &ignored) == 0;

		timer_arm(timer, clock_now_ns() + (up ? LONGEST_PERIOD_NS : RETRY_NS));
	}
}

void oa_stream_init(struct oa_stream *stream)
{
	*stream = (struct oa_stream){ .fd = -1, .timer.run = poll_stream };
}

int oa_stream_subscribe(struct oa_unit *unit, struct oa_subscriber *subscriber, struct error *err)
{
	if (ensure_open(unit, err) < 0)
		return -1;
	LIST_INSERT_HEAD(&unit->stream.subscribers, subscriber, link);
	timer_arm(&unit->stream.timer, clock_now_ns() + LONGEST_PERIOD_NS);
	return 0;
}

void oa_stream_unsubscribe(struct oa_unit *unit, struct oa_subscriber *subscriber)
{
	struct error ignored;

	drain(unit);
	LIST_REMOVE(subscriber, link);
	if (LIST_EMPTY(&unit->stream.subscribers))
		close_stream(unit);
	else
		oa_stream_reconfigure(unit, &ignored);
}

int oa_stream_reconfigure(struct oa_unit *unit, struct error *err)
{
	const struct oa_subscriber *subscriber;

	LIST_FOREACH(subscriber, &unit->stream.subscribers, link)
		if (subscriber->interval_ns &&
		    (subscriber->interval_ns != unit->options.interval_ns ||
		     subscriber->set != oa_unit_set(unit, err)))
			return 0;
	return LIST_EMPTY(&unit->stream.subscribers) ? 0 : ensure_open(unit, err);
}

int oa_stream_check_alive(const struct oa_unit *unit, struct error *err)
{
	if (clock_now_ns() - unit->stream.last_read_ns < SILENCE_NS)
		return 0;
	return fail(err, ENODATA,
		    "the OA unit of card%d has stopped reporting; disable its slots, close oa, and "
		    "start again",
		    unit->drm.card->number);
}

bool oa_stream_wait(const struct oa_unit *unit, uint64_t since_ns)
{
	const struct timespec pause = clock_timespec(POLL_NS);
	const uint64_t timeout_ns = 3 * oa_stream_poll_ns(unit) + 4 * POLL_NS;

	if (clock_now_ns() - since_ns > timeout_ns)
		return false;
	nanosleep(&pause, NULL);
	return true;
}
