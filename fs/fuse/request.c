#define REQUEST_IMPLEMENTATION
#include "fs/fuse/request.h"

#include "fs/fuse/inode.h"
#include "fs/tree/refusals.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"

struct caller request_caller(fuse_req_t request)
{
	const struct fuse_ctx *context = fuse_req_ctx(request);

	return (struct caller){
		.uid = context->uid,
		.gid = context->gid,
		.thread = context->pid,
		.privileged = user_is_privileged(context->uid),
	};
}

bool request_node(fuse_req_t request, fuse_ino_t id, struct node *node)
{
	node->dir = tree_find_id(node_split_inode(inode_node(id), &node->index));
	if (!node->dir)
		reply_error(request, node->index ? ENODEV : ENOENT);
	return node->dir;
}

void reply_error(fuse_req_t request, int code)
{
	fuse_reply_err(request, refusal_errno(code));
}

void reply_refusal(fuse_req_t request, struct node node, const char *action,
		   const struct error *err)
{
	reply_error(request, refusal_record_action(node, fuse_req_ctx(request)->uid, action, err));
}

void reply_retry(fuse_req_t request)
{
	fuse_reply_err(request, ESTALE);
}

void reply_done(fuse_req_t request)
{
	fuse_reply_err(request, 0);
}
