#include "gpu/oa/feed.h"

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
		oa_device_ticks(&unit->device, MIN(oa_feed_pace_ns(unit), half_lap_ns));
	unsigned exponent = 0;

	while (exponent < MAX_EXPONENT && UINT64_C(4) << exponent <= ticks)
		exponent++;
	return exponent;
}

uint64_t oa_feed_pace_ns(const struct oa_unit *unit)
{
	return MIN(unit->options.interval_ns, LONGEST_PERIOD_NS);
}

static void tell(struct oa_feed *feed, const struct oa_span *step)
{
	struct oa_listener *listener;

	LIST_FOREACH(listener, &feed->listeners, link)
		if (listener->set == feed->set)
			listener->take(listener, step);
}

static void take_record(void *context, uint32_t type, const uint8_t *payload)
{
	struct oa_feed *feed = context;
	struct oa_span step;

	if (oa_decode(&feed->decoder, type, payload, &step))
		tell(feed, &step);
}

static void close_stream(struct oa_unit *unit)
{
	struct oa_feed *feed = &unit->feed;

	if (feed->stream < 0)
		return;
	oa_port_close_stream(&unit->port, feed->stream);
	feed->stream = -1;
	feed->changed_ns = clock_now_ns();
	free(feed->buffer);
	feed->buffer = NULL;
}

static int start_sampling(struct oa_unit *unit, const struct oa_program *program, struct error *err)
{
	struct oa_feed *feed = &unit->feed;
	const struct oa_chip *chip = unit->device.chip;
	uint8_t *buffer = malloc(BUFFER_BYTES);

	if (!buffer)
		return fail_memory(err);
	feed->exponent = suitable_exponent(unit);
	feed->stream = oa_port_open_stream(&unit->port, program, chip->format, feed->exponent, err);
	if (feed->stream < 0) {
		free(buffer);
		return -1;
	}
	feed->buffer = buffer;
	feed->set = program->set;
	feed->decoder = (struct oa_decoder){
		.chip = chip,
		.longest_ticks = oa_device_ticks(&unit->device, oa_shortest_lap_ns(chip)),
	};
	return 0;
}

/* Whoever was listening already is told of the time without a stream. */
static int open_stream(struct oa_unit *unit, struct error *err)
{
	struct oa_feed *feed = &unit->feed;
	struct oa_program *program = oa_unit_program(unit, err);
	const int result = program ? start_sampling(unit, program, err) : -1;
	const uint64_t now = clock_now_ns();
	struct oa_span gap = { .gap = true, .lost = 1 };

	oa_program_free(program);
	if (result < 0) {
		feed->failure = *err;
		return -1;
	}
	gap.sums[OA_TIME] = oa_device_ticks(&unit->device, now - feed->changed_ns);
	feed->changed_ns = feed->heard_ns = now;
	tell(feed, &gap);
	return 0;
}

static void drain(struct oa_unit *unit)
{
	struct oa_feed *feed = &unit->feed;

	for (unsigned reads = 0; feed->stream >= 0 && reads < MAX_READS; reads++) {
		if (unit->port.driver->read_stream(feed->stream, feed->buffer, BUFFER_BYTES,
						   take_record, feed) == 0) {
			feed->heard_ns = clock_now_ns();
			continue;
		}
		if (errno == EAGAIN || errno == EINTR)
			return;
		error_set_errno(&feed->failure, "the OA stream of card%d has failed",
				unit->port.card->number);
		close_stream(unit);
	}
}

int oa_feed_drain(struct oa_unit *unit, struct error *err)
{
	drain(unit);
	if (unit->feed.stream >= 0)
		return 0;
	*err = unit->feed.failure;
	return -1;
}

/* Makes sure of a stream that suits the options. */
static int tune(struct oa_unit *unit, struct error *err)
{
	struct oa_feed *feed = &unit->feed;

	drain(unit);
	if (feed->stream >= 0 && feed->set == oa_unit_set(unit, err) &&
	    feed->exponent == suitable_exponent(unit))
		return 0;
	close_stream(unit);
	return open_stream(unit, err);
}

/* Keeps the kernel's buffer from filling while nobody reads, and brings a failed stream back. */
static void tend(struct timer *timer)
{
	struct oa_unit *unit = CONTAINER_OF(timer, struct oa_unit, feed.timer);
	struct error ignored;

	pthread_mutex_lock(&unit->lock);
	if (!LIST_EMPTY(&unit->feed.listeners)) {
		const bool up = oa_feed_drain(unit, &ignored) == 0 || tune(unit, &ignored) == 0;

		timer_arm(timer, clock_now_ns() + (up ? LONGEST_PERIOD_NS : RETRY_NS));
	}
	pthread_mutex_unlock(&unit->lock);
}

void oa_feed_init(struct oa_feed *feed)
{
	*feed = (struct oa_feed){ .stream = -1, .timer.run = tend };
}

int oa_feed_join(struct oa_unit *unit, struct oa_listener *listener, struct error *err)
{
	if (tune(unit, err) < 0)
		return -1;
	LIST_INSERT_HEAD(&unit->feed.listeners, listener, link);
	timer_arm(&unit->feed.timer, clock_now_ns() + LONGEST_PERIOD_NS);
	return 0;
}

void oa_feed_leave(struct oa_unit *unit, struct oa_listener *listener)
{
	struct error ignored;

	drain(unit);
	LIST_REMOVE(listener, link);
	if (LIST_EMPTY(&unit->feed.listeners))
		close_stream(unit);
	else
		oa_feed_retune(unit, &ignored);
}

int oa_feed_retune(struct oa_unit *unit, struct error *err)
{
	const struct oa_listener *listener;

	LIST_FOREACH(listener, &unit->feed.listeners, link)
		if (listener->interval_ns && (listener->interval_ns != unit->options.interval_ns ||
					      listener->set != oa_unit_set(unit, err)))
			return 0;
	return LIST_EMPTY(&unit->feed.listeners) ? 0 : tune(unit, err);
}

int oa_feed_check_pulse(const struct oa_unit *unit, struct error *err)
{
	if (clock_now_ns() - unit->feed.heard_ns < SILENCE_NS)
		return 0;
	return fail(err, ENODATA,
		    "the OA unit of card%d has stopped reporting; disable its slots, close oa, and "
		    "start again",
		    unit->port.card->number);
}

bool oa_feed_await(const struct oa_unit *unit, uint64_t since_ns)
{
	const struct timespec pause = clock_timespec(POLL_NS);
	const uint64_t patience_ns = 3 * oa_feed_pace_ns(unit) + 4 * POLL_NS;

	if (clock_now_ns() - since_ns > patience_ns)
		return false;
	nanosleep(&pause, NULL);
	return true;
}
