#pragma once

/* A bank is a target and its slots. Each function takes the bank's lock, unless it says not. */

#include "pmc/metric/metric.h"
#include "pmc/sample/recorder.h"

#include <pthread.h>

enum {
	MAX_BANK_NAME = 255,
	DOUBTS_NAME_SIZE = sizeof("shared,throttled,missed,late,gap"),
	SLOT_NAME_SIZE = sizeof("ctrNN"),
};

/* A snapshot of one slot or metric, which is one row of `stat`. */
struct tally {
	const char *bank;
	unsigned slot;
	int cpu;	     /* ALL_CPUS, except from bank_tally_cpus */
	struct event *event; /* NULL for a metric */
	unsigned levels;
	bool excludes_level; /* even if the event ignores levels */
	enum state state;
	bool known; /* if not, `count` must not be shown */
	bool shared, sampling;
	bool partly_sampled; /* the slot has also counted without sampling */
	bool loaded;	     /* a count was written, so no rate can be derived */
	bool outlives_clock; /* descendants went on counting after the target exited */
	uint64_t count;
	uint64_t enabled_ns; /* wall-clock time spent enabled */
	uint64_t epoch;	     /* changes whenever the count is loaded or zeroed */
	double coverage;     /* under 1 if there is any doubt */
	unsigned doubts;
	bool has_idle_stack;		  /* `stack`, but neither `period` nor `freq` */
	bool samples_cpus, lost_to_pause; /* as in struct counter */
	struct sample_totals samples;
	char *filter, *name;

	const struct metric *metric; /* NULL for a slot */
	double value;		     /* in the metric's unit, if it is known */
	const char *why_unknown;
	bool past_threshold;
};

/* The slots in use, in order, with references that keep them valid until tallies_free. */
struct tallies {
	const char *bank;
	bool by_cpu;
	struct target *target;
	struct metric_set *metrics; /* may be NULL */
	struct keyer *keyer;	    /* NULL unless the bank has keys */
	struct tally *rows;
	size_t count;
};

/* The counts at the start of an interval. All zeroes stands for the last reset. */
struct count_marks {
	uint64_t time_ns;
	struct count_mark {
		uint64_t count, enabled_ns, epoch;
		bool known;
	} slots[MAX_SLOTS];
};

struct bank;

/*
 * A bank that is created with a target cannot change it, and cannot grow. Consumes the reference,
 * even on failure.
 */
struct bank *bank_create(const char *name, struct source *source, struct target *target,
			 unsigned slot_count, struct error *err);
/* Closes every counter, on a timer thread if there are many. Later calls fail with ENODEV. */
void bank_retire(struct bank *bank);
void bank_destroy(struct bank *bank);

/* These never change, and take no lock. The name is the bank's path: core0000 or bank/web. */
const char *bank_name(const struct bank *bank);
struct source *bank_source(const struct bank *bank);

/* With the slots that metrics have added. It takes no lock. */
unsigned bank_slot_count(const struct bank *bank);
struct bank_options bank_options(struct bank *bank);
/* A reference to the bank's samples, or NULL if no slot has sampled yet. */
struct recorder *bank_recorder(struct bank *bank);
struct history_options bank_history(struct bank *bank);
/* A reference, or NULL if the bank has never had a metric. */
struct metric_set *bank_metrics(struct bank *bank);

/* Fails unless the count is known. */
int bank_count(struct bank *bank, unsigned slot, uint64_t *count, struct error *err);
/* Visits the count of each slot in use, or NULL where that is not known, with the bank locked. */
int bank_counts(struct bank *bank, void (*visit)(const uint64_t *count, void *context),
		void *context, struct error *err);
int bank_tally(struct bank *bank, struct tallies *tallies, struct error *err);
/* A row for each slot in use and each CPU that it counts on. */
int bank_tally_cpus(struct bank *bank, struct tallies *tallies, struct error *err);
/* The slots that have reached their alarm. `again_ns` is when to poll again, or NEVER. */
int bank_tally_alarms(struct bank *bank, struct tallies *tallies, uint64_t *again_ns,
		      struct error *err);
/*
 * bank_tally, and if the bank has metrics, the marks of an earlier call at least one interval ago,
 * or else of the last reset.
 */
int bank_tally_recent(struct bank *bank, struct tallies *tallies, struct count_marks *since,
		      struct error *err);
void tallies_mark(const struct tallies *tallies, struct count_marks *marks);
void tallies_free(struct tallies *tallies);

/* Sets the callback for a failure to follow a target. It is called with no lock held. */
typedef void bank_reporter(const char *bank, uid_t chooser, const struct error *err);
void banks_report_to(bank_reporter *report);
/* Follows CPU hotplug. `lost_cpu` is the CPU that went offline, NO_CPU, or ALL_CPUS if unknown. */
void bank_follow_cpus(struct bank *bank, int lost_cpu);
/* Call after setting a target, and whenever the monitor reports `key`, which must not be 0. */
void bank_follow_target(struct bank *bank, uint64_t key);

/* These two return `name`. Doubts are joined by commas. */
const char *doubts_name(unsigned doubts, char name[DOUBTS_NAME_SIZE]);
const char *slot_name(unsigned slot, char name[SLOT_NAME_SIZE]);
const char *state_name(enum state state);
const char *doubt_name(enum doubt doubt);
/* "user", "os", "both" or "none". */
const char *levels_name(unsigned levels);
