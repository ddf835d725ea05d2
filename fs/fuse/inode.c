/*
 * Programs trust st_size unless it is 0, so a live file shows 0. But many kernels since 6.5 serve
 * splice and sendfile from the page cache even for FOPEN_DIRECT_IO, and return end of file at
 * i_size without asking. So i_size is raised while a live file is open: splice then sends a read,
 * reading_read refuses it, and the caller falls back to read(2).
 *
 * stat still shows 0 meanwhile. The kernel passes a FUSE_GETATTR reply on to stat, but stores none
 * of it if the inode was invalidated after the request was sent (attr_version).
 */
#include "fs/fuse/inode.h"

#include "pmc/base/thread.h"

#define CACHE_SECONDS 86400.0
/* The node id of a struct inode is this bit and its address. */
#define ADDRESS_BIT (UINT64_C(1) << 63)
#define ENDLESS_SIZE (UINT64_C(1) << 40)

enum {
	WRITABLE_SIZE = 64 << 10, /* small, since O_APPEND checks i_size against RLIMIT_FSIZE */
	BUCKETS = 4093,
};

/*
 * After a chmod or chown, the kernel must store a reply, or it would go on with the old mode. It
 * never says which it stored, and each open invalidates the inode, which voids those in flight. So
 * MODE_STORED is only likely, and handle.c checks each later open itself.
 */
enum mode_state {
	MODE_STORED,
	MODE_CHANGED,
	MODE_SENT, /* taken as stored at the next FUSE_OPEN, so that stat shows 0 again */
};

struct inode {
	uint64_t node;
	const struct file_type *type;

	/* Under `lock`. */
	LIST_ENTRY(inode) link;
	uint64_t lookups;
	unsigned opens;
	pid_t last_lookup; /* the thread */
	bool is_reusable;  /* by another lookup */
	enum mode_state mode;
	bool mode_has_changed;	   /* ever */
	struct snapshot *snapshot; /* that is in the page cache; a reference */
};

static struct fuse_session *session;
static LIST_HEAD(, inode) inodes[BUCKETS]; /* by node */
static pid_t retrying[BUCKETS];		   /* by thread: those whose last open got ESTALE */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct inode *inode_of(fuse_ino_t id)
{
	return id & ADDRESS_BIT ? (struct inode *)(uintptr_t)(id & ~ADDRESS_BIT) : NULL;
}

static fuse_ino_t id_of(const struct inode *inode)
{
	return (uintptr_t)inode | ADDRESS_BIT;
}

uint64_t inode_node(fuse_ino_t id)
{
	return inode_of(id) ? inode_of(id)->node : id;
}

static bool is_private(const struct file_type *type)
{
	return type->store || type->image;
}

/* Threads outside the daemon's PID namespace are all 0, so each is treated as retrying. */
static bool is_retrying(pid_t thread)
{
	return thread == 0 || retrying[thread % BUCKETS] == thread;
}

static void invalidate(fuse_ino_t id)
{
	if (session)
		fuse_lowlevel_notify_inval_inode(session, id, -1, 0);
}

void inodes_forget_attributes(uint64_t node)
{
	struct inode *inode;

	invalidate(node);
	GUARD(&lock);
	LIST_FOREACH(inode, &inodes[node % BUCKETS], link) {
		if (inode->node == node) {
			inode->mode = MODE_CHANGED;
			inode->mode_has_changed = true;
			invalidate(id_of(inode));
		}
	}
}

static struct stat describe(struct node node, uint64_t size)
{
	const struct access access = node_access(node);
	const bool always_new = node_type(node) && node_type(node)->always_new;

	return (struct stat){
		.st_ino = node_inode(node),
		.st_mode = (node_type(node) ? S_IFREG : S_IFDIR) | access.mode,
		.st_nlink = 1,
		.st_uid = access.uid,
		.st_gid = access.gid,
		.st_size = (off_t)size,
		/* With fewer blocks, cp would look for holes. */
		.st_blocks = (blkcnt_t)((size + S_BLKSIZE - 1) / S_BLKSIZE),
		.st_atime = node.dir->created,
		.st_mtime = always_new ? time(NULL) : node.dir->created,
		.st_ctime = node.dir->created,
	};
}

/* The kernel is told of every change to a name or a mode, but for transient nodes. */
static double cache_seconds(struct node node)
{
	return node_is_transient(node) ? 0 : CACHE_SECONDS;
}

static struct stat describe_fixed(struct node node)
{
	return describe(node, node_type(node) ? NOMINAL_SIZE : 0);
}

