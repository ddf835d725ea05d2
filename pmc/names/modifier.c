#include "pmc/names/modifier.h"

#include "pmc/event/pmu.h"
#include "pmc/event/precision.h"

#include <string.h>

#define LEVEL_LETTERS "ukhUK"
/* S, W and b control how the perf tool groups and reads, and change no attribute here. */
#define OTHER_LETTERS "pPGHIDeSWb"

static bool are_modifiers(const char *letters)
{
	return *letters && !letters[strspn(letters, LEVEL_LETTERS OTHER_LETTERS)];
}

const char *modifiers_split(const char *name, char *stem)
{
	const char *colon = strrchr(name, ':'), *slash = strrchr(name, '/');
	const char *end = strchr(name, '\0'), *modifiers = end;

	if (colon && are_modifiers(colon + 1)) {
		end = colon;
		modifiers = colon + 1;
	} else if (slash && slash != strchr(name, '/') && are_modifiers(slash + 1)) {
		end = modifiers = slash + 1;
	}
	*(char *)mempcpy(stem, name, (size_t)(end - name)) = '\0';
	return modifiers;
}

void modifiers_join(struct text *name, const char *group)
{
	char stem[MAX_EVENT_NAME + 1];

	if (name->failed || name->length > MAX_EVENT_NAME || !*group)
		return;
	const char *own = modifiers_split(name->data, stem);
	const char *letters = group + (*group == ':');
	/* These may also be libpfm4's edge modifier, its unit masks, or a breakpoint's access. */
	const bool ambiguous = strpbrk(own, "eISW") && strpbrk(stem, "_:") && !strchr(stem, '.');
	const bool has_perf_modifiers = own[-1] == '/' || (*own && !ambiguous);

	if (!has_perf_modifiers || !are_modifiers(letters)) {
		text_add(name, ":");
		text_add(name, letters);
		return;
	}
	const size_t start = (size_t)(own - name->data), length = strlen(own);
	for (; *letters; letters++)
		if (*letters == 'p' || !memchr(name->data + start, *letters, length))
			text_append(name, letters, 1);
}

static unsigned count_letter(const char *modifiers, char letter)
{
	unsigned count = 0;

	for (; *modifiers; modifiers++)
		count += *modifiers == letter;
	return count;
}

static int modify_part(const char *modifiers, struct event_part *part, struct error *err)
{
	const bool guest = strchr(modifiers, 'G'), host = strchr(modifiers, 'H');
	uint64_t precision = count_letter(modifiers, 'p');
	struct perf_event_attr *attr = &part->attr;

	if (strchr(modifiers, 'P') &&
	    pmu_read_number(part->pmu, "caps/max_precise", &precision, err) < 0)
		return -1;
	if (precision)
		attr->precise_ip = precision & MAX_PRECISION;
	if (guest || host || (precision && precision_excludes_guests())) {
		attr->exclude_guest = !guest;
		attr->exclude_host = guest && !host;
	}
	attr->exclude_idle |= strchr(modifiers, 'I') != NULL;
	attr->pinned |= strchr(modifiers, 'D') != NULL;
	attr->exclusive |= strchr(modifiers, 'e') != NULL;
	return 0;
}

/* Cannot overflow, since the result is no longer than the name as written. */
static void append_to_name(const char *modifiers, char *name)
{
	char *end = strchr(name, '\0');

	if (!strpbrk(modifiers, OTHER_LETTERS))
		return;
	if (end[-1] != '/')
		*end++ = ':';
	for (; *modifiers; modifiers++)
		if (strchr(OTHER_LETTERS, *modifiers))
			*end++ = *modifiers;
	*end = '\0';
}

int modifiers_apply(const char *modifiers, struct event *event, struct error *err)
{
	const unsigned levels = (strpbrk(modifiers, "uU") ? LEVEL_USER : 0) |
				(strpbrk(modifiers, "kK") ? LEVEL_OS : 0);

	if (count_letter(modifiers, 'p') > MAX_PRECISION)
		return fail(err, EINVAL, "the highest precision is :ppp");
	for (const char *at = modifiers; *at; at++)
		if (*at != 'p' && strchr(at + 1, *at))
			return fail(err, EINVAL, "the modifier %c is given twice", *at);
	if (strchr(modifiers, 'h') && levels != LEVEL_BOTH)
		return fail(err, EOPNOTSUPP,
			    "the hypervisor (:h) is not a level of its own here; use :u or :k");
	if (strchr(modifiers, 'G') && !strchr(modifiers, 'H') && !(event->flags & EVENT_HARDWARE))
		event_add_warning(event, "this event ignores :G, and counts in the host");
	if (strchr(modifiers, 'D'))
		event_add_warning(event, ":D is ignored; a slot is pinned unless it has share");
	if (strchr(modifiers, 'S'))
		event_add_warning(event, ":S is ignored, as samples hold no counts");
	if (strchr(modifiers, 'b'))
		event_add_warning(event, ":b is ignored, as the count is the same without BPF");
	if (strchr(modifiers, 'P'))
		event->flags |= EVENT_BEST_PRECISION;
	event->levels |= levels;
	for (size_t i = 0; i < event->part_count; i++)
		if (modify_part(modifiers, &event->parts[i], err) < 0)
			return -1;
	append_to_name(modifiers, event->name);
	return 0;
}
