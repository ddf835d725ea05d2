/*
 * One worker at a time, the listener, takes requests. It serves quick ones itself, and passes the
 * role on before a slow one. libfuse's own pool has all of its threads listen, so that they take
 * turns, and each read of a count costs another context switch.
 */
#include "fs/workers.h"

#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <linux/fuse.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A request that waits for a slow bank holds a worker, and must not leave other banks none. */
enum {
	MAX_WORKERS = 1024,
	MAX_SPARE_WORKERS = 4
};

static struct fuse_session *served;
static sigset_t endings;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t role_is_free = PTHREAD_COND_INITIALIZER;
static pthread_cond_t worker_left = PTHREAD_COND_INITIALIZER;
static unsigned workers, spare_workers;
static bool has_listener;
static atomic_bool stopping;
static pthread_t listener;
static int failure;
static _Thread_local bool listening;

static void *work(void *unused);

static int add_worker(void)
{
	pthread_t thread;
	const int code = workers < MAX_WORKERS ? thread_start(&thread, work, NULL) : EAGAIN;

	if (code == 0) {
		pthread_detach(thread);
		workers++;
	}
	return code;
}

/* If no other worker can be had, requests wait for the first that is done. */
static void step_aside(void)
{
	if (!listening)
		return;
	pthread_mutex_lock(&lock);
	listening = has_listener = false;
	const bool has_spare = spare_workers > 0;
	if (!has_spare && !stopping)
		add_worker();
	pthread_mutex_unlock(&lock);
	if (has_spare)
		pthread_cond_signal(&role_is_free);
}

/* The handlers of these say for themselves when they will be slow. */
static bool may_be_quick(const struct fuse_buf *request)
{
	const uint32_t opcode = ((const struct fuse_in_header *)request->mem)->opcode;

	return opcode == FUSE_OPEN || opcode == FUSE_READ || opcode == FUSE_RELEASE ||
	       opcode == FUSE_WRITE || opcode == FUSE_FLUSH || opcode == FUSE_GETATTR ||
	       opcode == FUSE_IOCTL;
}

/* Returns EINTR once it has stepped aside or been nudged, 0 after an unmount, or another errno. */
static int listen_and_serve(struct fuse_buf *request)
{
	while (listening && !stopping) {
		const int size = fuse_session_receive_buf(served, request);

		if (size == -ENOMEM) { /* for this worker's buffer */
			usleep(1000);
			continue;
		}
		if (size <= 0)
			return -size;
		if (request->flags & FUSE_BUF_IS_FD || !may_be_quick(request))
			step_aside();
		fuse_session_process_buf(served, request);
	}
	return EINTR;
}

static bool take_role(void)
{
	while (has_listener && !stopping && spare_workers < MAX_SPARE_WORKERS) {
		spare_workers++;
		pthread_cond_wait(&role_is_free, &lock);
		spare_workers--;
	}
	if (has_listener || stopping)
		return false;
	listener = pthread_self();
	listening = has_listener = true;
	return true;
}

static void *work(void *unused)
{
	struct fuse_buf request = { 0 };

	thread_accept_nudges();
	thread_on_delay(step_aside);
	pthread_mutex_lock(&lock);
	while (take_role()) {
		pthread_mutex_unlock(&lock);
		const int code = listen_and_serve(&request);
		pthread_mutex_lock(&lock);
		if (listening)
			listening = has_listener = false;
		if (code != EINTR && !stopping) {
			failure = code;
			stopping = true;
			kill(getpid(), SIGTERM);
		}
	}
	free(request.mem);
	workers--;
	pthread_cond_signal(&worker_left);
	pthread_mutex_unlock(&lock);
	return unused;
}

void workers_catch_signals(void)
{
	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	signal(SIGPIPE, SIG_IGN);
}

int workers_serve(struct fuse_session *session, struct error *err)
{
	int ending;

	served = session;
	pthread_mutex_lock(&lock);
	failure = add_worker();
	if (failure == 0) {
		pthread_mutex_unlock(&lock);
		sigwait(&endings, &ending);
		pthread_mutex_lock(&lock);
	}
	stopping = true;
	pthread_cond_broadcast(&role_is_free);
	while (workers > 0) {
		/* Again and again, because a nudge may come just before the listener's read. */
		const struct timespec soon = clock_timespec(clock_now_ns() + NS_PER_MS);

		if (has_listener)
			pthread_kill(listener, THREAD_NUDGE);
		pthread_cond_clockwait(&worker_left, &lock, CLOCK_MONOTONIC, &soon);
	}
	pthread_mutex_unlock(&lock);
	return failure ? fail(err, failure, "cannot serve requests: %s", strerrordesc_np(failure))
		       : 0;
}
