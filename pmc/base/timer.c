#include "pmc/base/timer.h"

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

enum {
	MAX_WORKERS = 64,
	SPARE_WORKERS = 2
};

struct worker {
	pthread_t thread;
	enum {
		WORKER_UNUSED,
		WORKER_ALIVE,
		WORKER_EXITED
	} state;
	const struct timer *running; /* never dereferenced: the callback may have freed it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static pthread_cond_t run_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(timer_queue, timer) queue = TAILQ_HEAD_INITIALIZER(queue);
static struct worker workers[MAX_WORKERS];
static unsigned idle_workers;
static bool finishing, paused;

static void *work(void *argument);

static bool is_running(const struct timer *timer)
{
	for (size_t i = 0; i < MAX_WORKERS; i++)
		if (workers[i].running == timer)
			return true;
	return false;
}

static struct timer *next_timer(void)
{
	struct timer *timer;

	if (paused)
		return NULL;
	TAILQ_FOREACH(timer, &queue, link)
		if (!is_running(timer))
			break;
	return timer;
}

/* If no thread can be started, the timer waits for a busy worker or for the next call. */
static void find_worker(void)
{
	for (size_t i = 0; i < MAX_WORKERS && !idle_workers && !finishing; i++) {
		struct worker *worker = &workers[i];

		if (worker->state == WORKER_ALIVE)
			continue;
		if (worker->state == WORKER_EXITED)
			pthread_join(worker->thread, NULL);
		worker->state = WORKER_UNUSED;
		if (thread_start(&worker->thread, work, worker) != 0)
			return;
		worker->state = WORKER_ALIVE;
		idle_workers++;
	}
	pthread_cond_signal(&queue_changed);
}

static void disarm(struct timer *timer)
{
	if (timer->armed)
		TAILQ_REMOVE(&queue, timer, link);
	timer->armed = false;
}

static void run_timer(struct worker *worker, struct timer *timer)
{
	disarm(timer);
	worker->running = timer;
	idle_workers--;
	if (next_timer())
		find_worker();
	pthread_mutex_unlock(&lock);
	timer->run(timer);
	pthread_mutex_lock(&lock);
	idle_workers++;
	worker->running = NULL;
	pthread_cond_broadcast(&run_ended);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	GUARD(&lock);
	for (;;) {
		struct timer *timer = next_timer();

		if (timer && timer->due_ns <= clock_now_ns()) {
			run_timer(worker, timer);
		} else if (finishing || idle_workers > SPARE_WORKERS) {
			break;
		} else if (timer) {
			const struct timespec due = clock_timespec(timer->due_ns);

			pthread_cond_clockwait(&queue_changed, &lock, CLOCK_MONOTONIC, &due);
		} else {
			pthread_cond_wait(&queue_changed, &lock);
		}
	}
	idle_workers--;
	worker->state = WORKER_EXITED;
	pthread_cond_signal(&queue_changed);
	return NULL;
}

void timer_arm(struct timer *timer, uint64_t due_ns)
{
	struct timer *earlier;

	GUARD(&lock);
	if (due_ns != NEVER && (!timer->armed || due_ns < timer->due_ns)) {
		disarm(timer);
		timer->due_ns = due_ns;
		timer->armed = true;
		earlier = TAILQ_LAST(&queue, timer_queue);
		while (earlier && earlier->due_ns > due_ns)
			earlier = TAILQ_PREV(earlier, timer_queue, link);
		if (earlier)
			TAILQ_INSERT_AFTER(&queue, earlier, timer, link);
		else
			TAILQ_INSERT_HEAD(&queue, timer, link);
		find_worker();
	}
}

void timer_cancel(struct timer *timer)
{
	GUARD(&lock);
	for (disarm(timer); is_running(timer); disarm(timer))
		pthread_cond_wait(&run_ended, &lock);
}

void timers_pause(void)
{
	GUARD(&lock);
	paused = true;
	for (size_t i = 0; i < MAX_WORKERS; i++)
		while (workers[i].running && !pthread_equal(workers[i].thread, pthread_self()))
			pthread_cond_wait(&run_ended, &lock);
}

void timers_resume(void)
{
	GUARD(&lock);
	paused = false;
	if (next_timer())
		find_worker();
}

void timers_finish(void)
{
	pthread_mutex_lock(&lock);
	finishing = true;
	pthread_cond_broadcast(&queue_changed);
	for (size_t i = 0; i < MAX_WORKERS; i++) {
		if (workers[i].state == WORKER_UNUSED)
			continue;
		pthread_mutex_unlock(&lock);
		pthread_join(workers[i].thread, NULL);
		pthread_mutex_lock(&lock);
		workers[i].state = WORKER_UNUSED;
	}
	finishing = false;
	pthread_mutex_unlock(&lock);
}
