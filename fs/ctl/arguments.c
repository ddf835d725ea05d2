#include "fs/ctl/arguments.h"

#include "fs/format/amounts.h"
#include "fs/format/lines.h"
#include "fs/profile/baseline.h"
#include "fs/tree/periods.h"
#include "fs/tree/users.h"
#include "pmc/base/array.h"
#include "pmc/base/number.h"
#include "pmc/base/syscall.h"
#include "pmc/keyed/keys.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static int refuse(const struct command *command, struct error *err)
{
	return fail(err, EINVAL, "%s does not take \"%.64s\"; try %s %s", command->verb->name,
		    command->argument, command->verb->name, command->verb->example);
}

int parse_text(struct command *command, const struct subject *subject, struct error *err)
{
	(void)command;
	(void)subject;
	(void)err;
	return 0;
}

int parse_count(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	return number_parse(command->argument, 0, &command->number) ? 0 : refuse(command, err);
}

int parse_period(struct command *command, const struct subject *subject, struct error *err)
{
	if (parse_count(command, subject, err) < 0)
		return -1;
	if (command->number == 0 || command->number > INT64_MAX)
		return fail(err, EINVAL, "a period is from 1 to 2^63-1; nosample stops sampling");
	return 0;
}

static int parse_amount(struct command *command, const struct amount_unit *units, uint64_t least,
			uint64_t most, struct error *err)
{
	struct text limit = { 0 };

	if (!amount_parse(command->argument, units, &command->number))
		return amount_parse(command->argument, rate_units, &command->number)
			       ? fail(err, EINVAL, "%s needs a unit, as in %s", command->verb->name,
				      command->verb->example)
			       : refuse(command, err);
	if (command->number >= least && command->number <= most)
		return 0;
	const bool over = command->number > most;
	amount_print(&limit, units, over ? most : least);
	error_set(err, over ? E2BIG : EINVAL, "%s is at %s %s; info gives the limits",
		  command->verb->name, over ? "most" : "least", limit.failed ? "?" : limit.data);
	text_free(&limit);
	return -1;
}

int parse_rate(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	return parse_amount(command, rate_units, 1, max_sample_rate(), err);
}

int parse_interval(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	return parse_amount(command, time_units, MIN_INTERVAL_NS, MAX_INTERVAL_NS, err);
}

int parse_buffer(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	return parse_amount(command, size_units, MIN_BUFFER_BYTES, MAX_BUFFER_BYTES, err);
}

int parse_linger(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	return parse_amount(command, time_units, 0, MAX_LINGER_NS, err);
}

/* The keys are parsed with the bank's events, whose fields an error lists. */
int parse_by(struct command *command, const struct subject *subject, struct error *err)
{
	if (!subject->caller->privileged)
		return fail(err, EPERM, "by is root's alone");
	if (strlen(command->argument) > MAX_BY)
		return fail(err, E2BIG, "the keys are at most %d bytes in all", MAX_BY);
	return 0;
}

int parse_sum(struct command *command, const struct subject *subject, struct error *err)
{
	if (!subject->caller->privileged)
		return fail(err, EPERM, "sum is root's alone");
	return is_field_name(command->argument) ? 0 : refuse(command, err);
}

int parse_history(struct command *command, const struct subject *subject, struct error *err)
{
	struct history_options *history = &command->history;
	char words[4][32];
	const int count = sscanf(command->argument, "%31s %31s %31s %31s", words[0], words[1],
				 words[2], words[3]);

	*history = (struct history_options){ .max_bytes = DEFAULT_HISTORY_BYTES,
					     .writer = *subject->caller };
	if (count < 2 || count > 3 ||
	    !amount_parse(words[0], long_time_units, &history->period_ns) ||
	    !amount_parse(words[1], long_time_units, &history->keep_ns) ||
	    (count == 3 && !amount_parse(words[2], size_units, &history->max_bytes)))
		return refuse(command, err);
	if (history->period_ns > MAX_PERIOD_NS)
		return fail(err, E2BIG, "a period of history is at most 24h");
	if (history->period_ns && history->keep_ns / history->period_ns > MAX_PERIODS)
		return fail(err, E2BIG, "history keeps at most %d periods; make them longer",
			    MAX_PERIODS);
	if (!history->period_ns || history->period_ns % NS_PER_S || history->keep_ns % NS_PER_S)
		return fail(err, EINVAL, "history takes whole seconds, from 1s; nohistory ends it");
	if (history->keep_ns < history->period_ns)
		return fail(err, EINVAL,
			    "history keeps at least one period; give the length of one first, as "
			    "in history 1m 24h");
	if (history->max_bytes < MIN_HISTORY_BYTES)
		return fail(err, EINVAL, "the size of history is at least %dK",
			    MIN_HISTORY_BYTES >> 10);
	return 0;
}

