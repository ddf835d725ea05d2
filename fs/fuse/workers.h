#pragma once

#include "pmc/base/error.h"

#include <fuse_lowlevel.h>

/* Holds back the signals that end the daemon, for workers_serve. Call before mounting. */
void workers_catch_signals(void);
/* Serves requests until the tree is unmounted or one of those signals comes. */
int workers_serve(struct fuse_session *session, struct error *err);
