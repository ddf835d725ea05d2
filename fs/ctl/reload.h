#pragma once

#include "pmc/base/error.h"

/* The `reload` command. */
int config_reload(struct error *err);
/* Reloads again if the earlier daemon died in the middle of that. Call it after tree_resume. */
void config_finish_reload(void);
