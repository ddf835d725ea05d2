#include "gpu/lane.h"

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

void lane_init(struct lane *lane)
{
	*lane = (struct lane){ .lock = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&lane->queue);
}

static void dequeue(struct lane *lane, struct errand *errand)
{
	if (errand->queued)
		TAILQ_REMOVE(&lane->queue, errand, link);
	errand->queued = false;
}

static void enqueue(struct lane *lane, struct errand *errand)
{
	dequeue(lane, errand);
	TAILQ_INSERT_TAIL(&lane->queue, errand, link);
	errand->queued = true;
	pthread_cond_broadcast(&lane->changed);
}

static void run_unlocked(struct lane *lane, void (*run)(struct errand *), struct errand *errand)
{
	pthread_mutex_unlock(&lane->lock);
	run(errand);
	pthread_mutex_lock(&lane->lock);
}

static void *serve(void *argument)
{
	struct lane *lane = argument;

	pthread_mutex_lock(&lane->lock);
	while (!lane->finishing) {
		struct errand *errand = TAILQ_FIRST(&lane->queue);

		if (!errand) {
			pthread_cond_wait(&lane->changed, &lane->lock);
			continue;
		}
		dequeue(lane, errand);
		lane->running = errand;
		run_unlocked(lane, errand->run, errand);
		if (lane->unwanted && errand->undo)
			run_unlocked(lane, errand->undo, errand);
		lane->running = NULL;
		lane->overdue = lane->unwanted = false;
		pthread_cond_broadcast(&lane->changed);
	}
	pthread_mutex_unlock(&lane->lock);
	return NULL;
}

/* Whether the errand, or every errand for NULL, is still to be finished. */
static bool is_pending(const struct lane *lane, const struct errand *errand)
{
	if (errand)
		return errand->queued || lane->running == errand;
	return lane->running || !TAILQ_EMPTY(&lane->queue);
}

static bool await(struct lane *lane, const struct errand *errand, unsigned limit_s)
{
	const struct timespec limit = clock_timespec(clock_now_ns() + limit_s * NS_PER_S);

	while (is_pending(lane, errand) &&
	       pthread_cond_clockwait(&lane->changed, &lane->lock, CLOCK_MONOTONIC, &limit) == 0)
		continue;
	if (!is_pending(lane, errand))
		return true;
	lane->overdue = lane->running != NULL;
	return false;
}

int lane_open(struct lane *lane, struct error *err)
{
	pthread_mutex_lock(&lane->lock);
	const int code = lane->started ? 0 : thread_start(&lane->thread, serve, lane);
	lane->started = code == 0;
	pthread_mutex_unlock(&lane->lock);
	errno = code;
	return code == 0 ? 0 : fail_errno(err, "cannot start a thread for the card");
}

static enum lane_result call_locked(struct lane *lane, struct errand *errand, unsigned limit_s,
				    struct error *err)
{
	if (!lane->overdue) {
		enqueue(lane, errand);
		if (await(lane, errand, limit_s))
			return LANE_DONE;
		lane->unwanted |= !errand->queued;
	}
	error_set(err, ETIMEDOUT, "the card's driver is not answering; try again later");
	if (lane->unwanted && lane->running == errand)
		return LANE_ABANDONED;
	dequeue(lane, errand);
	return LANE_REFUSED;
}

enum lane_result lane_call(struct lane *lane, struct errand *errand, unsigned limit_s,
			   struct error *err)
{
	if (lane_open(lane, err) < 0)
		return LANE_REFUSED;
	pthread_mutex_lock(&lane->lock);
	const enum lane_result result = call_locked(lane, errand, limit_s, err);
	pthread_mutex_unlock(&lane->lock);
	return result;
}

bool lane_post(struct lane *lane, struct errand *errand, unsigned limit_s)
{
	pthread_mutex_lock(&lane->lock);
	enqueue(lane, errand);
	const bool done = limit_s && !lane->overdue && await(lane, errand, limit_s);
	pthread_mutex_unlock(&lane->lock);
	return done;
}

bool lane_finish(struct lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	const bool idle = await(lane, NULL, LANE_READ_LIMIT_S);
	lane->finishing = idle;
	pthread_cond_broadcast(&lane->changed);
	pthread_mutex_unlock(&lane->lock);
	if (idle && lane->started)
		pthread_join(lane->thread, NULL);
	return idle;
}
