#include "pmc/base/quota.h"

#include "pmc/base/pairmap.h"
#include "pmc/base/thread.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

struct quota quotas[RESOURCE_COUNT] = {
	[RESOURCE_BANKS] = { "banks", 32, "remove one of yours" },
	[RESOURCE_OPEN_FILES] = { "open_files", 512, "close some" },
	[RESOURCE_SNAPSHOT_BYTES] = { "snapshot_bytes", 32 << 20, "close some files" },
	[RESOURCE_PROFILE_BYTES] = { "profile_bytes", 64 << 20,
				     "close other profiles, or take fewer samples" },
	[RESOURCE_BASELINE_BYTES] = { "baseline_bytes", 32 << 20,
				      "use nobaseline, or take fewer samples" },
	[RESOURCE_DESCRIPTORS] = { "descriptors", 2048, "use fewer slots, or target a cgroup" },
	[RESOURCE_BUFFER_BYTES] = { "buffer_bytes", 64 << 20,
				    "lower buffer, or clear a bank that samples" },
	[RESOURCE_HARDWARE_COUNTERS] = { "hardware_counters", 4, "use share, or clear a slot" },
	[RESOURCE_PROGRAM_BYTES] = { "program_bytes", 64 << 20, "reset a bank that samples" },
	[RESOURCE_HISTORY_BYTES] = { "history_bytes", 64 << 20, "use nohistory" },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Each uid's totals. Entries are never removed, so returning a charge never allocates. */
static struct pairmap accounts = { .value_size = sizeof(uint64_t[RESOURCE_COUNT]) };

/* Counting a process takes one for each thread, and some servers have thousands. */
void quota_scale_descriptors(void)
{
	uint64_t *quota = &quotas[RESOURCE_DESCRIPTORS].limit;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		*quota = MAX(*quota, MIN(limit.rlim_max / 2, 8192));
}

static uint64_t *find_totals(uid_t uid)
{
	return pairmap_find(&accounts, uid, 0);
}

static void move(const struct charge *from, const struct charge *to, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t *old = find_totals(from[i].uid);
		uint64_t *new = find_totals(to[i].uid);

		for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
			if (old)
				old[resource] -= from[i].amounts[resource];
			if (new)
				new[resource] += to[i].amounts[resource];
		}
	}
}

uint64_t quota_left(uid_t uid, enum resource resource)
{
	GUARD(&lock);
	const uint64_t *totals = find_totals(uid);
	const uint64_t used = totals ? totals[resource] : 0;
	return used < quotas[resource].limit ? quotas[resource].limit - used : 0;
}

int quota_refuse(enum resource resource, struct error *err)
{
	const struct quota *quota = &quotas[resource];

	return fail(err, EDQUOT, "that would pass your quota of %ju %s; %s",
		    (uintmax_t)quota->limit, quota->name, quota->remedy);
}

static int check_growth(const struct charge *old, const struct charge *new, bool overdraws,
			struct error *err)
{
	const uint64_t *totals = find_totals(new->uid);

	for (enum resource resource = 0; totals && resource < RESOURCE_COUNT; resource++) {
		const uint64_t before = old->uid == new->uid ? old->amounts[resource] : 0;
		const uint64_t limit = quotas[resource].limit;

		if (new->amounts[resource] > before &&
		    totals[resource] > limit + (overdraws ? limit / 32 : 0))
			return quota_refuse(resource, err);
	}
	return 0;
}

static int exchange(const struct charge *old, const struct charge *new, size_t count,
		    bool overdraws, struct error *err)
{
	int result = 0;

	if (memcmp(old, new, count * sizeof(*old)) == 0)
		return 0;
	GUARD(&lock);
	for (size_t i = 0; result == 0 && i < count; i++)
		if (new[i].uid && !pairmap_add(&accounts, new[i].uid, 0))
			result = fail_memory(err);
	if (result == 0) {
		move(old, new, count);
		for (size_t i = 0; result == 0 && i < count; i++)
			result = check_growth(&old[i], &new[i], overdraws, err);
		if (result < 0)
			move(new, old, count);
	}
	return result;
}

int quota_exchange(const struct charge *old, const struct charge *new, size_t count,
		   struct error *err)
{
	return exchange(old, new, count, false, err);
}

int quota_overdraw(const struct charge *old, const struct charge *new, struct error *err)
{
	return exchange(old, new, 1, true, err);
}

void quota_restore(const struct charge *old, const struct charge *new, size_t count)
{
	GUARD(&lock);
	move(new, old, count);
}

int quota_take(const struct charge *charge, struct error *err)
{
	return charge->uid ? quota_exchange(&(struct charge){ 0 }, charge, 1, err) : 0;
}

void quota_return(const struct charge *charge)
{
	if (charge->uid)
		quota_restore(&(struct charge){ 0 }, charge, 1);
}

void charge_transfer(struct state_io *io, struct charge *charge)
{
	STATE(io, charge->uid);
	state_sparse(io, charge->amounts, sizeof(charge->amounts));
	if (!io->loading || !charge->uid)
		return;
	GUARD(&lock);
	state_allocated(pairmap_add(&accounts, charge->uid, 0));
	move(&(struct charge){ 0 }, charge, 1);
}
