#pragma once

#include "pmc/base/caller.h"

/* Both take a name or a number. */
int user_parse(const char *word, uid_t *uid, struct error *err);
int group_parse(const char *word, gid_t *gid, struct error *err);
