#include "fs/ctl/save.h"

#include "fs/ctl/config_status.h"
#include "fs/ctl/hotplug.h"
#include "fs/format/amounts.h"
#include "fs/format/lines.h"
#include "fs/profile/archive.h"
#include "fs/profile/baseline.h"
#include "fs/tree/settings.h"
#include "fs/tree/tree.h"
#include "pmc/base/syscall.h"
#include "pmc/event/precision.h"
#include "pmc/keyed/keys.h"
#include "pmc/perf/split.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_levels(struct text *out, const struct slot_config *config, const char *separator)
{
	const unsigned excluded = config->excluded_levels;

	/* Both levels are printed, since the first alone would also decide the second. */
	if (config->levels_chosen)
		text_printf(out, "%s%s%s%s", separator, excluded & LEVEL_USER ? "nouser" : "user",
			    separator, excluded & LEVEL_OS ? "noos" : "os");
}

static void print_slot(struct text *out, const struct slot_config *config, const char *separator)
{
	text_add(out, "clear");
	if (config->event) {
		text_printf(out, "%sset ", separator);
		argument_quote(out, config->event->name);
	}
	if (config->name) {
		text_printf(out, "%sname ", separator);
		argument_quote(out, config->name);
	} else if (config->event && config->event->label) {
		text_printf(out, "%snoname", separator);
	}
	print_levels(out, config, separator);
	if (config->filter) {
		text_printf(out, "%sfilter ", separator);
		argument_quote(out, config->filter);
	}
	if (*config->sum)
		text_printf(out, "%ssum .%s", separator, config->sum);
	if (config->shared)
		text_printf(out, "%sshare", separator);
	if (config->has_alarm)
		text_printf(out, "%salarm %ju", separator, (uintmax_t)config->alarm);
	if (slot_samples(config))
		text_printf(out, "%s%s %ju", separator, config->period ? "period" : "freq",
			    (uintmax_t)(config->period | config->frequency));
	if (config->stack)
		text_printf(out, "%sstack%s", separator,
			    config->stack == STACK_DWARF ? " dwarf" : "");
	text_printf(out, "%s%s%s\n", separator, config->enabled ? "enable" : "disable",
		    config->on_exec ? " onexec" : "");
}

static const char *level_warning(const struct slot_config *config)
{
	const unsigned flags = config->event->flags, excluded = config->excluded_levels;

	if (flags & EVENT_NO_LEVELS)
		return excluded ? "ignores levels, and counts at both" : NULL;
	if (excluded == LEVEL_BOTH)
		return "counts at neither level; use user or os";
	if (flags & EVENT_KERNEL_ONLY && excluded & LEVEL_OS)
		return "fires only in the kernel, and so stays at zero under user; add os";
	if (flags & EVENT_USER_ONLY && excluded & LEVEL_USER)
		return "fires only in user code, and so stays at zero under os; add user";
	return NULL;
}

static void print_warning(struct text *out, const struct event *event, const char *warning)
{
	if (!warning)
		return;
	text_add(out, "# ");
	text_add_printable(out, event->name);
	text_printf(out, ": %s\n", warning);
}

static void print_sampling_warnings(struct text *out, const struct slot_config *config)
{
	const uint64_t highest = config->frequency ? max_sample_rate() : UINT64_MAX;
	char lowered[100];

	print_warning(out, config->event,
		      precision_warning(config->event, config->excluded_levels));
	snprintf(lowered, sizeof(lowered),
		 "the kernel has lowered its highest rate to %ju samples a second",
		 (uintmax_t)highest);
	print_warning(out, config->event, config->frequency > highest ? lowered : NULL);
}

static void print_warnings(struct text *out, const struct draft *draft,
			   const struct slot_draft *slot)
{
	const struct slot_config *config = &slot->config;

	out->failed |= keys_warn(out, draft->options.by, config, &(struct error){ 0 }) < 0;
	print_warning(out, config->event, level_warning(config));
	print_warning(out, config->event, config->event->warning);
	if (slot_samples(config))
		print_sampling_warnings(out, config);
	else if (config->stack)
		print_warning(out, config->event, "stack takes no samples without period or freq");
	if (slot->samples_cpus) {
		text_add(out, "# ");
		text_add_printable(out, config->event->name);
		text_add(out, ": ");
		split_explain(out, config->event, slot->lost_to_pause);
		text_add(out, "\n");
	}
}

static void print_attach_warning(struct text *out, const struct draft *draft)
{
	if (draft->cgroup_is_away)
		text_add(out, "# the cgroup does not exist now, so nothing counts until it does\n");
	if (draft->ended_before_exec)
		text_add(out,
			 "# the process ended without an exec, so enable onexec counted nothing\n");
	if (draft->misses_tasks)
		text_add(out,
			 "# tasks were starting all through the attach, or are somebody else's, "
			 "so some may be missed; none counts twice\n");
}

