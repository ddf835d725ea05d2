#include "gpu/card/workqueue.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <string.h>

enum outcome {
	DONE,
	REFUSED,   /* the errand did not run, and is the caller's again */
	ABANDONED, /* it is still running, and `undo` will follow */
};

struct copied_job {
	struct errand errand;
	int (*work)(void *job, struct error *err);
	void (*discard)(void *job);
	int result;
	struct error failure;
	max_align_t job[];
};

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
	return code == 0
		       ? 0
		       : fail(err, code,
			      "pmcfs cannot start a thread for the card; raise its limit on tasks "
			      "(TasksMax=) or on memory");
}

static enum outcome submit_locked(struct lane *lane, struct errand *errand, unsigned limit_s)
{
	if (lane->overdue)
		return REFUSED;
	enqueue(lane, errand);
	if (await(lane, errand, limit_s))
		return DONE;
	if (errand->queued) {
		dequeue(lane, errand);
		return REFUSED;
	}
	lane->unwanted = true;
	return ABANDONED;
}

static enum outcome submit(struct lane *lane, struct errand *errand, unsigned limit_s,
			   struct error *err)
{
	if (lane_open(lane, err) < 0)
		return REFUSED;
	pthread_mutex_lock(&lane->lock);
	const enum outcome outcome = submit_locked(lane, errand, limit_s);
	pthread_mutex_unlock(&lane->lock);
	if (outcome != DONE)
		error_set(err, ETIMEDOUT, "the card's driver is not answering; try again later");
	return outcome;
}

int lane_call(struct lane *lane, struct errand *errand, unsigned limit_s, struct error *err)
{
	return submit(lane, errand, limit_s, err) == DONE ? 0 : -1;
}

static void run_copy(struct errand *errand)
{
	struct copied_job *copy = CONTAINER_OF(errand, struct copied_job, errand);

	copy->result = copy->work(copy->job, &copy->failure);
}

static void discard_copy(struct errand *errand)
{
	struct copied_job *copy = CONTAINER_OF(errand, struct copied_job, errand);

	if (copy->discard)
		copy->discard(copy->job);
	free(copy);
}

int lane_run(struct lane *lane, int (*work)(void *job, struct error *err),
	     void (*discard)(void *job), void *job, size_t size, struct error *err)
{
	struct copied_job *copy = malloc(sizeof(*copy) + size);

	if (!copy)
		return fail_memory(err);
	*copy = (struct copied_job){ .errand = { .run = run_copy, .undo = discard_copy },
				     .work = work,
				     .discard = discard,
				     .result = -1 };
	memcpy(copy->job, job, size);

	const enum outcome outcome = submit(lane, &copy->errand, LANE_SETUP_LIMIT_S, err);
	if (outcome == ABANDONED)
		return -1;
	const int result = copy->result;
	if (outcome == DONE && result < 0)
		*err = copy->failure;
	memcpy(job, copy->job, size);
	free(copy);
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
