#include "fs/ctl/verbs.h"

#include "fs/ctl/arguments.h"
#include "fs/ctl/hotplug.h"
#include "fs/ctl/metric_list.h"
#include "fs/ctl/reload.h"
#include "fs/profile/baseline.h"
#include "pmc/base/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
	ENABLE_ON_EXEC = 2
};

static int switch_enabled(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	slot->config.enabled = slot->restart = command->verb->value;
	slot->config.on_exec = command->verb->value == ENABLE_ON_EXEC;
	return 0;
}

static int switch_shared(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	slot->config.shared = command->verb->value;
	return 0;
}

static int switch_stack(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	slot->config.stack = (enum stack_mode)command->verb->value;
	return 0;
}

/* A negative value turns the level off. */
static int switch_level(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	draft_level(slot, (enum level)abs(command->verb->value), command->verb->value > 0);
	return 0;
}

static int set_event(struct slot_draft *slot, const struct command *command, struct error *err)
{
	return draft_set(slot, command->events[0], err);
}

static int set_filter(struct slot_draft *slot, const struct command *command, struct error *err)
{
	return draft_filter(slot, command->verb->value ? command->argument : NULL, err);
}

static int set_name(struct slot_draft *slot, const struct command *command, struct error *err)
{
	return draft_name(slot, command->verb->value ? command->argument : NULL, err);
}

static int set_alarm(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	slot->config.has_alarm = command->verb->value;
	slot->config.alarm = command->number;
	return 0;
}

/* The value says whether the number is a frequency. */
static int set_sampling(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	slot->config.frequency = command->verb->value ? command->number : 0;
	slot->config.period = command->verb->value ? 0 : command->number;
	return 0;
}

/* The value says whether the configuration goes too. */
static int reset_slot(struct slot_draft *slot, const struct command *command, struct error *err)
{
	(void)err;
	(command->verb->value ? draft_clear : draft_reset)(slot);
	return 0;
}

static int clear_bank(struct draft *draft, const struct command *command, struct error *err)
{
	(void)command;
	(void)err;
	draft_clear_bank(draft);
	return 0;
}

static int fill_slots(struct draft *draft, const struct command *command, struct error *err)
{
	return draft_fill(draft, command->events, command->event_count, command->shared, err);
}

static int set_target(struct draft *draft, const struct command *command, struct error *err)
{
	return draft_target(draft, command->target, err);
}

static int set_interval(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	draft->options.interval_ns = command->number;
	return 0;
}

static int set_buffer(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	draft->options.buffer_bytes = command->number;
	return 0;
}

static int set_history(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	draft->options.history = command->history;
	return 0;
}

static int set_metricset(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	snprintf(draft->options.metricset, sizeof(draft->options.metricset), "%s",
		 *command->argument ? command->argument : "RenderBasic");
	return 0;
}

static int set_label(struct draft *draft, const struct command *command, struct error *err)
{
	return draft_label(draft, *command->argument ? command->argument : NULL, command->value,
			   err);
}

/* `noby` on a bank without keys leaves its counts alone. */
static int set_by(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	for (unsigned i = 0; (*command->argument || *draft->options.by) && i < draft->slot_count;
	     i++)
		draft_reset(&draft->slots[i]);
	snprintf(draft->options.by, sizeof(draft->options.by), "%s", command->argument);
	return 0;
}

static int set_linger(struct draft *draft, const struct command *command, struct error *err)
{
	(void)err;
	draft->options.linger_ns = command->verb->value ? command->number : DEFAULT_LINGER_NS;
	return 0;
}

/* Hits and a field's values do not add up, so a change starts the count again. */
static int set_sum(struct slot_draft *slot, const struct command *command, struct error *err)
{
	const char *field = command->verb->value ? command->argument + 1 : "";

	(void)err;
	if (strcmp(slot->config.sum, field) != 0)
		draft_reset(slot);
	snprintf(slot->config.sum, sizeof(slot->config.sum), "%s", field);
	return 0;
}

static void set_baseline(struct dir *dir, const struct command *command)
{
	baseline_set(dir, command->baseline);
}

static int restart(struct error *err)
{
	return tree_hooks.restart(err);
}

