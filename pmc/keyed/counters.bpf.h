#pragma once

/* Gives what each CPU's perf events have counted since they were last read to the running task. */

#include "pmc/keyed/rows.bpf.h"

/* A span ends once it has had this much time on the PMU, and enough events to round well. */
#define SPAN_NS 1000000000
#define SPAN_EVENTS 1000

static __always_inline bool is_read_at_switch(__u32 input)
{
	return shape.inputs[input].mode <= INPUT_CGROUP_SWITCHES;
}

/* With interrupts on, the flush program may have got in between, and taken the advance. */
static __always_inline __u64 take_advance(struct cell *cell, bool interrupts_are_off)
{
	const __u64 last = cell->last, seen = cell->seen;

	if ((__s64)(seen - last) <= 0)
		return 0;
	if (interrupts_are_off)
		cell->last = seen;
	else if (__sync_val_compare_and_swap(&cell->last, last, seen) != last)
		return 0;
	return seen - last;
}

static __always_inline void add_times(struct cell *cell, const struct bpf_perf_event_value *value,
				      bool counts)
{
	const __s64 enabled_ns = value->enabled - cell->last_enabled_ns;
	const __s64 running_ns = value->running - cell->last_running_ns;

	cell->last_enabled_ns = value->enabled;
	cell->last_running_ns = value->running;
	if (counts && enabled_ns > 0 && running_ns >= 0) {
		cell->enabled_ns += enabled_ns;
		cell->running_ns += running_ns;
	}
}

/* amount * part / whole, to within 2^-16 of amount. BPF divides by 0 to give 0. */
static __always_inline __u64 in_proportion(__u64 amount, __u64 part, __u64 whole)
{
	const __u64 ratio = part >> 47 ? part / (whole >> 16) : (part << 16) / whole;

	return (amount >> 16) * ratio + ((amount & 0xffff) * ratio >> 16);
}

static __always_inline void start_span(struct cell *cell, __s64 owed)
{
	cell->span_enabled_ns = cell->enabled_ns;
	cell->span_running_ns = cell->running_ns;
	cell->span_count = 0;
	cell->span_added = -owed;
}

/*
 * Scales a multiplexed event's advance. The CPU's total follows count * enabled / running, but only
 * grows, and each task takes a share of the difference that is limited by its own count.
 */
__noinline __u64 extrapolate(__u32 index, __u64 advance)
{
	struct cell *cell = element(&cells, index);

	if (!cell)
		return advance;
	const __u64 running_ns = cell->running_ns - cell->span_running_ns;
	const __u64 enabled_ns = cell->enabled_ns - cell->span_enabled_ns;
	const __u64 missed_ns = enabled_ns > running_ns ? enabled_ns - running_ns : 0;

	cell->span_count += advance;
	const __s64 owed =
		in_proportion(cell->span_count, missed_ns, running_ns) - cell->span_added;
	const __s64 most = 2 * in_proportion(advance, missed_ns, running_ns) + 1;
	const __s64 added = owed < 0 ? 0 : owed < most ? owed : most;

	cell->span_added += added;
	if (running_ns >= SPAN_NS && cell->span_count >= SPAN_EVENTS)
		start_span(cell, owed - added);
	return advance + added;
}

/*
 * Only a multiplexed event needs its times. The other helper reads no clock, and some kernels have
 * no other. A count is never so large as to look like an errno.
 */
static __always_inline bool read_event(__u32 index, bool multiplexed,
				       struct bpf_perf_event_value *value)
{
	if (multiplexed)
		return bpf_perf_event_read_value(&events, index, value, sizeof(*value)) == 0;
	value->counter = bpf_perf_event_read(&events, index);
	return (__s64)value->counter >= 0;
}

/* Updates `seen`. Returns a value other than 0 if the task has something to be counted. */
static __always_inline __u64 read_input(__u32 input, __u32 index, __s64 exec_ns,
					const struct task_struct *task,
					const struct task_struct *next)
{
	const __u8 mode = shape.inputs[input].mode;
	struct cell *cell = element(&cells, index);
	struct bpf_perf_event_value value;

	if (!cell || !cell->primed)
		return 0;
	const bool counts = exec_ns >= (__s64)cell->exec_ns;
	if (mode == INPUT_COUNTER) {
		const bool multiplexed = shape.inputs[input].multiplexed;

		if (!read_event(index, multiplexed, &value))
			return 0;
		cell->seen = value.counter;
		if (multiplexed)
			add_times(cell, &value, counts);
	} else if (next) {
		cell->seen += mode == INPUT_SWITCHES ||
			      (__u64)task->cgroups->dfl_cgrp != (__u64)next->cgroups->dfl_cgrp;
	}
	if (!counts)
		cell->last = cell->seen;
	return cell->seen ^ cell->last;
}

/* `next` is NULL except at a context switch. A task that has counted nothing gets no row. */
static __always_inline void account(__u64 *key, const struct task_struct *task,
				    const struct task_struct *next, bool is_switch)
{
	struct position *position = element(&positions, 0);
	const __u32 first = cell_index(0);
	volatile __u64 any = 0;

	if (!shape.reads_at_switch || !position)
		return;
	/* Some kernels do not report every switch, and so not this task's arrival. */
	if (uses_cgroups() && position->tid != (__u64)task->pid)
		locate(task, position);
	const __s64 exec_ns = member_exec_ns(task, position);
	for (__u32 i = 0; i < MAX_INPUTS && i < shape.input_count; i++)
		if (is_read_at_switch(i))
			any |= read_input(i, first + i, exec_ns, task, is_switch ? next : NULL);
	if (any) {
		fill_task_key(key, task, position);
		__u64 *row = find_row(key, task, position);
		for (__u32 i = 0; i < MAX_INPUTS && i < shape.input_count; i++) {
			struct cell *cell =
				is_read_at_switch(i) ? element(&cells, first + i) : NULL;
			__u64 advance = cell ? take_advance(cell, is_switch) : 0;

			if (!advance)
				continue;
			if (shape.inputs[i].multiplexed)
				advance = extrapolate(first + i, advance);
			if (is_switch)
				cell->total += advance;
			else
				__sync_fetch_and_add(&cell->total, advance);
			add_to(row, shape.inputs[i].column, &cell->other, advance);
		}
	}
	if (uses_cgroups())
		locate(is_switch ? next : task, position);
}

/* For when the running task's key is about to change, and before a read. */
static __noinline int account_current(enum key_user user)
{
	__u64 *key = element(&keys, user);

	if (key)
		account(key, bpf_get_current_task_btf(), NULL, false);
	return 0;
}

/* Starts or stops the input on this CPU, as the daemon has asked. */
static __always_inline void follow_wish(__u32 input)
{
	const __u32 index = cell_index(input);
	struct cell *cell = element(&cells, index);
	struct bpf_perf_event_value value = { 0 };

	if (!cell || cell->primed == cell->wanted)
		return;
	cell->primed = 0;
	if (!cell->wanted ||
	    ((shape.inputs[input].mode == INPUT_COUNTER || shape.inputs[input].filtered) &&
	     !read_event(index, shape.inputs[input].multiplexed, &value)))
		return;
	cell->seen = cell->last = value.counter;
	add_times(cell, &value, false);
	start_span(cell, 0);
	cell->primed = 1;
}
