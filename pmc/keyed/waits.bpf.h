#pragma once

/* Times the waits of tasks. A wait is counted when it ends. */

#include "pmc/keyed/rows.bpf.h"
#include "pmc/sample/wait_record.h"

/* For a wait that began before the programs were attached. */
#define LONG_AGO 1

/* A wait that has ended. */
struct wait {
	__u64 left_ns; /* when the task left its CPU, or 0 if it has not */
	__u64 from_ns, until_ns;
	__u64 syscall;
	__u32 mode;
};

static __always_inline bool may_count(const struct task_struct *task)
{
	const __u32 pid = task->tgid;

	return task->pid && (!shape.of_process || bpf_map_lookup_elem(&members, &pid));
}

/* `initial` is for a task that has no stamps yet. */
static __always_inline struct stamps *stamps_of(const struct task_struct *task,
						const struct stamps *initial)
{
	const __u32 tid = task->pid;
	struct stamps *stamps = bpf_map_lookup_elem(&waits, &tid);

	if (stamps || !may_count(task))
		return stamps;
	bpf_map_update_elem(&waits, &tid, initial, BPF_NOEXIST);
	if (!(stamps = bpf_map_lookup_elem(&waits, &tid)))
		globals.lost_tasks++;
	return stamps;
}

static __always_inline void count_wait(void *context, __u64 *key, const struct task_struct *task,
				       const struct wait *wait)
{
	struct position position;

	locate(task, &position);
	const __s64 exec_ns = member_exec_ns(task, &position);
	for (__u32 i = 0; i < MAX_INPUTS && i < shape.input_count; i++) {
		const volatile struct input *input = &shape.inputs[i];
		struct cell *cell =
			input->mode == wait->mode ? element(&cells, cell_index(i)) : NULL;

		if (!cell || !cell->wanted || exec_ns < (__s64)cell->exec_ns)
			continue;
		const __u64 from_ns =
			wait->from_ns > cell->since_ns ? wait->from_ns : cell->since_ns;
		const __s64 ns = wait->until_ns - from_ns;
		if (ns < 0 || (ns == 0 && wait->mode != INPUT_SYSCALL))
			continue;
		fill_task_key(key, task, &position);
		for (__u32 f = 0; f < MAX_KEY_FIELDS && f < shape.field_count; f++)
			*word_at(key, shape.fields[f].at) =
				input->fields[f].kind == FIELD_SYSCALL ? wait->syscall
				: shape.fields[f].is_log2	       ? round_to_power(ns)
								       : (__u64)ns;
		__u64 *row = find_row(key, task, &position);
		count(row, input->column, cell, ns);
		add_to(row, input->column + 1, &cell->other_hits, 1);
		if (!cell->event_id)
			continue;
		struct wait_record record = { wait->left_ns, ns, task->tgid, task->pid,
					      wait->mode == INPUT_SYSCALL ? WAIT_WHOLE : WAIT_END };
		bpf_perf_event_output(context, &events, cell_index(i), &record, sizeof(record));
	}
}

/* The task's stack can be sampled only while it runs, so that is done before it leaves. */
static __always_inline void sample_start(void *context, const struct task_struct *task,
					 const struct stamps *stamps)
{
	struct wait_record record = { stamps->left_ns, 0, task->tgid, task->pid, WAIT_START };
	struct position position;

	for (__u32 i = 0; i < MAX_INPUTS && i < shape.input_count; i++) {
		const __u8 mode = shape.inputs[i].mode;

		if (mode != INPUT_RUNQUEUE && (mode != INPUT_OFF_CPU || !stamps->blocked_ns))
			continue;
		const struct cell *cell = element(&cells, cell_index(i));
		if (!cell || !cell->wanted || !cell->event_id)
			continue;
		locate(task, &position);
		if (member_exec_ns(task, &position) >= (__s64)cell->exec_ns)
			bpf_perf_event_output(context, &events, cell_index(i), &record,
					      sizeof(record));
	}
}

static __always_inline void forget_stamps(__u32 tid)
{
	bpf_map_delete_elem(&waits, &tid);
}

static __always_inline int leave_cpu(void *context, const struct task_struct *task, bool preempted,
				     __u64 now_ns)
{
	const __u32 state = task->__state;
	const bool blocks = !preempted && state;

	if (blocks && state & TASK_DEAD) {
		forget_stamps(task->pid);
		return 0;
	}
	struct stamps *stamps = stamps_of(task, &(struct stamps){ 0 });
	if (!stamps)
		return 0;
	stamps->left_ns = now_ns;
	stamps->blocked_ns = blocks ? now_ns : 0;
	stamps->runnable_ns = blocks ? 0 : now_ns;
	sample_start(context, task, stamps);
	return 0;
}

static __always_inline int enter_cpu(void *context, __u64 *key, const struct task_struct *task,
				     __u64 now_ns)
{
	struct stamps *stamps = stamps_of(task, &(struct stamps){ .runnable_ns = LONG_AGO });

	if (!stamps)
		return 0;
	const __u64 woken_ns = stamps->runnable_ns ? stamps->runnable_ns : now_ns;
	struct wait wait = { stamps->left_ns, stamps->blocked_ns, woken_ns, 0, INPUT_OFF_CPU };
	if (wait.from_ns)
		count_wait(context, key, task, &wait);
	wait.from_ns = woken_ns;
	wait.until_ns = now_ns;
	wait.mode = INPUT_RUNQUEUE;
	count_wait(context, key, task, &wait);
	stamps->blocked_ns = stamps->runnable_ns = 0;
	return 0;
}

static __always_inline bool is_compat(const struct task_struct *task)
{
	if (bpf_core_field_exists(task->thread_info.status))
		return task->thread_info.status & X86_TS_COMPAT;
#ifdef FOR_ARM64
	return task->thread_info.flags & ARM64_TIF_32BIT;
#else
	return false;
#endif
}
