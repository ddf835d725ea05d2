/* counter_ops for one OA metric. */

#include "gpu/card/record.h"
#include "gpu/oa/stream.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <sys/param.h>

/* A crash loses the counts of this long, besides those of the time without a daemon. */
#define SAVE_NS (NS_PER_S / 2)
/* The earlier daemon's stream must be closed before another can open. */
#define FIRST_REJOIN_NS (10 * NS_PER_MS)
#define LONGEST_REJOIN_NS NS_PER_S

struct oa_counter {
	struct counter counter;
	struct oa_subscriber subscriber;
	struct oa_unit *unit;
	struct event *event;
	struct oa_program *program; /* NULL from an adoption until a start */
	size_t metric;
	bool gauge, subscribed;
	struct oa_span open;   /* all of a count, or a gauge's current interval */
	struct oa_span closed; /* a gauge's last complete interval */
	uint64_t gap_ticks;
	uint64_t highest;
	uint64_t started_ns;
	struct counter_record record;
	uint64_t saved_ns;
	struct reading carried; /* from earlier daemons, and the time between them */
	uint64_t lost_ns;	/* if not 0, it is enabled, and has had no stream since then */
	struct timer rejoin;
};

static struct oa_counter *counter_of(struct counter *counter)
{
	return CONTAINER_OF(counter, struct oa_counter, counter);
}

static void reset_gauge(struct oa_counter *self)
{
	if (self->gauge)
		self->open = self->closed = (struct oa_span){ 0 };
}

static const struct oa_span *current_span(const struct oa_counter *self)
{
	return self->closed.sums[OA_TIME] ? &self->closed : &self->open;
}

static uint64_t evaluate(const struct oa_counter *self)
{
	struct oa_number values[OA_MAX_METRICS];
	struct oa_number *value = &values[self->metric];

	oa_program_run(self->program, current_span(self)->sums, OA_EXACT, values);
	if (self->event->scale != 1)
		*value = (struct oa_number){
			.real = oa_number_real(value) / self->event->scale + 0.5, .is_real = true
		};
	oa_number_convert(value, false, OA_EXACT);
	return (uint64_t)value->integer;
}

static void account_loss(struct oa_counter *self)
{
	const uint64_t now = clock_now_ns();

	if (!self->lost_ns)
		return;
	self->carried.enabled_ns += self->gauge ? 0 : now - self->lost_ns;
	self->lost_ns = now;
}

/* Also saves it, so that no later daemon shows less. */
static struct reading take_reading(struct oa_counter *self)
{
	const struct oa_device *device = &self->unit->device;
	const uint64_t count = self->program ? evaluate(self) : 0;

	account_loss(self);
	struct reading reading = self->carried;
	/* A metric that subtracts two counters can fall briefly. Keep the count monotonic. */
	self->highest = self->gauge ? count : MAX(self->highest, count);
	reading.count += self->highest;
	if (self->program && (!self->gauge || self->unit->recording)) {
		const uint64_t running_ns = oa_device_ns(device, self->open.sums[OA_TIME]);

		reading.running_ns += running_ns;
		reading.enabled_ns += running_ns + oa_device_ns(device, self->gap_ticks);
	}
	self->saved_ns = clock_now_ns();
	record_update(&self->record,
		      &(struct counter_progress){ reading, .accounted_ns = self->saved_ns });
	return reading;
}

static void consume(struct oa_subscriber *subscriber, const struct oa_span *delta)
{
	struct oa_counter *self = CONTAINER_OF(subscriber, struct oa_counter, subscriber);

	if (delta->gap) {
		self->gap_ticks += delta->sums[OA_TIME];
		return;
	}
	oa_span_extend(&self->open, delta);
	if (self->gauge && oa_unit_interval_elapsed(self->unit, &self->open)) {
		self->closed = self->open;
		self->open = (struct oa_span){ 0 };
	}
	if (!self->gauge && state_mode() == STATE_LIVE && clock_now_ns() > self->saved_ns + SAVE_NS)
		take_reading(self);
}

static int bind_metric(struct oa_counter *self, struct error *err)
{
	const struct oa_recording *recording = self->unit->recording;

	self->program = oa_unit_program(self->unit, err);
	int metric = self->program ? oa_metric_of_event(self->unit, self->program, self->event, err)
				   : -1;
	if (metric < 0) {
		oa_program_free(self->program);
		self->program = NULL;
		return -1;
	}
	self->metric = (size_t)metric;
	self->subscriber = (struct oa_subscriber){ .set = self->program->set,
						   .consume = consume,
						   .interval_ns = self->unit->options.interval_ns };
	if (recording) {
		self->open = recording->whole;
		self->open.sums[OA_TIME] = oa_recording_ticks(recording, self->open.sums[OA_TIME]);
		self->gap_ticks = oa_recording_ticks(recording, recording->gap_ticks);
	}
	return 0;
}

