/*
 * The records lie in blocks that tile the memfd, each a power of two in size. A save fills a free
 * block, sets its sequence number, and then clears that of the block that it replaces. If both
 * survive a crash, the higher counts.
 */

#include "pmc/base/state.h"

#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"

#include <fcntl.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "pmcfs state\n"

enum {
	SMALLEST_ORDER = 7,
	ORDERS = 48,
	PUNCHED_ORDER = 16,	   /* free blocks from this size give their pages back */
	PUNCHED_PERIOD_ORDER = 13, /* these are many, and are not rewritten */
	FIRST_SIZE = 1 << 16,
	USUAL_RECORD = 1000, /* within glibc's tcache */
};

struct state_header {
	char magic[16];
	_Atomic uint64_t end; /* of the last block */
};

struct state_block {
	_Atomic uint64_t sequence; /* 0 while it is free */
	uint64_t id, length;
	uint16_t kind, version;
	uint8_t order, is_final;
	uint64_t next_free; /* of this order */
	unsigned char bytes[];
};

struct state_key {
	enum record_kind kind;
	uint64_t id, offset;
	bool is_used;
};

struct state_ids {
	enum record_kind kind;
	bool only_unused;
	uint64_t *list;
	size_t count;
	bool failed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum state_mode mode;
static int memfd = -1;
static struct state_header *header;
static size_t mapped;
static void *keys; /* for tsearch */
static uint64_t free_blocks[ORDERS], sequence;
static bool has_dropped;
static void (*reporter)(const struct error *err);

static struct state_block *block_at(uint64_t offset)
{
	return (void *)((char *)header + offset);
}

static int compare_keys(const void *left, const void *right)
{
	const struct state_key *a = left, *b = right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(a->id, b->id);
}

static struct state_key *find_key(enum record_kind kind, uint64_t id)
{
	struct state_key *const *found =
		tfind(&(struct state_key){ .kind = kind, .id = id }, &keys, compare_keys);

	return found ? *found : NULL;
}

static struct state_key *add_key(enum record_kind kind, uint64_t id)
{
	struct state_key *key = find_key(kind, id);

	if (key || !(key = malloc(sizeof(*key))))
		return key;
	*key = (struct state_key){ .kind = kind, .id = id };
	if (tsearch(key, &keys, compare_keys))
		return key;
	free(key);
	return NULL;
}

static void free_block(uint64_t offset)
{
	struct state_block *block = block_at(offset);

	atomic_store_explicit(&block->sequence, 0, memory_order_release);
	block->next_free = free_blocks[block->order];
	free_blocks[block->order] = offset;
	if (block->order >= (block->kind == RECORD_PERIOD ? PUNCHED_PERIOD_ORDER : PUNCHED_ORDER))
		fallocate(memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)(offset + sizeof(*block)),
			  (off_t)((UINT64_C(1) << block->order) - sizeof(*block)));
}

static bool map_at_least(size_t size)
{
	if (size <= mapped)
		return true;
	size = MAX(size, mapped + mapped / 4);
	if (ftruncate(memfd, (off_t)size) < 0)
		return false;
	void *moved = header ? mremap(header, mapped, size, MREMAP_MAYMOVE)
			     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (moved == MAP_FAILED)
		return false;
	header = moved;
	mapped = size;
	return true;
}

/* Returns its offset, or 0. */
static uint64_t take_block(size_t length)
{
	uint8_t order = SMALLEST_ORDER;

	while (UINT64_C(1) << order < sizeof(struct state_block) + length)
		order++;
	uint64_t offset = free_blocks[order];
	if (offset) {
		free_blocks[order] = block_at(offset)->next_free;
		return offset;
	}
	offset = header->end;
	if (!map_at_least(offset + (UINT64_C(1) << order)))
		return 0;
	block_at(offset)->order = order;
	header->end = offset + (UINT64_C(1) << order);
	return offset;
}

