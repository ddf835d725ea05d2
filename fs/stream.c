#include "fs/stream.h"

#include "fs/refusals.h"
#include "pmc/base/array.h"
#include "pmc/base/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define SIGNAL_POLL_NS (20 * NS_PER_MS)
#define MAX_STOP_DELAY_NS (1500 * NS_PER_MS)

struct stream {
	struct node node;
	const struct view *view;
	struct timer pull_timer, signal_timer;
	LIST_ENTRY(stream) link;

	pthread_mutex_t pull_lock; /* for `state`; taken first */
	void *state;

	pthread_mutex_t lock; /* for what follows; never held across a pull */
	struct text pending;
	size_t sent;
	uint64_t offset; /* in the file, of the next byte to send */
	bool ended;
	int error;
	fuse_req_t request;
	size_t size;
	uint64_t interrupted_ns;
	struct fuse_pollhandle *waiter;
};

static bool is_ready(const struct stream *stream)
{
	return stream->sent < stream->pending.length || stream->ended;
}

/* Waits for a callback in progress, which only arms a timer. */
static fuse_req_t unpark(struct stream *stream)
{
	fuse_req_t request = stream->request;

	fuse_req_interrupt_func(request, NULL, NULL);
	stream->request = NULL;
	return request;
}

static void deliver(struct stream *stream)
{
	const size_t left = stream->pending.length - stream->sent;
	const size_t size = left < stream->size ? left : stream->size;

	if (!is_ready(stream))
		return;
	if (stream->request && size == 0) {
		fuse_req_t request = unpark(stream);

		if (stream->error)
			fuse_reply_err(request, stream->error);
		else
			fuse_reply_buf(request, NULL, 0);
	} else if (stream->request) {
		fuse_reply_buf(unpark(stream), stream->pending.data + stream->sent, size);
		stream->sent += size;
		stream->offset += size;
	}
	if (stream->waiter) {
		fuse_lowlevel_notify_poll(stream->waiter);
		fuse_pollhandle_destroy(stream->waiter);
		stream->waiter = NULL;
	}
}

/* Frees `fresh`. What the last read took stays, because the reader may yet seek back into it. */
static int append(struct stream *stream, struct text *fresh)
{
	struct text *pending = &stream->pending;
	const size_t dropped = stream->sent > stream->size ? stream->sent - stream->size : 0;

	if (dropped > 0)
		memmove(pending->data, pending->data + dropped, pending->length - dropped);
	pending->length -= dropped;
	stream->sent -= dropped;
	pending->failed |= fresh->failed;
	text_append(pending, fresh->data, fresh->length);
	text_free(fresh);
	return pending->failed ? -1 : 0;
}

static void pull(struct stream *stream)
{
	const struct stream_type *type = node_type(stream->node)->stream;
	struct text fresh = { 0 };
	uint64_t again_ns = NEVER;
	struct error err;
	int result = home_check_present(stream->node.home, &err);

	if (result == 0)
		result = type->pull(stream->state, &fresh, &again_ns, &err);
	pthread_mutex_lock(&stream->lock);
	if (append(stream, &fresh) < 0)
		result = fail_memory(&err);
	stream->ended = result != 0;
	if (result < 0)
		stream->error =
			refusal_record_action(stream->node, stream->view->caller.uid, "read", &err);
	if (!is_ready(stream))
		timer_arm(&stream->pull_timer, again_ns);
	deliver(stream);
	pthread_mutex_unlock(&stream->lock);
}

/* Pulls if somebody is waiting, or about to. */
static void serve(struct stream *stream, bool asked)
{
	pthread_mutex_lock(&stream->pull_lock);
	pthread_mutex_lock(&stream->lock);
	const bool wanted = !is_ready(stream) && (asked || stream->request || stream->waiter);
	pthread_mutex_unlock(&stream->lock);
	if (wanted)
		pull(stream);
	pthread_mutex_unlock(&stream->pull_lock);
}

static void on_pull_timer(struct timer *timer)
{
	serve(CONTAINER_OF(timer, struct stream, pull_timer), false);
}

static uint64_t signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

/*
 * FUSE cannot restart a read, and programs such as mawk die of the EINTR that a mere stop and
 * continue would give them. So a stop waits a little for the next data. The kernel interrupts a
 * request only once, and from then on the thread's signals have to be polled.
 */
