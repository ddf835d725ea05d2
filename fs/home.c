#include "fs/home.h"

#include "fs/files/files.h"
#include "fs/settings.h"
#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/thread.h"
#include "pmc/perf/counter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLONE_PREFIX "clone."

struct home *home_ref(struct home *home)
{
	home->references++;
	return home;
}

void home_unref(struct home *home)
{
	if (!home || --home->references > 0)
		return;
	thread_expect_delay();
	timer_cancel(&home->follow_timer);
	timer_cancel(&home->alarm_timer);
	if (home->bank)
		bank_destroy(home->bank);
	quota_return(&home->charge);
	pthread_mutex_destroy(&home->lock);
	free(home);
}

int home_check_present(const struct home *home, struct error *err)
{
	return home->gone ? fail(err, ENODEV, "%s has been removed", home->path) : 0;
}

bool home_is_in_nursery(const struct home *home)
{
	return home->kind == HOME_NAMED || home->kind == HOME_CLONE;
}

bool home_is_parent(const struct home *parent, const struct home *child)
{
	return child != parent &&
	       parent->kind == (home_is_in_nursery(child) ? HOME_NURSERY : HOME_ROOT);
}

const char *home_name(const struct home *home)
{
	return home->path + (home_is_in_nursery(home) ? strlen(NURSERY "/") : 0);
}

static void follow_target(struct timer *timer)
{
	struct home *home = CONTAINER_OF(timer, struct home, follow_timer);

	bank_follow_target(home->bank, home->id);
}

struct home *home_create(enum home_kind kind, const char *path, uid_t uid, gid_t gid,
			 struct error *err)
{
	struct home *home = allocate(sizeof(*home) + node_count(kind) * sizeof(struct access), err);

	if (!home)
		return NULL;
	home->references = 1;
	home->kind = kind;
	home->founder_uid = uid;
	home->founder_gid = gid;
	home->founded = time(NULL);
	home->follow_timer.run = follow_target;
	home->alarm_timer.run = wait_poll_alarms;
	snprintf(home->path, sizeof(home->path), "%s", path);
	pthread_mutex_init(&home->lock, NULL);
	for (struct node node = { home, 0 }; node.index < node_count(kind); node.index++)
		home->access[node.index] = node_default_access(node);
	return home;
}

static int check_name(const char *name, struct error *err)
{
	static const char allowed[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._@-";
	const char *serial = skip_prefix(name, CLONE_PREFIX);
	uint64_t number;

	if (strlen(name) > MAX_BANK_NAME)
		return fail(err, E2BIG, "a bank's name is at most %d bytes", MAX_BANK_NAME);
	if (!*name || name[strspn(name, allowed)] || !strcmp(name, ".") || !strcmp(name, ".."))
		return fail(err, EINVAL, "a bank's name is made of A-Z a-z 0-9 . _ @ -");
	if (strcmp(name, clone_file.name) == 0 || (serial && number_parse(serial, 10, &number)))
		return fail(err, EINVAL, "%s is kept for clones; choose another name", name);
	return 0;
}

struct home *home_found(const char *name, const struct caller *founder, struct error *err)
{
	static atomic_ullong clones;
	const struct charge charge = { payer(founder), { [RESOURCE_BANKS] = 1 } };
	char path[MAX_NODE_PATH];

	if (name && check_name(name, err) < 0)
		return NULL;
	if (name)
		snprintf(path, sizeof(path), NURSERY "/%s", name);
	else
		snprintf(path, sizeof(path), NURSERY "/" CLONE_PREFIX "%llu", ++clones);
	struct home *home =
		home_create(name ? HOME_NAMED : HOME_CLONE, path,
			    founder->uid ? founder->uid : settings.owner, founder->gid, err);
	if (home && quota_take(&charge, err) == 0) {
		home->charge = charge;
		home->bank = bank_create(path, &perf_source, NULL, settings.slot_count, err);
		if (home->bank)
			return home;
	}
	home_unref(home);
	return NULL;
}