int slot_ctl_show(const struct view *view, struct text *out, struct error *err)
{
	struct draft *draft = bank_draft(view->bank, err);
	struct error ignored;

	if (!draft || draft_extend(draft, view->slot + 1, err) < 0) {
		draft_free(draft);
		return -1;
	}
	struct slot_draft *slot = &draft->slots[view->slot];
	print_slot(out, &slot->config, "\n");
	if (slot->config.event) {
		if (slot->config.for_metrics)
			print_warning(out, slot->config.event, "counted for the bank's metrics");
		print_warnings(out, draft, slot);
		print_attach_warning(out, draft);
	} else if (draft_use(draft, slot, &ignored) == 0) {
		print_warning(out, slot->config.event, "what this fresh slot counts once enabled");
	}
	draft_free(draft);
	return 0;
}

/* Saves who made a choice, so that it is not restored with root's rights. */
static void print_user(struct text *out, const struct caller *user)
{
	text_printf(out, "as %u:%u; ", user->uid, user->gid);
}

static void print_labels(struct text *out, struct bank_options options, const char *address)
{
	for (char *rest = options.labels; *rest;) {
		text_printf(out, "%slabel %s=", address, strsep(&rest, "="));
		const char *value = strsep(&rest, "\n");
		(strchr(value, '=') ? argument_quote_always : argument_quote)(out, value);
		text_add(out, "\n");
	}
}

/* "./" keeps a path from being taken for `self`, or for a line of /proc/PID/cgroup. */
static void print_cgroup(struct text *out, const char *path)
{
	const bool is_ambiguous =
		strcasecmp(path, "self") == 0 || fnmatch("[0-9]*:*:/*", path, 0) == 0;
	char argument[PATH_MAX];

	snprintf(argument, sizeof(argument), "%s%s", is_ambiguous ? "./" : "", path);
	text_add(out, "cgroup ");
	argument_quote(out, argument);
}

static void print_history(struct text *out, const struct history_options *history,
			  const char *address)
{
	if (!history->period_ns)
		return;
	text_add(out, address);
	if (*address && !history->writer.privileged)
		print_user(out, &history->writer);
	text_add(out, "history ");
	amount_print(out, long_time_units, history->period_ns);
	text_add(out, " ");
	amount_print(out, long_time_units, history->keep_ns);
	if (history->max_bytes != DEFAULT_HISTORY_BYTES) {
		text_add(out, " ");
		amount_print(out, size_units, history->max_bytes);
	}
	text_add(out, "\n");
}

/* `address` is empty, or ends in a blank. Options are printed if they differ from `usual`. */
static void print_options(struct text *out, const struct draft *draft, const char *address,
			  const struct bank_options *usual)
{
	const struct bank_options *options = &draft->options;

	if (!draft->fixed && draft->target->kind != TARGET_NONE) {
		text_add(out, address);
		if (*address && !draft->target->chooser.privileged)
			print_user(out, &draft->target->chooser);
		if (draft->target->cgroup)
			print_cgroup(out, draft->target->cgroup);
		else
			target_describe(draft->target, out);
		text_add(out, "\n");
	}
	if (options->interval_ns != usual->interval_ns) {
		text_printf(out, "%sinterval ", address);
		amount_print(out, time_units, options->interval_ns);
		text_add(out, "\n");
	}
	if (options->buffer_bytes != usual->buffer_bytes) {
		text_printf(out, "%sbuffer ", address);
		amount_print(out, size_units, options->buffer_bytes);
		text_add(out, "\n");
	}
	print_history(out, &options->history, address);
	if (*options->metricset) {
		text_printf(out, "%smetricset ", address);
		argument_quote(out, options->metricset);
		text_add(out, "\n");
	}
	if (*options->by)
		text_printf(out, "%sby %s\n", address, options->by);
	if (options->linger_ns != DEFAULT_LINGER_NS) {
		text_printf(out, "%slinger ", address);
		amount_print(out, time_units, options->linger_ns);
		text_add(out, "\n");
	}
	print_labels(out, *options, address);
}

/* One line a slot, so that a `set` that fails elsewhere cannot leave another event enabled. */
static void print_slots(struct text *out, const struct draft *draft, const char *path)
{
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		if (!config->event || config->for_metrics)
			continue;
		text_printf(out, "%s%sctr%02u ", path, *path ? "/" : "", i);
		if (*path && config->requester.uid)
			print_user(out, &config->requester);
		print_slot(out, config, "; ");
		if (!*path)
			print_warnings(out, draft, &draft->slots[i]);
	}
}

/* This goes last, since it fails if the other bank has been removed. */
static void print_baseline(struct text *out, struct dir *dir, const char *address)
{
	struct baseline *baseline = baseline_of(dir);

	if (!baseline)
		return;
	/* No later mount has that period. */
	text_add(out, *address && baseline->is_of_period ? "# periods are not saved: " : "");
	text_add(out, address);
	if (*address && !baseline->taker.privileged)
		print_user(out, &baseline->taker);
	text_add(out, "baseline ");
	argument_quote(out, baseline->address);
	text_add(out, "\n");
	if (!*address && !baseline->tree.totals.samples)
		text_printf(out, "# the baseline has no samples; %s\n",
			    baseline->is_of_period ? "choose a period in history/ that has some"
						   : "take it again once its bank has some");
	baseline_unref(baseline);
}