static int join(struct oa_counter *self, struct error *err)
{
	if (!self->program && bind_metric(self, err) < 0)
		return -1;
	if (!self->unit->recording && !self->subscribed) {
		if (oa_stream_subscribe(self->unit, &self->subscriber, err) < 0)
			return -1;
		self->subscribed = true;
		self->started_ns = clock_now_ns();
		reset_gauge(self);
	}
	take_reading(self);
	self->lost_ns = 0;
	return 0;
}

/* `started_ns` is the time of the adoption, so the tries become rarer. */
static void rejoin(struct timer *timer)
{
	struct oa_counter *self = CONTAINER_OF(timer, struct oa_counter, rejoin);

	GUARD(&self->unit->lock);
	if (!self->lost_ns || join(self, &(struct error){ 0 }) == 0)
		return;
	const uint64_t now = clock_now_ns();
	timer_arm(timer,
		  now + MIN(FIRST_REJOIN_NS + (now - self->started_ns) / 2, LONGEST_REJOIN_NS));
}

static int start(struct counter *counter, struct error *err)
{
	struct oa_counter *self = counter_of(counter);

	GUARD(&self->unit->lock);
	return join(self, err);
}

static void stop(struct counter *counter)
{
	struct oa_counter *self = counter_of(counter);

	timer_cancel(&self->rejoin);
	GUARD(&self->unit->lock);
	if (self->subscribed)
		oa_stream_unsubscribe(self->unit, &self->subscriber);
	self->subscribed = false;
	take_reading(self);
	self->lost_ns = 0;
}

static void catch_up(struct counter_record *record)
{
	struct oa_counter *self = CONTAINER_OF(record, struct oa_counter, record);

	GUARD(&self->unit->lock);
	if (self->subscribed)
		oa_stream_drain(self->unit, &(struct error){ 0 });
	if (self->lost_ns && self->unit->recording)
		join(self, &(struct error){ 0 });
	if (self->lost_ns)
		timer_arm(&self->rejoin, 0);
	take_reading(self);
}

/* A gauge needs two reports, so wait briefly for them after a start. */
static int drain_reports(struct oa_counter *self, enum state *state, struct error *err)
{
	while (oa_stream_drain(self->unit, err) == 0 &&
	       oa_stream_check_alive(self->unit, err) == 0) {
		if (!self->gauge || current_span(self)->sums[OA_TIME])
			return 0;
		if (!oa_stream_wait(self->unit, self->started_ns))
			return fail(err, ENODATA, "the OA unit has not reported yet; read again");
	}
	reset_gauge(self);
	*state = STATE_OFFLINE;
	return self->gauge ? -1 : 0;
}

static int read_counter(struct counter *counter, int cpu, struct reading *reading,
			struct error *err)
{
	struct oa_counter *self = counter_of(counter);

	if (cpu != ALL_CPUS)
		return 1;
	GUARD(&self->unit->lock);
	enum state state = self->lost_ns ? STATE_OFFLINE : STATE_ON;

	if (self->subscribed && drain_reports(self, &state, err) < 0)
		return -1;
	*reading = take_reading(self);
	reading->state = state;
	return 0;
}

static void destroy(struct oa_counter *self)
{
	oa_program_free(self->program);
	event_unref(self->event);
	free(self);
}

static void close_counter(struct counter *counter)
{
	record_drop(&counter_of(counter)->record);
	destroy(counter_of(counter));
}

static struct oa_counter *create(struct oa_unit *unit, struct event *event, struct error *err)
{
	static const struct counter_ops ops = {
		.start = start, .stop = stop, .read = read_counter, .close = close_counter
	};
	struct oa_counter *self = allocate(sizeof(*self), err);

	if (self)
		*self = (struct oa_counter){ .counter.ops = &ops,
					     .unit = unit,
					     .event = event_ref(event),
					     .gauge = event->flags & EVENT_GAUGE,
					     .record.catch_up = catch_up,
					     .rejoin.run = rejoin };
	return self;
}

struct counter *oa_open(struct oa_unit *unit, const struct counter_spec *spec, struct error *err)
{
	struct oa_counter *self = create(unit, spec->config->event, err);

	if (!self)
		return NULL;
	GUARD(&unit->lock);
	if (bind_metric(self, err) < 0) {
		destroy(self);
		return NULL;
	}
	record_create(&self->record);
	return &self->counter;
}

void oa_transfer(struct oa_unit *unit, struct state_io *io, const struct counter_spec *spec,
		 struct counter **counter)
{
	struct error err;
	struct oa_counter *self =
		io->loading ? create(unit, spec->config->event, &err) : counter_of(*counter);

	if (!self)
		state_refuse(&err);
	const bool has_record = record_transfer(io, &self->record);
	if (!io->loading)
		return;
	if (!has_record || !unit) {
		has_record ? close_counter(&self->counter) : destroy(self);
		return;
	}
	if (!self->gauge)
		self->carried = self->record.saved.reading;
	self->started_ns = clock_now_ns();
	self->lost_ns = spec->config->enabled ? self->record.saved.accounted_ns : 0;
	*counter = &self->counter;
}
