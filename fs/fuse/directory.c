#include "fs/fuse/directory.h"

#include "fs/fuse/handle.h"
#include "fs/fuse/inode.h"
#include "fs/fuse/reply.h"
#include "fs/fuse/session.h"
#include "fs/tree/create.h"
#include "fs/tree/refusals.h"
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

	/* One of the daemon's own threads is following a caller's path; see path_open. */
	if (thread > 0 && tgkill(getpid(), thread, 0) == 0) {
		reply_error(request, EDEADLK);
		return;
	}
	if (!request_node(request, parent, &node))
		return;
	struct dir *child = find_child(node.dir, name);
	const struct node found = { child ? child : node.dir,
				    child ? 0 : node_find(node.dir, name) };
	if (!child && !found.index)
		reply_error(request, ENOENT);
	else if (inode_reply_entry(request, found, &err) < 0)
		reply_error(request, refusal_record_action(found, fuse_req_ctx(request)->uid,
							   "lookup", &err));
	dir_unref(child);
	dir_unref(node.dir);
}

/* Sizes and times mean nothing here, so that O_TRUNC and touch are harmless. */
void directory_setattr(fuse_req_t request, fuse_ino_t inode, struct stat *attributes, int chosen,
		       struct fuse_file_info *info)
{
	struct access change = NO_ACCESS_CHANGE;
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
	if (chosen & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
		node_change_access(node, change);
	inode_reply_setattr(request, inode, node);
	dir_unref(node.dir);
}

/*
 * Only lseek asks on behalf of an open file that has no page cache, to find its end. That is not
 * known, so tail and the like are told to read the file as they would a pipe.
 */
void directory_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
	struct node node;

	if (!request_node(request, inode, &node))
		return;
	if (info && !node_type(node)->image && !handle_of(info)->writes)
		reply_error(request, ESPIPE);
	else
		inode_reply_getattr(request, inode, node, request_caller(request));
	dir_unref(node.dir);
}

typedef int name_action(fuse_req_t request, struct dir *parent, const char *name, mode_t mode,
			struct error *err);

/* The action answers the request, unless it fails. */
static void act_on_name(fuse_req_t request, fuse_ino_t parent, const char *verb, const char *name,
			mode_t mode, name_action *act)
{
	char action[sizeof("create ") + NAME_MAX];
	struct error err;
	struct node node;

	if (!request_node(request, parent, &node))
		return;
	if (act(request, node.dir, name, mode, &err) < 0) {
		snprintf(action, sizeof(action), "%s %s", verb, name);
		reply_error(request,
			    refusal_record_action(node, fuse_req_ctx(request)->uid, action, &err));
	}
	dir_unref(node.dir);
}

static int make_bank(fuse_req_t request, struct dir *parent, const char *name, mode_t mode,
		     struct error *err)
{
	const struct caller caller = request_caller(request);

	if (parent->kind != DIR_BANKS)
		return fail(err, EPERM, "banks are made in " BANKS_PATH "/");
	struct dir *dir = dir_create_bank(name, &caller, err);
	if (!dir)
		return -1;
	dir->access[0].mode = mode & (S_ISVTX | ACCESSPERMS);
	const int result = tree_add(dir, err) < 0
				   ? -1
				   : inode_reply_entry(request, (struct node){ dir, 0 }, err);
	dir_unref(dir);
	return result;
}

static int remove_bank(fuse_req_t request, struct dir *parent, const char *name, mode_t mode,
		       struct error *err)
{
	(void)mode;
	if (parent->kind != DIR_BANKS)
		return fail(err, EPERM, "only banks in " BANKS_PATH "/ can be removed; use clear");
	struct dir *dir = find_child(parent, name);
	/* The kernel holds the lock of bank/ until the answer, and closing counters can be slow. */
	if (dir && tree_unlink(dir)) {
		reply_done(request);
		tree_retire(dir);
	} else {
		reply_error(request, ENOENT);
	}
	dir_unref(dir);
	return 0;
}

static int make_file(fuse_req_t request, struct dir *parent, const char *name, mode_t mode,
		     struct error *err)
{
	(void)request;
	(void)parent;
	(void)mode;
	return fail(err, ENOENT, "there is no file %.64s, and none can be made; ls lists them",
		    name);
}

static int remove_file(fuse_req_t request, struct dir *parent, const char *name, mode_t mode,
		       struct error *err)
{
	(void)request;
	(void)parent;
	(void)mode;
	return fail(err, EPERM, "%.64s cannot be removed; rmdir frees a whole bank", name);
}

void directory_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	act_on_name(request, parent, "mkdir", name, mode, make_bank);
}

void directory_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	act_on_name(request, parent, "rmdir", name, 0, remove_bank);
}

void directory_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device)
{
	(void)device;
	act_on_name(request, parent, "create", name, mode, make_file);
}

void directory_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	act_on_name(request, parent, "rm", name, 0, remove_file);
}

static void add_entry(fuse_req_t request, struct text *entries, const char *name, struct node node)
{
	const struct stat attributes = { .st_ino = node_inode(node),
					 .st_mode = node.index ? S_IFREG : S_IFDIR };
	char entry[MAX_NODE_PATH];
	const size_t size = fuse_add_direntry(request, NULL, 0, name, NULL, 0);

	fuse_add_direntry(request, entry, sizeof(entry), name, &attributes,
			  (off_t)(entries->length + size));
	text_append(entries, entry, size);
}

static void list_entries(fuse_req_t request, struct dir *dir, struct text *entries)
{
	char name[MAX_FILE_NAME];

	add_entry(request, entries, "..", (struct node){ dir, 0 });
	for (struct node node = { dir, 0 }; node.index < node_count(dir->kind); node.index++) {
		node_name(node, name);
		if (node_is_present(node))
			add_entry(request, entries, name, node);
	}
	for (struct dir *child = NULL; !dir->bank && (child = tree_next(child));)
		if (dir_is_parent(dir, child))
			add_entry(request, entries, dir_name(child), (struct node){ child, 0 });
}

void directory_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	struct handle *handle = handle_of(info);
	const uid_t uid = fuse_req_ctx(request)->uid;
	struct text slice = { 0 };
	struct error err;
	int result = 0;

	(void)inode;
	pthread_mutex_lock(&handle->lock);
	if (offset == 0 || !handle->contents.data) {
		text_clear(&handle->contents);
		list_entries(request, handle->view.dir, &handle->contents);
		result = handle_charge(handle, &err);
	}
	text_slice(&slice, &handle->contents, (uint64_t)offset, size);
	pthread_mutex_unlock(&handle->lock);
	if (result < 0 || (slice.failed && fail_memory(&err) < 0))
		reply_error(request, refusal_record_action(handle->node, uid, "list", &err));
	else
		fuse_reply_buf(request, slice.data, slice.length);
	text_free(&slice);
}
