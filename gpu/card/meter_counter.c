/*
 * counter_ops for any meter. Time in which the card is asleep, resetting or gone is left out of
 * running_ns, so it shows as lower coverage.
 */

#include "gpu/card/card.h"
#include "gpu/card/record.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/timer.h"

#include <stdio.h>
#include <stdlib.h>

struct meter_counter {
	struct counter counter;
	struct work_item start, stop, read, reattach, poll, catch_up, close;
	struct timer poll_timer;
	struct counter_record record;
	/* An adopted counter has only these until the workqueue has found its meter. */
	meter_finder *find;
	char name[MAX_METER_NAME + 1];
	bool is_gauge;
	uint64_t poll_ns;
	/* Whether `baseline` may be subtracted from the next sample. */
	atomic_bool has_baseline;
	/* The rest belongs to the workqueue. A caller may read it after its work item is done. */
	struct meter_handle handle;
	bool running;
	bool is_adopted;       /* and has not been updated since */
	uint64_t watched_ns;   /* when a wrap would last have been seen */
	uint64_t baseline;     /* the last sample of a total */
	uint64_t accounted_ns; /* `reading` covers the time until this */
	struct reading reading;
	int result;
	struct error failure;
};

#define COUNTER_OF(pointer, member) CONTAINER_OF(pointer, struct meter_counter, member)

static void save(struct meter_counter *self, struct meter_memory kept)
{
	record_update(&self->record,
		      &(struct counter_progress){ self->reading, self->accounted_ns, self->running,
						  self->has_baseline && !self->handle.has_gap,
						  self->baseline, self->watched_ns, kept });
}

static void detach(struct meter_counter *self)
{
	self->has_baseline = false;
	save(self, (struct meter_memory){ 0 });
	meter_handle_detach(&self->handle);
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
	if (!self->is_gauge)
		add_sample(self, value);
	else if (__builtin_mul_overflow(value, meter->factor, &self->reading.count))
		return fail(&self->failure, ERANGE, "the driver gave an impossible value");
	return 0;
}

static bool has_meter(struct meter_counter *self)
{
	struct meter_handle *handle = &self->handle;

	if (!handle->meter)
		handle->meter = self->find(handle->card, self->name, &self->failure);
	if (handle->meter && self->is_adopted &&
	    (handle->meter->ops->ends_with_daemon ||
	     (self->poll_ns && clock_now_ns() - self->watched_ns > 2 * self->poll_ns)))
		self->has_baseline = false;
	self->is_adopted = false;
	return handle->meter;
}

/* Detaches on failure, so that the next call attaches again. */
static int update(struct meter_counter *self, bool wants_sample)
{
	const enum card_state state = card_state(self->handle.card, &self->failure);
	const struct meter *meter =
		state != CARD_GONE && has_meter(self) ? self->handle.meter : NULL;
	const bool leave_asleep =
		meter && state == CARD_ASLEEP && !meter->ops->never_wakes && !meter->keeps_awake;
	const bool works = meter && !leave_asleep &&
			   meter_handle_attach(&self->handle, &self->failure) == 0 &&
			   (!wants_sample || take_sample(self) == 0);

	self->reading.state = state == CARD_ASLEEP ? STATE_OFFLINE : STATE_ON;
	self->watched_ns = clock_now_ns();
	/* This read may be for a `reset`, and earlier counts must not appear after that. */
	if (!works)
		self->has_baseline = false;
	if (!works && !self->is_gauge)
		account_time(self, false);
	if (works || leave_asleep)
		return 0;
	detach(self);
	return -1;
}

static void run_start(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, start);
	const struct reading before = self->reading;

	self->accounted_ns = clock_now_ns();
	self->has_baseline = false;
	self->result = update(self, !self->is_gauge);
	self->running = self->result == 0;
	self->reading = before; /* counting starts at the baseline */
	save(self, self->handle.kept);
}

static void run_stop(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, stop);

	if (self->running && !self->is_gauge)
		update(self, true);
	self->running = false;
	self->reading.state = STATE_ON;
	detach(self);
}

static void undo_start(struct work_item *item)
{
	run_stop(&COUNTER_OF(item, start)->stop);
}

static void run_read(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, read);

	self->result = self->running ? update(self, true) : 0;
	save(self, self->handle.kept);
}

static void run_reattach(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, reattach);

	if (!self->running)
		return;
	update(self, true);
	detach(self);
	update(self, true);
	save(self, self->handle.kept);
}

/* Lets the driver or the back end see a register wrap (WRAP_POLL_NS). The value is not needed. */
static void run_poll(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, poll);
	struct meter_handle *handle = &self->handle;
	struct error ignored;
	uint64_t value;

	if (card_state(handle->card, &ignored) == CARD_AWAKE) {
		if (self->is_adopted)
			update(self, true);
		else if (handle->attached || (handle->meter && !handle->meter->ops->attach))
			handle->meter->ops->sample(handle, &value, &ignored);
	}
	self->watched_ns = clock_now_ns();
	save(self, handle->kept);
}

