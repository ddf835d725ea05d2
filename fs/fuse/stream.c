#include "fs/fuse/stream.h"

#include "fs/fuse/device.h"
#include "fs/fuse/pending.h"
#include "fs/fuse/request.h"
#include "fs/tree/refusals.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct stream {
	uint64_t id; /* its handle's */
	struct node node;
	const struct view *view;
	struct timer pull_timer;
	LIST_ENTRY(stream) link;

	pthread_mutex_t pull_lock; /* for `state`; taken first */
	void *state;

	pthread_mutex_t lock; /* for what follows; never held across a pull */
	struct text text;
	size_t sent;
	uint64_t offset; /* in the file, of the next byte to send */
	bool ended;
	int error;
	struct pending read;
	struct raw_request raw_read;
	size_t size;
	uint64_t waiter; /* the kernel's handle for a poll that waits, or 0 */
};

static void transfer_stream(struct state_io *io, void *object)
{
	struct stream *stream = object;
	const struct stream_type *type = node_type(stream->node)->stream;
	struct error ignored;

	state_text(io, &stream->text);
	STATE(io, stream->sent, stream->offset, stream->size, stream->ended, stream->error,
	      stream->waiter);
	const bool has_position = state_number(io, stream->state && type->transfer);
	if (io->loading && has_position)
		stream->state = type->open(stream->view, &ignored);
	if (has_position && stream->state) {
		type->transfer(io, stream->state);
	} else if (io->loading) {
		io->next = io->end;
		stream->error = stream->ended ? stream->error : ECONNABORTED;
		stream->ended = true;
	}
}

/*
 * Needs both locks. It is saved before its text is sent, and after a crash the offset of the next
 * read tells how much of that the reader has had.
 */
static void record(struct stream *stream)
{
	state_save(RECORD_STREAM, stream->id, transfer_stream, stream);
}

static void wake_waiter(struct stream *stream)
{
	if (stream->waiter)
		device_notify_poll(stream->waiter);
	stream->waiter = 0;
}

static bool is_ready(const struct stream *stream)
{
	return stream->sent < stream->text.length || stream->ended;
}

static void deliver(struct stream *stream)
{
	const size_t size = MIN(stream->text.length - stream->sent, stream->size);

	if (!is_ready(stream))
		return;
	fuse_req_t request = pending_take(&stream->read);
	if (request && size == 0 && stream->error) {
		reply_error(request, stream->error);
	} else if (request) {
		fuse_reply_buf(request, size ? stream->text.data + stream->sent : NULL, size);
		stream->sent += size;
		stream->offset += size;
	}
	wake_waiter(stream);
}

/* Frees `fresh`. Keeps the last read's bytes, because the reader may seek back into them. */
static int append(struct stream *stream, struct text *fresh)
{
	struct text *text = &stream->text;
	const size_t dropped = stream->sent > stream->size ? stream->sent - stream->size : 0;

	if (dropped > 0)
		memmove(text->data, text->data + dropped, text->length - dropped);
	text->length -= dropped;
	stream->sent -= dropped;
	text->failed |= fresh->failed;
	text_append(text, fresh->data, fresh->length);
	text_free(fresh);
	return text->failed ? -1 : 0;
}

static void pull(struct stream *stream)
{
	const struct stream_type *type = node_type(stream->node)->stream;
	struct text fresh = { 0 };
	uint64_t again_ns = NEVER;
	struct error err;
	int result = dir_check_present(stream->node.dir, &err);

	if (result == 0)
		result = type->pull(stream->state, &fresh, &again_ns, &err);
	GUARD(&stream->lock);
	if (append(stream, &fresh) < 0)
		result = fail_memory(&err);
	stream->ended = result != 0;
	if (result < 0)
		stream->error = refusal_record_action(
			stream->node, caller_uid(&stream->view->caller), "read", &err);
	if (is_ready(stream))
		record(stream);
	else
		timer_arm(&stream->pull_timer, again_ns);
	deliver(stream);
}

/* Pulls if there is no data, and a read or poll is waiting or `asked` says that one is about to. */
static void pull_if_wanted(struct stream *stream, bool asked)
{
	pthread_mutex_lock(&stream->pull_lock);
	pthread_mutex_lock(&stream->lock);
	const bool wanted =
		!is_ready(stream) && (asked || pending_is_waiting(&stream->read) || stream->waiter);
	pthread_mutex_unlock(&stream->lock);
	if (wanted)
		pull(stream);
	pthread_mutex_unlock(&stream->pull_lock);
}

static void on_pull_timer(struct timer *timer)
{
	pull_if_wanted(CONTAINER_OF(timer, struct stream, pull_timer), false);
}

static struct stream *create(uint64_t id, struct node node, const struct view *view,
			     struct error *err)
{
	struct stream *stream = allocate(sizeof(*stream), err);

