#pragma once

/* struct bank, private to pmc/bank. */

#include "pmc/bank/draft.h"
#include "pmc/bank/slot.h"
#include "pmc/base/quota.h"
#include "pmc/base/timer.h"
#include "pmc/perf/group.h"

#include <pthread.h>

/* A bank with more descriptors or inheriting tasks than this is too slow for the FUSE reader. */
enum {
	MAX_QUICK_COUNTERS = 128
};

struct bank {
	char name[sizeof("bank/") + MAX_BANK_NAME];
	struct source *source;
	bool fixed;
	unsigned given_slots;	 /* at its creation; only metrics use any beyond these */
	atomic_uint shown_slots; /* those, or up to the last in use */
	atomic_uint references;	 /* one for the owner, and one while close_timer is armed */
	struct timer retry_timer, close_timer;

	/*
	 * Serializes edits, and is taken before `lock`. To change a slot's configuration or counter
	 * takes both locks.
	 */
	pthread_mutex_t edit_lock;

	pthread_mutex_t lock; /* not held while an edit opens or closes counters */
	bool retired;
	struct target *target;
	struct target_clock clock;
	uint64_t cgroup;	    /* the id of the cgroup that the counters are open on, or 0 */
	uint64_t refreshes;	    /* counts hotplug and cgroup changes */
	uint64_t key;		    /* identifies the bank to the monitor */
	struct error refresh_error; /* why the last refresh failed; the code is 0 if it did not */
	bool refresh_error_is_new;
	uint64_t retry_ns; /* the present backoff */
	struct descendants *descendants;
	struct bank_options options;
	unsigned descriptors;
	struct groups groups;
	struct recorder *recorder;
	struct keyer *keyer; /* NULL unless the bank has keys */
	struct metric_set *metrics;
	struct slot_config metric_slots; /* see struct draft */
	struct count_marks *marks;	 /* the older and newer of bank_tally_recent, or NULL */
	unsigned slot_count;		 /* up to the last ever used; to grow takes both locks */
	struct charge *charges;		 /* one for each slot, and a last one for samples */
	struct slot *slots;

	uint64_t record;		      /* its id in the state, or 0 while it has none */
	uint64_t finished_edit, applied_edit; /* the `began_ns` of those drafts */
	uint64_t saved_ns, saved_doubts;
	bool is_switching;	      /* the record is not to be rewritten */
	struct deferred_calls closes; /* that wait until it is */
	struct adoption *adoption;
};

/* Also calls bank_sync_target, so that no read depends on the monitor thread's timing. */
int bank_lock(struct bank *bank, struct error *err);
void bank_unlock(struct bank *bank);
/* The next six need the lock. */
int bank_check_present(const struct bank *bank, struct error *err);
void bank_sync_target(struct bank *bank);
struct draft *bank_copy_config(const struct bank *bank, struct error *err);
void bank_save(struct bank *bank);
/* After a read: saves the bank if that has changed its doubts or its estimates. */
void bank_save_doubts(struct bank *bank);
int bank_grow(struct bank *bank, unsigned count, struct error *err);
/* Needs the edit lock too. On success the draft holds the old configuration. */
int bank_apply_and_unlock(struct bank *bank, struct draft *draft, struct error *err);
void bank_commit_metrics(struct bank *bank, struct draft *draft);

/* The callback of retry_timer, which also polls counters that would wrap. */
void bank_retry(struct timer *timer);