int parse_metricset(struct command *command, const struct subject *subject, struct error *err)
{
	if (!subject->source->ops->configure)
		return fail(err, EOPNOTSUPP, "only an Intel GPU's bank has metric sets");
	if (strlen(command->argument) > MAX_METRICSET)
		return fail(err, E2BIG, "a metric set's name is at most %d bytes", MAX_METRICSET);
	return 0;
}

/* The labels of metrics.prom, and `metric`, which is reserved for derived values. */
static bool is_own_label(const char *key)
{
	static const char *const own[] = { "bank",   "slot",	 "name",    "event",
					   "levels", "target",	 "filter",  "unit",
					   "state",  "reason",	 "version", "cause",
					   "metric", "pci_slot", "model",   "uuid" };

	for (size_t i = 0; i < ARRAY_LEN(own); i++)
		if (strcmp(own[i], key) == 0)
			return true;
	return false;
}

static int check_label_key(const char *key, struct error *err)
{
	size_t length = 0;

	while (isalnum((unsigned char)key[length]) || key[length] == '_')
		length++;
	if (length == 0 || key[length] || isdigit((unsigned char)*key) || skip_prefix(key, "__"))
		return fail(err, EINVAL,
			    "a label's key is made of A-Z a-z 0-9 _, and starts with neither a "
			    "digit nor __");
	if (strcmp(key, "le") == 0 || strcmp(key, "quantile") == 0)
		return fail(err, EINVAL, "Prometheus reserves the label %s; choose another key",
			    key);
	return is_own_label(key) ? fail(err, EINVAL,
					"pmcfs sets the label %s itself; choose another key", key)
				 : 0;
}

/* KEY=VALUE for `label`, and KEY or nothing for `nolabel`. */
int parse_label(struct command *command, const struct subject *subject, struct error *err)
{
	char *key = command->argument, *value = strchr(key, '=');

	(void)subject;
	if (!command->verb->value)
		return *key ? check_label_key(key, err) : 0;
	if (!value)
		return refuse(command, err);
	*value++ = '\0';
	value += strspn(value, " \t");
	for (size_t end = strlen(key); end > 0 && strchr(" \t", key[end - 1]);)
		key[--end] = '\0';
	const bool has_quote = *value == '"' || *value == '\'';
	const size_t length = strlen(value);
	if (!has_quote && strchr(value + strcspn(value, " \t,"), '='))
		return fail(err, EINVAL,
			    "label takes one KEY=VALUE; repeat it, or put the value in quotes");
	command->value = argument_unquote(value);
	if (has_quote && strlen(command->value) == length)
		return fail(
			err, EINVAL,
			"label takes one KEY=VALUE, which must end at the value's closing quote");
	if (!*command->value || strchr(command->value, '\n'))
		return fail(err, EINVAL,
			    "a label's value is one line, and not empty; nolabel removes one");
	return check_label_key(key, err);
}

int parse_cpus(struct command *command, const struct subject *subject, struct error *err)
{
	return (command->target = target_cpus(command->argument, subject->caller, err)) ? 0 : -1;
}

int parse_pid(struct command *command, const struct subject *subject, struct error *err)
{
	return (command->target = target_process(command->argument, subject->caller, err)) ? 0 : -1;
}

int parse_cgroup(struct command *command, const struct subject *subject, struct error *err)
{
	return (command->target = target_cgroup(command->argument, subject->caller, err)) ? 0 : -1;
}

int parse_baseline(struct command *command, const struct subject *subject, struct error *err)
{
	command->baseline = baseline_take(subject->dir, command->argument, subject->caller, err);
	return command->baseline ? 0 : -1;
}

int parse_mode(struct command *command, const struct subject *subject, struct error *err)
{
	(void)subject;
	if (!number_parse(command->argument, 8, &command->number) || command->number > 07777)
		return refuse(command, err);
	command->access.mode = (mode_t)command->number;
	return 0;
}

int parse_owner(struct command *command, const struct subject *subject, struct error *err)
{
	char *group = command->argument;

	if (strpbrk(group, " \t") && (strchr(group, '/') || *group == '-'))
		return fail(err, EINVAL,
			    "%s takes only USER:GROUP; its file goes first on the line",
			    command->verb->name);
	const char *user = strsep(&group, ":");
	if (group && !*group)
		return fail(err, EINVAL, "name a group after the colon, or leave that out");
	if (*user && user_resolve(user, subject->caller, &command->access.uid, err) < 0)
		return -1;
	return group ? group_resolve(group, subject->caller, &command->access.gid, err) : 0;
}
