#include "pmc/keyed/shape.h"

#include "pmc/event/tracefs.h"
#include "pmc/target/cgroup.h"
#include "pmc/target/process.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool is_software(const struct event *event, uint64_t config)
{
	return event->parts[0].attr.type == PERF_TYPE_SOFTWARE &&
	       event->parts[0].attr.config == config;
}

static bool is_tracepoint(const struct event *event, const char *name)
{
	return event_tracepoint(event) && skip_prefix(event_tracepoint(event), name);
}

static enum input_mode choose_mode(const struct slot_config *config, const struct keys *keys)
{
	const struct event *event = config->event;
	const bool counts_kernel = !(config->excluded_levels & LEVEL_OS);

	if (event_wait(event))
		return event_wait(event) == WAIT_OFF_CPU    ? INPUT_OFF_CPU
		       : event_wait(event) == WAIT_RUNQUEUE ? INPUT_RUNQUEUE
							    : INPUT_SYSCALL;
	if (keys->field_count || *config->sum)
		return INPUT_HITS;
	if (counts_kernel && is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES))
		return INPUT_SWITCHES;
	if (counts_kernel && is_software(event, PERF_COUNT_SW_CGROUP_SWITCHES))
		return INPUT_CGROUP_SWITCHES;
	return INPUT_COUNTER;
}

static int find_number(const struct event *event, const char *name, const char *user,
		       struct trace_field *field, struct error *err)
{
	if (event_field(event, name, field, err) < 0)
		return -1;
	if (field_is_text(field) || field->place.kind == FIELD_SYSCALL)
		return fail(err, EINVAL, "%s needs a number, and .%s of %.100s is text", user, name,
			    event->name);
	return 0;
}

static int place_sum(struct input *input, const struct slot_config *config, struct error *err)
{
	const struct event *event = config->event;
	const char *name = config->sum;
	struct trace_field field;

	/* perf adds these fields for each hit. */
	input->weighted = is_tracepoint(event, "sched/sched_stat_");
	if (input->weighted && !*name)
		name = is_tracepoint(event, "sched/sched_stat_runtime") ? "runtime" : "delay";
	if (!*name)
		return 0;
	if (find_number(event, name, "sum", &field, err) < 0)
		return -1;
	input->sum = field.place;
	return 0;
}

/* Slots share a key's column, so their fields must print alike. */
static int merge_field(struct trace_field *shared, const struct trace_field *field,
		       struct error *err)
{
	if (shared->place.kind == FIELD_NONE)
		*shared = *field;
	if (field_is_text(shared) != field_is_text(field) ||
	    (shared->place.kind == FIELD_SYSCALL) != (field->place.kind == FIELD_SYSCALL))
		return fail(err, EINVAL, ".%s has different types in this bank's events",
			    field->name);
	if (field->place.kind == FIELD_SIGNED || field->place.kind > FIELD_CHARS)
		shared->place.kind = field->place.kind;
	shared->place.size = MAX(shared->place.size, field->place.size);
	return 0;
}

static int place_fields(struct keyed_layout *layout, struct input *input, const struct event *event,
			struct error *err)
{
	struct field_place *place = input->fields;

	for (size_t i = 0; i < layout->keys.count; i++) {
		const struct key *key = &layout->keys.list[i];
		struct trace_field field;

		if (key->kind < KEY_FIELD)
			continue;
		if ((key->kind == KEY_LOG2 ? find_number(event, key->field, "log2", &field, err)
					   : event_field(event, key->field, &field, err)) < 0 ||
		    merge_field(&layout->fields[i], &field, err) < 0)
			return -1;
		*place++ = field.place;
		layout->shape.reads_user_strings |= field.place.kind == FIELD_USER_STRING;
	}
	return 0;
}