/* Takes what would end with this daemon, or attaches to what the last one left. */
static void run_catch_up(struct work_item *item)
{
	struct meter_counter *self = COUNTER_OF(item, catch_up);
	const bool ends = self->handle.attached && self->handle.meter->ops->ends_with_daemon;

	if (!self->running)
		detach(self);
	else if ((ends || self->is_adopted) &&
		 card_state(self->handle.card, &(struct error){ 0 }) == CARD_AWAKE)
		update(self, ends || !self->is_gauge);
	save(self, self->handle.kept);
}

static void post_poll(struct timer *timer)
{
	struct meter_counter *self = COUNTER_OF(timer, poll_timer);

	workqueue_post(&self->handle.card->queue, &self->poll, 0);
	timer_arm(timer, clock_now_ns() + self->poll_ns);
}

static void catch_up(struct counter_record *record)
{
	struct meter_counter *self = COUNTER_OF(record, record);

	workqueue_post(&self->handle.card->queue, &self->catch_up, 0);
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
	if (workqueue_call(&self->handle.card->queue, item, limit_s, err) < 0)
		return -1;
	if (self->result < 0)
		*err = self->failure;
	return self->result;
}

static int counter_start(struct counter *counter, struct error *err)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	if (call(self, &self->start, WORKQUEUE_SETUP_LIMIT_S, err) < 0)
		return -1;
	if (self->poll_ns)
		timer_arm(&self->poll_timer, clock_now_ns() + self->poll_ns);
	return 0;
}

static struct reading counter_forget(struct counter *counter)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	self->has_baseline = false;
	return record_drop_baseline(&self->record);
}

static void counter_stop(struct counter *counter)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	timer_cancel(&self->poll_timer);
	/* If the final sample is late, it would include events from after the stop. */
	if (!workqueue_post(&self->handle.card->queue, &self->stop, WORKQUEUE_READ_LIMIT_S))
		counter_forget(counter);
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
	if ((lost_cpu >= 0 || lost_cpu == ALL_CPUS) && counter->descriptors > 0)
		workqueue_post(&self->handle.card->queue, &self->reattach, 0);
	return 0;
}

static void counter_close(struct counter *counter)
{
	struct meter_counter *self = COUNTER_OF(counter, counter);

	record_drop(&self->record);
	workqueue_post(&self->handle.card->queue, &self->close, 0);
}

static struct meter_counter *create(struct card *card, struct error *err)
{
	static const struct counter_ops ops = { .start = counter_start,
						.stop = counter_stop,
						.read = counter_read,
						.forget = counter_forget,
						.refresh = counter_refresh,
						.close = counter_close };

	if (workqueue_start(&card->queue, err) < 0)
		return NULL;
	struct meter_counter *self = allocate(sizeof(*self), err);
	if (!self)
		return NULL;
	*self = (struct meter_counter){
		.counter = { .ops = &ops },
		.start = { .run = run_start, .undo = undo_start },
		.stop = { .run = run_stop },
		.read = { .run = run_read },
		.reattach = { .run = run_reattach },
		.poll = { .run = run_poll },
		.poll_timer = { .run = post_poll },
		.close = { .run = run_close },
		.catch_up = { .run = run_catch_up },
		.record.catch_up = catch_up,
		.handle.card = card,
		.reading.state = STATE_ON,
	};
	return self;
}

struct counter *meter_open(struct card *card, const struct meter *meter, struct error *err)
{
	struct meter_counter *self = create(card, err);

	if (!self)
		return NULL;
	self->handle.meter = meter;
	self->counter.descriptors = meter->config_count;
	/* An alias may come to mean another meter, whose totals have another origin. */
	snprintf(self->name, sizeof(self->name), "%s", (meter->native ?: meter)->name);
	self->is_gauge = quantity_is_gauge(meter->quantity);
	self->poll_ns = meter->poll_ns;
	record_create(&self->record);
	return &self->counter;
}

/* If the daemon died during an edit, this record may be ahead of the bank's, which decides. */
static void adopt(struct meter_counter *self, bool enabled)
{
	const struct counter_progress *saved = &self->record.saved;

	self->running = self->is_adopted = enabled;
	self->reading = saved->reading;
	self->reading.state = STATE_ON;
	self->accounted_ns = saved->accounted_ns;
	self->watched_ns = saved->watched_ns;
	self->baseline = saved->baseline;
	self->has_baseline = saved->has_baseline;
	self->handle.kept = saved->kept;
	if (enabled && self->poll_ns)
		timer_arm(&self->poll_timer, clock_now_ns() + self->poll_ns);
}

void meter_transfer(struct card *card, meter_finder *find, struct state_io *io,
		    const struct counter_spec *spec, struct counter **counter)
{
	struct error err;
	struct meter_counter *self =
		io->loading ? create(card, &err) : COUNTER_OF(*counter, counter);

	if (!self)
		state_refuse(&err);
	STATE_CHARS(io, self->name);
	STATE(io, self->counter.descriptors, self->is_gauge, self->poll_ns);
	if (!record_transfer(io, &self->record)) {
		free(self);
	} else if (io->loading) {
		self->find = find;
		adopt(self, spec->config->enabled);
		*counter = &self->counter;
	}
}
