#pragma once

/* FUSE requests on open files. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct handle {
	atomic_uint references; /* work goes on after its caller is killed and the file is closed */
	struct node node;
	struct inode *inode; /* valid until FUSE_RELEASE */
	bool writes;
	struct view view; /* its home holds a reference; for bank/clone, that is the new bank */
	struct charge charge;
	struct stream *stream;
	struct snapshot *snapshot;
	LIST_ENTRY(handle) link;

	atomic_bool was_spliced;
	atomic_bool has_tail; /* so that a close need not wait for a slow write */

	pthread_mutex_t lock; /* for what follows */
	struct text contents;
	uint64_t contents_offset;
	bool has_contents, has_written;
	unsigned futile_reads; /* in a row, for the rest of the nominal size */
	bool restoring;	       /* it has been written SAVED_HEADING */
	struct text tail;      /* an unfinished line */
	struct caller tail_writer;
	uint64_t tail_owner;
	int cut_line_error; /* of a failed write that ended in the middle of a line */
};

/* Set at FUSE_INIT; see inode.c. */
extern bool splice_uses_page_cache;

struct handle *handle_of(const struct fuse_file_info *info);
/* Take the reference before anything can answer the request. */
struct handle *handle_ref(struct handle *handle);
void handle_unref(struct handle *handle);
/* Charges its opener for the open file and for `contents`, which it frees if it fails. */
int handle_charge(struct handle *handle, struct error *err);

void handle_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void handle_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
		 struct fuse_file_info *info);
void handle_poll(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info,
		 struct fuse_pollhandle *waiter);
void handle_release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info);
/* For the end, when no more requests will come. */
void handles_close_all(void);