static const struct verb verbs[] = {
	{ "enable", SCOPE_SLOT, true, .edit_slot = switch_enabled, .reaches_metrics = true,
	  .toggles = true },
	{ "enable onexec", SCOPE_SLOT, ENABLE_ON_EXEC, .edit_slot = switch_enabled,
	  .reaches_metrics = true },
	{ "disable", SCOPE_EVERY_SLOT, 0, .edit_slot = switch_enabled, .reaches_metrics = true,
	  .toggles = true },
	{ "user", SCOPE_SLOT, LEVEL_USER, .edit_slot = switch_level, .reaches_metrics = true },
	{ "nouser", SCOPE_SLOT, -LEVEL_USER, .edit_slot = switch_level, .reaches_metrics = true },
	{ "os", SCOPE_SLOT, LEVEL_OS, .edit_slot = switch_level, .reaches_metrics = true },
	{ "kernel", SCOPE_SLOT, LEVEL_OS, .edit_slot = switch_level, .reaches_metrics = true },
	{ "noos", SCOPE_SLOT, -LEVEL_OS, .edit_slot = switch_level, .reaches_metrics = true },
	{ "reset", SCOPE_EVERY_SLOT, 0, .edit_slot = reset_slot, .reaches_metrics = true },
	{ "clear", SCOPE_EVERY_SLOT, true, .edit_slot = reset_slot, .edit_bank = clear_bank },
	{ "share", SCOPE_SLOT, true, .edit_slot = switch_shared, .reaches_metrics = true },
	{ "noshare", SCOPE_EVERY_SLOT, 0, .edit_slot = switch_shared, .reaches_metrics = true },
	{ "stack", SCOPE_SLOT, STACK_FRAME_POINTERS, .edit_slot = switch_stack },
	{ "stack dwarf", SCOPE_SLOT, STACK_DWARF, .edit_slot = switch_stack },
	{ "nostack", SCOPE_EVERY_SLOT, 0, .edit_slot = switch_stack },
	{ "filter", SCOPE_SLOT, true, parse_text, set_filter, .example = "pid == 1" },
	{ "nofilter", SCOPE_EVERY_SLOT, 0, .edit_slot = set_filter },
	{ "name", SCOPE_SLOT, true, parse_text, set_name, .example = "faults" },
	{ "noname", SCOPE_EVERY_SLOT, 0, .edit_slot = set_name },
	{ "alarm", SCOPE_SLOT, true, parse_count, set_alarm, .example = "1000" },
	{ "noalarm", SCOPE_EVERY_SLOT, 0, .edit_slot = set_alarm },
	{ "period", SCOPE_SLOT, 0, parse_period, set_sampling, .example = "10000" },
	{ "freq", SCOPE_SLOT, true, parse_rate, set_sampling, .example = "99" },
	{ "nosample", SCOPE_EVERY_SLOT, 0, .edit_slot = set_sampling },
	{ "sum", SCOPE_SLOT, true, parse_sum, set_sum, .example = ".count" },
	{ "nosum", SCOPE_EVERY_SLOT, 0, .edit_slot = set_sum },
	{ "by", SCOPE_BANK, true, parse_by, .edit_bank = set_by, .example = "comm" },
	{ "noby", SCOPE_BANK, 0, .edit_bank = set_by },
	{ "linger", SCOPE_BANK, true, parse_linger, .edit_bank = set_linger, .example = "5m" },
	{ "nolinger", SCOPE_BANK, 0, .edit_bank = set_linger },
	{ "set", SCOPE_BANK, 0, parse_events, set_event, fill_slots, .example = "page-faults" },
	{ "preset", SCOPE_BANK, 0, parse_preset, .edit_bank = fill_slots, .example = "default" },
	{ "cpus", SCOPE_BANK, 0, parse_cpus, .edit_bank = set_target, .example = "0-3,8" },
	{ "pid", SCOPE_BANK, 0, parse_pid, .edit_bank = set_target, .example = "self" },
	{ "cgroup", SCOPE_BANK, 0, parse_cgroup, .edit_bank = set_target,
	  .example = "system.slice" },
	{ "interval", SCOPE_BANK, 0, parse_interval, .edit_bank = set_interval,
	  .example = "100ms" },
	{ "buffer", SCOPE_BANK, 0, parse_buffer, .edit_bank = set_buffer, .example = "16M" },
	{ "history", SCOPE_BANK, 0, parse_history, .edit_bank = set_history, .example = "1m 24h" },
	{ "nohistory", SCOPE_BANK, 0, .edit_bank = set_history },
	{ "metricset", SCOPE_BANK, 0, .parse = parse_metricset, .edit_bank = set_metricset },
	{ "label", SCOPE_BANK, true, parse_label, .edit_bank = set_label, .example = "team=web" },
	{ "nolabel", SCOPE_BANK, 0, parse_label, .edit_bank = set_label },
	{ "baseline", SCOPE_BANK, 0, parse_baseline, .commit = set_baseline,
	  .example = "bank/before" },
	{ "nobaseline", SCOPE_BANK, 0, .commit = set_baseline },
	{ "metric", SCOPE_BANK, true, parse_text, .edit_bank = edit_metrics, .example = "ipc",
	  .keeps_hash = is_metric_literal },
	{ "nometric", SCOPE_BANK, 0, parse_text, .edit_bank = edit_metrics },
	{ "mkdir", SCOPE_MKDIR, 0, .parse = parse_owner },
	{ "as", SCOPE_AS, 0, parse_owner, .example = "USER:GROUP" },
	{ "chmod", SCOPE_ACCESS, 0, parse_mode, .example = "644" },
	{ "chown", SCOPE_ACCESS, 0, parse_owner, .example = "USER:GROUP" },
	{ "reload", SCOPE_DAEMON, 0, .run = config_reload },
	{ "restart", SCOPE_DAEMON, 0, .run = restart },
	{ "rescan", SCOPE_DAEMON, 0, .run = hotplug_rescan },
	{ "debug", SCOPE_DEBUG, 0, .parse = NULL },
};

const struct verb *verb_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
		if (*verbs[i].name == (*name | ('a' ^ 'A')) && strcasecmp(verbs[i].name, name) == 0)
			return &verbs[i];
	return NULL;
}

const struct verb *verb_take(const char *name, char *argument)
{
	const struct verb *verb = verb_find(name);
	char words[32];

	if (!verb || verb->parse || !*argument ||
	    snprintf(words, sizeof(words), "%s %s", name, argument) >= (int)sizeof(words) ||
	    !verb_find(words))
		return verb;
	*argument = '\0';
	return verb_find(words);
}

void command_free(struct command *command)
{
	for (size_t i = 0; i < command->event_count; i++)
		event_unref(command->events[i]);
	free(command->events);
	target_unref(command->target);
	baseline_unref(command->baseline);
}
