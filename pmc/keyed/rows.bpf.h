#pragma once

/* Which tasks count, their keys, and adding to a key's row. */

#include "pmc/keyed/maps.bpf.h"

/* The result of member_exec_ns for a task outside the target. */
#define NO_MEMBER (-1LL)

static __always_inline bool uses_cgroups(void)
{
	return shape.of_cgroup || shape.cgroup_at != NOT_IN_KEY;
}

static __always_inline struct cgroup *ancestor(const struct cgroup *cgroup, __u32 level)
{
	const __u64 first = (__u64)cgroup + bpf_core_field_offset(struct cgroup, ancestors);
	struct cgroup *found = NULL;

	bpf_probe_read_kernel(&found, sizeof(found), (void *)(first + level * sizeof(found)));
	return found;
}

static __always_inline __u64 ancestor_id(const struct cgroup *cgroup, __u32 level)
{
	const struct cgroup *found = ancestor(cgroup, level);

	return BPF_CORE_READ(found, kn, id);
}

static __noinline int locate(const struct task_struct *task, struct position *position)
{
	position->in_target = !shape.of_cgroup;
	position->cgroup = position->id = 0;
	position->tid = task->pid;
	if (!uses_cgroups())
		return 0;
	const struct cgroup *cgroup = task->cgroups->dfl_cgrp;
	const __u32 level = cgroup->level, root = globals.root_level;

	if (shape.of_cgroup)
		position->in_target =
			level >= root + globals.target_depth &&
			ancestor_id(cgroup, root + globals.target_depth) == globals.target_cgroup;
	if (shape.cgroup_at == NOT_IN_KEY ||
	    (root && (level < root || ancestor_id(cgroup, root) != shape.root_cgroup)))
		return 0;
	if (shape.cgroup_depth && level > root + shape.cgroup_depth) {
		position->cgroup = (__u64)ancestor(cgroup, root + shape.cgroup_depth);
		position->id = ancestor_id(cgroup, root + shape.cgroup_depth);
	} else {
		position->cgroup = (__u64)cgroup;
		position->id = cgroup->kn->id;
	}
	return 0;
}

/* The time of the process's latest exec, or 0, or NO_MEMBER. It counts if that is >= exec_ns. */
static __always_inline __s64 member_exec_ns(const struct task_struct *task,
					    const struct position *position)
{
	const __u32 pid = task->tgid;

	if (!shape.of_process)
		return !shape.of_cgroup || position->in_target ? 0 : NO_MEMBER;
	const struct member *member = bpf_map_lookup_elem(&members, &pid);
	return member ? (__s64)member->exec_ns : NO_MEMBER;
}

/* The idle tasks of all CPUs have pid 0, and share a row. */
static __always_inline __u64 start_of(const struct task_struct *task)
{
	return task->pid ? task->start_time : 0;
}

static __always_inline void read_comm(void *to, const struct task_struct *task)
{
	__builtin_memset(to, 0, COMM_BYTES);
	bpf_probe_read_kernel_str(to, task->pid ? COMM_BYTES : sizeof("swapper"), task->comm);
}

/* The verifier knows `index`, which comes from `shape`. */
static __always_inline __u64 *word_at(__u64 *key, __u64 index)
{
	barrier_var(index);
	return key + index;
}

static __noinline int fill_task_key(__u64 *key, const struct task_struct *task,
				    const struct position *position)
{
	if (shape.pid_at != NOT_IN_KEY) {
		word_at(key, shape.pid_at)[0] = task->tgid | TASK_ID_PROCESS;
		word_at(key, shape.pid_at)[1] = start_of(task->group_leader);
	}
	if (shape.tid_at != NOT_IN_KEY) {
		word_at(key, shape.tid_at)[0] = task->pid;
		word_at(key, shape.tid_at)[1] = start_of(task);
	}
	if (shape.comm_at != NOT_IN_KEY)
		read_comm(word_at(key, shape.comm_at), task);
	if (shape.uid_at != NOT_IN_KEY)
		*word_at(key, shape.uid_at) = task->real_cred->uid.val;
	if (shape.cpu_at != NOT_IN_KEY)
		*word_at(key, shape.cpu_at) = bpf_get_smp_processor_id();
	if (shape.cgroup_at != NOT_IN_KEY)
		*word_at(key, shape.cgroup_at) = position->id;
	return 0;
}

static __always_inline void use_room(void)
{
	if (__sync_fetch_and_add(&globals.room, -1) == 1)
		wake_daemon();
}

/* A hit that fails its filter leaves a name without a row, which only a sweep removes. */
static __always_inline void use_room_for_name(void)
{
	if (shape.has_filter)
		use_room();
}

/* A task's first row can come after its exit, at its last context switch. */
static __always_inline bool name_task(const __u64 *id, const struct task_struct *task, bool is_gone)
{
	struct task_name name;

	if (bpf_map_lookup_elem(&task_names, id))
		return true;
	use_room_for_name();
	name.gone_ns = is_gone ? bpf_ktime_get_ns() : 0;
	read_comm(name.comm, task);
	bpf_map_update_elem(&task_names, id, &name, BPF_NOEXIST);
	return bpf_map_lookup_elem(&task_names, id);
}

