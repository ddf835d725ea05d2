#include "pmc/perf/closer.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/base/timer.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct closing {
	int fd;
	struct event *event;
	STAILQ_ENTRY(closing) link;
};

static void close_pending(struct timer *timer);

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t closing_lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, closing) queue = STAILQ_HEAD_INITIALIZER(queue);
static atomic_size_t pending;
static struct timer closer = { .run = close_pending };

static struct closing *take_next(void)
{
	pthread_mutex_lock(&queue_lock);
	struct closing *closing = STAILQ_FIRST(&queue);
	if (closing)
		STAILQ_REMOVE_HEAD(&queue, link);
	pthread_mutex_unlock(&queue_lock);
	return closing;
}

static void close_pending(struct timer *timer)
{
	(void)timer;
	pthread_mutex_lock(&closing_lock);
	for (struct closing *closing; (closing = take_next()); pending--) {
		close(closing->fd);
		event_unref(closing->event);
		free(closing);
	}
	pthread_mutex_unlock(&closing_lock);
}

void closer_close(int fd, struct event *event)
{
	struct closing *closing = event->flags & EVENT_TRACEPOINT ? malloc(sizeof(*closing)) : NULL;

	if (!closing) {
		close(fd);
		return;
	}
	*closing = (struct closing){ .fd = fd, .event = event_ref(event) };
	pending++;
	pthread_mutex_lock(&queue_lock);
	STAILQ_INSERT_TAIL(&queue, closing, link);
	pthread_mutex_unlock(&queue_lock);
	timer_arm(&closer, 0);
}

void closer_wait(void)
{
	thread_expect_delay();
	close_pending(&closer);
}

void closer_throttle(bool privileged)
{
	if (pending > (privileged ? 1024 : 16))
		closer_wait();
}
