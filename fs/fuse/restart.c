#include "fs/fuse/restart.h"

#include "fs/fuse/device.h"
#include "fs/fuse/request.h"
#include "fs/fuse/workers.h"
#include "fs/tree/tree.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct restart_write {
	fuse_req_t request; /* NULL in the new daemon */
	uint64_t unique;
	uint32_t size;
} * writes;
static size_t write_count;
static _Thread_local bool is_allowed, is_asked;

void restart_allow(void)
{
	is_allowed = true;
}

/* Nobody would learn how a restart ended if close(2) ran the line. */
int restart_ask(struct error *err)
{
	is_asked = is_allowed;
	return is_allowed ? 0 : fail(err, EINVAL, "restart needs a newline after it");
}

bool restart_take_write(fuse_req_t request, size_t size)
{
	const bool takes = is_asked;

	is_allowed = is_asked = false;
	if (!takes)
		return false;
	GUARD(&lock);
	if (request && !ARRAY_GROW(writes, write_count)) {
		reply_error(request, ENOMEM);
		return true;
	}
	if (request)
		writes[write_count++] =
			(struct restart_write){ request, device_request()->header.unique,
						(uint32_t)size };
	workers_ask_pause();
	return true;
}

void restart_transfer(struct state_io *io)
{
	STATE_ARRAY(io, writes, write_count);
	for (size_t i = 0; i < write_count; i++)
		STATE(io, writes[i].unique, writes[i].size);
}

void restart_finish(const struct error *failure)
{
	const struct node root = { tree_find(""), 0 };

	GUARD(&lock);
	for (size_t i = 0; i < write_count; i++)
		if (!failure)
			device_reply_write(writes[i].unique, writes[i].size);
		else if (writes[i].request)
			reply_refusal(writes[i].request, root, "restart", failure);
	free(writes);
	writes = NULL;
	write_count = 0;
	dir_unref(root.dir);
}
