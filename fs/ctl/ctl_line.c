#include "fs/ctl/ctl_line.h"

#include "fs/ctl/verbs.h"
#include "fs/format/lines.h"
#include "fs/profile/baseline.h"
#include "fs/tree/create.h"
#include "fs/tree/settings.h"
#include "fs/tree/stage.h"
#include "pmc/bank/toggles.h"
#include "pmc/base/access.h"
#include "pmc/base/array.h"
#include "pmc/base/log.h"
#include "pmc/base/thread.h"
#include "pmc/event/filter.h"
#include "pmc/target/process.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One line, parsed. */
struct ctl_line {
	struct caller caller;
	bool at_root, addressed;
	struct node node;     /* the addressed file; holds a reference to its directory */
	const char *new_name; /* the addressed bank, if it does not exist yet */
	bool creates;
	struct access access; /* the line's chmod and chown together */
	bool changes_access;
	struct command *commands;
	size_t count;
};

static bool looks_like_path(const char *word)
{
	return strchr(word, '/') || fnmatch("@(ctr|core|gpu)[0-9]*", word, FNM_EXTMATCH) == 0;
}

static int refuse_address(const char *address, struct error *err)
{
	if (looks_like_path(address))
		return fail(err, ENOENT, "there is no %.100s below this ctl%s", address,
			    fnmatch("*ctr[0-9][0-9]*", address, 0)
				    ? ""
				    : "; -o counters sets the number of slots");
	return fail(err, EINVAL, "unknown command \"%.40s\"; pmcfs(5) lists them%s", address,
		    address[strspn(address, "0123456789")]
			    ? ""
			    : ", pid takes one process, and ctrNN takes numbers");
}

/* Moves `parsed->node` to a path below it. */
static int follow_address(struct ctl_line *parsed, char *address, struct error *err)
{
	struct dir *here = parsed->node.dir;
	char path[MAX_NODE_PATH];
	unsigned slot;

	for (size_t end = strlen(address); end > 1 && address[end - 1] == '/';)
		address[--end] = '\0';
	if (strncmp(address, "./", 2) == 0)
		address += 2;
	if (strcmp(address, ".") == 0)
		return 0;
	if (node_slot(parsed->node, &slot) || strlen(address) >= sizeof(path))
		return refuse_address(address, err);

	const char *slash = strrchr(address, '/');
	const char *name = slash ? slash + 1 : address;
	struct dir *dir = parsed->at_root ? stage_find(here->stage, address) : NULL;
	if (dir) {
		parsed->node = (struct node){ dir, 0 };
		dir_unref(here);
		return 0;
	}
	snprintf(path, sizeof(path), "%.*s", (int)(slash ? slash - address : 0), address);
	if (slash && (!*path || follow_address(parsed, path, err) < 0 || parsed->new_name ||
		      node_type(parsed->node)))
		return refuse_address(address, err);
	parsed->node.index =
		node_find((struct node){ parsed->node.dir, slash ? parsed->node.index : 0 }, name);
	if (parsed->node.index == 0 && parsed->node.dir->kind == DIR_BANKS)
		parsed->new_name = name;
	return parsed->node.index || parsed->new_name ? 0 : refuse_address(address, err);
}

static int add_command(struct ctl_line *parsed, const char *name, char *argument, struct error *err)
{
	const struct verb *verb = verb_take(name, argument);

	if (!verb && looks_like_path(name))
		return fail(err, EINVAL, "an address such as %.40s goes first on its line", name);
	if (!verb)
		return fail(err, EINVAL, "unknown command \"%.40s\"; pmcfs(5) lists them", name);
	if (!verb->parse && *argument)
		return fail(err, EINVAL, "%s takes no argument%s; put a ; between commands",
			    verb->name,
			    verb == verb_find("enable")	 ? " but onexec"
			    : verb == verb_find("stack") ? " but dwarf"
							 : "");
	argument = argument_unquote(argument);
	if (verb->example && !*argument)
		return fail(err, EINVAL, "%s needs an argument, as in %s %s", verb->name,
			    verb->name, verb->example);
	if (!ARRAY_GROW(parsed->commands, parsed->count))
		return fail_memory(err);
	parsed->commands[parsed->count++] =
		(struct command){ .verb = verb, .argument = argument, .access = NO_ACCESS_CHANGE };
	return 0;
}

/* Asks the command's verb, which may follow an address. */
static bool keeps_hash(const char *before, const char *word)
{
	char command[MAX_LINE + 1], *rest = command;

	snprintf(command, sizeof(command), "%s", before);
	const struct verb *verb = verb_find(command_next_word(&rest));
	if (!verb)
		verb = verb_find(command_next_word(&rest));
	return verb && verb->keeps_hash && verb->keeps_hash(rest, word);
}