	if (!stream)
		return NULL;
	stream->id = id;
	stream->node = node;
	stream->view = view;
	stream->pull_timer.run = on_pull_timer;
	pthread_mutex_init(&stream->pull_lock, NULL);
	pthread_mutex_init(&stream->lock, NULL);
	GUARD(&node.dir->lock);
	LIST_INSERT_HEAD(&node.dir->streams, stream, link);
	return stream;
}

struct stream *stream_open(uint64_t id, struct node node, const struct view *view,
			   struct error *err)
{
	struct stream *stream = create(id, node, view, err);

	if (!stream || (stream->state = node_type(node)->stream->open(view, err)))
		return stream;
	stream_close(stream);
	return NULL;
}

/* bash's `read`, and head, take a block and then seek back to the end of the line. */
static void seek(struct stream *stream, uint64_t offset)
{
	GUARD(&stream->lock);
	if (!pending_is_waiting(&stream->read)) {
		if (offset > 0 && offset < stream->offset &&
		    stream->offset - offset <= stream->sent)
			stream->sent -= stream->offset - offset;
		else if (offset > stream->offset &&
			 offset - stream->offset <= stream->text.length - stream->sent)
			stream->sent += offset - stream->offset;
		stream->offset = offset;
	}
}

/* Returns the request, unless its caller was killed during the pull. */
static fuse_req_t pull_for(struct stream *stream, fuse_req_t request)
{
	struct pending pending;

	pending_begin(&pending, request, PENDING_QUERY);
	pull_if_wanted(stream, true);
	return pending_take(&pending);
}

void stream_read(struct stream *stream, fuse_req_t request, uint64_t offset, size_t size,
		 bool nonblocking)
{
	seek(stream, offset);
	if (nonblocking && !(request = pull_for(stream, request)))
		return;
	pthread_mutex_lock(&stream->lock);
	if (pending_is_waiting(&stream->read) || (nonblocking && !is_ready(stream))) {
		reply_error(request, nonblocking ? EAGAIN : EBUSY);
	} else {
		pending_take(&stream->read); /* ends the last read, if that was interrupted */
		pending_begin(&stream->read, request, PENDING_ENDLESS);
		stream->raw_read = *device_request();
		stream->size = size;
		deliver(stream);
	}
	pthread_mutex_unlock(&stream->lock);
	pull_if_wanted(stream, false);
}

void stream_record(struct stream *stream)
{
	pthread_mutex_lock(&stream->pull_lock);
	pthread_mutex_lock(&stream->lock);
	record(stream);
	pthread_mutex_unlock(&stream->lock);
	pthread_mutex_unlock(&stream->pull_lock);
}

bool stream_poll(struct stream *stream, uint64_t waiter)
{
	pthread_mutex_lock(&stream->lock);
	const bool is_new = waiter && !stream->waiter;
	if (is_new)
		stream->waiter = waiter;
	pthread_mutex_unlock(&stream->lock);
	if (is_new)
		stream_record(stream);
	pull_if_wanted(stream, true);
	pthread_mutex_lock(&stream->lock);
	const bool ready = is_ready(stream);
	pthread_mutex_unlock(&stream->lock);
	return ready;
}

void stream_close(struct stream *stream)
{
	struct dir *dir = stream->node.dir;

	pthread_mutex_lock(&dir->lock);
	LIST_REMOVE(stream, link);
	pthread_mutex_unlock(&dir->lock);
	pthread_mutex_lock(&stream->lock);
	pending_fail(&stream->read, ENODEV);
	pthread_mutex_unlock(&stream->lock);
	timer_cancel(&stream->pull_timer);
	state_drop(RECORD_STREAM, stream->id);
	if (stream->state)
		node_type(stream->node)->stream->close(stream->state);
	text_free(&stream->text);
	pthread_mutex_destroy(&stream->pull_lock);
	pthread_mutex_destroy(&stream->lock);
	free(stream);
}

struct stream *stream_adopt(uint64_t id, struct node node, const struct view *view)
{
	struct error err;
	struct stream *stream = create(id, node, view, &err);

	if (!stream)
		state_refuse(&err);
	if (!state_load(RECORD_STREAM, id, transfer_stream, stream)) {
		stream->error = ECONNABORTED;
		stream->ended = true;
	}
	return stream;
}

void stream_park(struct stream *stream)
{
	GUARD(&stream->lock);
	device_park(pending_take(&stream->read), &stream->raw_read);
}

void stream_resume(struct stream *stream)
{
	GUARD(&stream->lock);
	wake_waiter(stream);
}

void streams_wake(struct dir *dir)
{
	struct stream *stream;

	GUARD(&dir->lock);
	LIST_FOREACH(stream, &dir->streams, link)
		timer_arm(&stream->pull_timer, 0);
}