/* Global, so that the verifier goes through its loop once, and not for each caller. */
__noinline int name_cgroup(__u64 address, __u64 id)
{
	const struct cgroup *cgroup = (void *)address;
	const void *zeroes = element(&blank, 0);

	if (bpf_map_lookup_elem(&cgroup_names, &id))
		return 1;
	if (!zeroes || !address || BPF_CORE_READ(cgroup, kn, id) != id)
		return 0;
	use_room_for_name();
	const bool is_ours = bpf_map_update_elem(&cgroup_names, &id, zeroes, BPF_NOEXIST) == 0;
	struct cgroup_name *name = bpf_map_lookup_elem(&cgroup_names, &id);
	if (!name || !is_ours)
		return name != NULL;

	const __u32 level = BPF_CORE_READ(cgroup, level);
	name->is_cut = level > globals.root_level + MAX_CGROUP_DEPTH;
	for (__u32 up = 0; up < MAX_CGROUP_DEPTH && level - up > globals.root_level; up++) {
		const struct cgroup *step = ancestor(cgroup, level - up);
		const char *text = BPF_CORE_READ(step, kn, name);
		__u64 used = *(volatile __u32 *)&name->length;

		barrier_var(used);
		if (used >= CGROUP_PATH_BYTES) {
			name->is_cut = true;
			break;
		}
		const long length =
			bpf_probe_read_kernel_str(name->names + used, CGROUP_NAME_BYTES, text);
		name->length += length > 0 ? length : 1;
	}
	if (!(BPF_CORE_READ(cgroup, self.flags) & CSS_ONLINE))
		name->gone_ns = bpf_ktime_get_ns();
	__sync_fetch_and_add(&name->length, 0); /* orders the names before the flag */
	name->is_ready = true;
	return 1;
}

/* Records the names that a new row needs, while its task and cgroup still exist. */
static __noinline bool name_owners(__u64 *key, const struct task_struct *task,
				   const struct position *position)
{
	if (shape.pid_at != NOT_IN_KEY && !name_task(word_at(key, shape.pid_at), task->group_leader,
						     task->signal->live.counter == 0))
		return false;
	if (shape.tid_at != NOT_IN_KEY &&
	    !name_task(word_at(key, shape.tid_at), task, task->flags & PF_EXITING))
		return false;
	if (shape.cgroup_at == NOT_IN_KEY)
		return true;
	/* A global function takes no kernel pointer, and this copy is a plain number. */
	__u64 address;
	bpf_probe_read_kernel(&address, sizeof(address), &position->cgroup);
	return name_cgroup(address, position->id);
}

/* Keeps a row from being evicted as idle. If it is too late for that, the count joins (other). */
static __always_inline __u64 *use_row(__u64 *row)
{
	if (!row)
		return NULL;
	__u64 *used = word_at(row, shape.column_count);
	const __u64 now = bpf_jiffies64(), last = *(volatile __u64 *)used;

	if (last == now)
		return row;
	return last == ROW_EVICTED || __sync_val_compare_and_swap(used, last, now) == ROW_EVICTED
		       ? NULL
		       : row;
}

static __always_inline __u64 *add_row(const __u64 *key)
{
	const void *zeroes = element(&blank, 0);

	use_room();
	if (zeroes)
		bpf_map_update_elem(&rows, key, zeroes, BPF_NOEXIST);
	return bpf_map_lookup_elem(&rows, key);
}

/* NULL means (other). */
static __always_inline __u64 *find_row(__u64 *key, const struct task_struct *task,
				       const struct position *position)
{
	if (!shape.key_words)
		return NULL;
	__u64 *row = bpf_map_lookup_elem(&rows, key);
	if (!row && name_owners(key, task, position))
		row = add_row(key);
	else if (!row)
		use_room();
	return use_row(row);
}

/* For a key whose owners have their names. */
static __always_inline __u64 *find_named_row(const __u64 *key)
{
	__u64 *row = bpf_map_lookup_elem(&rows, key);

	return use_row(row ? row : add_row(key));
}

static __always_inline void add_to(__u64 *row, __u64 column, __u64 *other, __u64 amount)
{
	barrier_var(column);
	if (row && column < shape.column_count)
		__sync_fetch_and_add(row + column, amount);
	else
		__sync_fetch_and_add(other, amount);
}

static __always_inline void count(__u64 *row, __u32 column, struct cell *cell, __u64 amount)
{
	__sync_fetch_and_add(&cell->total, amount);
	add_to(row, column, &cell->other, amount);
}

static __always_inline __u64 round_to_power(__u64 value)
{
	for (int shift = 1; shift < 64; shift *= 2)
		value |= value >> shift;
	return value - (value >> 1);
}