static int split_line(struct ctl_line *parsed, char *line, struct error *err)
{
	for (char *command; (command = line_next_command(&line, keeps_hash));) {
		char *word = command_next_word(&command);

		if (parsed->count == 0 && !parsed->addressed && !verb_find(word)) {
			if (follow_address(parsed, word, err) < 0)
				return -1;
			parsed->addressed = true;
			if (!*command)
				return fail(err, EINVAL, "%.100s needs a command after it", word);
			word = command_next_word(&command);
		}
		if (add_command(parsed, word, command, err) < 0)
			return -1;
	}
	return 0;
}

static int check_scope(const struct ctl_line *parsed, const struct verb *verb, struct error *err)
{
	const struct file_type *type = node_type(parsed->node);
	unsigned slot;

	if (verb->scope >= SCOPE_DEBUG) {
		if (verb->scope == SCOPE_DAEMON && (!parsed->at_root || parsed->addressed))
			return fail(err, EINVAL, "%s goes to the root ctl, without a path",
				    verb->name);
		if ((verb == verb_find("reload") || verb == verb_find("restart")) &&
		    (parsed->caller.is_daemon || parsed->count > 1))
			return fail(err, EINVAL,
				    "%s goes on a line of its own, and not in a configuration",
				    verb->name);
		if (verb->scope > SCOPE_DAEMON && (!parsed->at_root || !parsed->addressed))
			return fail(err, EINVAL, "%s goes to the root ctl, after a path",
				    verb->name);
		if (verb->scope == SCOPE_MKDIR && !parsed->new_name &&
		    (parsed->node.dir->kind != DIR_NAMED || parsed->node.index))
			return fail(err, EINVAL, "mkdir needs a path such as bank/NAME");
		return parsed->caller.privileged
			       ? 0
			       : fail(err, EPERM, "%s is root's alone", verb->name);
	}
	if (node_metric(parsed->node))
		return fail(err, EINVAL, "a metric takes no commands; write to the bank's ctl");
	if (!parsed->node.dir->bank || (type && !type->store) || node_is_history(parsed->node))
		return fail(err, EINVAL, "%s needs the path of a bank or slot before it",
			    verb->name);
	if (node_is_metric_dir(parsed->node) && !verb->reaches_metrics)
		return fail(
			err, EINVAL,
			"the slots of metrics take only enable, disable, reset, levels and share");
	if (node_slot(parsed->node, &slot) && !verb->edit_slot)
		return fail(err, EINVAL, "%s is for a whole bank; write it to the bank's ctl",
			    verb->name);
	return 0;
}

/* The new bank joins the tree only once the whole line has succeeded. */
static int create_bank(struct ctl_line *parsed, const struct access *owner, struct error *err)
{
	const struct caller creator = {
		.uid = owner->uid == NO_ACCESS_CHANGE.uid ? settings.owner : owner->uid,
		.gid = owner->gid == NO_ACCESS_CHANGE.gid ? getegid() : owner->gid,
		.privileged = true,
	};
	struct dir *dir = parsed->node.dir;

	if (dir->kind == DIR_NAMED &&
	    dir->creator_uid != (creator.uid ? creator.uid : settings.owner))
		return fail(err, EEXIST, "user %u has made %s already; rmdir it first",
			    dir->creator_uid, dir->path);
	if (!parsed->new_name)
		return 0;
	if (!(dir = dir_create_bank(parsed->new_name, &creator, err)))
		return -1;
	dir->stage = parsed->node.dir->stage;
	dir_unref(parsed->node.dir);
	parsed->node = (struct node){ dir, 0 };
	parsed->new_name = NULL;
	parsed->creates = true;
	return 0;
}

static int switch_user(struct ctl_line *parsed, const struct command *command, struct error *err)
{
	const struct access *user = &command->access;

	if (command != parsed->commands || user->uid == NO_ACCESS_CHANGE.uid ||
	    user->gid == NO_ACCESS_CHANGE.gid)
		return fail(err, EINVAL, "as goes first on its line, with USER:GROUP");
	/*
	 * Permissions are checked as the user, but paths and pids stay in the writer's namespaces.
	 */
	parsed->caller.uid = user->uid;
	parsed->caller.gid = user->gid;
	parsed->caller.absent = true;
	parsed->caller.privileged = user_is_privileged(user->uid);
	parsed->caller.credentials = (struct credentials){ 0 };
	return 0;
}