/* The i_size of an inode that is open. An image's needs the lock. */
static uint64_t open_size(const struct inode *inode)
{
	if (inode->type->image)
		return inode->snapshot ? snapshot_image(inode->snapshot)->size : 0;
	return inode->type->store ? WRITABLE_SIZE : ENDLESS_SIZE;
}

/* Notes that a reply will carry the mode, and returns how long the kernel may cache it. */
static double send_mode(struct inode *inode)
{
	if (inode->mode == MODE_CHANGED)
		inode->mode = MODE_SENT;
	return inode->opens || inode->type->image || inode->type->always_new ? 0 : CACHE_SECONDS;
}

static struct inode *find_or_add(struct node node, pid_t thread, struct error *err)
{
	const uint64_t key = node_inode(node);
	const struct file_type *type = node_type(node);
	const bool is_reusable = !is_private(type) || !is_retrying(thread);
	struct inode *inode;

	LIST_FOREACH(inode, &inodes[key % BUCKETS], link) {
		if (inode->node != key || !inode->is_reusable || !is_reusable)
			continue;
		if (!is_private(type) || !inode->opens)
			return inode;
		inode->is_reusable = false;
	}
	if ((inode = allocate(sizeof(*inode), err))) {
		*inode = (struct inode){ key, type, .is_reusable = is_reusable };
		LIST_INSERT_HEAD(&inodes[key % BUCKETS], inode, link);
	}
	return inode;
}

static void put(struct inode *inode, uint64_t lookups, unsigned opens)
{
	struct snapshot *closed = NULL;

	if (!inode)
		return;
	pthread_mutex_lock(&lock);
	inode->lookups -= lookups;
	inode->opens -= opens;
	if (!inode->opens) {
		closed = inode->snapshot;
		inode->snapshot = NULL;
	}
	if (!inode->opens && !inode->lookups) {
		LIST_REMOVE(inode, link);
		free(inode);
	}
	pthread_mutex_unlock(&lock);
	snapshot_unref(closed);
}

int inode_reply_entry(fuse_req_t request, struct node node, struct error *err)
{
	const pid_t thread = fuse_req_ctx(request)->pid;
	struct fuse_entry_param entry = { .ino = node_inode(node),
					  .attr_timeout = cache_seconds(node),
					  .entry_timeout = cache_seconds(node) };

	if (!node_type(node) || node_type(node)->is_short) {
		entry.attr = describe_fixed(node);
		fuse_reply_entry(request, &entry);
		return 0;
	}
	pthread_mutex_lock(&lock);
	struct inode *inode = find_or_add(node, thread, err);
	if (!inode) {
		pthread_mutex_unlock(&lock);
		return -1;
	}
	inode->lookups++;
	inode->last_lookup = thread;
	entry.attr_timeout = send_mode(inode);
	const uint64_t size = inode->opens ? open_size(inode) : 0;
	pthread_mutex_unlock(&lock);
	entry.ino = id_of(inode);
	entry.attr = describe(node, size);
	if (is_private(inode->type))
		entry.entry_timeout = 0;
	if (fuse_reply_entry(request, &entry) != 0)
		put(inode, 1, 0);
	return 0;
}

void inode_forget(fuse_req_t request, fuse_ino_t id, uint64_t lookups)
{
	put(inode_of(id), lookups, 0);
	fuse_reply_none(request);
}

static uint64_t image_size(struct inode *inode, struct node node, struct caller caller)
{
	const struct view view = { node.dir, node.dir->bank, .period = node_period(node),
				   .caller = caller };
	const struct image_type *type = inode->type->image;

	thread_expect_delay();
	pthread_mutex_lock(&lock);
	const bool is_open = inode->snapshot;
	uint64_t size = open_size(inode);
	pthread_mutex_unlock(&lock);
	if (is_open || snapshot_current_size(node, &view, &size))
		return size;
	return type->is_empty && type->is_empty(&view) ? 0 : NOMINAL_SIZE;
}

/* A reply that an open live file must store has NOMINAL_SIZE, since 0 would end a splice. */
void inode_reply_getattr(fuse_req_t request, fuse_ino_t id, struct node node, struct caller caller)
{
	struct inode *inode = inode_of(id);
	double timeout = cache_seconds(node);
	struct stat status;

	if (!inode) {
		status = describe_fixed(node);
	} else if (inode->type->image) {
		status = describe(node, image_size(inode, node, caller));
		timeout = 0;
	} else {
		pthread_mutex_lock(&lock);
		const bool is_open = inode->opens, must_store = inode->mode != MODE_STORED;
		timeout = send_mode(inode);
		if (is_open && !must_store)
			invalidate(id);
		pthread_mutex_unlock(&lock);
		status = describe(node, is_open && must_store ? NOMINAL_SIZE : 0);
	}
	fuse_reply_attr(request, &status, timeout);
}

