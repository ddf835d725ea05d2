/* libtraceevent 1.7 can crash when an allocation fails, so the formats are read here. */

#include "pmc/keyed/fields.h"

#include "pmc/base/number.h"
#include "pmc/event/tracefs.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

struct field_walk {
	const char *tracepoint;
	void (*visit)(const struct trace_field *field, void *context);
	void *context;
};

struct field_search {
	const char *name;
	struct trace_field *field;
};

static uint64_t read_attribute(const char *attributes, const char *name)
{
	const char *at = strstr(attributes, name);
	uint64_t value = 0;

	return at && number_scan_after(at, name, &value) ? value : 0;
}

/* `type` is the declaration without the name. FIELD_NONE is for what cannot be a key. */
static enum field_kind kind_of(const char *type, bool is_array, uint64_t size, bool is_signed,
			       bool is_syscall)
{
	/* The strings that newer kernels append to a system call's record are not given to BPF. */
	if (skip_prefix(type, "__data_loc "))
		return strstr(type, " char[]") && !is_syscall ? FIELD_DATA_LOC : FIELD_NONE;
	if (skip_prefix(type, "__rel_loc "))
		return strstr(type, " char[]") ? FIELD_REL_LOC : FIELD_NONE;
	if (is_array)
		return size && (strcmp(type, "char ") == 0 || strcmp(type, "const char ") == 0)
			       ? FIELD_CHARS
			       : FIELD_NONE;
	if (strcmp(type, "const char * ") == 0)
		return is_syscall ? FIELD_USER_STRING : FIELD_KERNEL_STRING;
	if (size == 0 || size > 8 || size & (size - 1))
		return FIELD_NONE;
	return is_signed ? FIELD_SIGNED : FIELD_UNSIGNED;
}

/* Each argument of a system call is shown as an unsigned register, whatever its type. */
static void narrow_argument(struct field_place *place, const char *type)
{
	const bool is_int =
		fnmatch("?(const )@(int|pid_t|clockid_t|key_t) ", type, FNM_EXTMATCH) == 0;
	const bool is_unsigned_int =
		fnmatch("?(const )@(unsigned?( int)|?(__)u32|[ug]id_t|umode_t) ", type,
			FNM_EXTMATCH) == 0;

	if (is_int || fnmatch("@(long|?(l)off_t) ", type, FNM_EXTMATCH) == 0)
		place->kind = FIELD_SIGNED;
	if (place->size == 8 && (is_int || is_unsigned_int)) {
		place->size = 4;
		place->offset += __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
	}
}

/* A line is like "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;". */
static int visit_line(char *line, void *context, struct error *err)
{
	const struct field_walk *walk = context;
	const bool is_syscall = skip_prefix(walk->tracepoint, "syscalls/");
	char *type = (char *)skip_prefix(line, "\tfield:"), *attributes = strchr(line, ';');
	struct trace_field field = { 0 };

	(void)err;
	if (!type || !attributes)
		return 0;
	*attributes++ = '\0';
	char *bracket = attributes[-2] == ']' ? strrchr(type, '[') : NULL;
	if (bracket)
		*bracket = '\0';
	char *name = strrchr(type, ' ');
	/* The kernel overwrites the common fields before it runs a program. */
	if (!name++ || strlen(name) > MAX_FIELD_NAME || skip_prefix(name, "common_"))
		return 0;
	memcpy(field.name, name, strlen(name));
	*name = '\0';

	const uint64_t size = read_attribute(attributes, "size:");
	const bool is_signed = read_attribute(attributes, "signed:");
	field.place =
		(struct field_place){ (__u16)kind_of(type, bracket, size, is_signed, is_syscall),
				      (__u16)read_attribute(attributes, "offset:"), (__u16)size };
	if (is_syscall && field.place.kind == FIELD_UNSIGNED)
		narrow_argument(&field.place, type);
	if (field_is_text(&field))
		field.may_hold_address = skip_prefix(walk->tracepoint, "printk/") ||
					 skip_prefix(walk->tracepoint, "bpf_trace/");
	else
		field.may_hold_address =
			!is_syscall && size == sizeof(void *) &&
			(strchr(type, '*') || (!is_signed && !strstr(type, "size_t ")));
	if (field.place.kind != FIELD_NONE)
		walk->visit(&field, walk->context);
	return 0;
}

static int walk_fields(const struct event *event, struct field_walk walk, struct error *err)
{
	char format[PATH_MAX];

	if (event_wait(event))
		walk.visit(&(struct trace_field){ "ns", { .kind = FIELD_WAIT_NS }, false },
			   walk.context);
	if (event_wait(event) == WAIT_SYSCALL)
		walk.visit(&(struct trace_field){ "name", { .kind = FIELD_SYSCALL }, false },
			   walk.context);
	if (!(walk.tracepoint = event_tracepoint(event)))
		return 0;
	snprintf(format, sizeof(format), "events/%s/format", walk.tracepoint);
	return tracefs_for_each_line(format, visit_line, &walk, err);
}

static void add_name(const struct trace_field *field, void *out)
{
	text_printf(out, " .%s", field->name);
}

int event_list_fields(const struct event *event, struct text *out, struct error *err)
{
	if (walk_fields(event, (struct field_walk){ NULL, add_name, out }, err) < 0)
		return -1;
	return out->failed ? fail_memory(err) : 0;
}

static void take_if_named(const struct trace_field *field, void *context)
{
	const struct field_search *search = context;

	if (strcmp(field->name, search->name) == 0)
		*search->field = *field;
}

int event_field(const struct event *event, const char *name, struct trace_field *field,
		struct error *err)
{
	struct field_search search = { name, field };
	struct text names = { 0 };

	*field = (struct trace_field){ 0 };
	if (walk_fields(event, (struct field_walk){ NULL, take_if_named, &search }, err) < 0)
		return -1;
	if (field->place.kind != FIELD_NONE)
		return 0;
	if (event_list_fields(event, &names, err) == 0)
		error_set(err, EINVAL, "%.80s has no field .%s; %s%s", event->name, name,
			  names.length ? "it has" : "only a wait or a single tracepoint has fields",
			  names.length ? names.data : "");
	text_free(&names);
	return -1;
}