static int parse_command(struct ctl_line *parsed, struct command *command, struct error *err)
{
	const struct bank *bank = parsed->node.dir->bank;
	const struct verb *verb = command->verb;
	unsigned slot;
	const struct subject subject = { .source = bank ? bank_source(bank) : NULL,
					 .caller = &parsed->caller,
					 .dir = parsed->node.dir,
					 .one_slot = node_slot(parsed->node, &slot) };

	if (parsed->new_name && verb->scope != SCOPE_MKDIR)
		return fail(err, ENOENT, "there is no " BANKS_PATH "/%.100s; mkdir makes it",
			    parsed->new_name);
	if (verb->parse)
		thread_expect_delay();
	if (check_scope(parsed, verb, err) < 0 ||
	    (verb->parse && verb->parse(command, &subject, err) < 0))
		return -1;
	if (verb->scope == SCOPE_MKDIR)
		return create_bank(parsed, &command->access, err);
	return verb->scope == SCOPE_AS ? switch_user(parsed, command, err) : 0;
}

static int edit_metric_slots(struct draft *draft, const struct command *command, struct error *err)
{
	for (unsigned i = 0; i < draft->slot_count; i++)
		if (draft->slots[i].config.for_metrics &&
		    command->verb->edit_slot(&draft->slots[i], command, err) < 0)
			return -1;
	return command->verb->edit_slot(&draft->metric_slots, command, err);
}

static int edit_slots(struct draft *draft, const struct command *command, struct error *err)
{
	const struct verb *verb = command->verb;
	const bool every = verb->scope == SCOPE_EVERY_SLOT;
	bool any = every || (verb->reaches_metrics && draft_has_metrics(draft));

	for (unsigned i = 0; i < draft->slot_count; i++)
		any |= draft->slots[i].config.event && !draft->slots[i].config.for_metrics;
	if (!any && (draft_take(draft, 0, err) < 0 || draft_use(draft, &draft->slots[0], err) < 0))
		return -1;
	for (struct slot_draft *slot = draft->slots; slot < draft->slots + draft->slot_count;
	     slot++)
		if ((every || slot->config.event) && !slot->config.for_metrics &&
		    verb->edit_slot(slot, command, err) < 0)
			return -1;
	if (verb->reaches_metrics && edit_metric_slots(draft, command, err) < 0)
		return -1;
	return verb->edit_slot(&draft->common, command, err);
}

static int edit_one(struct draft *draft, struct node node, const struct command *command,
		    struct error *err)
{
	const struct verb *verb = command->verb;
	unsigned slot;

	if (node_is_metric_dir(node)) {
		draft->metric_slots.config.for_metrics = true;
		return edit_metric_slots(draft, command, err);
	}
	if (!node_slot(node, &slot))
		return (verb->edit_bank ? verb->edit_bank : edit_slots)(draft, command, err);
	if (draft_take(draft, slot, err) < 0 ||
	    (verb->scope == SCOPE_SLOT && draft_use(draft, &draft->slots[slot], err) < 0))
		return -1;
	return verb->edit_slot(&draft->slots[slot], command, err);
}

static bool edits_bank(const struct command *command)
{
	return command->verb->edit_slot || command->verb->edit_bank;
}

/* Which fields of a filter are pids depends on its event, which may come later on the line. */
static int check_filter(const struct draft *draft, const char *filter, struct error *err)
{
	for (unsigned i = 0; i < draft->slot_count; i++) {
		const struct slot_config *config = &draft->slots[i].config;

		if (config->event && config->filter && strcmp(config->filter, filter) == 0 &&
		    !draft->caller.restoring && filter_compares_pid(config->event, filter) &&
		    process_check_kernel_ids(&draft->caller, err) < 0)
			return -1;
	}
	return 0;
}

static int edit_draft(struct draft *draft, void *context, struct error *err)
{
	const struct ctl_line *parsed = context;

	for (size_t i = 0; i < parsed->count; i++)
		if (edits_bank(&parsed->commands[i]) &&
		    edit_one(draft, parsed->node, &parsed->commands[i], err) < 0)
			return -1;
	for (size_t i = 0; i < parsed->count; i++)
		if (parsed->commands[i].verb->parse &&
		    strcmp(parsed->commands[i].verb->name, "filter") == 0 &&
		    check_filter(draft, parsed->commands[i].argument, err) < 0)
			return -1;
	for (size_t i = 0; i < parsed->count; i++)
		if (parsed->commands[i].verb->commit)
			baseline_expect(parsed->node.dir, parsed->commands[i].baseline,
					draft->began_ns);
	if (parsed->changes_access)
		dir_expect_access(parsed->node, draft->began_ns, parsed->access);
	return 0;
}

