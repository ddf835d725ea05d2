#pragma once

/* Limits on the resources that each user holds at once. Root and the host owner have none. */

#include "pmc/base/caller.h"

/* The order is part of the format of the state. */
enum resource {
	RESOURCE_BANKS,
	RESOURCE_OPEN_FILES,
	RESOURCE_SNAPSHOT_BYTES,
	RESOURCE_PROFILE_BYTES,
	RESOURCE_BASELINE_BYTES,
	RESOURCE_DESCRIPTORS,
	RESOURCE_BUFFER_BYTES,
	RESOURCE_HARDWARE_COUNTERS,
	RESOURCE_PROGRAM_BYTES,
	RESOURCE_HISTORY_BYTES,
	RESOURCE_COUNT,
};

struct quota {
	const char *name;
	uint64_t limit;
	const char *remedy;
};

/* The limits may be set only before any thread starts. */
extern struct quota quotas[RESOURCE_COUNT];
/* Raises the default for descriptors, as far as the daemon's RLIMIT_NOFILE can afford. */
void quota_scale_descriptors(void);

/* Resources held by one user. uid 0 is never charged. */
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
/* May exceed each limit by 1/32, so that a user at a limit can still read the reason. */
int quota_overdraw(const struct charge *old, const struct charge *new, struct error *err);
void quota_return(const struct charge *charge);
/* Undoes an exchange without checking the limits. */
void quota_restore(const struct charge *old, const struct charge *new, size_t count);
uint64_t quota_left(uid_t uid, enum resource resource);
int quota_refuse(enum resource resource, struct error *err);
/* Loading takes the charge, even past the limits. */
void charge_transfer(struct state_io *io, struct charge *charge);
