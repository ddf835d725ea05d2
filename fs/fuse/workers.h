#pragma once

/* The threads that serve FUSE requests. */

#include "pmc/base/error.h"

/* Blocks SIGTERM, SIGINT and SIGHUP, for workers_serve to take. Call before mounting. */
void workers_catch_signals(void);
/*
 * Serves requests until the tree is unmounted or one of those signals comes. After
 * workers_ask_pause it returns 1 with the workers still running, and can be called again.
 */
int workers_serve(struct error *err);
void workers_ask_pause(void);
/* Stops taking requests, and waits for those in progress, or fails after a few seconds. */
int workers_pause(struct error *err);
/* Whether a pause or the end waits for the requests in progress, or those hold every worker. */
bool workers_are_awaited(void);
