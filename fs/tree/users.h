#pragma once

/* Resolves a number, or a name in the caller's own /etc/passwd or /etc/group. */

#include "pmc/base/caller.h"

int user_resolve(const char *word, const struct caller *caller, uid_t *uid, struct error *err);
int group_resolve(const char *word, const struct caller *caller, gid_t *gid, struct error *err);
