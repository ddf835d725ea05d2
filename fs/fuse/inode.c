#include "fs/fuse/inode.h"

#include "fs/fuse/session.h"

/* Whatever changes a name or a mode tells the kernel, so it may keep them for long. */
#define CACHE_SECONDS 86400.0
/* A private inode's number is this bit and its address. */
#define PRIVATE_BIT (UINT64_C(1) << 63)
/*
 * Many kernels since 6.5 serve splice and sendfile from the page cache even for FOPEN_DIRECT_IO,
 * and give end of file at i_size without asking. Below i_size they send a read, which handle_read
 * refuses, and the caller falls back to read(2).
 */
#define ENDLESS_SIZE (INT64_C(1) << 40)

struct inode {
	uint64_t node;
	struct access access; /* at the lookup */
	LIST_ENTRY(inode) link;

	/* Under `lock`. */
	unsigned references;
	bool is_plain;		   /* stat shows i_size itself; see inode_reply_getattr */
	struct snapshot *snapshot; /* in the page cache; the open files hold the references */
	unsigned image_opens;
};

static LIST_HEAD(, inode) inodes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct inode *private_inode(fuse_ino_t number)
{
	return number & PRIVATE_BIT ? (struct inode *)(uintptr_t)(number & ~PRIVATE_BIT) : NULL;
}

static fuse_ino_t number_of(const struct inode *inode)
{
	return (uintptr_t)inode | PRIVATE_BIT;
}

bool inode_is_shared(struct node node)
{
	unsigned slot;

	return node.index == 0 || node_slot(node, &slot);
}

static void set_size(struct stat *status, uint64_t size)
{
	status->st_size = (off_t)size;
	/* With fewer blocks, cp would look for holes. */
	status->st_blocks = (blkcnt_t)((size + S_BLKSIZE - 1) / S_BLKSIZE);
}

/* The size is what the kernel is to keep as i_size, while no image is open. */
static struct stat describe(struct node node)
{
	const struct access access = node_access(node);
	/* node_exporter passes this on, and alerts take an old time for a stale file. */
	const time_t changed =
		node.index && node_type(node)->always_new ? time(NULL) : node.dir->created;
	struct stat status = {
		.st_ino = node_inode(node),
		.st_mode = (node.index ? S_IFREG : S_IFDIR) | access.mode,
		.st_nlink = 1,
		.st_uid = access.uid,
		.st_gid = access.gid,
		.st_atime = node.dir->created,
		.st_mtime = changed,
		.st_ctime = node.dir->created,
	};

	if (node.index && !node_type(node)->image)
		set_size(&status, inode_is_shared(node) ? NOMINAL_SIZE : ENDLESS_SIZE);
	return status;
}

static struct access access_of(const struct stat *status)
{
	return (struct access){ status->st_mode, status->st_uid, status->st_gid };
}

int inode_look_up(struct node node, struct fuse_entry_param *entry, struct error *err)
{
	*entry = (struct fuse_entry_param){ .ino = node_inode(node), .attr = describe(node) };
	if (inode_is_shared(node)) {
		entry->attr_timeout = entry->entry_timeout = CACHE_SECONDS;
		return 0;
	}
	struct inode *inode = allocate(sizeof(*inode), err);
	if (!inode)
		return -1;
	*inode = (struct inode){ entry->ino, access_of(&entry->attr), .references = 1 };
	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&inodes, inode, link);
	pthread_mutex_unlock(&lock);
	entry->ino = number_of(inode);
	return 0;
}

void inode_forget(fuse_ino_t number)
{
	inode_unref(private_inode(number));
}

uint64_t inode_node(fuse_ino_t number)
{
	const struct inode *inode = private_inode(number);

	return inode ? inode->node : number;
}

