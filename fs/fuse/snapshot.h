#pragma once

/*
 * A snapshot is one render of an image, shared by all readers who would get the same bytes. Each
 * file's latest is cached until the bank changes, or its user's quota is needed for another.
 */

#include "fs/tree/node.h"
#include "pmc/base/state.h"

struct snapshot;

/* Returns a reference to a snapshot with every sample taken before the call, or NULL. */
struct snapshot *snapshot_open(struct node node, const struct view *view, struct error *err);
struct snapshot *snapshot_ref(struct snapshot *snapshot);
/* Accepts NULL. */
void snapshot_unref(struct snapshot *snapshot);

const struct image *snapshot_image(const struct snapshot *snapshot);
bool snapshots_have_same_readers(const struct snapshot *a, const struct snapshot *b);
/* The size of this user's cached snapshot, if it is up to date. Renders nothing. */
bool snapshot_current_size(struct node node, const struct view *view, uint64_t *size);

/*
 * Empties a bank's cache after it has changed or gone. Open snapshots last until they are closed.
 */
void snapshots_expire(struct dir *dir);

/* Saves an open snapshot, once for each final state. Call it again after that state has ended. */
void snapshot_record(struct snapshot *snapshot);
/* For a pointer that may be NULL. Load between the next two calls. */
void snapshot_transfer_reference(struct state_io *io, struct snapshot **snapshot);
void snapshots_adopt(void);
void snapshots_end_adoption(void);
