/*
 * One worker at a time, the listener, reads /dev/fuse (leader/followers). It serves quick requests
 * itself, and hands the role to another worker before a slow one. In libfuse's pool all threads
 * read, so they take turns, and each read of a count costs another context switch.
 */
#include "fs/fuse/workers.h"

#include "fs/fuse/device.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/clock.h"
#include "pmc/base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each request that waits for a slow bank holds a worker, and other banks must still get one. */
enum {
	MAX_WORKERS = MAX_BUFFERS,
	MAX_SPARE_WORKERS = 4
};

#define RETRY_NS (10 * NS_PER_MS)
#define MAX_LULL_WAIT_NS (2 * NS_PER_S)
#define MAX_PAUSE_WAIT_S 5

static sigset_t exit_signals; /* and THREAD_KICK */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t role_is_free = PTHREAD_COND_INITIALIZER;
static pthread_cond_t worker_left = PTHREAD_COND_INITIALIZER;
static unsigned workers, spare_workers;
static bool has_listener, lacks_threads, is_pause_wanted;
static atomic_bool stopping;
static pthread_t listener, main_thread;
static int failure;
static _Thread_local bool listening;
static _Thread_local uid_t served_uid;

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

static void explain_shortage(int code)
{
	const struct node root = { tree_find(""), 0 };
	struct error err;

	error_set(
		&err, code,
		"no thread could be started, so requests wait for one; end some that are slow, or "
		"raise the daemon's limits on tasks and memory");
	refusal_record_action(root, served_uid, "serve", &err);
	dir_unref(root.dir);
}

static void stop_listening(void)
{
	if (!listening)
		return;
	pthread_mutex_lock(&lock);
	listening = has_listener = false;
	const bool has_spare = spare_workers > 0;
	const int code = has_spare || stopping ? 0 : add_worker();
	const bool starts_shortage = code != 0 && !lacks_threads;
	lacks_threads = code != 0;
	pthread_mutex_unlock(&lock);
	if (has_spare)
		pthread_cond_signal(&role_is_free);
	if (starts_shortage)
		explain_shortage(code);
	if (code != 0)
		pthread_kill(main_thread, THREAD_KICK);
}

/* These handlers call thread_expect_delay themselves before anything slow. */
static bool may_be_quick(uint32_t opcode)
{
	switch (opcode) {
	case FUSE_LOOKUP:
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_GETATTR:
	case FUSE_SETATTR:
	case FUSE_OPENDIR:
	case FUSE_READDIR:
	case FUSE_POLL:
	case FUSE_OPEN:
	case FUSE_READ:
	case FUSE_WRITE:
	case FUSE_FLUSH:
	case FUSE_RELEASE:
	case FUSE_IOCTL:
	case FUSE_INTERRUPT:
		return true;
	default:
		return false;
	}
}

/* Returns EINTR after a handover or a kick, 0 after an unmount, or another errno. */
static int listen_and_serve(struct fuse_buf *request)
{
	while (listening && !stopping) {
		const int code = device_receive(request);

		if (code == ENOMEM) { /* for this worker's buffer */
			usleep(1000);
			continue;
		}
		if (code != 0)
			return code == ENODEV ? 0 : code;
		const struct fuse_in_header *header = request->mem;
		served_uid = header->uid;
		if (!may_be_quick(header->opcode))
			stop_listening();
		device_dispatch(request);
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

	thread_accept_kicks();
	thread_on_delay(stop_listening);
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
	device_free_buffer(&request);
	workers--;
	pthread_cond_signal(&worker_left);
	pthread_mutex_unlock(&lock);
	return unused;
}

void workers_catch_signals(void)
{
	sigemptyset(&exit_signals);
	sigaddset(&exit_signals, SIGTERM);
	sigaddset(&exit_signals, SIGINT);
	sigaddset(&exit_signals, SIGHUP);
	sigaddset(&exit_signals, THREAD_KICK);
	pthread_sigmask(SIG_BLOCK, &exit_signals, NULL);
	signal(SIGPIPE, SIG_IGN);
}

void workers_ask_pause(void)
{
	GUARD(&lock);
	is_pause_wanted = true;
	pthread_kill(main_thread, THREAD_KICK);
}

/*
 * Waits for an exit signal, or returns true for a pause. While there is no listener, keeps trying
 * to start one. A pause first waits a little for slow requests to end, with the rest still served.
 */
static bool supervise(void)
{
	uint64_t pause_ns = NEVER;

	for (int signal = THREAD_KICK; signal == THREAD_KICK || signal < 0;) {
		const bool lacks = !has_listener && lacks_threads && add_worker() != 0;
		const struct timespec retry = clock_timespec(lacks ? RETRY_NS : NS_PER_MS);

		if (is_pause_wanted && pause_ns == NEVER)
			pause_ns = clock_now_ns() + MAX_LULL_WAIT_NS;
		if (is_pause_wanted && !stopping &&
		    (workers <= spare_workers + has_listener || clock_now_ns() > pause_ns))
			return true;
		const bool polls = lacks || is_pause_wanted;
		pthread_mutex_unlock(&lock);
		signal = sigtimedwait(&exit_signals, NULL, polls ? &retry : NULL);
		pthread_mutex_lock(&lock);
	}
	return false;
}

static bool stop_workers(uint64_t deadline_ns)
{
	stopping = true;
	pthread_cond_broadcast(&role_is_free);
	while (workers > 0 && clock_now_ns() < deadline_ns) {
		/* Repeated, because a kick is lost if it comes just before the listener's read. */
		const struct timespec soon = clock_timespec(clock_now_ns() + NS_PER_MS);

		if (has_listener)
			pthread_kill(listener, THREAD_KICK);
		pthread_cond_clockwait(&worker_left, &lock, CLOCK_MONOTONIC, &soon);
	}
	return workers == 0;
}

bool workers_are_awaited(void)
{
	GUARD(&lock);
	return stopping || (!has_listener && workers == MAX_WORKERS);
}

int workers_serve(struct error *err)
{
	GUARD(&lock);
	main_thread = pthread_self();
	stopping = false;
	failure = 0;
	/* To give up for lack of a thread would lose the counts that a restart has just handed
	 * over. */
	lacks_threads = add_worker() != 0;
	if (supervise())
		return 1;
	stop_workers(NEVER);
	return failure ? fail(err, failure, "cannot serve requests: %s", strerrordesc_np(failure))
		       : 0;
}

int workers_pause(struct error *err)
{
	GUARD(&lock);
	const bool have_stopped = stop_workers(clock_now_ns() + MAX_PAUSE_WAIT_S * NS_PER_S);
	is_pause_wanted = false;
	if (have_stopped)
		return 0;
	return fail(err, EBUSY, "another request has not ended within %d s; try again after it",
		    MAX_PAUSE_WAIT_S);
}