static bool must_interrupt(const struct stream *stream)
{
	char *status = status_read(fuse_req_ctx(stream->request)->pid);

	if (!status)
		return true;
	const uint64_t pending =
		(status_number(status, "SigPnd", 16) | status_number(status, "ShdPnd", 16)) &
		~status_number(status, "SigBlk", 16);
	const uint64_t harmless = (signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) |
				   signal_bit(SIGTTOU) | signal_bit(SIGCONT)) &
				  ~status_number(status, "SigCgt", 16);
	const bool traced = status_number(status, "TracerPid", 10);

	free(status);
	return pending & ~harmless || traced ||
	       (pending && clock_now_ns() - stream->interrupted_ns > MAX_STOP_DELAY_NS);
}

static void on_signal_timer(struct timer *timer)
{
	struct stream *stream = CONTAINER_OF(timer, struct stream, signal_timer);

	pthread_mutex_lock(&stream->lock);
	if (stream->request && fuse_req_interrupted(stream->request)) {
		if (!stream->interrupted_ns)
			stream->interrupted_ns = clock_now_ns();
		if (must_interrupt(stream))
			fuse_reply_err(unpark(stream), EINTR);
		else
			timer_arm(timer, clock_now_ns() + SIGNAL_POLL_NS);
	}
	pthread_mutex_unlock(&stream->lock);
}

static void on_interrupt(fuse_req_t request, void *data)
{
	struct stream *stream = data;

	(void)request;
	timer_arm(&stream->signal_timer, 0);
}

struct stream *stream_open(struct node node, const struct view *view, struct error *err)
{
	struct stream *stream = allocate(sizeof(*stream), err);

	if (!stream)
		return NULL;
	stream->state = node_type(node)->stream->open(view, err);
	if (!stream->state) {
		free(stream);
		return NULL;
	}
	stream->node = node;
	stream->view = view;
	stream->pull_timer.run = on_pull_timer;
	stream->signal_timer.run = on_signal_timer;
	pthread_mutex_init(&stream->pull_lock, NULL);
	pthread_mutex_init(&stream->lock, NULL);
	pthread_mutex_lock(&node.home->lock);
	LIST_INSERT_HEAD(&node.home->streams, stream, link);
	pthread_mutex_unlock(&node.home->lock);
	return stream;
}

/* bash's `read`, and head, take a block and then seek back to the end of the line. */
static void seek(struct stream *stream, uint64_t offset)
{
	pthread_mutex_lock(&stream->lock);
	if (!stream->request) {
		if (offset > 0 && offset < stream->offset &&
		    stream->offset - offset <= stream->sent)
			stream->sent -= stream->offset - offset;
		stream->offset = offset;
	}
	pthread_mutex_unlock(&stream->lock);
}

void stream_read(struct stream *stream, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking)
{
	seek(stream, offset);
	if (nonblocking)
		serve(stream, true);
	pthread_mutex_lock(&stream->lock);
	if (stream->request || (nonblocking && !is_ready(stream))) {
		fuse_reply_err(request, nonblocking ? EAGAIN : EBUSY);
	} else {
		stream->request = request;
		stream->size = size;
		stream->interrupted_ns = 0;
		fuse_req_interrupt_func(request, on_interrupt, stream);
		deliver(stream);
	}
	pthread_mutex_unlock(&stream->lock);
	serve(stream, false);
}

bool stream_poll(struct stream *stream, struct fuse_pollhandle *waiter)
{
	pthread_mutex_lock(&stream->lock);
	if (waiter && stream->waiter)
		fuse_pollhandle_destroy(stream->waiter);
	if (waiter)
		stream->waiter = waiter;
	pthread_mutex_unlock(&stream->lock);
	serve(stream, true);
	pthread_mutex_lock(&stream->lock);
	const bool ready = is_ready(stream);
	pthread_mutex_unlock(&stream->lock);
	return ready;
}

void stream_close(struct stream *stream)
{
	struct home *home = stream->node.home;

	pthread_mutex_lock(&home->lock);
	LIST_REMOVE(stream, link);
	pthread_mutex_unlock(&home->lock);
	pthread_mutex_lock(&stream->lock);
	if (stream->request)
		fuse_reply_err(unpark(stream), ENODEV);
	pthread_mutex_unlock(&stream->lock);
	timer_cancel(&stream->pull_timer);
	timer_cancel(&stream->signal_timer);
	if (stream->waiter)
		fuse_pollhandle_destroy(stream->waiter);
	node_type(stream->node)->stream->close(stream->state);
	text_free(&stream->pending);
	pthread_mutex_destroy(&stream->pull_lock);
	pthread_mutex_destroy(&stream->lock);
	free(stream);
}

void streams_wake(struct home *home)
{
	struct stream *stream;

	pthread_mutex_lock(&home->lock);
	LIST_FOREACH(stream, &home->streams, link)
		timer_arm(&stream->pull_timer, 0);
	pthread_mutex_unlock(&home->lock);
}
