#pragma once

#include "pmc/base/error.h"

/* The `reload` command. */
int config_reload(struct error *err);
/*
 * Reloads again if the earlier daemon died in the middle of that. It does so on a timer, since a
 * hung card can hold it up. Call it after tree_resume.
 */
void config_resume_reload(void);
/* Cancels that, or waits for it. */
void config_finish_reload(void);
