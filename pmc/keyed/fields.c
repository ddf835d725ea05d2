#include "pmc/keyed/fields.h"

#include "pmc/base/thread.h"
#include "pmc/event/tracefs.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <traceevent/event-parse.h>

struct field_walk {
	const char *tracepoint;
	void (*visit)(const struct trace_field *field, void *context);
	void *context;
};

struct field_search {
	const char *name;
	struct trace_field *field;
};

static bool has_type(const struct tep_format_field *field, const char *pattern)
{
	return fnmatch(pattern, field->type, FNM_EXTMATCH) == 0;
}

/* FIELD_NONE is for what cannot be a key. libtraceevent takes arrays of u8 for strings too. */
static enum field_kind kind_of(const struct tep_format_field *field, bool is_syscall)
{
	/* The strings that newer kernels append to a system call's record are not given to BPF. */
	if (field->flags & TEP_FIELD_IS_DYNAMIC)
		return is_syscall || !has_type(field, "* char\\[]") ? FIELD_NONE
		       : field->flags & TEP_FIELD_IS_RELATIVE	    ? FIELD_REL_LOC
								    : FIELD_DATA_LOC;
	if (field->flags & TEP_FIELD_IS_ARRAY)
		return field->size && has_type(field, "?(const )char\\[*") ? FIELD_CHARS
									   : FIELD_NONE;
	if (has_type(field, "const char \\*"))
		return is_syscall ? FIELD_USER_STRING : FIELD_KERNEL_STRING;
	if (field->size <= 0 || field->size > 8 || field->size & (field->size - 1))
		return FIELD_NONE;
	return field->flags & TEP_FIELD_IS_SIGNED ? FIELD_SIGNED : FIELD_UNSIGNED;
}

/* Each argument of a system call is shown as an unsigned register, whatever its type. */
static void narrow_argument(struct field_place *place, const struct tep_format_field *field)
{
	const bool is_int = has_type(field, "?(const )@(int|pid_t|clockid_t|key_t)");
	const bool is_unsigned_int =
		has_type(field, "?(const )@(unsigned?( int)|?(__)u32|[ug]id_t|umode_t)");

	if (is_int || has_type(field, "@(long|?(l)off_t)"))
		place->kind = FIELD_SIGNED;
	if (place->size == 8 && (is_int || is_unsigned_int)) {
		place->size = 4;
		place->offset += __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
	}
}

static void visit_field(const struct tep_format_field *format, const struct field_walk *walk)
{
	const bool is_syscall = skip_prefix(walk->tracepoint, "syscalls/");
	struct trace_field field = { .place = { (__u16)kind_of(format, is_syscall),
						(__u16)format->offset, (__u16)format->size } };

	if (field.place.kind == FIELD_NONE || strlen(format->name) > MAX_FIELD_NAME)
		return;
	memcpy(field.name, format->name, strlen(format->name));
	if (is_syscall && field.place.kind == FIELD_UNSIGNED)
		narrow_argument(&field.place, format);
	if (field_is_text(&field))
		field.may_hold_address = skip_prefix(walk->tracepoint, "printk/") ||
					 skip_prefix(walk->tracepoint, "bpf_trace/");
	else
		field.may_hold_address =
			!is_syscall && format->size == sizeof(void *) &&
			(format->flags & TEP_FIELD_IS_POINTER ||
			 (field.place.kind == FIELD_UNSIGNED && !has_type(format, "*size_t")));
	walk->visit(&field, walk->context);
}

/* The print format is of no use here, and is the part that libtraceevent often cannot parse. */
static int add_line(char *line, void *format, struct error *err)
{
	const bool is_last = skip_prefix(line, "print fmt:");

	text_printf(format, "%s\n", is_last ? "print fmt: \"\"" : line);
	return ((struct text *)format)->failed ? fail_memory(err) : is_last;
}

static int walk_format(const struct text *format, const struct field_walk *walk, struct error *err)
{
	/* libtraceevent's parser keeps its position in global variables. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct tep_handle *tep = tep_alloc();
	struct tep_event *event = NULL;

	if (!tep)
		return fail_memory(err);
	GUARD(&lock);
	const enum tep_errno code = tep_parse_format(tep, &event, format->data, format->length, "");
	/* The kernel overwrites the common fields before it runs a program. */
	for (const struct tep_format_field *field = code ? NULL : event->format.fields; field;
	     field = field->next)
		visit_field(field, walk);
	tep_free(tep);
	if (code == TEP_ERRNO__MEM_ALLOC_FAILED)
		return fail_memory(err);
	return code ? fail(err, EOPNOTSUPP, "libtraceevent cannot read the format of %.100s",
			   walk->tracepoint)
		    : 0;
}

static int walk_fields(const struct event *event, struct field_walk walk, struct error *err)
{
	struct text format = { 0 };
	char path[PATH_MAX];

	if (event_wait(event))
		walk.visit(&(struct trace_field){ "ns", { .kind = FIELD_WAIT_NS }, false },
			   walk.context);
	if (event_wait(event) == WAIT_SYSCALL)
		walk.visit(&(struct trace_field){ "name", { .kind = FIELD_SYSCALL }, false },
			   walk.context);
	if (!(walk.tracepoint = event_tracepoint(event)))
		return 0;
	snprintf(path, sizeof(path), "events/%s/format", walk.tracepoint);
	const int result = tracefs_for_each_line(path, add_line, &format, err) < 0
				   ? -1
				   : walk_format(&format, &walk, err);
	text_free(&format);
	return result;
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
