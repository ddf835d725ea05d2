#pragma once

/* Commands edit a draft, which is a copy of a bank's configuration. It is applied atomically. */

#include "pmc/bank/bank.h"

struct slot_draft {
	struct slot_config config;
	bool restart; /* `enable` was given, which also retries a starved slot */
	bool reload;  /* set the count to `loaded` */
	bool reset;   /* also zero the times, and drop the samples */
	bool samples_cpus, lost_to_pause; /* of its counter, for ctl to show */
	uint64_t loaded;
};

#define DEFAULT_METRIC_SLOTS ((struct slot_config){ .shared = true })

struct draft {
	struct source *source;
	struct caller caller;
	uint64_t began_ns; /* tells one edit of a bank from the others */
	struct target *target;
	bool fixed;
	bool is_dry_run; /* nothing counts or is charged; true of all of a bank's edits, or none */
	bool cgroup_is_away, ended_before_exec;
	bool misses_tasks;		 /* the attach of some slot was incomplete */
	struct slot_draft common;	 /* the template for draft_fill */
	struct metric_set *metrics;	 /* the bank's, until draft_bind */
	struct metric_requests requests; /* replace those of `metrics`, if `has_requests` */
	bool has_requests;
	/*
	 * The template for slots that metrics add: their state, levels and sharing. The first
	 * metric takes the bank's state, unless a command to metric/ has set `for_metrics` here.
	 */
	struct slot_draft metric_slots;
	unsigned given_slots;
	unsigned slot_count; /* at least 1; later slots are unused until draft_extend */
	struct slot_draft *slots;
	struct bank_options
		options; /* last, so that the room for its strings need not be cleared */
};

typedef int draft_editor(struct draft *draft, void *context, struct error *err);

/* Calls `edit` under the bank's lock, and applies the result. */
int bank_edit(struct bank *bank, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err);
/* The bank's configuration, as a draft to read and free. */
struct draft *bank_draft(struct bank *bank, struct error *err);
void draft_free(struct draft *draft);
/* Frees only what it holds. */
void draft_release(struct draft *draft);

int draft_begin(struct draft *draft, struct error *err);
/* Makes `slots` hold at least this many, which may move it. */
int draft_extend(struct draft *draft, unsigned count, struct error *err);
/* Gives the slot the source's default event, unless it has an event. */
int draft_use(struct draft *draft, struct slot_draft *slot, struct error *err);
int draft_target(struct draft *draft, struct target *target, struct error *err);
/* Fills the slots from the first, and clears the rest. */
int draft_fill(struct draft *draft, struct event *const *events, size_t count, bool shared,
	       struct error *err);

int draft_set(struct slot_draft *slot, struct event *event, struct error *err);
void draft_level(struct slot_draft *slot, enum level level, bool counts);
/* NULL removes the filter. */
int draft_filter(struct slot_draft *slot, const char *filter, struct error *err);
/* NULL removes the name. */
int draft_name(struct slot_draft *slot, const char *name, struct error *err);
/* A NULL value removes the label, and a NULL key all of them. */
int draft_label(struct draft *draft, const char *key, const char *value, struct error *err);
int draft_load(struct slot_draft *slot, uint64_t count, struct error *err);
void draft_reset(struct slot_draft *slot);
void draft_clear(struct slot_draft *slot);
void draft_clear_bank(struct draft *draft);
/* Makes a slot the user's own, if a metric has filled it. */
int draft_take(struct draft *draft, unsigned slot, struct error *err);

bool draft_has_metrics(const struct draft *draft);
/* Adds a metric or group, or defines one if `expression` is not NULL. */
int draft_metric(struct draft *draft, char *name, char *expression, struct error *err);
/* Requests the metrics of a set, or none for NULL, in place of the draft's. Call it only once. */
int draft_request_all(struct draft *draft, const struct metric_set *set, struct error *err);
/* NULL drops all. */
int draft_nometric(struct draft *draft, char *name, struct error *err);
/* Compiles the metrics, and gives their events slots. This is slow, and needs no lock. */
int draft_bind(struct draft *draft, bool retargets, struct error *err);

/* Refuses a name that is not one printable word, or that means something else in a table. */
int slot_name_check(const char *name, struct error *err);
/* Replaces `to` with a deep copy. */
int slot_config_copy(struct slot_config *to, const struct slot_config *from, struct error *err);
void slot_config_free(struct slot_config *config);
