#define REPLY_IMPLEMENTATION
#include "fs/reply.h"

#include <errno.h>

enum {
	FIRST_KERNEL_ERRNO = 512 /* ERESTARTSYS */
};

/*
 * The kernel rejects a reply with one of its private errnos, and the caller then waits beyond
 * SIGKILL. After ENOSYS it never sends that kind of request again, and after ESTALE it repeats the
 * system call.
 */
int reply_errno(int code)
{
	if (code == ENOSYS)
		return EOPNOTSUPP;
	return code <= 0 || code >= FIRST_KERNEL_ERRNO || code == ESTALE ? EIO : code;
}

void reply_error(fuse_req_t request, int code)
{
	fuse_reply_err(request, reply_errno(code));
}

void reply_done(fuse_req_t request)
{
	fuse_reply_err(request, 0);
}
