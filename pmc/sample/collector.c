#include "pmc/sample/collector.h"

#include "pmc/base/array.h"
#include "pmc/base/thread.h"
#include "pmc/sample/state.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The poll interval while samples arrive, so a new process's /proc is read before it exits. */
enum {
	BUSY_TIMEOUT_MS = 250
};

struct collector {
	struct sampler *sampler;
	int epoll, alert;
	pthread_t thread;
	atomic_bool quit;
};

static void *collect(void *argument)
{
	struct collector *collector = argument;
	struct recorder *recorder = collector->sampler->recorder;
	struct epoll_event ready[64];
	eventfd_t alerts;

	for (bool busy = false; !collector->quit;) {
		epoll_wait(collector->epoll, ready, ARRAY_LEN(ready), busy ? BUSY_TIMEOUT_MS : -1);
		busy = eventfd_read(collector->alert, &alerts) == 0;
		GUARD(&recorder->lock);
		busy |= recorder_drain(recorder);
		if (!collector->sampler->is_starting)
			admission_run_checks(&collector->sampler->admission, &recorder->lock);
	}
	return NULL;
}

static int watch(const struct collector *collector, int fd)
{
	return epoll_ctl(collector->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
}

static void free_collector(struct collector *collector)
{
	if (collector->epoll >= 0)
		close(collector->epoll);
	if (collector->alert >= 0)
		close(collector->alert);
	free(collector);
}

struct collector *collector_create(struct sampler *sampler, struct error *err)
{
	struct collector *collector = allocate(sizeof(*collector), err);

	if (!collector)
		return NULL;
	*collector = (struct collector){ sampler, epoll_create1(EPOLL_CLOEXEC),
					 eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .quit = false };
	if (collector->epoll >= 0 && collector->alert >= 0 &&
	    watch(collector, collector->alert) == 0 &&
	    (errno = thread_start(&collector->thread, collect, collector)) == 0)
		return collector;
	error_set_errno(err, "cannot start collecting samples");
	free_collector(collector);
	return NULL;
}

int collector_watch(struct collector *collector, const struct ring *ring, struct error *err)
{
	return watch(collector, ring->fd) < 0 ? fail_errno(err, "cannot watch a sample buffer") : 0;
}

void collector_alert(struct collector *collector)
{
	eventfd_write(collector->alert, 1);
}

void collector_destroy(struct collector *collector)
{
	if (!collector)
		return;
	collector->quit = true;
	collector_alert(collector);
	pthread_join(collector->thread, NULL);
	free_collector(collector);
}
