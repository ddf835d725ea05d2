#pragma once

/*
 * A snapshot is one render of an image, shared by all readers who would get the same bytes. The
 * latest of each file is kept until the bank changes, or its user's quota is needed for another.
 */

#include "fs/tree/node.h"

struct snapshot;

/* Returns a reference to one that has every sample taken before the call, or NULL. */
struct snapshot *snapshot_open(struct node node, const struct view *view, struct error *err);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
/* Accepts NULL. */
void snapshot_unref(struct snapshot *snapshot);

const struct image *snapshot_image(const struct snapshot *snapshot);
bool snapshots_have_same_readers(const struct snapshot *a, const struct snapshot *b);
/* The size of this user's cached snapshot, if it is up to date. Renders nothing. */
bool snapshot_current_size(struct node node, const struct view *view, uint64_t *size);

/* The bank has changed or gone, so its snapshots last only while they are open. */
void snapshots_expire(struct dir *dir);
