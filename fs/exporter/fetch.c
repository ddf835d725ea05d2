#include "fs/exporter/fetch.h"

#include "pmc/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
	/* No more calls than this can be stuck in the mount, however many clients ask. */
	THREADS_PER_ROUTE = 2,
	READ_BYTES = 60 << 10,
};

static struct fetch_queue {
	TAILQ_HEAD(, fetch) waiting;
	pthread_cond_t filled;
} queues[ROUTE_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *mountpoint;
static int done_event;

/* Goes by the whole path each time, to find a new mount after the daemon restarts. */
static int open_file(const char *parent, const char *bank, const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s%s/%s", mountpoint, parent, bank, name) < PATH_MAX)
		return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	errno = ENAMETOOLONG;
	return -1;
}

static int open_route(const struct fetch *fetch)
{
	if (fetch->route == ROUTE_METRICS)
		return open_file("", "", "metrics.prom");
	const int fd = open_file("", fetch->bank, "profile.pb.gz");
	if (fd >= 0 || (errno != ENOENT && errno != ENOTDIR))
		return fd;
	return open_file("bank/", fetch->bank, "profile.pb.gz");
}

/*
 * Each read of metrics.prom is a round trip to the daemon, and is short only at the end. A profile
 * comes through the page cache, where a read is also short before an error.
 */
static int read_all(int fd, struct fetch *fetch)
{
	struct text *contents = &fetch->contents;
	ssize_t got;

	do {
		if (!text_reserve(contents, READ_BYTES))
			return ENOMEM;
		if ((got = read(fd, contents->data + contents->length, READ_BYTES)) < 0)
			return errno;
		if ((contents->length += (size_t)got) > MAX_FETCH_BYTES)
			return EFBIG;
	} while (fetch->route == ROUTE_METRICS ? got == READ_BYTES : got > 0);
	return 0;
}

static bool is_mounted(void)
{
	struct statfs mount;

	return statfs(mountpoint, &mount) == 0 ? mount.f_type == FUSE_SUPER_MAGIC : errno == EACCES;
}

static int explain(int code)
{
	if (code != 0 && !is_mounted())
		return ENOTCONN;
	return code == ENOTDIR || code == EISDIR ? ENOENT : code;
}

static void fetch_free(struct fetch *fetch)
{
	text_free(&fetch->contents);
	free(fetch);
}

static struct fetch *take_next(struct fetch_queue *queue)
{
	GUARD(&lock);
	while (TAILQ_EMPTY(&queue->waiting))
		pthread_cond_wait(&queue->filled, &lock);
	struct fetch *fetch = TAILQ_FIRST(&queue->waiting);
	TAILQ_REMOVE(&queue->waiting, fetch, link);
	fetch->state = FETCH_RUNNING;
	return fetch;
}

static void finish(struct fetch *fetch)
{
	GUARD(&lock);
	if (fetch->state == FETCH_ABANDONED)
		fetch_free(fetch);
	else
		fetch->state = FETCH_DONE;
}

static void *serve_queue(void *queue)
{
	for (;;) {
		struct fetch *fetch = take_next(queue);
		const int fd = open_route(fetch);

		fetch->error = explain(fd < 0 ? errno : read_all(fd, fetch));
		finish(fetch);
		eventfd_write(done_event, 1);
		/* The client need not wait for the flush. */
		if (fd >= 0)
			close(fd);
	}
	return NULL;
}

int fetches_start(const char *directory)
{
	mountpoint = directory;
	if ((done_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return -1;
	for (struct fetch_queue *queue = queues; queue < queues + ROUTE_COUNT; queue++) {
		pthread_t thread;

		TAILQ_INIT(&queue->waiting);
		pthread_cond_init(&queue->filled, NULL);
		for (int i = 0; i < THREADS_PER_ROUTE; i++)
			if ((errno = thread_start(&thread, serve_queue, queue)) != 0)
				return -1;
	}
	return done_event;
}

struct fetch *fetch_begin(enum route route, const char *bank)
{
	struct fetch *fetch = calloc(1, sizeof(*fetch));

	if (!fetch)
		return NULL;
	fetch->route = route;
	snprintf(fetch->bank, sizeof(fetch->bank), "%s", bank);
	pthread_mutex_lock(&lock);
	TAILQ_INSERT_TAIL(&queues[route].waiting, fetch, link);
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&queues[route].filled);
	return fetch;
}

bool fetch_is_done(const struct fetch *fetch)
{
	GUARD(&lock);
	return fetch->state == FETCH_DONE;
}

void fetch_release(struct fetch *fetch)
{
	if (!fetch)
		return;
	GUARD(&lock);
	if (fetch->state == FETCH_QUEUED)
		TAILQ_REMOVE(&queues[fetch->route].waiting, fetch, link);
	if (fetch->state == FETCH_RUNNING)
		fetch->state = FETCH_ABANDONED;
	else
		fetch_free(fetch);
}
