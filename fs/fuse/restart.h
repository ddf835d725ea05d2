#pragma once

/* The writes of `restart`. Each waits for the new daemon's reply, or for this one's refusal. */

#include "pmc/base/state.h"

#include <fuse_lowlevel.h>

/* A write calls these three in turn, and the second through the verb. */
void restart_allow(void);
int restart_ask(struct error *err);
/* If the write has asked, pauses the workers and takes over the request, which may be NULL. */
bool restart_take_write(fuse_req_t request, size_t size);

void restart_transfer(struct state_io *io);
/* Answers the writes. NULL is success, for a daemon that has adopted them. */
void restart_finish(const struct error *failure);
