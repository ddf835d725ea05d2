#include "fs/ctl/hotplug_syntax.h"

#include "fs/ctl/arguments.h"
#include "fs/ctl/verbs.h"
#include "fs/format/lines.h"

#include <stdio.h>
#include <string.h>

static bool parses_without_bank(const struct verb *verb)
{
	return verb->parse == parse_count || verb->parse == parse_interval ||
	       verb->parse == parse_buffer || verb->parse == parse_linger ||
	       verb->parse == parse_history || verb->parse == parse_label ||
	       verb->parse == parse_mode || verb->parse == parse_owner;
}

static int check_command(const char *name, char *argument, const struct caller *caller,
			 struct error *err)
{
	const struct verb *verb = verb_take(name, argument);

	if (!verb)
		return fail(err, EINVAL, "unknown command \"%.40s\"; pmcfs(5) lists them", name);
	if (verb->scope == SCOPE_DAEMON || verb->scope == SCOPE_MKDIR ||
	    verb->parse == parse_cpus || verb->parse == parse_pid || verb->parse == parse_cgroup)
		return fail(err, EINVAL, "%s is not for a GPU", verb->name);
	if (!verb->parse && *argument)
		return fail(err, EINVAL, "%s does not take \"%.64s\"; put a ; between commands",
			    verb->name, argument);
	struct command command = { .verb = verb, .argument = argument_unquote(argument) };
	if (verb_check_argument(verb, command.argument, err) < 0)
		return -1;
	if (!parses_without_bank(verb))
		return 0;
	return verb->parse(&command, &(struct subject){ .caller = caller }, err);
}

int hotplug_check_syntax(const char *text, const struct caller *caller, struct error *err)
{
	char line[MAX_LINE + 1], *rest = line;

	snprintf(line, sizeof(line), "%s", text);
	char *command = line_next_command(&rest);
	const char *address = command_next_word(&command);
	if (!*command)
		return fail(err, EINVAL, "%.100s needs a command after it", address);
	for (; command; command = line_next_command(&rest)) {
		const char *name = command_next_word(&command);

		if (check_command(name, command, caller, err) < 0)
			return -1;
	}
	return 0;
}