/* Returns whether the kernel needs nothing from these attributes. */
static bool describe_private(struct inode *inode, struct stat *status)
{
	const struct access access = access_of(status);

	pthread_mutex_lock(&lock);
	inode->is_plain |= memcmp(&access, &inode->access, sizeof(access)) != 0;
	if (inode->snapshot)
		set_size(status, snapshot_image(inode->snapshot)->size);
	const bool is_plain = inode->is_plain;
	pthread_mutex_unlock(&lock);
	return !is_plain;
}

/*
 * Programs trust st_size unless it is 0, so stat must not show a live file's i_size. The kernel
 * passes an answer on to stat, but keeps none of it if the inode was invalidated meanwhile
 * (attr_version). After a chmod or chown it does have to keep it, and an inode that lasts so long
 * goes on with the nominal size.
 */
void inode_reply_getattr(fuse_req_t request, fuse_ino_t number, struct node node)
{
	struct inode *inode = private_inode(number);
	struct stat status = describe(node);

	if (inode && describe_private(inode, &status)) {
		uint64_t size = 0;

		if (node_type(node)->image &&
		    !snapshot_last_size(node, request_caller(request), &size))
			size = NOMINAL_SIZE;
		set_size(&status, size);
		session_forget_attributes(number);
	} else if (status.st_size == ENDLESS_SIZE && !node_type(node)->image) {
		set_size(&status, NOMINAL_SIZE);
	}
	fuse_reply_attr(request, &status, inode ? 0 : CACHE_SECONDS);
}

void inode_reply_setattr(fuse_req_t request, fuse_ino_t number, struct node node)
{
	struct inode *inode = private_inode(number);
	struct stat status = describe(node);

	if (inode)
		describe_private(inode, &status);
	fuse_reply_attr(request, &status, inode ? 0 : CACHE_SECONDS);
}

struct inode *inode_ref(fuse_ino_t number)
{
	struct inode *inode = private_inode(number);

	if (inode) {
		pthread_mutex_lock(&lock);
		inode->references++;
		pthread_mutex_unlock(&lock);
	}
	return inode;
}

void inode_unref(struct inode *inode)
{
	if (!inode)
		return;
	pthread_mutex_lock(&lock);
	if (--inode->references == 0) {
		LIST_REMOVE(inode, link);
		free(inode);
	}
	pthread_mutex_unlock(&lock);
}

/* The answer to FUSE_OPEN has no size, and splice never asks. Storing a byte extends i_size. */
static int extend(const struct inode *inode, const struct image *image, struct error *err)
{
	char last;

	if (image->size == 0)
		return 0;
	image->read(image, &last, image->size - 1, 1);
	return session_store(number_of(inode), image->size - 1, &last, 1, err);
}

int inode_open_image(struct inode *inode, struct snapshot **snapshot, struct error *err)
{
	struct snapshot *own = *snapshot;

	pthread_mutex_lock(&lock);
	if (inode->snapshot && !snapshots_have_same_readers(inode->snapshot, own)) {
		pthread_mutex_unlock(&lock);
		return fail(err, EBUSY,
			    "another user has this open through the same descriptor or bind mount; "
			    "open it by its own path");
	}
	if (!inode->snapshot)
		inode->snapshot = own;
	inode->image_opens++;
	inode->is_plain = true;
	*snapshot = snapshot_ref(inode->snapshot);
	pthread_mutex_unlock(&lock);
	snapshot_unref(own);
	if (extend(inode, snapshot_image(*snapshot), err) == 0)
		return 0;
	inode_close_image(inode);
	return -1;
}

void inode_close_image(struct inode *inode)
{
	pthread_mutex_lock(&lock);
	if (--inode->image_opens == 0)
		inode->snapshot = NULL;
	pthread_mutex_unlock(&lock);
}

void inodes_free(void)
{
	for (struct inode *inode = LIST_FIRST(&inodes), *next; inode; inode = next) {
		next = LIST_NEXT(inode, link);
		free(inode);
	}
	LIST_INIT(&inodes);
}
