#pragma once

/* What each caller other than root and the host owner may hold at once. */

#include "pmc/base/caller.h"

#include <stdint.h>

enum resource {
	RESOURCE_BANKS,
	RESOURCE_OPEN_FILES,
	RESOURCE_SNAPSHOT_BYTES,
	RESOURCE_PROFILE_BYTES,
	RESOURCE_DESCRIPTORS,
	RESOURCE_BUFFER_BYTES,
	RESOURCE_HARDWARE_COUNTERS,
	RESOURCE_COUNT,
};

struct quota {
	const char *name;
	uint64_t limit;
	const char *remedy;
};

extern const struct quota quotas[RESOURCE_COUNT];

/* All zeroes is no charge. uid 0 never pays. */
struct charge {
	uid_t uid;
	uint64_t amounts[RESOURCE_COUNT];
};

static inline uid_t payer(const struct caller *caller)
{
	return caller->privileged ? 0 : caller->uid;
}

/* Both leave the accounts as they were when they fail. */
int quota_take(const struct charge *charge, struct error *err);
int quota_exchange(const struct charge *old, const struct charge *new, size_t count,
		   struct error *err);
/* An exchange that may pass each limit by a 32nd, so that a user can still learn what is wrong. */
int quota_overdraw(const struct charge *old, const struct charge *new, struct error *err);
void quota_return(const struct charge *charge);
/* Undoes an exchange, whatever has been taken since. */
void quota_restore(const struct charge *old, const struct charge *new, size_t count);
uint64_t quota_left(uid_t uid, enum resource resource);
int quota_refuse(enum resource resource, struct error *err);