static int check_slot(const struct slot_config *config, struct error *err)
{
	const struct event *event = config->event;

	if (event->flags & (EVENT_PACKAGE | EVENT_GAUGE))
		return fail(err, EINVAL,
			    "%.100s counts for a whole package or device, so it has no keys or "
			    "fields; put it in another bank",
			    event->name);
	if (slot_samples(config) && *config->sum && !event_wait(event))
		return fail(err, EINVAL,
			    "%.100s cannot take samples under sum; sample it in another slot",
			    event->name);
	if (slot_samples(config) && event_wait(event) && config->period != 1)
		return fail(err, EINVAL, "%s takes a sample of each wait; use period 1",
			    event->name);
	return 0;
}

static bool is_filtered(const struct slot_config *config)
{
	return config->filter || config->event->filter ||
	       (config->excluded_levels && !(config->event->flags & EVENT_NO_LEVELS));
}

static int add_slot(struct keyed_layout *layout, unsigned slot, const struct slot_config *config,
		    struct error *err)
{
	const struct event *event = config->event;
	struct shape *shape = &layout->shape;
	struct input input = { (__u8)choose_mode(config, &layout->keys),
			       .multiplexed = config->shared && event->flags & EVENT_HARDWARE,
			       .column = (__u16)shape->column_count };

	if (check_slot(config, err) < 0 || place_fields(layout, &input, event, err) < 0 ||
	    (input.mode >= INPUT_HITS && place_sum(&input, config, err) < 0))
		return -1;
	input.filtered = input.mode == INPUT_HITS && is_filtered(config);
	uint64_t sched_switch = UINT64_MAX;
	if (event->flags & EVENT_TRACEPOINT &&
	    tracefs_read_id("sched/sched_switch", &sched_switch, err) < 0)
		return -1;
	if (shape->input_count + event->part_count > MAX_INPUTS)
		return fail(err, E2BIG,
			    "by reads at most %d events, counting each that a pattern matches",
			    MAX_INPUTS);
	layout->slots[slot] = (struct slot_inputs){ shape->input_count, (unsigned)event->part_count,
						    shape->column_count, event_wait(event) };
	for (size_t i = 0; i < event->part_count; i++) {
		layout->tracepoints[shape->input_count] = event->parts[i].attr.config;
		struct input *added = &shape->inputs[shape->input_count++];

		*added = input;
		/* perf may count sched_switch after the counters have been read there. */
		if (input.mode == INPUT_COUNTER && event->parts[i].attr.config == sched_switch) {
			added->mode = INPUT_HITS;
			added->filtered = is_filtered(config) || event->part_count > 1;
		}
		shape->reads_at_switch |= added->mode <= INPUT_CGROUP_SWITCHES;
		layout->shape.has_filter |= added->filtered;
	}
	shape->column_count += event_wait(event) ? 2 : 1;
	shape->times_scheduler |= input.mode == INPUT_OFF_CPU || input.mode == INPUT_RUNQUEUE;
	shape->times_syscalls |= input.mode == INPUT_SYSCALL;
	return 0;
}

static unsigned words_of(const struct key *key, const struct trace_field *field,
			 unsigned string_words)
{
	if (key->kind < KEY_FIELD)
		return key->kind <= KEY_COMM ? 2 : 1;
	if (!field_is_text(field))
		return 1;
	return field->place.kind == FIELD_CHARS ? MIN(field->place.size / 8U + 1, string_words)
						: string_words;
}

/* Strings get the most room with which the key fits. */
static unsigned choose_string_words(const struct keyed_layout *layout)
{
	for (unsigned words = MAX_TEXT_WORDS;; words--) {
		unsigned total = 0;

		for (size_t i = 0; i < layout->keys.count; i++)
			total += words_of(&layout->keys.list[i], &layout->fields[i], words);
		if (total <= MAX_KEY_WORDS)
			return words;
	}
}

