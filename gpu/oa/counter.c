/* counter_ops for one OA metric. */

#include "gpu/oa/stream.h"
#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <sys/param.h>

struct oa_counter {
	struct counter counter;
	struct oa_subscriber subscriber;
	struct oa_unit *unit;
	struct oa_program *program;
	size_t metric;
	double scale;
	bool gauge, subscribed;
	struct oa_span open;   /* all of a count, or a gauge's current interval */
	struct oa_span closed; /* a gauge's last complete interval */
	uint64_t gap_ticks;
	uint64_t highest;
	uint64_t started_ns;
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
}

static int start(struct counter *counter, struct error *err)
{
	struct oa_counter *self = counter_of(counter);
	int result = 0;

	GUARD(&self->unit->lock);
	if (!self->unit->recording && !self->subscribed) {
		result = oa_stream_subscribe(self->unit, &self->subscriber, err);
		self->subscribed = result == 0;
		self->started_ns = clock_now_ns();
		reset_gauge(self);
	}
	return result;
}

static void stop(struct counter *counter)
{
	struct oa_counter *self = counter_of(counter);

	GUARD(&self->unit->lock);
	if (self->subscribed)
		oa_stream_unsubscribe(self->unit, &self->subscriber);
	self->subscribed = false;
}

static const struct oa_span *current_span(const struct oa_counter *self)
{
	return self->closed.sums[OA_TIME] ? &self->closed : &self->open;
}

/* A gauge needs two reports, so wait briefly for them after a start. */
static int drain_reports(struct oa_counter *self, struct reading *reading, struct error *err)
{
	while (oa_stream_drain(self->unit, err) == 0 &&
	       oa_stream_check_alive(self->unit, err) == 0) {
		if (!self->gauge || current_span(self)->sums[OA_TIME])
			return 0;
		if (!oa_stream_wait(self->unit, self->started_ns))
			return fail(err, ENODATA, "the OA unit has not reported yet; read again");
	}
	reset_gauge(self);
	reading->state = STATE_OFFLINE;
	return self->gauge ? -1 : 0;
}

static uint64_t evaluate(const struct oa_counter *self)
{
	struct oa_number values[OA_MAX_METRICS];
	struct oa_number *value = &values[self->metric];

	oa_program_run(self->program, current_span(self)->sums, OA_EXACT, values);
	if (self->scale != 1)
		*value = (struct oa_number){ .real = oa_number_real(value) / self->scale + 0.5,
					     .is_real = true };
	oa_number_convert(value, false, OA_EXACT);
	return (uint64_t)value->integer;
}

static int read_counter(struct counter *counter, int cpu, struct reading *reading,
			struct error *err)
{
	struct oa_counter *self = counter_of(counter);

	if (cpu != ALL_CPUS)
		return 1;
	GUARD(&self->unit->lock);
	const struct oa_device *device = &self->unit->device;

	*reading = (struct reading){ .state = STATE_ON };
	if (self->subscribed && drain_reports(self, reading, err) < 0)
		return -1;
	reading->count = evaluate(self);
	/* A metric that subtracts two counters can fall briefly. Keep the count monotonic. */
	if (!self->gauge)
		reading->count = self->highest = MAX(self->highest, reading->count);
	if (self->gauge && !self->unit->recording)
		return 0;
	reading->running_ns = oa_device_ns(device, self->open.sums[OA_TIME]);
	reading->enabled_ns = reading->running_ns + oa_device_ns(device, self->gap_ticks);
	return 0;
}

static void close_counter(struct counter *counter)
{
	struct oa_counter *self = counter_of(counter);

	oa_program_free(self->program);
	free(self);
}

static int bind_metric(struct oa_counter *self, const struct event *event, struct error *err)
{
	const struct oa_recording *recording = self->unit->recording;

	self->program = oa_unit_program(self->unit, err);
	int metric = self->program ? oa_metric_of_event(self->unit, self->program, event, err) : -1;
	if (metric < 0)
		return -1;
	self->metric = (size_t)metric;
	self->subscriber = (struct oa_subscriber){ .set = self->program->set,
						   .consume = consume,
						   .interval_ns = self->unit->options.interval_ns };
	self->gauge = event->flags & EVENT_GAUGE;
	self->scale = event->scale;
	if (recording) {
		self->open = recording->whole;
		self->open.sums[OA_TIME] = oa_recording_ticks(recording, self->open.sums[OA_TIME]);
		self->gap_ticks = oa_recording_ticks(recording, recording->gap_ticks);
	}
	return 0;
}

struct counter *oa_open(struct oa_unit *unit, const struct counter_spec *spec, struct error *err)
{
	static const struct counter_ops ops = {
		.start = start, .stop = stop, .read = read_counter, .close = close_counter
	};
	struct oa_counter *self = allocate(sizeof(*self), err);

	if (!self)
		return NULL;
	self->counter.ops = &ops;
	self->unit = unit;
	pthread_mutex_lock(&unit->lock);
	const int result = bind_metric(self, spec->config->event, err);
	pthread_mutex_unlock(&unit->lock);
	if (result == 0)
		return &self->counter;
	close_counter(&self->counter);
	return NULL;
}
