#include "fs/fuse/directory.h"

#include "fs/fuse/handle.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/request.h"
#include "fs/tree/create.h"
#include "fs/tree/tree.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct dir *find_child(const struct dir *parent, const char *name)
{
	char path[MAX_NODE_PATH];

	if (parent->bank || strlen(name) > MAX_BANK_NAME)
		return NULL;
	snprintf(path, sizeof(path), "%s%s", parent->kind == DIR_ROOT ? "" : BANKS_PATH "/", name);
	return tree_find(path);
}

void directory_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	const pid_t thread = fuse_req_ctx(request)->pid;
	struct error err;
	struct node node;

	/*
	 * A thread of the daemon is resolving a caller's path, and could deadlock; see path_open.
	 */
	if (thread > 0 && tgkill(getpid(), thread, 0) == 0) {
		reply_error(request, EDEADLK);
		return;
	}
	if (!request_node(request, parent, &node))
		return;
	struct dir *child = find_child(node.dir, name);
	const struct node found = { child ? child : node.dir, child ? 0 : node_find(node, name) };
	if (!child && !found.index)
		reply_error(request, ENOENT);
	else if (inode_reply_entry(request, found, &err) < 0)
		reply_refusal(request, found, "lookup", &err);
	dir_unref(child);
	dir_unref(node.dir);
}

/* Sizes and times are ignored, so O_TRUNC and touch are harmless. */
void directory_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *attributes, int chosen,
		       struct fuse_file_info *info)
{
	struct access change = NO_ACCESS_CHANGE;
	struct error err;
	struct node node;

	(void)info;
	if (!request_node(request, inode, &node))
		return;
	if (chosen & FUSE_SET_ATTR_MODE)
		change.mode = attributes->st_mode;
	if (chosen & FUSE_SET_ATTR_UID)
		change.uid = attributes->st_uid;
	if (chosen & FUSE_SET_ATTR_GID)
		change.gid = attributes->st_gid;
	if (chosen & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) &&
	    node_change_access(node, change, &err) < 0)
		reply_refusal(request, node, "chmod", &err);
	else
		inode_reply_setattr(request, inode, node);
	dir_unref(node.dir);
}

/*
 * For a FOPEN_DIRECT_IO file, only lseek(SEEK_END) sends FUSE_GETATTR_FH. A live file has no known
 * end, and ESPIPE makes tail and the like read it as they would a pipe.
 */
void directory_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct node node;

	if (!request_node(request, inode, &node))
		return;
	const struct handle *handle = info ? handle_find(info->fh) : NULL;
	if (handle && !node_type(node)->image && !handle->writes)
		reply_error(request, ESPIPE);
	else
		inode_reply_getattr(request, inode, node, request_caller(request));
	dir_unref(node.dir);
}

static void refuse_name(fuse_req_t request, struct node parent, const char *verb, const char *name,
			const struct error *err)
{
	char action[sizeof("create ") + NAME_MAX];

	snprintf(action, sizeof(action), "%s %s", verb, name);
	reply_refusal(request, parent, action, err);
}

static int make_bank(fuse_req_t request, const struct dir *parent, const char *name, mode_t mode,
		     struct error *err)
{
	const struct caller caller = request_caller(request);

	if (parent->kind != DIR_BANKS)
		return fail(err, EPERM, "banks are made in " BANKS_PATH "/");
	struct dir *dir = dir_create_bank(name, &caller, err);
	if (!dir)
		return -1;
	dir->access[0].mode = mode & (S_ISVTX | ACCESSPERMS);
	int result = tree_add(dir, err);
	if (result == 0)
		result = inode_reply_entry(request, (struct node){ dir, 0 }, err);
	dir_unref(dir);
	return result;
}

void directory_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct error err;
	struct node node;

	if (!request_node(request, parent, &node))
		return;
	if (make_bank(request, node.dir, name, mode, &err) < 0)
		refuse_name(request, node, "mkdir", name, &err);
	dir_unref(node.dir);
}

void directory_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct error err;
	struct node node;

	if (!request_node(request, parent, &node))
		return;
	struct dir *dir = find_child(node.dir, name);
	/* If the daemon dies before it replies, the kernel must not go on showing the bank. */
	if (dir)
		inodes_forget_attributes(node_inode((struct node){ dir, 0 }));
	if (node.dir->kind != DIR_BANKS) {
		error_set(&err, EPERM, "only banks in " BANKS_PATH "/ can be removed; %s",
			  node_is_history(node) ? "periods expire by themselves" : "use clear");
		refuse_name(request, node, "rmdir", name, &err);
	} else if (dir && tree_unlink(dir)) {
		/* bank/'s i_rwsem is held until the reply, and closing counters is slow. */
		reply_done(request);
		tree_retire(dir);
	} else {
		reply_error(request, ENOENT);
	}
	dir_unref(dir);
	dir_unref(node.dir);
}

void directory_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device)
{
	struct error err;
	struct node node;

	(void)mode;
	(void)device;
	if (!request_node(request, parent, &node))
		return;
	error_set(&err, ENOENT, "there is no file %.64s, and none can be made; ls lists them",
		  name);
	refuse_name(request, node, "create", name, &err);
	dir_unref(node.dir);
}

void directory_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct error err;
	struct node node;

	if (!request_node(request, parent, &node))
		return;
	error_set(&err, EPERM, "%.64s cannot be removed; rmdir frees a whole bank", name);
	refuse_name(request, node, "rm", name, &err);
	dir_unref(node.dir);
}