static void place_keys(struct keyed_layout *layout)
{
	struct shape *shape = &layout->shape;
	__s32 *const places[] = { &shape->pid_at, &shape->tid_at, &shape->comm_at,
				  &shape->uid_at, &shape->cpu_at, &shape->cgroup_at };
	const unsigned string_words = choose_string_words(layout);

	for (enum key_kind kind = 0; kind < KEY_FIELD; kind++)
		*places[kind] = NOT_IN_KEY;
	for (size_t i = 0; i < layout->keys.count; i++) {
		const struct key *key = &layout->keys.list[i];
		const unsigned at = shape->key_words;
		const unsigned words = words_of(key, &layout->fields[i], string_words);

		layout->words[i] = at;
		shape->key_words += words;
		shape->cgroup_depth |= key->depth;
		if (key->kind < KEY_FIELD)
			*places[key->kind] = (__s32)at;
		else
			shape->fields[shape->field_count++] =
				(struct key_field){ at, words, field_is_text(&layout->fields[i]),
						    key->kind == KEY_LOG2 };
	}
}

static int check_namespaces(struct shape *shape, bool samples_waits, struct error *err)
{
	const struct caller daemon = { .privileged = true };
	struct stat root;
	const bool needs_pids = shape->of_process || shape_names_tasks(shape) || samples_waits;

	if (needs_pids && process_check_kernel_ids(&daemon, err) < 0)
		return err->code != EINVAL
			       ? -1
			       : fail(err, EOPNOTSUPP,
				      "BPF sees the pids of the initial PID namespace, and pmcfs "
				      "runs "
				      "in another; use comm or cgroup, or run pmcfs on the host");
	if (!shape_uses_cgroups(shape))
		return 0;
	const char *path = cgroup_root(err);
	if (!path)
		return -1;
	if (stat(path, &root) < 0)
		return fail_errno(err, "cannot read %s", path);
	shape->root_cgroup = root.st_ino;
	return 0;
}

int layout_make(struct keyed_layout *layout, const struct keyer_request *request, struct error *err)
{
	struct shape *shape = &layout->shape;
	const struct event *first = NULL;
	bool samples_waits = false;

	for (unsigned slot = MAX_SLOTS; slot-- > 0;)
		first = request->slots[slot] ? request->slots[slot]->event : first;
	if (keys_parse(&layout->keys, request->by, first, err) < 0)
		return -1;
	for (unsigned slot = 0; slot < MAX_SLOTS; slot++) {
		const struct slot_config *config = request->slots[slot];

		if (config && add_slot(layout, slot, config, err) < 0)
			return -1;
		samples_waits |= config && event_wait(config->event) && slot_samples(config);
	}
	place_keys(layout);
	shape->of_process = request->target->kind == TARGET_PROCESS;
	shape->of_cgroup = request->target->kind == TARGET_CGROUP;
	memcpy(shape->setuid_calls, (__s64[]){ SYS_setuid, SYS_setreuid, SYS_setresuid },
	       sizeof(shape->setuid_calls));
	return check_namespaces(shape, samples_waits, err);
}

void layout_transfer(struct state_io *io, struct keyed_layout *layout, const char *by)
{
	unsigned slot_count = MAX_SLOTS;
	struct error err;

	state_sparse(io, &layout->shape, sizeof(layout->shape));
	state_sparse(io, layout->tracepoints, sizeof(layout->tracepoints));
	if (io->loading && keys_parse(&layout->keys, by, NULL, &err) < 0)
		state_refuse(&err);
	for (size_t i = 0; i < layout->keys.count; i++)
		STATE(io, layout->words[i], layout->fields[i].place.kind,
		      layout->fields[i].place.size);
	while (slot_count && !layout->slots[slot_count - 1].count)
		slot_count--;
	STATE(io, slot_count);
	for (struct slot_inputs *slot = layout->slots;
	     slot < layout->slots + MIN(slot_count, MAX_SLOTS); slot++)
		STATE(io, slot->first, slot->count, slot->column, slot->is_wait);
}