static void mark_configured(const struct ctl_line *parsed)
{
	struct dir *dir = parsed->node.dir;

	if (parsed->creates)
		dir->configured.is_made = true;
	for (size_t i = 0; i < parsed->count; i++) {
		if (edits_bank(&parsed->commands[i]) || parsed->commands[i].verb->commit)
			dir->configured.is_edited = true;
		if (parsed->commands[i].verb->scope == SCOPE_ACCESS)
			node_set_configured(parsed->node, true);
	}
	dir_save(dir);
}

static void merge_access(struct ctl_line *parsed, const struct access *change)
{
	parsed->changes_access = true;
	if (change->mode != NO_ACCESS_CHANGE.mode)
		parsed->access.mode = change->mode;
	if (change->uid != NO_ACCESS_CHANGE.uid)
		parsed->access.uid = change->uid;
	if (change->gid != NO_ACCESS_CHANGE.gid)
		parsed->access.gid = change->gid;
}

static int edit_and_change_access(struct ctl_line *parsed, bool edits, struct error *err)
{
	int result =
		edits ? dir_edit(parsed->node.dir, &parsed->caller, edit_draft, parsed, err) : 0;

	if (result == 0 && parsed->changes_access)
		result = node_change_access(parsed->node, parsed->access, err);
	if (edits && parsed->changes_access)
		dir_expect_access(parsed->node, 0, NO_ACCESS_CHANGE);
	return result;
}

static int execute(struct ctl_line *parsed, struct error *err)
{
	bool edits = false, retargets = false;

	for (size_t i = 0; i < parsed->count; i++) {
		edits |= edits_bank(&parsed->commands[i]);
		retargets |= parsed->commands[i].target != NULL;
		if (parsed->commands[i].verb->scope == SCOPE_ACCESS)
			merge_access(parsed, &parsed->commands[i].access);
	}
	if (edit_and_change_access(parsed, edits, err) < 0 ||
	    (parsed->creates && stage_add(parsed->node.dir->stage, parsed->node.dir, err) < 0))
		return -1;
	if (parsed->caller.is_daemon)
		mark_configured(parsed);
	if (retargets && !parsed->node.dir->stage)
		bank_follow_target(parsed->node.dir->bank, parsed->node.dir->id);
	for (size_t i = 0; i < parsed->count; i++) {
		const struct command *command = &parsed->commands[i];

		if (parsed->node.dir->stage && !command->verb->commit)
			continue;
		if (command->verb->scope == SCOPE_DEBUG)
			log_toggle_debug();
		else if (command->verb->commit)
			command->verb->commit(parsed->node.dir, command);
		else if (command->verb->run && command->verb->run(err) < 0)
			return -1;
	}
	return 0;
}

/* Reading the writer's /proc entries is slow, and only an argument or root's verbs need them. */
static int identify_writer(struct ctl_line *parsed, struct error *err)
{
	for (size_t i = 0; i < parsed->count && !parsed->caller.is_daemon; i++)
		if (parsed->commands[i].verb->parse ||
		    parsed->commands[i].verb->scope >= SCOPE_DEBUG)
			return caller_identify(&parsed->caller, err);
	return 0;
}

static bool toggles_quickly(const struct ctl_line *parsed)
{
	unsigned slot;

	return parsed->count == 1 && parsed->commands->verb->toggles && !parsed->caller.is_daemon &&
	       !node_is_metric_dir(parsed->node) &&
	       dir_toggle(parsed->node.dir, node_slot(parsed->node, &slot) ? (int)slot : ALL_SLOTS,
			  parsed->commands->verb->value, parsed->caller.thread);
}

int ctl_line_run(struct node node, const struct caller *caller, char *line, struct error *err)
{
	struct ctl_line parsed = { .caller = *caller,
				   .at_root = node.dir->kind == DIR_ROOT,
				   .access = NO_ACCESS_CHANGE,
				   .node = { dir_ref(node.dir), node.index } };
	int result = split_line(&parsed, line, err);

	if (result == 0)
		result = identify_writer(&parsed, err);
	parsed.caller.restoring &= parsed.at_root && parsed.caller.privileged;
	for (size_t i = 0; result == 0 && i < parsed.count; i++)
		result = parse_command(&parsed, &parsed.commands[i], err);
	if (result == 0 && !toggles_quickly(&parsed))
		result = execute(&parsed, err);
	if (result < 0 && err->code == EPERM && caller->uid != NOBODY &&
	    parsed.caller.uid == NOBODY) {
		const struct error cause = *err;

		error_set(err, EPERM,
			  "%s (uid %u has root's rights only in pmcfs's user namespace%s)",
			  cause.text, caller->uid,
			  caller->uid ? "" : ", with CAP_PERFMON or CAP_SYS_ADMIN");
	}
	for (size_t i = 0; i < parsed.count; i++)
		command_free(&parsed.commands[i]);
	free(parsed.commands);
	dir_unref(parsed.node.dir);
	return result;
}
