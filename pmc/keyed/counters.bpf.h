#pragma once

/* Gives what each CPU's perf events have counted since they were last read to the running task. */

#include "pmc/keyed/rows.bpf.h"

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
	if (shape.inputs[input].multiplexed) {
		if (bpf_perf_event_read_value(&events, index, &value, sizeof(value)) != 0)
			return 0;
		cell->seen = value.counter;
		add_times(cell, &value, counts);
	} else if (mode == INPUT_COUNTER) {
		/* This helper reads no clock. A count is never so large as to look like an errno.
		 */
		const __s64 counted = bpf_perf_event_read(&events, index);

		if (counted < 0)
			return 0;
		cell->seen = counted;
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
			const __u64 advance = cell ? take_advance(cell, is_switch) : 0;

			if (!advance)
				continue;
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
	     bpf_perf_event_read_value(&events, index, &value, sizeof(value)) != 0))
		return;
	cell->seen = cell->last = value.counter;
	add_times(cell, &value, false);
	cell->primed = 1;
}