static void drop_record(enum record_kind kind, uint64_t id)
{
	struct state_key *key = find_key(kind, id);

	if (!key)
		return;
	if (key->offset)
		free_block(key->offset);
	tdelete(key, &keys, compare_keys);
	free(key);
}

static bool put_record(enum record_kind kind, const struct state_io *io)
{
	struct state_key *key = io->out.failed ? NULL : add_key(kind, io->id);
	const uint64_t offset = key ? take_block(io->out.length) : 0;

	if (!offset)
		return false;
	struct state_block *block = block_at(offset);
	block->kind = (uint16_t)kind;
	block->id = io->id;
	block->version = STATE_VERSION;
	block->is_final = io->is_final;
	block->length = io->out.length;
	memcpy(block->bytes, io->out.data, io->out.length);
	atomic_store_explicit(&block->sequence, ++sequence, memory_order_release);
	if (key->offset)
		free_block(key->offset);
	key->offset = offset;
	key->is_used = true;
	return true;
}

void state_save(enum record_kind kind, uint64_t id, state_coder *code, void *object)
{
	if (mode == STATE_UNUSED)
		return;
	struct state_io io = { .is_final = mode == STATE_FINAL,
			       .version = STATE_VERSION,
			       .id = id };
	text_reserve(&io.out, USUAL_RECORD);
	code(&io, object);
	pthread_mutex_lock(&lock);
	/* The old record must not stay, since its descriptors may come to mean other files. */
	if (header && !put_record(kind, &io)) {
		drop_record(kind, id);
		if (!has_dropped)
			log_error("out of memory: some state will not outlive this daemon");
		has_dropped = true;
	}
	pthread_mutex_unlock(&lock);
	text_free(&io.out);
	free(io.objects);
}

void state_drop(enum record_kind kind, uint64_t id)
{
	if (mode == STATE_UNUSED)
		return;
	GUARD(&lock);
	drop_record(kind, id);
}

static void collect_id(const void *node, VISIT visit, void *context)
{
	const struct state_key *key = *(const struct state_key *const *)node;
	struct state_ids *ids = context;

	if ((visit != postorder && visit != leaf) || key->kind != ids->kind ||
	    (ids->only_unused && key->is_used))
		return;
	if (ARRAY_GROW(ids->list, ids->count))
		ids->list[ids->count++] = key->id;
	else
		ids->failed = true;
}

static struct state_ids list_ids(enum record_kind kind, bool only_unused)
{
	struct state_ids ids = { .kind = kind, .only_unused = only_unused };

	GUARD(&lock);
	twalk_r(keys, collect_id, &ids);
	return ids;
}

static void drop_ids(struct state_ids ids)
{
	for (size_t i = 0; i < ids.count; i++)
		state_drop(ids.kind, ids.list[i]);
	free(ids.list);
}

void state_drop_all(enum record_kind kind)
{
	drop_ids(list_ids(kind, false));
}

void state_drop_unused(enum record_kind kind)
{
	drop_ids(list_ids(kind, true));
}

bool state_load(enum record_kind kind, uint64_t id, state_coder *code, void *object)
{
	struct state_key *key = find_key(kind, id);
	struct error err;

	if (!key)
		return false;
	key->is_used = true;
	const struct state_block *block = block_at(key->offset);
	struct state_io io = { true, block->is_final,	   block->version,
			       id,   .next = block->bytes, .end = block->bytes + block->length };
	code(&io, object);
	free(io.objects);
	if (io.next != io.end && fail(&err, EBADMSG, "a record of kind %d is too long", kind))
		state_refuse(&err);
	return true;
}

bool state_has(enum record_kind kind, uint64_t id)
{
	GUARD(&lock);
	return find_key(kind, id);
}

bool state_read_tail(enum record_kind kind, uint64_t id, void *bytes, size_t size)
{
	GUARD(&lock);
	const struct state_key *key = find_key(kind, id);
	if (key)
		memcpy(bytes, block_at(key->offset)->bytes + block_at(key->offset)->length - size,
		       size);
	return key;
}

