#include "fs/reader.h"

#include "fs/refusals.h"
#include "pmc/base/array.h"
#include "pmc/base/procfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define SIGNAL_POLL_NS (20 * NS_PER_MS)
#define MAX_STOP_DELAY_NS (1500 * NS_PER_MS)

struct reader {
	struct node node;
	const struct view *view;
	struct timer pull_timer, signal_timer;
	LIST_ENTRY(reader) link;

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

static bool is_ready(const struct reader *reader)
{
	return reader->sent < reader->pending.length || reader->ended;
}

/* Waits for a callback in progress, which only arms a timer. */
static fuse_req_t unpark(struct reader *reader)
{
	fuse_req_t request = reader->request;

	fuse_req_interrupt_func(request, NULL, NULL);
	reader->request = NULL;
	return request;
}

static void deliver(struct reader *reader)
{
	const size_t left = reader->pending.length - reader->sent;
	const size_t size = left < reader->size ? left : reader->size;

	if (!is_ready(reader))
		return;
	if (reader->request && size == 0) {
		fuse_req_t request = unpark(reader);

		if (reader->error)
			fuse_reply_err(request, reader->error);
		else
			fuse_reply_buf(request, NULL, 0);
	} else if (reader->request) {
		fuse_reply_buf(unpark(reader), reader->pending.data + reader->sent, size);
		reader->sent += size;
		reader->offset += size;
	}
	if (reader->waiter) {
		fuse_lowlevel_notify_poll(reader->waiter);
		fuse_pollhandle_destroy(reader->waiter);
		reader->waiter = NULL;
	}
}

/* Frees `fresh`. What the last read took stays, because the reader may yet seek back into it. */
static int append(struct reader *reader, struct text *fresh)
{
	struct text *pending = &reader->pending;
	const size_t dropped = reader->sent > reader->size ? reader->sent - reader->size : 0;

	if (dropped > 0)
		memmove(pending->data, pending->data + dropped, pending->length - dropped);
	pending->length -= dropped;
	reader->sent -= dropped;
	pending->failed |= fresh->failed;
	text_append(pending, fresh->data, fresh->length);
	text_free(fresh);
	return pending->failed ? -1 : 0;
}

static void pull(struct reader *reader)
{
	const struct stream_type *stream = node_type(reader->node)->stream;
	struct text fresh = { 0 };
	uint64_t again_ns = NEVER;
	struct error err;
	int result = home_check_present(reader->node.home, &err);

	if (result == 0)
		result = stream->pull(reader->state, &fresh, &again_ns, &err);
	pthread_mutex_lock(&reader->lock);
	if (append(reader, &fresh) < 0)
		result = fail_memory(&err);
	reader->ended = result != 0;
	if (result < 0)
		reader->error =
			refusal_record_action(reader->node, reader->view->caller.uid, "read", &err);
	if (!is_ready(reader))
		timer_arm(&reader->pull_timer, again_ns);
	deliver(reader);
	pthread_mutex_unlock(&reader->lock);
}

/* Pulls if somebody is waiting, or about to. */
static void serve(struct reader *reader, bool asked)
{
	pthread_mutex_lock(&reader->pull_lock);
	pthread_mutex_lock(&reader->lock);
	const bool wanted = !is_ready(reader) && (asked || reader->request || reader->waiter);
	pthread_mutex_unlock(&reader->lock);
	if (wanted)
		pull(reader);
	pthread_mutex_unlock(&reader->pull_lock);
}

static void on_pull_timer(struct timer *timer)
{
	serve(CONTAINER_OF(timer, struct reader, pull_timer), false);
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
static bool must_interrupt(const struct reader *reader)
{
	char *status = status_read(fuse_req_ctx(reader->request)->pid);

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
	       (pending && clock_now_ns() - reader->interrupted_ns > MAX_STOP_DELAY_NS);
}

static void on_signal_timer(struct timer *timer)
{
	struct reader *reader = CONTAINER_OF(timer, struct reader, signal_timer);

	pthread_mutex_lock(&reader->lock);
	if (reader->request && fuse_req_interrupted(reader->request)) {
		if (!reader->interrupted_ns)
			reader->interrupted_ns = clock_now_ns();
		if (must_interrupt(reader))
			fuse_reply_err(unpark(reader), EINTR);
		else
			timer_arm(timer, clock_now_ns() + SIGNAL_POLL_NS);
	}
	pthread_mutex_unlock(&reader->lock);
}

static void on_interrupt(fuse_req_t request, void *data)
{
	struct reader *reader = data;

	(void)request;
	timer_arm(&reader->signal_timer, 0);
}

struct reader *reader_open(struct node node, const struct view *view, struct error *err)
{
	struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader) {
		(void)fail_memory(err);
		return NULL;
	}
	reader->state = node_type(node)->stream->open(view, err);
	if (!reader->state) {
		free(reader);
		return NULL;
	}
	reader->node = node;
	reader->view = view;
	reader->pull_timer.run = on_pull_timer;
	reader->signal_timer.run = on_signal_timer;
	pthread_mutex_init(&reader->pull_lock, NULL);
	pthread_mutex_init(&reader->lock, NULL);
	pthread_mutex_lock(&node.home->lock);
	LIST_INSERT_HEAD(&node.home->readers, reader, link);
	pthread_mutex_unlock(&node.home->lock);
	return reader;
}

/* bash's `read`, and head, take a block and then seek back to the end of the line. */
static void seek(struct reader *reader, uint64_t offset)
{
	pthread_mutex_lock(&reader->lock);
	if (!reader->request) {
		if (offset > 0 && offset < reader->offset &&
		    reader->offset - offset <= reader->sent)
			reader->sent -= reader->offset - offset;
		reader->offset = offset;
	}
	pthread_mutex_unlock(&reader->lock);
}

void reader_read(struct reader *reader, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking)
{
	seek(reader, offset);
	if (nonblocking)
		serve(reader, true);
	pthread_mutex_lock(&reader->lock);
	if (reader->request || (nonblocking && !is_ready(reader))) {
		fuse_reply_err(request, nonblocking ? EAGAIN : EBUSY);
	} else {
		reader->request = request;
		reader->size = size;
		reader->interrupted_ns = 0;
		fuse_req_interrupt_func(request, on_interrupt, reader);
		deliver(reader);
	}
	pthread_mutex_unlock(&reader->lock);
	serve(reader, false);
}

bool reader_poll(struct reader *reader, struct fuse_pollhandle *waiter)
{
	pthread_mutex_lock(&reader->lock);
	if (waiter && reader->waiter)
		fuse_pollhandle_destroy(reader->waiter);
	if (waiter)
		reader->waiter = waiter;
	pthread_mutex_unlock(&reader->lock);
	serve(reader, true);
	pthread_mutex_lock(&reader->lock);
	const bool ready = is_ready(reader);
	pthread_mutex_unlock(&reader->lock);
	return ready;
}

void reader_close(struct reader *reader)
{
	struct home *home = reader->node.home;

	pthread_mutex_lock(&home->lock);
	LIST_REMOVE(reader, link);
	pthread_mutex_unlock(&home->lock);
	pthread_mutex_lock(&reader->lock);
	if (reader->request)
		fuse_reply_err(unpark(reader), ENODEV);
	pthread_mutex_unlock(&reader->lock);
	timer_cancel(&reader->pull_timer);
	timer_cancel(&reader->signal_timer);
	if (reader->waiter)
		fuse_pollhandle_destroy(reader->waiter);
	node_type(reader->node)->stream->close(reader->state);
	text_free(&reader->pending);
	pthread_mutex_destroy(&reader->pull_lock);
	pthread_mutex_destroy(&reader->lock);
	free(reader);
}

void readers_wake(struct home *home)
{
	struct reader *reader;

	pthread_mutex_lock(&home->lock);
	LIST_FOREACH(reader, &home->readers, link)
		timer_arm(&reader->pull_timer, 0);
	pthread_mutex_unlock(&home->lock);
}
