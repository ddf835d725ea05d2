#pragma once

/* Hands the tree, with its banks, to the next daemon. See pmc/base/state.h. */

#include "fs/tree/dir.h"

/* In place of tree_create. It affects neither the kernel's events nor the state, and runs no timer.
 */
int tree_adopt(const struct file_index *files, const struct tree_hooks *hooks, struct error *err);
/* Stops the monitor, the timers and the recorders. Requests must have stopped already. */
void tree_pause(void);
void tree_record_all(void);
/*
 * Follows tree_adopt, once the earlier daemon is gone, and after state_close_unclaimed and
 * state_set_mode. It also undoes tree_pause. It rewrites every record, and starts the monitor.
 */
void tree_resume(void);
