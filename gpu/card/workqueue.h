#pragma once

/*
 * A thread that makes one card's driver calls, one at a time and in order, so that a call that
 * hangs costs its caller a time limit and everyone after it nothing.
 */

#include "pmc/base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

enum {
	WORKQUEUE_READ_LIMIT_S = 1,
	WORKQUEUE_SETUP_LIMIT_S = 10, /* NVML takes seconds to bring up a card that nobody uses */
};

/* Whether a failure is the daemon's or the moment's, and so says nothing of what the card has. */
static inline bool failure_is_transient(const struct error *err)
{
	return is_shortage(err->code) || err->code == EAGAIN || err->code == ETIMEDOUT;
}

/* Callers embed this. Set the functions and zero the rest. */
struct work_item {
	void (*run)(struct work_item *item);
	/* Optional: follows a run that its caller gave up on. It may free the errand. */
	void (*undo)(struct work_item *item);
	bool queued;
	TAILQ_ENTRY(work_item) link;
};

struct workqueue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_t thread;
	TAILQ_HEAD(, work_item) queue;
	const struct work_item *running; /* only compared: its run may have freed it */
	bool started, finishing;
	bool overdue;	/* the running errand has outlasted a caller's patience */
	bool abandoned; /* that caller was its own */
};

void workqueue_init(struct workqueue *queue);
/* Starts the thread, unless it is running. A call does this by itself. */
int workqueue_start(struct workqueue *queue, struct error *err);
/* Waits for what is queued and ends the thread. False means that it is stuck: free nothing. */
bool workqueue_finish(struct workqueue *queue);

/* Runs the errand and waits for it. If it is still running at the limit, `undo` will follow. */
int workqueue_call(struct workqueue *queue, struct work_item *item, unsigned limit_s,
		   struct error *err);
/*
 * For an errand that must run however late, on a lane that is open. Waits up to the limit, which
 * may be 0. With 0, the run may free the errand. Returns whether it has run.
 */
bool workqueue_post(struct workqueue *queue, struct work_item *item, unsigned limit_s);
/*
 * Returns `work(job)`, which runs on a copy of the job that is then copied back. A copy that
 * overruns the setup limit outlives its caller, and goes to `discard` if there is one.
 */
int workqueue_run(struct workqueue *queue, int (*work)(void *job, struct error *err),
		  void (*discard)(void *job), void *job, size_t size, struct error *err);
