#pragma once

/* The programs' maps. load.c sets the sizes that depend on the bank. */

#include "pmc/keyed/kernel.bpf.h"
#include "pmc/keyed/layout.h"

#include <linux/bpf.h>
#include <stdbool.h>
/* These need the types above. */
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* Where a task is among the cgroups. */
struct position {
	__u64 cgroup; /* the address of the one in its key, or 0 if that is outside the root */
	__u64 id;
	__u64 in_target;
	__u64 tid; /* of the task that it was found for */
};

/* A hit that is counted later. */
struct held_hit {
	__u64 key[MAX_KEY_WORDS];
	__u64 amount;
	bool counts, has_key;
};

/* A hit on a system call whose string was not in memory yet. */
struct retry {
	struct held_hit hit;
	__u64 addresses[MAX_KEY_FIELDS];
};

/* When a task's present waits began, or 0. */
struct stamps {
	__u64 left_ns, blocked_ns, runnable_ns, syscall_ns;
	__u64 syscall;
};

/* A key is too large for the stack. One program can interrupt another, so each has its own. */
enum key_user {
	KEY_FOR_SWITCH,
	KEY_FOR_SYSCALL,
	KEY_FOR_SYSCALL_EXIT,
	KEY_FOR_EXEC,
	KEY_FOR_RENAME,
	KEY_FOR_MOVE,
	KEY_FOR_HIT,
	KEY_FOR_FLUSH,
	KEY_USERS,
};

const volatile struct shape shape;
struct globals globals;

#define MAP(name, kind, key_type, value_bytes, entries, flags)                                     \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(key_size, sizeof(key_type));                                                \
		__uint(value_size, value_bytes);                                                   \
		__uint(max_entries, entries);                                                      \
		__uint(map_flags, flags);                                                          \
	} name SEC(".maps")

MAP(rows, HASH, __u64, sizeof(__u64), MAX_KEYS, 0);
MAP(task_names, HASH, struct task_id, sizeof(struct task_name), 2 * MAX_KEYS, 0);
MAP(cgroup_names, HASH, __u64, sizeof(struct cgroup_name), MAX_KEYS, BPF_F_NO_PREALLOC);
MAP(members, HASH, __u32, sizeof(struct member), 1 << 16, BPF_F_NO_PREALLOC);
MAP(waits, HASH, __u32, sizeof(struct stamps), 1 << 17, BPF_F_NO_PREALLOC);
MAP(retries, HASH, __u64, sizeof(struct retry), 256, 0);
/* These three are indexed by cell_index. */
MAP(cells, ARRAY, __u32, sizeof(struct cell), 1, BPF_F_MMAPABLE);
MAP(events, PERF_EVENT_ARRAY, __u32, sizeof(__u32), 1, 0);
MAP(held, ARRAY, __u32, sizeof(struct held_hit), 1, 0);
/* Of the running task, as it was when the counters were last read. */
MAP(positions, PERCPU_ARRAY, __u32, sizeof(struct position), 1, 0);
MAP(keys, PERCPU_ARRAY, __u32, MAX_KEY_WORDS * sizeof(__u64), KEY_USERS, 0);
/* Zeroes, for new entries that are too large for the stack. */
MAP(blank, ARRAY, __u32, (MAX_COLUMNS + 1) * sizeof(__u64), 1, BPF_F_RDONLY_PROG);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} wakeups SEC(".maps");

static __always_inline __u32 cell_index(__u32 input)
{
	return bpf_get_smp_processor_id() * shape.input_count + input;
}

static __always_inline void *element(void *array, __u32 index)
{
	return bpf_map_lookup_elem(array, &index);
}

static __always_inline void wake_daemon(void)
{
	__u64 nothing = 0;

	bpf_ringbuf_output(&wakeups, &nothing, sizeof(nothing), 0);
}