void state_load_all(enum record_kind kind, state_coder *code, void *context)
{
	const struct state_ids ids = list_ids(kind, false);

	state_require_memory(!ids.failed);
	for (size_t i = 0; i < ids.count; i++)
		state_load(kind, ids.list[i], code, context);
	free(ids.list);
}

int state_create(struct error *err)
{
	if ((memfd = memfd_create("pmcfs-state", MFD_CLOEXEC)) < 0 || fchmod(memfd, 0600) < 0 ||
	    !map_at_least(FIRST_SIZE)) {
		error_set_errno(err, "cannot make room for the daemon's state");
		state_destroy();
		return -1;
	}
	memcpy(header->magic, MAGIC, sizeof(MAGIC));
	header->end = 1 << SMALLEST_ORDER;
	return 0;
}

/* Writes nothing, since the earlier daemon may go on. */
static int index_blocks(struct error *err)
{
	const struct state_block *block;

	for (uint64_t offset = 1 << SMALLEST_ORDER; offset < header->end;
	     offset += UINT64_C(1) << block->order) {
		block = block_at(offset);
		if (block->order < SMALLEST_ORDER || block->order >= ORDERS ||
		    offset + (UINT64_C(1) << block->order) > header->end ||
		    (block->sequence &&
		     block->length > (UINT64_C(1) << block->order) - sizeof(*block)))
			return fail(err, EBADMSG, "the state is damaged");
		if (!block->sequence)
			continue;
		if (block->version > STATE_VERSION)
			return fail(err, EPROTO,
				    "the state has version %u, and this pmcfs reads up to %u",
				    block->version, STATE_VERSION);
		struct state_key *key = add_key(block->kind, block->id);
		if (!key)
			return fail_memory(err);
		if (!key->offset || block_at(key->offset)->sequence < block->sequence)
			key->offset = offset;
		sequence = MAX(sequence, block->sequence);
	}
	return 0;
}

static void gather_free_blocks(void)
{
	const struct state_block *block;

	memset(free_blocks, 0, sizeof(free_blocks));
	for (uint64_t offset = 1 << SMALLEST_ORDER; offset < header->end;
	     offset += UINT64_C(1) << block->order) {
		block = block_at(offset);
		const struct state_key *key = find_key(block->kind, block->id);
		if (!key || key->offset != offset)
			free_block(offset);
	}
}

int state_inherit(int fd, struct error *err)
{
	struct stat file;

	if (state_list_inherited(err) < 0)
		return -1;
	memfd = fd;
	if (fstat(fd, &file) < 0 ||
	    (file.st_size >= FIRST_SIZE && !map_at_least((size_t)file.st_size)))
		return fail_errno(err, "cannot read the state");
	if (!header || memcmp(header->magic, MAGIC, sizeof(MAGIC)) != 0 || header->end > mapped)
		return fail(err, EBADMSG, "descriptor %d is not a pmcfs state", fd);
	state_claim(fd);
	return index_blocks(err);
}

int state_descriptor(void)
{
	return memfd;
}

void state_set_mode(enum state_mode wanted)
{
	GUARD(&lock);
	if (mode == STATE_UNUSED && wanted != STATE_UNUSED)
		gather_free_blocks();
	mode = wanted;
	has_dropped = false;
}

enum state_mode state_mode(void)
{
	return mode;
}

int state_check(struct error *err)
{
	GUARD(&lock);
	return has_dropped ? fail_memory(err) : 0;
}

void state_destroy(void)
{
	GUARD(&lock);
	mode = STATE_UNUSED;
	tdestroy(keys, free);
	if (header)
		munmap(header, mapped);
	if (memfd >= 0)
		close(memfd);
	keys = header = NULL;
	mapped = 0;
	memfd = -1;
}

void state_report_to(void (*report)(const struct error *err))
{
	reporter = report;
}

void state_refuse(const struct error *err)
{
	if (reporter)
		reporter(err);
	else
		log_error("cannot take over: %s", err->text);
	_exit(EXIT_FAILURE);
}
