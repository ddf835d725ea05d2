#include "pmc/base/quota.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

const struct quota quotas[RESOURCE_COUNT] = {
	[RESOURCE_BANKS] = { "banks", 32, "remove one of yours" },
	[RESOURCE_OPEN_FILES] = { "open_files", 512, "close some" },
	[RESOURCE_SNAPSHOT_BYTES] = { "snapshot_bytes", 32 << 20, "close some files" },
	[RESOURCE_PROFILE_BYTES] = { "profile_bytes", 64 << 20,
				     "close other profiles, or take fewer samples" },
	[RESOURCE_DESCRIPTORS] = { "descriptors", 2048, "use fewer slots, or target a cgroup" },
	[RESOURCE_BUFFER_BYTES] = { "buffer_bytes", 64 << 20,
				    "lower buffer, or clear a bank that samples" },
	[RESOURCE_HARDWARE_COUNTERS] = { "hardware_counters", 4, "use share, or clear a slot" },
};

/* An account outlives its charges, so that giving back never needs memory. */
struct account {
	struct charge total;
	SLIST_ENTRY(account) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SLIST_HEAD(, account) accounts;

static struct account *find_account(uid_t uid)
{
	struct account *account = SLIST_FIRST(&accounts);

	while (account && account->total.uid != uid)
		account = SLIST_NEXT(account, link);
	return account;
}

static int open_account(uid_t uid, struct error *err)
{
	if (uid == 0 || find_account(uid))
		return 0;
	struct account *account = calloc(1, sizeof(*account));
	if (!account)
		return fail_memory(err);
	account->total.uid = uid;
	SLIST_INSERT_HEAD(&accounts, account, link);
	return 0;
}

static void move(const struct charge *from, const struct charge *to, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct account *old = find_account(from[i].uid);
		struct account *new = find_account(to[i].uid);

		for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
			if (old)
				old->total.amounts[resource] -= from[i].amounts[resource];
			if (new)
				new->total.amounts[resource] += to[i].amounts[resource];
		}
	}
}

uint64_t quota_left(uid_t uid, enum resource resource)
{
	pthread_mutex_lock(&lock);
	const struct account *account = find_account(uid);
	const uint64_t used = account ? account->total.amounts[resource] : 0;
	pthread_mutex_unlock(&lock);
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
	const struct account *account = find_account(new->uid);

	for (enum resource resource = 0; account && resource < RESOURCE_COUNT; resource++) {
		const uint64_t before = old->uid == new->uid ? old->amounts[resource] : 0;
		const uint64_t limit = quotas[resource].limit;

		if (new->amounts[resource] > before &&
		    account->total.amounts[resource] > limit + (overdraws ? limit / 32 : 0))
			return quota_refuse(resource, err);
	}
	return 0;
}

static int exchange(const struct charge *old, const struct charge *new, size_t count,
		    bool overdraws, struct error *err)
{
	int result = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; result == 0 && i < count; i++)
		result = open_account(new[i].uid, err);
	if (result == 0) {
		move(old, new, count);
		for (size_t i = 0; result == 0 && i < count; i++)
			result = check_growth(&old[i], &new[i], overdraws, err);
		if (result < 0)
			move(new, old, count);
	}
	pthread_mutex_unlock(&lock);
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
	pthread_mutex_lock(&lock);
	move(new, old, count);
	pthread_mutex_unlock(&lock);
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
