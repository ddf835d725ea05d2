/* The arguments of `set` and `preset`: one event for a slot, or a list as perf's -e takes it. */
#include "fs/ctl/arguments.h"
#include "fs/tree/settings.h"
#include "pmc/bank/draft.h"
#include "pmc/base/array.h"
#include "pmc/names/modifier.h"
#include "pmc/names/names.h"

#include <fnmatch.h>
#include <string.h>

/* As in perf, quotes around a name in a list are ignored. */
#define PADDING " \t'\""
#define GROUP_NAME "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

static int add_event(struct command *command, const char *name, const struct subject *subject,
		     struct error *err)
{
	if (strlen(name) > MAX_EVENT_NAME)
		return fail(err, E2BIG, "an event name is at most %d bytes", MAX_EVENT_NAME);
	if (command->event_count == settings.slot_count)
		return fail(err, E2BIG, "more events than a bank's %u slots; see -o counters",
			    settings.slot_count);
	if (!ARRAY_GROW(command->events, command->event_count))
		return fail_memory(err);
	struct event *event =
		subject->source->ops->resolve(subject->source, name, subject->caller, err);
	if (!event)
		return -1;
	command->events[command->event_count++] = event;
	/* perf takes name=ctr00, so scripts may have it. It names no slot. */
	if (!event->label || subject->caller->restoring ||
	    fnmatch("ctr[0-9][0-9]", event->label, 0) == 0)
		return 0;
	return slot_name_check(event->label, err);
}

static char *trim(char *string)
{
	string += strspn(string, PADDING);
	for (char *end = strchr(string, '\0'); end > string && strchr(PADDING, end[-1]);)
		*--end = '\0';
	return string;
}

/* Like strsep, for a name that may have commas of its own. */
static char *cut_name(char **list)
{
	char *name = *list, *end = name + names_first_length(name);

	*list = *end ? end + 1 : NULL;
	*end = '\0';
	return trim(name);
}

static int add_name(struct command *command, const char *name, const char *modifiers,
		    const struct subject *subject, struct error *err)
{
	struct text whole = { 0 };

	if (!*name)
		return fail(err, EINVAL, "the list of events has an empty name");
	if (name[strspn(name, GROUP_NAME)] == '{' || strchr(name, '\0')[-1] == '}' ||
	    strpbrk(modifiers, "{}"))
		return fail(
			err, EINVAL,
			"a brace near \"%.100s\" is out of place; write groups as {A,B}:u,{C,D}",
			name);
	text_add(&whole, name);
	modifiers_join(&whole, modifiers);
	const int result =
		whole.failed ? fail_memory(err) : add_event(command, whole.data, subject, err);
	text_free(&whole);
	return result;
}

/* perf's "NAME{A,B}:u" is taken as "A:u,B:u", because slots are independent. */
static int add_list(struct command *command, char *list, const struct subject *subject,
		    struct error *err)
{
	while (list) {
		list += strspn(list, PADDING);
		char *members = list + strspn(list, GROUP_NAME);
		char *close = *members++ == '{' ? strchr(members, '}') : NULL;

		if (!close) {
			if (add_name(command, cut_name(&list), "", subject, err) < 0)
				return -1;
			continue;
		}
		*close = '\0';
		list = close + 1;
		const char *modifiers = trim(strsep(&list, ","));
		while (members)
			if (add_name(command, cut_name(&members), modifiers, subject, err) < 0)
				return -1;
	}
	return 0;
}

int parse_events(struct command *command, const struct subject *subject, struct error *err)
{
	char *names = command->argument;

	if (!subject->one_slot)
		return add_list(command, names, subject, err);
	if (add_event(command, names, subject, err) == 0)
		return 0;
	if (err->code == EINVAL && names[names_first_length(names)])
		return fail(err, EINVAL, "a slot takes one event; write a list to the bank's ctl");
	return -1;
}

int parse_preset(struct command *command, const struct subject *subject, struct error *err)
{
	struct preset preset = { 0 };
	int result = subject->source->ops->preset(subject->source, command->argument, &preset, err);

	if (result == 0)
		result = preset.events.failed ? fail_memory(err)
					      : add_list(command, preset.events.data, subject, err);
	command->shared = preset.shared;
	text_free(&preset.events);
	return result;
}
