#pragma once

#include "fs/format/lines.h"
#include "fs/tree/node.h"
#include "pmc/bank/draft.h"

#define MIN_INTERVAL_NS NS_PER_MS
#define MAX_INTERVAL_NS (86400 * NS_PER_S)
#define MAX_PERIOD_NS (86400 * NS_PER_S)
#define MAX_LINGER_NS (365 * MAX_INTERVAL_NS)
#define MAX_TAKEOVER_S 10 /* for the new program, at `restart` */

/* One command of a line, parsed. */
struct command {
	const struct verb *verb;
	char *argument;
	const char *value; /* of a label, whose key is then the argument */
	uint64_t number;
	struct access access;
	struct history_options history;
	struct target *target;
	struct baseline *baseline;
	struct event **events;
	size_t event_count;
	bool shared;
};

/* What a command's argument is parsed for. */
struct subject {
	struct source *source;
	const struct caller *caller;
	struct dir *dir;
	bool one_slot;
};

enum scope {
	SCOPE_SLOT,	  /* on a bank: each slot in use, or else the first */
	SCOPE_EVERY_SLOT, /* on a bank: every slot, without giving any an event */
	SCOPE_BANK,	  /* on a slot too, if the verb has an `edit_slot` */
	SCOPE_DEBUG,	  /* this and the scopes below are for root only */
	SCOPE_DAEMON,	  /* on the root ctl, without a path */
	SCOPE_MKDIR,
	SCOPE_AS,
	SCOPE_ACCESS,
};

struct verb {
	const char *name;
	enum scope scope;
	int value; /* tells apart verbs that share a function */
	/* Does the slow work, with no lock held. NULL if the verb takes no argument. */
	int (*parse)(struct command *command, const struct subject *subject, struct error *err);
	int (*edit_slot)(struct slot_draft *slot, const struct command *command, struct error *err);
	int (*edit_bank)(struct draft *draft, const struct command *command, struct error *err);
	/* For what is no part of a draft. It runs once the line has succeeded. */
	void (*commit)(struct dir *dir, const struct command *command);
	int (*run)(struct error *err); /* for SCOPE_DAEMON */
	const char *example;	       /* an argument for error messages; NULL if it is optional */
	bool reaches_metrics;	       /* `edit_slot` is also for the slots that metrics fill */
	bool toggles;		       /* alone on a line, it may need no draft */
	hash_test *keeps_hash; /* is given the argument so far; NULL if each # starts a comment */
};

const struct verb *verb_find(const char *name);
/* The same, but some verbs are two words. If the argument is the second, it is emptied. */
const struct verb *verb_take(const char *name, char *argument);
void command_free(struct command *command);
