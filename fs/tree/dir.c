#include "fs/tree/dir.h"

#include "pmc/base/access.h"
#include "pmc/base/array.h"
#include "pmc/base/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tree_hooks tree_hooks;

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

/* One timer polls for all of a bank's waiters, however many there are. */
static void poll_alarms(struct timer *timer)
{
	struct home *home = CONTAINER_OF(timer, struct home, alarm_timer);
	struct tallies reached;
	struct error ignored;
	uint64_t again_ns;

	if (home->alarm_waiters == 0)
		return;
	if (bank_tally_alarms(home->bank, &reached, &again_ns, &ignored) < 0 || reached.count > 0)
		tree_hooks.wake_streams(home);
	else
		timer_arm(timer, again_ns);
	tallies_free(&reached);
}

struct home *home_allocate(unsigned node_count, struct error *err)
{
	struct home *home = allocate(sizeof(*home) + node_count * sizeof(struct access), err);

	if (!home)
		return NULL;
	home->references = 1;
	home->follow_timer.run = follow_target;
	home->alarm_timer.run = poll_alarms;
	pthread_mutex_init(&home->lock, NULL);
	return home;
}

struct editing {
	draft_editor *edit;
	void *context;
};

/* Any edit of a slot with samples, a filter or a probe is checked against its writer's rights. */
static int edit_and_identify(struct draft *draft, void *context, struct error *err)
{
	const struct editing *editing = context;
	struct caller *caller = &draft->caller;

	if (editing->edit(draft, editing->context, err) < 0)
		return -1;
	if (!caller->thread || caller->absent || caller->credentials.known)
		return 0;
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (draft->slots[i].config.event && slot_intrudes(&draft->slots[i].config))
			/* Root can stop such a slot even while descriptors are short. */
			return caller_identify(caller, err) < 0 && !caller->privileged ? -1 : 0;
	return 0;
}

int home_edit(struct home *home, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err)
{
	if (bank_edit(home->bank, caller, edit_and_identify, &(struct editing){ edit, context },
		      err) < 0)
		return -1;
	tree_hooks.wake_streams(home);
	tree_hooks.expire_snapshots(home);
	return 0;
}
