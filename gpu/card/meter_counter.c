/*
 * counter_ops for any meter. Time in which the card is asleep, resetting or gone is left out of
 * running_ns, so it shows as lower coverage.
 */

#include "gpu/card/card.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/timer.h"

#include <stdlib.h>

struct meter_counter {
	struct counter counter;
	struct work_item start, stop, read, reattach, poll, close;
	struct timer poll_timer;
	/*
	 * Whether `baseline` may be subtracted from the next sample. Cleared when a read gets no
	 * sample: that read may have been for a `reset`, and earlier counts must not appear after
	 * it.
	 */
	atomic_bool has_baseline;
	/* The rest belongs to the workqueue. A caller may read it after its work item is done. */
	struct meter_handle handle;
	bool running;
	uint64_t baseline;     /* the last sample of a total */
	uint64_t accounted_ns; /* `reading` covers the time until this */
	struct reading reading;
	int result;
	struct error failure;
};

#define COUNTER_OF(pointer, member) CONTAINER_OF(pointer, struct meter_counter, member)

static bool is_gauge(const struct meter_counter *self)
{
	return quantity_is_gauge(self->handle.meter->quantity);
}

/* Time counts as running only if it lies between two good samples. */
static void account_time(struct meter_counter *self, bool covered)
{
	const uint64_t now = clock_now_ns();

	self->reading.enabled_ns += now - self->accounted_ns;
	if (covered)
		self->reading.running_ns += now - self->accounted_ns;
	self->accounted_ns = now;
}

static void add_sample(struct meter_counter *self, uint64_t value)
{
	/* A total that has fallen was reset by its driver. */
	const bool continues =
		self->has_baseline && value >= self->baseline && !self->handle.has_gap;

	if (continues)
		self->reading.count += (value - self->baseline) * self->handle.meter->factor;
	account_time(self, continues);
	self->baseline = value;
	self->handle.has_gap = false;
	self->has_baseline = true;
}

static int take_sample(struct meter_counter *self)
{
	const struct meter *meter = self->handle.meter;
	uint64_t value;

	if (meter->ops->sample(&self->handle, &value, &self->failure) < 0)
		return -1;
	if (!is_gauge(self))
		add_sample(self, value);
	else if (__builtin_mul_overflow(value, meter->factor, &self->reading.count))
		return fail(&self->failure, ERANGE, "the driver gave an impossible value");
	return 0;
}

/* Detaches on failure, so that the next call attaches again. */
static int update(struct meter_counter *self, bool wants_sample)
{
	const struct meter *meter = self->handle.meter;
	const enum card_state state = card_state(self->handle.card, &self->failure);
	const bool leave_asleep =
		state == CARD_ASLEEP && !meter->ops->never_wakes && !meter->keeps_awake;

	self->reading.state = state == CARD_ASLEEP ? STATE_OFFLINE : STATE_ON;
	if (!leave_asleep && state != CARD_GONE &&
	    meter_handle_attach(&self->handle, &self->failure) == 0 &&
	    (!wants_sample || take_sample(self) == 0))
		return 0;
	self->has_baseline = false;
	if (!is_gauge(self))
		account_time(self, false);
	if (leave_asleep)
		return 0;
	meter_handle_detach(&self->handle);
	return -1;
}

static void run_start(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, start);
	const struct reading before = self->reading;

	self->accounted_ns = clock_now_ns();
	self->has_baseline = false;
	self->result = update(self, !is_gauge(self));
	self->running = self->result == 0;
	self->reading = before; /* counting starts at the baseline */
}

static void run_stop(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, stop);

	if (self->running && !is_gauge(self))
		update(self, true);
	meter_handle_detach(&self->handle);
	self->running = false;
	self->reading.state = STATE_ON;
}

static void undo_start(struct work_item *item)
{
	run_stop(&COUNTER_OF(item, start)->stop);
}

