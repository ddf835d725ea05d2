#pragma once

/* Makes the directories and their banks. */

#include "fs/tree/dir.h"

/* Makes the root, bank/ and the fixed banks. */
int tree_create(const struct file_index *files, const struct tree_hooks *hooks, struct error *err);
/* For tree_adopt: the part of that which makes no directory. */
void tree_prepare(const struct file_index *files, const struct tree_hooks *hooks);
/* A directory for a record to be loaded into. Fails with ENODEV if the state lacks its GPU. */
struct dir *dir_create_again(const struct dir *model, struct error *err);
/* Makes banks for the GPUs that have appeared. `device` is as for gpus_rescan. */
int tree_rescan(const char *device, struct error *err);
/* The only entries that the root ever gains are these. */
unsigned tree_count_gpus(void);
void tree_destroy(void);
/* One reference to a bank for bank/, not yet in the tree, or NULL. A NULL name makes a clone. */
struct dir *dir_create_bank(const char *name, const struct caller *creator, struct error *err);
/* The same, for a directory of any kind as `model` was when it was made. Nobody is charged. */
struct dir *dir_create_like(const struct dir *model, struct error *err);
/* The same, for a GPU's bank whose source is unknown_card. */
struct dir *dir_create_unknown_gpu(const char *path, struct error *err);
