#pragma once

/* Commands edit a draft of a bank, which then takes effect whole or not at all. */

#include "pmc/bank/bank.h"

struct slot_draft {
	struct slot_config config;
	bool restart; /* it was told to enable, which a starved slot takes as a retry */
	bool rewind;  /* the count is to start again from `loaded` */
	bool forget;  /* and its times and samples from nothing */
	uint64_t loaded;
};

struct draft {
	struct source *source;
	struct caller caller;
	struct target *target;
	bool fixed;
	bool cgroup_is_away;
	bool misses_tasks; /* some slot's attach may have */
	struct bank_options options;
	struct slot_draft common; /* what draft_fill starts each slot from */
	unsigned slot_count;
	struct slot_draft slots[];
};

typedef int draft_editor(struct draft *draft, void *context, struct error *err);

/* Calls `edit` under the bank's lock, and applies the result. */
int bank_edit(struct bank *bank, const struct caller *caller, draft_editor *edit, void *context,
	      struct error *err);
/* The bank's configuration, as a draft to read and free. */
struct draft *bank_draft(struct bank *bank, struct error *err);
void draft_free(struct draft *draft);

int draft_begin(struct draft *draft, struct error *err);
/* Puts a slot in use, with the source's default event unless it has one. */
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

/* Whether a name is one word of text, which no table could take for something else. */
int slot_name_check(const char *name, struct error *err);
/* Replaces `to` with a copy that has references and strings of its own. */
int slot_config_copy(struct slot_config *to, const struct slot_config *from, struct error *err);
void slot_config_free(struct slot_config *config);
