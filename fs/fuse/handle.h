#pragma once

/* An open file or directory, from FUSE_OPEN to FUSE_RELEASE. */

#include "fs/tree/node.h"

#include <fuse_lowlevel.h>

struct handle {
	uint64_t id; /* the kernel's file handle */
	struct node node;
	struct inode *inode; /* or NULL; valid until FUSE_RELEASE */
	struct view view;    /* holds a reference to `dir`, which for bank/clone is the new bank */
	struct charge charge;
	struct stream *stream;
	struct snapshot *snapshot;
	LIST_ENTRY(handle) link;
	LIST_HEAD(, file_lock) locks; /* under the directory's lock */
	uint64_t open_unique;	      /* of its FUSE_OPEN */
	atomic_uint references;	      /* a handler may run on after its caller was killed */
	bool writes;
	bool is_open; /* from the reply to FUSE_OPEN until FUSE_RELEASE; under the list's lock */
	atomic_bool was_spliced; /* the page cache has asked for its data */
	atomic_bool has_tail;	 /* lets FUSE_FLUSH skip `lock`, which a slow write holds */

	pthread_mutex_t lock; /* for what follows */
	struct text contents;
	uint64_t contents_offset;
	bool has_contents, has_written;
	bool has_lost_contents; /* in a crash, so only a read from the start can go on */
	unsigned empty_reads;	/* in a row, each for the rest of NOMINAL_SIZE */
	bool restoring;		/* SAVED_HEADING has been written to it */
	struct text tail;	/* an unfinished line */
	struct caller tail_writer;
	uint64_t tail_owner; /* that writer's lock_owner */
	int cut_line_error;  /* of a failed write that ended in the middle of a line */
	uint64_t unique;     /* of the last request that began or ended an unfinished line */
};

/* NULL for a file of a removed bank, which is not handed over to a new daemon. */
struct handle *handle_find(uint64_t id);
/* The same, but it also replies with ENODEV. */
struct handle *request_handle(fuse_req_t request, const struct fuse_file_info *info);

/* Call before anything can reply to the request, since FUSE_RELEASE may follow at once. */
static inline struct handle *handle_ref(struct handle *handle)
{
	handle->references++;
	return handle;
}

void handle_unref(struct handle *handle);
/* Charges the opener for the open file and for `contents`, which it frees if it fails. */
int handle_charge(struct handle *handle, struct error *err);

void handle_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
void handle_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info);
/* For shutdown, when no more requests will come. */
void handles_close_all(void);

/* Saves it after a change. It is locked, or unused. */
void handle_record(struct handle *handle);

/* No request is being served during the rest, which include each file's stream and locks. */
void handles_record(void);
void handles_park(void);
void handles_adopt(void);
/* Also removes the clone banks whose files went with a crash. */
void handles_resume(void);
