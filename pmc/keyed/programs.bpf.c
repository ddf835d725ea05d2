/*
 * The BPF programs. Each keyer loads its own copy, and only those that it needs. libbpf's loader
 * takes 32 functions at most, counting those that are not inlined.
 */

#include "pmc/keyed/hits.bpf.h"
#include "pmc/keyed/waits.bpf.h"

/* The kernel offers its tracing helpers only to programs whose licence is compatible with its own.
 */
char licence[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	const struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	__u64 *key = element(&keys, KEY_FOR_SWITCH);

	if (!key)
		return 0;
	account(key, previous, next, true);
	if (shape.times_scheduler) {
		const __u64 now_ns = bpf_ktime_get_ns();

		leave_cpu(args, previous, (__u8)args[0], now_ns);
		enter_cpu(args, key, next, now_ns);
	}
	return 0;
}

/* A task can also be woken before it has left its CPU, or while it is preempted. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct stamps *stamps =
		stamps_of((void *)args[0], &(struct stamps){ .blocked_ns = LONG_AGO });

	if (stamps && !stamps->runnable_ns)
		stamps->runnable_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_first_wakeup(__u64 *args)
{
	struct stamps *stamps = stamps_of((void *)args[0], &(struct stamps){ 0 });

	if (stamps)
		*stamps = (struct stamps){ .runnable_ns = bpf_ktime_get_ns() };
	return 0;
}

SEC("tp_btf/sys_enter")
int on_syscall(__u64 *args)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __s64 number = args[1];

	if (shape.uid_at != NOT_IN_KEY &&
	    (number == shape.setuid_calls[0] || number == shape.setuid_calls[1] ||
	     number == shape.setuid_calls[2]))
		account_current(KEY_FOR_SYSCALL);
	struct stamps *stamps =
		shape.times_syscalls ? stamps_of(task, &(struct stamps){ 0 }) : NULL;
	if (stamps) {
		stamps->syscall = (__u32)number | (is_compat(task) ? SYSCALL_COMPAT : 0);
		stamps->syscall_ns = bpf_ktime_get_ns();
	}
	return 0;
}

static __always_inline int end_syscall(void *context)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __u32 tid = task->pid;
	struct stamps *stamps = bpf_map_lookup_elem(&waits, &tid);
	__u64 *key = element(&keys, KEY_FOR_SYSCALL_EXIT);

	if (!key || !stamps || !stamps->syscall_ns)
		return 0;
	const struct wait wait = { 0, stamps->syscall_ns, bpf_ktime_get_ns(), stamps->syscall,
				   INPUT_SYSCALL };
	stamps->syscall_ns = 0;
	count_wait(context, key, task, &wait);
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_exit(__u64 *args)
{
	if (shape.reads_user_strings && globals.retries)
		finish_retries(true);
	if (shape.times_syscalls)
		end_syscall(args);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	const struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	const __u32 parent_pid = parent->tgid, pid = child->tgid;

	if (pid == parent_pid)
		return 0;
	const struct member *member = bpf_map_lookup_elem(&members, &parent_pid);
	if (!member)
		bpf_map_delete_elem(&members, &pid);
	else if (bpf_map_update_elem(&members, &pid,
				     &(struct member){ child->start_time, member->exec_ns },
				     BPF_ANY))
		globals.lost_tasks++;
	return 0;
}

/* This comes a grace period after the process has gone, when another may have its pid. */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *args)
{
	const struct task_struct *task = (void *)args[0];
	const __u32 tid = task->pid;
	const struct member *member = bpf_map_lookup_elem(&members, &tid);

	if (member && task->pid == task->tgid &&
	    (!member->start_ns || member->start_ns == task->start_time))
		bpf_map_delete_elem(&members, &tid);
	return 0;
}

static __always_inline struct task_name *find_name(const struct task_struct *task, bool of_process)
{
	const struct task_id id = { of_process ? task->tgid | TASK_ID_PROCESS : task->pid,
				    (of_process ? task->group_leader : task)->start_time };

	return bpf_map_lookup_elem(&task_names, &id);
}

static long end_thread(void *map, const struct task_id *id, struct task_name *name,
		       const __u64 *tid)
{
	if (id->number == *tid && !name->gone_ns)
		name->gone_ns = bpf_ktime_get_ns();
	return 0;
}

/* A thread that calls exec takes the id of the leader, which has exited. Its own gets no exit. */
static __always_inline void take_leaders_id(const struct task_struct *task, __u32 old_tid)
{
	if (shape.tid_at != NOT_IN_KEY) {
		struct task_name *name = find_name(task, false);
		__u64 tid = old_tid;

		if (name)
			name->gone_ns = 0;
		/* It has the leader's start time too, so its old name must be searched for. */
		bpf_for_each_map_elem(&task_names, end_thread, &tid, 0);
	}
	if (!shape.times_syscalls && !shape.times_scheduler)
		return;
	const struct stamps *old = bpf_map_lookup_elem(&waits, &old_tid);
	struct stamps *stamps = old ? stamps_of(task, &(struct stamps){ 0 }) : NULL;
	if (old && stamps) {
		stamps->syscall = old->syscall;
		stamps->syscall_ns = old->syscall_ns;
	}
	forget_stamps(old_tid);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	const __u32 pid = bpf_get_current_pid_tgid() >> 32;
	struct member *member = shape.of_process ? bpf_map_lookup_elem(&members, &pid) : NULL;

	if ((__u32)args[1] != pid)
		take_leaders_id((void *)args[0], (__u32)args[1]);
	if (shape.reads_user_strings && globals.retries)
		finish_retries(false);
	if (member) {
		account_current(KEY_FOR_EXEC);
		globals.exec_ns = member->exec_ns = bpf_ktime_get_ns();
	}
	return 0;
}

