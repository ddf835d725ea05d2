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

#include "fs/fuse/records.h"
#include "fs/tree/create.h"
#include "fs/tree/tree.h"
#include "pmc/base/thread.h"
#include "pmc/base/timer.h"

#define CACHE_SECONDS 86400.0
/* The node id of a struct inode is this bit and its id. */
#define INODE_BIT (UINT64_C(1) << 63)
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
	uint64_t id, node;
	const struct file_type *type;

	/* Under `lock`. */
	LIST_ENTRY(inode) link, id_link;
	uint64_t lookups;
	unsigned opens;
	pid_t last_lookup; /* the thread */
	bool is_reusable;  /* by another lookup */
	enum mode_state mode;
	bool mode_has_changed;	   /* ever */
	struct snapshot *snapshot; /* that is in the page cache; a reference */
	uint64_t image_size;
	bool has_lost_image; /* it is still open, but its snapshot went with a crash */
};

static struct fuse_session *session;
static LIST_HEAD(, inode) inodes[BUCKETS]; /* by node */
static LIST_HEAD(, inode) inodes_by_id[BUCKETS];
static pid_t retrying[BUCKETS]; /* by thread: those whose last open got ESTALE */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The kernel's reference keeps the inode while a request for it is served. */
static struct inode *inode_of(fuse_ino_t id)
{
	struct inode *inode;

	if (!(id & INODE_BIT))
		return NULL;
	id &= ~INODE_BIT;
	GUARD(&lock);
	LIST_FOREACH(inode, &inodes_by_id[id % BUCKETS], id_link)
		if (inode->id == id)
			break;
	return inode;
}

static fuse_ino_t id_of(const struct inode *inode)
{
	return inode->id | INODE_BIT;
}

/* An inode of a removed bank is not handed over, and its id then stands for a file of no bank. */
uint64_t inode_node(fuse_ino_t id)
{
	const struct inode *inode = inode_of(id);

	return inode ? inode->node : id & INODE_BIT ? UINT64_MAX : id;
}

static void add(struct inode *inode)
{
	LIST_INSERT_HEAD(&inodes[inode->node % BUCKETS], inode, link);
	LIST_INSERT_HEAD(&inodes_by_id[inode->id % BUCKETS], inode, id_link);
}

/* Its open files count themselves. */
static void transfer_inode(struct state_io *io, void *object)
{
	struct inode *inode = object;

	STATE(io, inode->node, inode->lookups, inode->is_reusable, inode->image_size);
	if (io->is_final) {
		STATE(io, inode->last_lookup, inode->mode, inode->mode_has_changed);
		snapshot_transfer_reference(io, &inode->snapshot);
	} else if (io->loading) {
		inode->mode = MODE_CHANGED;
		inode->mode_has_changed = true;
	}
}

