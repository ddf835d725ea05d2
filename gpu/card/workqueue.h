#pragma once

/*
 * A thread that makes one card's driver calls, in order. The caller of a call that hangs gets
 * ETIMEDOUT at its time limit, and later callers get it at once, until the call returns.
 */

#include "pmc/base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum {
	WORKQUEUE_READ_LIMIT_S = 1,
	WORKQUEUE_SETUP_LIMIT_S = 10, /* NVML takes seconds to initialise an idle card */
};

/* Whether a failure may not recur, and so does not show that the card lacks something. */
static inline bool failure_is_transient(const struct error *err)
{
	return is_shortage(err->code) || err->code == EAGAIN || err->code == ETIMEDOUT;
}

/* Callers embed this. Set the functions and zero the rest. */
struct work_item {
	void (*run)(struct work_item *item);
	/* Optional: called after `run` if the caller timed out. It may free the item. */
	void (*undo)(struct work_item *item);
	bool queued;
	TAILQ_ENTRY(work_item) link;
};

struct workqueue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_t thread;
	TAILQ_HEAD(, work_item) queue;
	const struct work_item *running; /* only compared, since `run` may have freed it */
	bool started, finishing;
	bool overdue;	/* some caller has timed out during the running item */
	bool abandoned; /* the running item's own caller has */
	bool hurried;
};

void workqueue_init(struct workqueue *queue);
/* Starts the thread if it is not running. workqueue_call and workqueue_run do this too. */
int workqueue_start(struct workqueue *queue, struct error *err);
/* While this is on, every time limit is a fraction of a second, also of calls in progress. */
void workqueue_hurry(struct workqueue *queue, bool hurried);
/* Waits until the queue is empty, as long as for a read. */
void workqueue_drain(struct workqueue *queue);
/* Drains the queue and joins the thread. False means that it is stuck: free nothing it uses. */
bool workqueue_finish(struct workqueue *queue);

/* Runs the item and waits for it. If it is still running at the limit, `undo` will follow. */
int workqueue_call(struct workqueue *queue, struct work_item *item, unsigned limit_s,
		   struct error *err);
/*
 * Queues an item that must run however late, on a started queue. Waits up to `limit_s`, and returns
 * whether the item has run. With a limit of 0, `run` may free the item.
 */
bool workqueue_post(struct workqueue *queue, struct work_item *item, unsigned limit_s);
/*
 * Runs `work` on a copy of `job`, copies it back, and returns the result. After
 * WORKQUEUE_SETUP_LIMIT_S the call fails; if `work` is running, the copy later goes to `discard`,
 * which may be NULL.
 */
int workqueue_run(struct workqueue *queue, int (*work)(void *job, struct error *err),
		  void (*discard)(void *job), void *job, size_t size, struct error *err);
