/* The arguments of `set` and `preset`: one event for a slot, or a list as perf's -e takes it. */
#include "fs/arguments.h"
#include "fs/settings.h"
#include "pmc/base/array.h"
#include "pmc/event/names.h"

#include <string.h>

static int add_event(struct command *command, const char *name, const struct subject *subject,
		     struct error *err)
{
	if (strlen(name) > MAX_EVENT_NAME)
		return fail(err, E2BIG, "an event name is at most %d bytes", MAX_EVENT_NAME);
	if (command->event_count == settings.slot_count)
		return fail(err, E2BIG, "more events than a bank's %u slots; see -o counters",
			    settings.slot_count);
	struct event **events =
		array_grow(command->events, command->event_count, sizeof(struct event *));
	if (!events)
		return fail_memory(err);
	command->events = events;
	struct event *event =
		subject->source->ops->resolve(subject->source, name, subject->caller, err);
	if (!event)
		return -1;
	events[command->event_count++] = event;
	return 0;
}

/* Adds the first name of a list, with `modifiers` after it. */
static int add_name(struct command *command, const char *list, const char *modifiers,
		    const struct subject *subject, struct error *err)
{
	struct text name = { 0 };

	list += strspn(list, " \t");
	size_t length = names_first_length(list);
	while (length > 0 && strchr(" \t", list[length - 1]))
		length--;
	if (length == 0)
		return fail(err, EINVAL, "the list of events has an empty name");
	text_append(&name, list, length);
	text_add(&name, modifiers + (list[length - 1] == '/' && *modifiers == ':'));
	const int result =
		name.failed ? fail_memory(err) : add_event(command, name.data, subject, err);
	text_free(&name);
	return result;
}

/* perf's "{A,B}:u" is taken as "A:u,B:u", because slots are independent. */
static int add_list(struct command *command, char *list, const struct subject *subject,
		    struct error *err)
{
	const char *modifiers = "";
	char *after_group = NULL;

	while (list) {
		list += strspn(list, " \t");
		if (*list == '{' && !after_group && (after_group = strchr(list, '}'))) {
			list++;
			*after_group++ = '\0';
			modifiers = strsep(&after_group, ",");
		}
		if (add_name(command, list, modifiers, subject, err) < 0)
			return -1;
		list += names_first_length(list);
		if (*list++ == '\0') {
			list = after_group;
			after_group = NULL;
			modifiers = "";
		}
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
