#define REPLY_IMPLEMENTATION
#include "fs/fuse/reply.h"

#include "fs/tree/refusals.h"

void reply_error(fuse_req_t request, int code)
{
	fuse_reply_err(request, refusal_errno(code));
}

void reply_retry(fuse_req_t request)
{
	fuse_reply_err(request, ESTALE);
}

void reply_done(fuse_req_t request)
{
	fuse_reply_err(request, 0);
}
