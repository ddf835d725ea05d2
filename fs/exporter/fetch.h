#pragma once

/* Reads files of the mount on other threads, since a call to a stopped daemon never returns. */

#include "pmc/base/text.h"

#include <limits.h>
#include <sys/queue.h>

enum {
	MAX_FETCH_BYTES = 64 << 20
};

/* Each has its own threads, so that slow profiles delay no scrape. */
enum route {
	ROUTE_METRICS,
	ROUTE_PROFILE,
	ROUTE_COUNT,
};

struct fetch {
	enum route route;
	char bank[sizeof("bank/") + NAME_MAX];
	/* The result, once fetch_is_done. The error is ENOTCONN if nothing is mounted. */
	int error;
	struct text contents;

	enum {
		FETCH_QUEUED,
		FETCH_RUNNING,
		FETCH_DONE,
		FETCH_ABANDONED
	} state;
	TAILQ_ENTRY(fetch) link;
};

/* Returns an eventfd that is written whenever a fetch is done, or -1 with errno set. */
int fetches_start(const char *directory);
/* Returns NULL if memory is short. */
struct fetch *fetch_begin(enum route route, const char *bank);
bool fetch_is_done(const struct fetch *fetch);
/* Frees it now, or when its thread returns. Accepts NULL. */
void fetch_release(struct fetch *fetch);
