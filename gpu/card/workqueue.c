#include "gpu/card/workqueue.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <string.h>

#define HURRIED_LIMIT_NS (NS_PER_S / 4)

enum outcome {
	DONE,
	REFUSED,   /* the item did not run, and belongs to the caller again */
	ABANDONED, /* the item is still running, and `undo` will follow */
};

struct copied_job {
	struct work_item item;
	int (*work)(void *job, struct error *err);
	void (*discard)(void *job);
	int result;
	struct error failure;
	max_align_t job[];
};

void workqueue_init(struct workqueue *queue)
{
	*queue = (struct workqueue){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&queue->queue);
}

static void dequeue(struct workqueue *queue, struct work_item *item)
{
	if (item->queued)
		TAILQ_REMOVE(&queue->queue, item, link);
	item->queued = false;
}

static void enqueue(struct workqueue *queue, struct work_item *item)
{
	dequeue(queue, item);
	TAILQ_INSERT_TAIL(&queue->queue, item, link);
	item->queued = true;
	pthread_cond_broadcast(&queue->changed);
}

static void run_unlocked(struct workqueue *queue, void (*run)(struct work_item *),
			 struct work_item *item)
{
	pthread_mutex_unlock(&queue->lock);
	run(item);
	pthread_mutex_lock(&queue->lock);
}

static void *worker(void *argument)
{
	struct workqueue *queue = argument;

	GUARD(&queue->lock);
	while (!queue->finishing) {
		struct work_item *item = TAILQ_FIRST(&queue->queue);

		if (!item) {
			pthread_cond_wait(&queue->changed, &queue->lock);
			continue;
		}
		dequeue(queue, item);
		queue->running = item;
		run_unlocked(queue, item->run, item);
		if (queue->abandoned && item->undo)
			run_unlocked(queue, item->undo, item);
		queue->running = NULL;
		queue->overdue = queue->abandoned = false;
		pthread_cond_broadcast(&queue->changed);
	}
	return NULL;
}

/* Whether the item, or any item for NULL, is queued or running. */
static bool is_pending(const struct workqueue *queue, const struct work_item *item)
{
	if (item)
		return item->queued || queue->running == item;
	return queue->running || !TAILQ_EMPTY(&queue->queue);
}

static bool await(struct workqueue *queue, const struct work_item *item, unsigned limit_s)
{
	const uint64_t start_ns = clock_now_ns();

	while (is_pending(queue, item)) {
		const struct timespec limit = clock_timespec(
			start_ns + (queue->hurried ? HURRIED_LIMIT_NS : limit_s * NS_PER_S));

		if (pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &limit))
			break;
	}
	if (!is_pending(queue, item))
		return true;
	queue->overdue = queue->running != NULL;
	return false;
}

int workqueue_start(struct workqueue *queue, struct error *err)
{
	GUARD(&queue->lock);
	const int code = queue->started ? 0 : thread_start(&queue->thread, worker, queue);
	queue->started = code == 0;
	if (code == 0)
		return 0;
	return fail(err, code,
		    "pmcfs cannot start a thread for the card; raise its limit on tasks "
		    "(TasksMax=) or on memory");
}

static enum outcome submit_locked(struct workqueue *queue, struct work_item *item, unsigned limit_s)
{
	if (queue->overdue)
		return REFUSED;
	enqueue(queue, item);
	if (await(queue, item, limit_s))
		return DONE;
	if (item->queued) {
		dequeue(queue, item);
		return REFUSED;
	}
	queue->abandoned = true;
	return ABANDONED;
}

static enum outcome submit(struct workqueue *queue, struct work_item *item, unsigned limit_s,
			   struct error *err)
{
	if (workqueue_start(queue, err) < 0)
		return REFUSED;
	GUARD(&queue->lock);
	const enum outcome outcome = submit_locked(queue, item, limit_s);
	if (outcome != DONE)
		error_set(err, ETIMEDOUT, "the card's driver is not answering; try again later");
	return outcome;
}

int workqueue_call(struct workqueue *queue, struct work_item *item, unsigned limit_s,
		   struct error *err)
{
	return submit(queue, item, limit_s, err) == DONE ? 0 : -1;
}

static void run_copy(struct work_item *item)
{
	struct copied_job *copy = CONTAINER_OF(item, struct copied_job, item);

	copy->result = copy->work(copy->job, &copy->failure);
}

static void discard_copy(struct work_item *item)
{
	struct copied_job *copy = CONTAINER_OF(item, struct copied_job, item);

	if (copy->discard)
		copy->discard(copy->job);
	free(copy);
}

int workqueue_run(struct workqueue *queue, int (*work)(void *job, struct error *err),
		  void (*discard)(void *job), void *job, size_t size, struct error *err)
{
	struct copied_job *copy = malloc(sizeof(*copy) + size);

	if (!copy)
		return fail_memory(err);
	*copy = (struct copied_job){ .item = { .run = run_copy, .undo = discard_copy },
				     .work = work,
				     .discard = discard,
				     .result = -1 };
	memcpy(copy->job, job, size);

	const enum outcome outcome = submit(queue, &copy->item, WORKQUEUE_SETUP_LIMIT_S, err);
	if (outcome == ABANDONED)
		return -1;
	const int result = copy->result;
	if (outcome == DONE && result < 0)
		*err = copy->failure;
	memcpy(job, copy->job, size);
	free(copy);
	return result;
}

bool workqueue_post(struct workqueue *queue, struct work_item *item, unsigned limit_s)
{
	GUARD(&queue->lock);
	enqueue(queue, item);
	return limit_s && !queue->overdue && await(queue, item, limit_s);
}

void workqueue_hurry(struct workqueue *queue, bool hurried)
{
	GUARD(&queue->lock);
	queue->hurried = hurried;
	pthread_cond_broadcast(&queue->changed);
}

void workqueue_drain(struct workqueue *queue)
{
	GUARD(&queue->lock);
	if (!queue->overdue)
		await(queue, NULL, WORKQUEUE_READ_LIMIT_S);
}

bool workqueue_finish(struct workqueue *queue)
{
	pthread_mutex_lock(&queue->lock);
	const bool idle = await(queue, NULL, WORKQUEUE_READ_LIMIT_S);
	queue->finishing = idle;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	if (idle && queue->started)
		pthread_join(queue->thread, NULL);
	return idle;
}
