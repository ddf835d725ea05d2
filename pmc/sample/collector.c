#include "pmc/sample/collector.h"

#include "pmc/base/array.h"
#include "pmc/base/clock.h"
#include "pmc/base/path.h"
#include "pmc/base/thread.h"
#include "pmc/sample/state.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	/* The poll interval while samples arrive, so a new process's /proc is read before it exits.
	 */
	BUSY_TIMEOUT_MS = 250,
	/*
	 * Waking for each sideband record is most of the cost of an exec. Under `history`, which
	 * stays on, a token bucket limits those wake-ups. While it is empty the collector rests.
	 */
	SIDEBAND_BURST = 100,
	SIDEBAND_REFILL_MS = 50,
};

struct collector {
	struct sampler *sampler;
	int samples, sidebands; /* epoll descriptors; the first also has the alert */
	int alert;
	pthread_t thread;
	atomic_bool quit;
};

/* Until the busiest ring will be a quarter full. */
static int rest_ms(const struct recorder *recorder)
{
	return (int)(MIN(recorder->sideband_fill_ns, NS_PER_S) / 4 / NS_PER_MS);
}

static void *collect(void *argument)
{
	const uint64_t refill_ns = SIDEBAND_REFILL_MS * NS_PER_MS;
	struct collector *collector = argument;
	struct recorder *recorder = collector->sampler->recorder;
	struct pollfd rings[] = { { collector->samples, POLLIN, 0 },
				  { collector->sidebands, POLLIN, 0 } };
	uint64_t refilled_ns = 0;
	int rest = 0;
	struct epoll_event ready[64];
	eventfd_t alerts;

	for (bool busy = false; !collector->quit;) {
		rings[1].revents = 0;
		poll(rings, rest ? 1 : 2, rest ?: busy ? BUSY_TIMEOUT_MS : -1);
		for (size_t i = 0; i < ARRAY_LEN(rings); i++)
			if (rings[i].revents)
				epoll_wait(rings[i].fd, ready, ARRAY_LEN(ready), 0);
		busy = rings[0].revents && eventfd_read(collector->alert, &alerts) == 0;
		GUARD(&recorder->lock);
		const size_t sidebands = recorder->sidebands;
		busy |= recorder_collect(recorder);
		if (!collector->sampler->is_starting)
			admission_run_checks(&collector->sampler->admission, &recorder->lock);

		const uint64_t now_ns = clock_now_ns();
		const uint64_t most_ns = now_ns + SIDEBAND_BURST * refill_ns;
		const size_t taken = recorder->sidebands - sidebands;
		refilled_ns = MIN(MAX(refilled_ns, now_ns) + taken * refill_ns, most_ns);
		rest = recorder->consumer && refilled_ns == most_ns ? rest_ms(recorder) : 0;
	}
	return NULL;
}

static int watch(int epoll, int fd)
{
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
}

static void free_collector(struct collector *collector)
{
	close_if_open(collector->samples);
	close_if_open(collector->sidebands);
	close_if_open(collector->alert);
	free(collector);
}

struct collector *collector_create(struct sampler *sampler, struct error *err)
{
	struct collector *collector = allocate(sizeof(*collector), err);

	if (!collector)
		return NULL;
	*collector = (struct collector){ sampler, epoll_create1(EPOLL_CLOEXEC),
					 epoll_create1(EPOLL_CLOEXEC),
					 eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .quit = false };
	if (collector->samples >= 0 && collector->sidebands >= 0 && collector->alert >= 0 &&
	    watch(collector->samples, collector->alert) == 0 &&
	    (errno = thread_start(&collector->thread, collect, collector)) == 0)
		return collector;
	error_set_errno(err, "cannot start collecting samples");
	free_collector(collector);
	return NULL;
}

int collector_watch(struct collector *collector, const struct ring *ring, bool of_sidebands,
		    struct error *err)
{
	if (watch(of_sidebands ? collector->sidebands : collector->samples, ring->fd) < 0)
		return fail_errno(err, "cannot watch a sample buffer");
	return 0;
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
