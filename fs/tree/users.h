#pragma once

#include "pmc/base/caller.h"

/* Both take a name or a number. */
int user_parse(const char *word, uid_t *uid, struct error *err);
int group_parse(const char *word, gid_t *gid, struct error *err);
/* The same for a writer, who may have an /etc/passwd and /etc/group of their own. */
int user_resolve(const char *word, const struct caller *caller, uid_t *uid, struct error *err);
int group_resolve(const char *word, const struct caller *caller, gid_t *gid, struct error *err);