/* The kernel always stores this reply, and a FUSE_OPEN may overtake it. */
void inode_reply_setattr(fuse_req_t request, fuse_ino_t id, struct node node)
{
	struct inode *inode = inode_of(id);
	struct stat status;

	if (inode) {
		pthread_mutex_lock(&lock);
		const uint64_t size = open_size(inode);
		inode->mode = MODE_STORED;
		pthread_mutex_unlock(&lock);
		status = describe(node, size);
	} else {
		status = describe_fixed(node);
	}
	fuse_reply_attr(request, &status, inode ? 0 : cache_seconds(node));
}

/*
 * Two threads can look up the same private inode before either opens it. The second gets ESTALE,
 * and the kernel then repeats its open once, with a lookup that returns a new inode. A thread that
 * comes back to an open inode is using a bind mount or /proc/PID/fd, and has to share it.
 */
bool inode_open(fuse_ino_t id, pid_t thread, struct inode **opened)
{
	struct inode *inode = *opened = inode_of(id);

	if (!inode)
		return true;
	GUARD(&lock);
	const bool is_retry = is_retrying(thread);
	const bool must_retry = is_private(inode->type) && inode->opens && !is_retry;
	if (must_retry || is_retry)
		retrying[thread % BUCKETS] = must_retry ? thread : 0;
	inode->opens += !must_retry;
	if (inode->mode == MODE_SENT)
		inode->mode = MODE_STORED;
	/*
	 * An open with no lookup before it came through a bind mount. Stop giving this inode to
	 * lookups: all who have an inode open share a snapshot, so a reader of the path would hold
	 * the bind mount's readers to an old one.
	 */
	if (inode->type->image && inode->last_lookup != thread)
		inode->is_reusable = false;
	return !must_retry;
}

bool inode_mode_may_be_stale(const struct inode *inode)
{
	if (!inode)
		return false;
	GUARD(&lock);
	return inode->mode_has_changed;
}

void inode_close(struct inode *inode)
{
	put(inode, 0, 1);
}

/*
 * The reply to FUSE_OPEN has no size, but storing a byte extends i_size. The invalidation keeps an
 * earlier FUSE_GETATTR reply from undoing that. The kernel corrects an i_size that is too large at
 * the first short read.
 */
static int store_last_byte(const struct inode *inode, uint64_t size, char byte, struct error *err)
{
	struct fuse_bufvec data = FUSE_BUFVEC_INIT(1);

	invalidate(id_of(inode));
	if (size == 0)
		return 0;
	data.buf[0].mem = &byte;
	errno = -fuse_lowlevel_notify_store(session, id_of(inode), (off_t)size - 1, &data, 0);
	return errno ? fail_errno(err, "cannot fill the page cache") : 0;
}

int inode_extend(struct inode *inode, struct error *err)
{
	if (!inode)
		return 0;
	pthread_mutex_lock(&lock);
	const bool is_shared = inode->opens > 1;
	pthread_mutex_unlock(&lock);
	/* Another reader may have the page locked, until the listener takes its FUSE_READ. */
	if (is_shared)
		thread_expect_delay();
	return store_last_byte(inode, open_size(inode), 0, err);
}

int inode_set_image(struct inode *inode, struct snapshot **snapshot, struct error *err)
{
	char last = 0;

	pthread_mutex_lock(&lock);
	if (!inode->snapshot)
		inode->snapshot = snapshot_ref(*snapshot);
	struct snapshot *cached = inode->snapshot;
	pthread_mutex_unlock(&lock);
	if (!snapshots_have_same_readers(cached, *snapshot))
		return fail(err, EBUSY,
			    "another user has this open through the same descriptor or bind mount; "
			    "open it by its own path");
	snapshot_unref(*snapshot);
	*snapshot = snapshot_ref(cached);
	const struct image *image = snapshot_image(cached);
	if (image->size)
		image->read(image, &last, image->size - 1, 1);
	return store_last_byte(inode, image->size, last, err);
}

void inodes_use(struct fuse_session *new_session)
{
	session = new_session;
	for (size_t i = 0; !session && i < BUCKETS; i++) {
		for (struct inode *inode = LIST_FIRST(&inodes[i]), *next; inode; inode = next) {
			next = LIST_NEXT(inode, link);
			free(inode);
		}
		LIST_INIT(&inodes[i]);
	}
}