static void run_read(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, read);

	self->result = self->running ? update(self, true) : 0;
}

static void run_reattach(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, reattach);

	if (!self->running)
		return;
	update(self, true);
	meter_handle_detach(&self->handle);
	self->has_baseline = false;
	update(self, true);
}

/* Lets the driver or the back end see a register wrap (WRAP_POLL_NS). The value is not needed. */
static void run_poll(struct work_item *item)
{
	struct meter_handle *handle = &COUNTER_OF(item, poll)->handle;
	struct error ignored;
	uint64_t value;

	if ((handle->state || !handle->meter->ops->state_size) &&
	    card_state(handle->card, &ignored) == CARD_AWAKE)
		handle->meter->ops->sample(handle, &value, &ignored);
}

static void post_poll(struct timer *timer)
{
	struct meter_counter *self = COUNTER_OF(timer, poll_timer);

	workqueue_post(&self->handle.card->queue, &self->poll, 0);
	timer_arm(timer, clock_now_ns() + self->handle.meter->poll_ns);
}

static void run_close(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, close);

	meter_handle_detach(&self->handle);
	free(self);
}

static int call(struct meter_counter *self, struct work_item *item, unsigned limit_s,
		struct error *err)
{
	if (workqueue_call(&self->handle.card->queue, item, limit_s, err) < 0) {
		self->has_baseline = false;
		return -1;
	}
	if (self->result < 0)
		*err = self->failure;
	return self->result;
}

static int counter_start(struct counter *counter, struct error *err)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	if (call(self, &self->start, WORKQUEUE_SETUP_LIMIT_S, err) < 0)
		return -1;
	if (self->handle.meter->poll_ns)
		timer_arm(&self->poll_timer, clock_now_ns() + self->handle.meter->poll_ns);
	return 0;
}

static void counter_stop(struct counter *counter)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	timer_cancel(&self->poll_timer);
	/* If the final sample is late, it would include events from after the stop. */
	if (!workqueue_post(&self->handle.card->queue, &self->stop, WORKQUEUE_READ_LIMIT_S))
		self->has_baseline = false;
}

static int counter_read(struct counter *counter, int cpu, struct reading *reading,
			struct error *err)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	if (cpu != ALL_CPUS)
		return 1;
	if (call(self, &self->read, WORKQUEUE_READ_LIMIT_S, err) < 0)
		return -1;
	*reading = self->reading;
	return 0;
}

/*
 * On CPU hotplug i915 migrates its events only to a sibling thread. Otherwise they stop counting.
 */
static int counter_refresh(struct counter *counter, int lost_cpu, struct error *err)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	(void)err;
	if ((lost_cpu >= 0 || lost_cpu == ALL_CPUS) && self->handle.meter->ops->is_cpu_bound)
		workqueue_post(&self->handle.card->queue, &self->reattach, 0);
	return 0;
}

static void counter_close(struct counter *counter)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	workqueue_post(&self->handle.card->queue, &self->close, 0);
}

struct counter *meter_open(struct card *card, const struct meter *meter, struct error *err)
{
	static const struct counter_ops ops = { .start = counter_start,
						.stop = counter_stop,
						.read = counter_read,
						.refresh = counter_refresh,
						.close = counter_close };

	if (workqueue_start(&card->queue, err) < 0)
		return NULL;
	struct meter_counter *self = allocate(sizeof(*self), err);
	if (!self)
		return NULL;
	*self = (struct meter_counter){
		.counter = { &ops, .descriptors = meter->config_count },
		.start = { .run = run_start, .undo = undo_start },
		.stop = { .run = run_stop },
		.read = { .run = run_read },
		.reattach = { .run = run_reattach },
		.poll = { .run = run_poll },
		.poll_timer = { .run = post_poll },
		.close = { .run = run_close },
		.handle = { .card = card, .meter = meter },
		.reading.state = STATE_ON,
	};
	return &self->counter;
}