/* This comes before the name changes, at an exec too. */
SEC("tp_btf/task_rename")
int on_rename(__u64 *args)
{
	const struct task_struct *task = (void *)args[0];

	if (shape.comm_at != NOT_IN_KEY) {
		account_current(KEY_FOR_RENAME);
		return 0;
	}
	for (int of_process = 0; of_process <= (task->pid == task->tgid); of_process++) {
		struct task_name *name = find_name(task, of_process);

		if (name)
			bpf_probe_read_kernel_str(name->comm, COMM_BYTES, (void *)args[1]);
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	const struct task_struct *task = (void *)args[0];

	for (int of_process = 0; of_process <= (task->signal->live.counter == 0); of_process++) {
		struct task_name *name = find_name(task, of_process);

		if (name)
			name->gone_ns = bpf_ktime_get_ns();
	}
	if (shape.reads_user_strings && globals.retries)
		finish_retries(false);
	if (shape.times_syscalls && !shape.times_scheduler)
		forget_stamps(task->pid);
	return 0;
}

/* Only the daemon can have another CPU read its counters, if the task is running there. */
SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *args)
{
	const struct task_struct *task = (void *)args[2];

	account_current(KEY_FOR_MOVE);
	if (task->pid != (__u32)bpf_get_current_pid_tgid() || task->signal->live.counter > 1)
		wake_daemon();
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int on_rmdir(__u64 *args)
{
	const struct cgroup *cgroup = (void *)args[0];
	const __u64 id = cgroup->kn->id;
	struct cgroup_name *name = bpf_map_lookup_elem(&cgroup_names, &id);

	if (name && cgroup->root->hierarchy_id == 0)
		name->gone_ns = bpf_ktime_get_ns();
	return 0;
}

/*
 * A program can be attached to a tracepoint only once, so each slot on it needs its own. If one
 * returned 0, no perf event of any user would count the hit.
 */
#define HIT_PROGRAM(number)                                                                        \
	SEC("tracepoint") int on_hit##number(void *record)                                         \
	{                                                                                          \
		count_hit(record);                                                                 \
		return 1;                                                                          \
	}
HIT_PROGRAM(0)
HIT_PROGRAM(1)
HIT_PROGRAM(2)
HIT_PROGRAM(3)

/* The daemon runs the rest itself. This one brings a CPU's totals up to date. */
SEC("raw_tp")
int flush(void *context)
{
	account_current(KEY_FOR_FLUSH);
	for (__u32 i = 0; i < MAX_INPUTS && i < shape.input_count; i++) {
		if (shape.inputs[i].filtered)
			settle(cell_index(i), &shape.inputs[i]);
		follow_wish(i);
	}
	return 0;
}

static long clear_in_row(void *map, const void *key, __u64 *row, const __u64 *wanted)
{
	__u64 column = *wanted;

	barrier_var(column);
	if (column < shape.column_count)
		*word_at(row, column) = 0;
	return 0;
}

/* The daemon could only replace whole rows, while other columns go on counting. */
SEC("raw_tp")
int clear_column(struct bpf_raw_tracepoint_args *context)
{
	__u64 column = context->args[0];

	bpf_for_each_map_elem(&rows, clear_in_row, &column, 0);
	return 0;
}

/* Removes a row and keeps its counts, in one system call. Returns 1 if it has. */
SEC("raw_tp")
int evict(void *context)
{
	struct eviction *request = &globals.eviction;
	__u64 *row = bpf_map_lookup_elem(&rows, request->key), *heir = NULL;

	if (!row)
		return 0;
	__u64 *used = word_at(row, shape.column_count);
	const __u64 last = *(volatile __u64 *)used;
	if (!last || bpf_jiffies64() - last < request->idle_jiffies ||
	    __sync_val_compare_and_swap(used, last, ROW_EVICTED) != last)
		return 0;
	/* The kernel reuses a deleted entry at once. */
	for (__u32 i = 0; i < MAX_COLUMNS && i < shape.column_count; i++)
		request->values[i] = *word_at(row, i);
	if (bpf_map_delete_elem(&rows, request->key) != 0) {
		*used = last;
		return 0;
	}
	if (shape.cgroup_at != NOT_IN_KEY && request->heir) {
		*word_at(request->key, shape.cgroup_at) = request->heir;
		heir = find_named_row(request->key);
	}
	for (__u32 i = 0; i < MAX_COLUMNS && i < shape.column_count; i++)
		add_to(heir, i, &globals.evicted[i], request->values[i]);
	return 1;
}

/* In a cgroup namespace, the root that the daemon sees is one of its own ancestors. */
SEC("raw_tp")
int find_root(void *context)
{
	const struct cgroup *cgroup = bpf_get_current_task_btf()->cgroups->dfl_cgrp;

	for (int level = 0; level < MAX_CGROUP_DEPTH && level <= cgroup->level; level++) {
		if (ancestor_id(cgroup, level) == shape.root_cgroup) {
			globals.root_level = level;
			return 1;
		}
	}
	return 0;
}
