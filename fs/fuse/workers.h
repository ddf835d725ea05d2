#pragma once

/* The threads that serve FUSE requests. */

#include "pmc/base/error.h"

#include <fuse_lowlevel.h>

/* Blocks SIGTERM, SIGINT and SIGHUP, for workers_serve to take. Call before mounting. */
void workers_catch_signals(void);
/* Serves requests until the tree is unmounted or one of those signals comes. */
int workers_serve(struct fuse_session *session, struct error *err);
