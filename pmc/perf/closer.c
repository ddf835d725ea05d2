#include "pmc/perf/closer.h"

#include "pmc/base/clock.h"
#include "pmc/base/state.h"
#include "pmc/base/thread.h"
#include "pmc/base/timer.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define TURN_NS (100 * NS_PER_MS)

enum {
	MAX_PENDING_FOR_ROOT = 1024,
	MAX_PENDING_FOR_USER = 16,
};

struct closing {
	int fd;
	struct event *event;
	uid_t payer;
	STAILQ_ENTRY(closing) link;
};

/* One user's pending closes. */
struct backlog {
	uid_t payer;
	size_t count;
	STAILQ_HEAD(, closing) closings;
	STAILQ_ENTRY(backlog) link;
};

static void close_pending(struct timer *timer);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static STAILQ_HEAD(, backlog) backlogs = STAILQ_HEAD_INITIALIZER(backlogs);
static unsigned closing_elsewhere;
static struct timer closer = { .run = close_pending };

static struct backlog *find_backlog(uid_t payer)
{
	struct backlog *backlog = STAILQ_FIRST(&backlogs);

	while (backlog && backlog->payer != payer)
		backlog = STAILQ_NEXT(backlog, link);
	return backlog;
}

static void finish(struct closing *closing)
{
	close(closing->fd);
	event_unref(closing->event);
	free(closing);
}

/* Releases the lock during the close. */
static void close_next(void)
{
	struct backlog *backlog = STAILQ_FIRST(&backlogs);
	struct closing *closing = STAILQ_FIRST(&backlog->closings);

	STAILQ_REMOVE_HEAD(&backlog->closings, link);
	STAILQ_REMOVE_HEAD(&backlogs, link);
	if (--backlog->count > 0)
		STAILQ_INSERT_TAIL(&backlogs, backlog, link);
	else
		free(backlog);
	closing_elsewhere++;
	pthread_mutex_unlock(&lock);
	finish(closing);
	/* A close spins while it patches the kernel, and requests should not wait for a run of
	 * them. */
	sched_yield();
	pthread_mutex_lock(&lock);
	closing_elsewhere--;
	pthread_cond_broadcast(&progress);
}

/* In turns, so that timers_pause need not wait for them all. */
static void close_pending(struct timer *timer)
{
	const uint64_t end_ns = clock_now_ns() + TURN_NS;

	GUARD(&lock);
	while (!STAILQ_EMPTY(&backlogs) && clock_now_ns() < end_ns)
		close_next();
	if (!STAILQ_EMPTY(&backlogs))
		timer_arm(timer, 0);
}

static bool enqueue(struct closing *closing)
{
	const uid_t payer = closing->payer;

	GUARD(&lock);
	struct backlog *backlog = find_backlog(payer);
	if (!backlog && (backlog = calloc(1, sizeof(*backlog)))) {
		backlog->payer = payer;
		STAILQ_INIT(&backlog->closings);
		STAILQ_INSERT_TAIL(&backlogs, backlog, link);
	}
	if (backlog) {
		STAILQ_INSERT_TAIL(&backlog->closings, closing, link);
		backlog->count++;
	}
	return backlog;
}

static void submit(void *closing)
{
	if (enqueue(closing))
		timer_arm(&closer, 0);
	else
		finish(closing);
}

void closer_close(int fd, struct event *event, uid_t payer)
{
	struct closing *closing = event->flags & EVENT_TRACEPOINT ? malloc(sizeof(*closing)) : NULL;

	if (!closing) {
		state_close(fd);
		return;
	}
	*closing = (struct closing){ .fd = fd, .event = event_ref(event), .payer = payer };
	state_defer(submit, closing);
}

/* The caller does the closes itself, since the timer may have no thread. */
void closer_throttle(uid_t payer)
{
	const size_t limit = payer ? MAX_PENDING_FOR_USER : MAX_PENDING_FOR_ROOT;

	GUARD(&lock);
	for (const struct backlog *own; (own = find_backlog(payer)) && own->count > limit;)
		close_next();
}

void closer_expect(void)
{
	GUARD(&lock);
	closing_elsewhere++;
}

void closer_done(void)
{
	GUARD(&lock);
	closing_elsewhere--;
	pthread_cond_broadcast(&progress);
}

void closer_wait(void)
{
	thread_expect_delay();
	GUARD(&lock);
	while (closing_elsewhere > 0 || !STAILQ_EMPTY(&backlogs))
		if (STAILQ_EMPTY(&backlogs))
			pthread_cond_wait(&progress, &lock);
		else
			close_next();
}