/* Their slots' options come first, since the levels decide which events the metrics lack. */
static void print_metrics(struct text *out, const struct draft *draft, const char *path)
{
	const struct slot_config *slots = &draft->metric_slots.config;
	const struct metric_set *set = draft->metrics;

	if (!draft_has_metrics(draft))
		return;
	text_printf(out, "%s%s" METRICS_NAME "/ %s", path, *path ? "/" : "",
		    slots->shared ? "share" : "noshare");
	print_levels(out, slots, "; ");
	text_printf(out, "; %s%s\n", slots->enabled ? "enable" : "disable",
		    slots->on_exec ? " onexec" : "");
	for (size_t i = 0; i < set->requests.count; i++) {
		const struct metric_request *request = &set->requests.list[i];

		text_printf(out, "%s%s", path, *path ? " " : "");
		if (*path && !request->author.privileged)
			print_user(out, &request->author);
		text_printf(out, "metric %s%s", request->name, request->expression ? " = " : "");
		if (request->expression)
			text_printf(out, strchr(request->expression, '#') ? "\"%s\"" : "%s",
				    request->expression);
		text_add(out, "\n");
	}
	if (!*path)
		text_slice(out, &set->left_out, 0, SIZE_MAX);
}

static void print_access(struct node node, const char *name, void *out)
{
	const struct access now = node_access(node), usual = node_default_access(node);
	char path[MAX_NODE_PATH];
	unsigned slot;

	(void)name;
	if (node_is_metric_dir(node))
		node_each_child(node, print_access, out);
	/* A slot that metrics have added may hold another of their events once it is restored. */
	if (node_format(node) != FORMAT_TEXT || memcmp(&now, &usual, sizeof(now)) == 0 ||
	    (node_is_transient(node) && node_slot(node, &slot)))
		return;
	node_path(node, path);
	if (now.uid != usual.uid || now.gid != usual.gid)
		text_printf(out, "%s chown %u:%u\n", path, now.uid, now.gid);
	if (now.mode != usual.mode)
		text_printf(out, "%s chmod %o\n", path, now.mode);
}

static void print_accesses(struct text *out, struct dir *dir)
{
	print_access((struct node){ dir, 0 }, ".", out);
	node_each_child((struct node){ dir, 0 }, print_access, out);
}

static int print_dir(struct text *out, struct dir *dir, struct error *err)
{
	char address[MAX_NODE_PATH];

	if (!dir->bank) {
		print_accesses(out, dir);
		return 0;
	}
	struct draft *draft = bank_draft(dir->bank, err);
	if (!draft)
		return err->code == ENODEV ? 0 : -1;
	if (dir->kind != DIR_CLONE && draft->target->kind != TARGET_PROCESS) {
		snprintf(address, sizeof(address), "%s ", dir->path);
		if (dir->kind == DIR_NAMED && dir->creator_uid == settings.owner &&
		    dir->creator_gid == getegid())
			text_printf(out, "%smkdir\n", address);
		else if (dir->kind == DIR_NAMED)
			text_printf(out, "%smkdir %u:%u\n", address, dir->creator_uid,
				    dir->creator_gid);
		print_options(out, draft, address, &DEFAULT_BANK_OPTIONS);
		print_slots(out, draft, dir->path);
		print_metrics(out, draft, dir->path);
		print_accesses(out, dir);
		print_baseline(out, dir, address);
	}
	draft_free(draft);
	return 0;
}

static int print_tree(struct text *out, struct error *err)
{
	text_add(out, SAVED_HEADING "1\n");
	for (struct dir *dir = NULL; (dir = tree_next(dir));) {
		if (print_dir(out, dir, err) < 0) {
			dir_unref(dir);
			return -1;
		}
	}
	config_status_print(out);
	hotplug_print(out);
	return 0;
}

static void print_history_warning(struct text *out, const struct draft *draft)
{
	bool samples = false;

	for (unsigned i = 0; i < draft->slot_count; i++)
		samples |= draft->slots[i].config.event && slot_samples(&draft->slots[i].config);
	if (draft->options.history.period_ns && !samples)
		text_add(out, "# history takes no samples until a slot has period or freq\n");
}

int ctl_show(const struct view *view, struct text *out, struct error *err)
{
	if (!view->bank)
		return print_tree(out, err);
	struct draft *draft = bank_draft(view->bank, err);
	if (!draft)
		return -1;
	text_add(out, *draft->options.labels ? "clear\nnolabel\n" : "clear\n");
	print_options(out, draft, "", &(struct bank_options){ 0 });
	print_slots(out, draft, "");
	print_metrics(out, draft, "");
	print_baseline(out, view->dir, "");
	print_history_warning(out, draft);
	archive_print_warnings(out, view->dir);
	print_attach_warning(out, draft);
	draft_free(draft);
	return 0;
}
