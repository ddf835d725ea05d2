/* Hardware breakpoints: mem:ADDRESS[/LENGTH][:ACCESS]. */

#include "pmc/event/terms.h"
#include "pmc/names/syntax.h"

#include <ctype.h>
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <sys/auxv.h>

#define PREFIX "mem:"

/* Returns 0 unless each letter is one of r, w and x, and comes once. */
static uint32_t parse_access(const char *letters)
{
	static const char order[] = "rwx"; /* the bits HW_BREAKPOINT_R, _W and _X */
	uint32_t access = 0;

	for (; *letters; letters++) {
		const char *letter = strchr(order, tolower((unsigned char)*letters));
		const uint32_t bit = letter ? 1U << (letter - order) : 0;

		if (!bit || (access & bit))
			return 0;
		access |= bit;
	}
	return access;
}

/*
 * The power of two above the initial stack, where AT_RANDOM points. A CPU may ignore higher address
 * bits, so that a larger address matches the kernel's.
 */
static uint64_t end_of_user_addresses(void)
{
	return UINT64_C(1) << (64 - __builtin_clzll(getauxval(AT_RANDOM)));
}

int breakpoint_encode(struct parse_state *parse, struct error *err)
{
	uint64_t address, length = HW_BREAKPOINT_LEN_4;
	uint32_t access = HW_BREAKPOINT_RW;

	if (strncasecmp(parse->stem, PREFIX, strlen(PREFIX)) != 0)
		return NO_MATCH;
	/* In the position of ACCESS, W means write, not perf's weak-group modifier. */
	if (!strchr(parse->stem + strlen(PREFIX), ':') && strchr(parse->modifiers, 'W'))
		parse_keep_suffix(parse);
	const char *at = value_scan(parse->stem + strlen(PREFIX), &address);
	const bool has_length = at && *at == '/';
	if (has_length)
		at = value_scan(at + 1, &length);
	if (at && *at)
		access = *at == ':' ? parse_access(at + 1) : 0;
	if (!at || !access || length < HW_BREAKPOINT_LEN_1 || length > HW_BREAKPOINT_LEN_8)
		return fail(
			err, EINVAL,
			"a breakpoint is mem:ADDRESS[/LENGTH][:ACCESS], with a length of 1 to 8 "
			"and an access of r, w, rw or x");
	if ((access & HW_BREAKPOINT_X) && access != HW_BREAKPOINT_X)
		return fail(err, EINVAL, "a breakpoint watches code (x) or data (r, w), not both");
	if (access == HW_BREAKPOINT_X && !has_length)
		length = sizeof(long);

	struct event *event = parse->event;
	struct event_part *part = event_add_part(event, "breakpoint", PERF_TYPE_BREAKPOINT, 0, err);
	if (!part)
		return -1;
	part->attr.bp_type = access;
	part->attr.bp_addr = address;
	part->attr.bp_len = length;
	event->flags |= EVENT_PROBE;
	if (address > end_of_user_addresses() - length)
		event->flags |= EVENT_ROOT_ONLY;
	if (address > INT64_MAX) /* The kernel has the upper half. */
		event->flags |= EVENT_KERNEL_ONLY;
	else if (access == HW_BREAKPOINT_X)
		event->flags |= EVENT_USER_ONLY;
	return ENCODED;
}