/* Needs the lock. Frees an inode that is no longer used. */
static void record(struct inode *inode)
{
	if (inode->opens || inode->lookups) {
		state_save(RECORD_INODE, inode->id, transfer_inode, inode);
		return;
	}
	state_drop(RECORD_INODE, inode->id);
	LIST_REMOVE(inode, link);
	LIST_REMOVE(inode, id_link);
	free(inode);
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

/* A new mtime makes the kernel drop a cached listing. A new GPU or a new program may add files. */
static long listing_version(struct node node)
{
	return node.index ? 0
			  : node_count(node.dir->kind) +
				    (node.dir->kind == DIR_ROOT ? tree_count_gpus() : 0);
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
		.st_mtim.tv_nsec = listing_version(node),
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
		return inode->snapshot || inode->has_lost_image ? inode->image_size : 0;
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
		*inode = (struct inode){ record_new_id(), key, type, .is_reusable = is_reusable };
		add(inode);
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
		inode->has_lost_image = false;
	}
	if (lookups || !inode->lookups)
		record(inode);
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
	state_save(RECORD_INODE, inode->id, transfer_inode, inode);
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
	const bool is_open = inode->snapshot || inode->has_lost_image;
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
	if (!inode->snapshot && !inode->has_lost_image) {
		inode->snapshot = snapshot_ref(*snapshot);
		inode->image_size = snapshot_image(*snapshot)->size;
		state_save(RECORD_INODE, inode->id, transfer_inode, inode);
	}
	struct snapshot *cached = inode->snapshot;
	pthread_mutex_unlock(&lock);
	if (!cached)
		return fail(err, EBUSY,
			    "this has been open through the same bind mount since before pmcfs "
			    "crashed; close it first");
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

uint64_t inode_id(const struct inode *inode)
{
	return inode ? id_of(inode) : 0;
}

struct inode *inode_adopt_open(fuse_ino_t id, struct snapshot **snapshot)
{
	struct inode *inode = inode_of(id);

	if (!inode)
		return NULL;
	inode->opens++;
	inode->has_lost_image = inode->type->image && !inode->snapshot;
	*snapshot = inode->snapshot ? snapshot_ref(inode->snapshot) : NULL;
	return inode;
}

static void adopt_inode(struct state_io *io, void *unused)
{
	struct inode *inode = state_allocate(sizeof(*inode));
	struct node node;

	(void)unused;
	inode->id = io->id;
	transfer_inode(io, inode);
	if ((node.dir = tree_find_id(node_split_inode(inode->node, &node.index)))) {
		inode->type = node_type(node);
		add(inode);
	} else {
		record_skip(io, RECORD_INODE);
		snapshot_unref(inode->snapshot);
		free(inode);
	}
	dir_unref(node.dir);
}

/* Its id is a thread whose open the kernel is repeating, which it does only once. */
static void transfer_retry(struct state_io *io, void *unused)
{
	(void)unused;
	if (io->loading)
		retrying[io->id % BUCKETS] = (pid_t)io->id;
}

void inodes_adopt(void)
{
	snapshots_adopt();
	state_load_all(RECORD_INODE, adopt_inode, NULL);
	state_load_all(RECORD_RETRY, transfer_retry, NULL);
	snapshots_end_adoption();
}

void inodes_record(void)
{
	GUARD(&lock);
	state_drop_all(RECORD_RETRY);
	for (size_t i = 0; i < BUCKETS; i++) {
		if (retrying[i] && state_mode() == STATE_FINAL)
			state_save(RECORD_RETRY, (uint64_t)retrying[i], transfer_retry, NULL);
		for (struct inode *inode = LIST_FIRST(&inodes[i]), *next; inode; inode = next) {
			next = LIST_NEXT(inode, link);
			if (inode->snapshot)
				snapshot_record(inode->snapshot);
			record(inode);
		}
	}
}

/* The kernel knows no file of a directory that it does not know. */
static void forget_all(struct timer *timer)
{
	(void)timer;
	for (struct dir *dir = NULL; (dir = tree_next(dir));) {
		struct node node = { dir, 0 };

		if (fuse_lowlevel_notify_inval_inode(session, node_inode(node), -1, 0) == 0)
			while (++node.index < node_count(dir->kind))
				inodes_forget_attributes(node_inode(node));
	}
}

static struct timer forget_timer = { .run = forget_all };

/* With thousands of banks, it would hold up the first answer. */
void inodes_forget_all_attributes(void)
{
	timer_arm(&forget_timer, 0);
}

void inodes_use(struct fuse_session *new_session)
{
	timer_cancel(&forget_timer);
	session = new_session;
	for (size_t i = 0; !session && i < BUCKETS; i++) {
		for (struct inode *inode = LIST_FIRST(&inodes[i]), *next; inode; inode = next) {
			next = LIST_NEXT(inode, link);
			free(inode);
		}
		LIST_INIT(&inodes[i]);
		LIST_INIT(&inodes_by_id[i]);
	}
}
