#pragma once

/*
 * The data that the daemon shares with its BPF programs. Both compilers read this file.
 *
 * Loaded programs outlive a restart, so the next daemon reads maps that an older one has laid out.
 * A change to this file, or to the enums of load.h, raises MAPS_VERSION and STATE_VERSION.
 */

#include <linux/types.h>

enum {
	MAPS_VERSION = 1,
	MAX_KEYS = 16384, /* rows of one bank */
	MAX_INPUTS = 128,
	MAX_COLUMNS = 200,
	MAX_KEY_FIELDS = 4,
	MAX_KEY_WORDS = 40,
	MAX_TEXT_WORDS = 32,
	MAX_SLOTS_ON_TRACEPOINT = 4,
	MAX_CGROUP_DEPTH = 32,
	CGROUP_PATH_BYTES = 1024,
	CGROUP_NAME_BYTES = 256,
	COMM_BYTES = 16,
	NOT_IN_KEY = -1,
};

/* In the number of a system call that a 32-bit task made. */
#define SYSCALL_COMPAT (1ULL << 32)
/* The second byte of a string key that could not be read. Its first is NUL. */
#define TEXT_UNREADABLE 1
/* In place of the NUL of a text that fills its words, if nothing was cut off. */
#define TEXT_WHOLE 1

enum input_mode {
	INPUT_COUNTER,	/* a perf event, which is read whenever the task or its key changes */
	INPUT_SWITCHES, /* context-switches, which perf counts after sched_switch */
	INPUT_CGROUP_SWITCHES, /* cgroup-switches, likewise */
	INPUT_HITS,	       /* a tracepoint with a program attached */
	INPUT_OFF_CPU,
	INPUT_RUNQUEUE,
	INPUT_SYSCALL,
};

enum field_kind {
	FIELD_NONE,
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_WAIT_NS,
	FIELD_SYSCALL,
	FIELD_CHARS, /* this and those below are text */
	FIELD_DATA_LOC,
	FIELD_REL_LOC,
	FIELD_KERNEL_STRING,
	FIELD_USER_STRING,
};

struct field_place {
	__u16 kind, offset, size;
};

/* One part of a slot's event. */
struct input {
	__u8 mode;
	__u8 multiplexed;
	__u8 filtered; /* INPUT_HITS counts a hit only if its perf event then does */
	__u8 weighted; /* that event adds more than 1 for a hit */
	__u16 column;  /* in a row. A wait's hits are in the next. */
	struct field_place sum, fields[MAX_KEY_FIELDS];
};

/* Read-only for the programs, so the verifier removes the code that a bank does not need. */
struct shape {
	__u32 input_count, column_count;
	__u32 key_words; /* 0 if the bank has no keys */
	/* Indexes of words in a key, or NOT_IN_KEY. A pid or tid is followed by its start time. */
	__s32 pid_at, tid_at, comm_at, uid_at, cpu_at, cgroup_at;
	__u32 cgroup_depth; /* 0 for the task's own */
	__u32 field_count;
	struct key_field {
		__u32 at, words;
		__u8 is_text, is_log2;
	} fields[MAX_KEY_FIELDS];
	__u8 of_process, of_cgroup, has_filter;
	__u8 reads_at_switch, times_scheduler, times_syscalls, reads_user_strings;
	__u64 root_cgroup;
	__s64 setuid_calls[3];
	struct input inputs[MAX_INPUTS];
};

#define UNKNOWN_EVENT (~0ULL)

/* An input on one CPU. The daemon maps these, and writes the first four members. */
struct cell {
	__u64 wanted;
	__u64 since_ns; /* of the start */
	__u64 exec_ns;	/* if not 0, only processes that have called exec since then count */
	__u64 event_id; /* of the perf event in `events`, or 0, or UNKNOWN_EVENT */
	__u64 primed;	/* `last` is from the present perf event, and from after the start */
	__u64 seen, last, last_enabled_ns, last_running_ns;
	__u64 total, enabled_ns, running_ns;
	__u64 other, other_hits; /* the part of `total` that is in no row */
	__u64 misses;
	/* A multiplexed event's present span: its start, its count, and the estimates added. */
	__u64 span_enabled_ns, span_running_ns, span_count;
	__s64 span_added;
	__u64 padding[5];
};

/* A row has its columns, and then the jiffy of its last use: 0 while it is new, or this. */
#define ROW_EVICTED (~0ULL)

/* The arguments of the evict program, and its work space. */
struct eviction {
	__u64 key[MAX_KEY_WORDS];
	__u64 idle_jiffies; /* the row stays if it was used more recently */
	__u64 heir;	    /* the cgroup whose row takes the counts, or 0 for (other) */
	__u64 values[MAX_COLUMNS];
};

/* Also mapped. */
struct globals {
	__u64 target_cgroup;
	__u32 target_depth; /* below the root */
	__u32 root_level;
	__u64 exec_ns; /* the latest in the target */
	__u64 lost_tasks;
	__s64 room; /* how many entries may be added before the daemon is woken */
	__u64 retries;
	__u64 evicted[MAX_COLUMNS];
	struct eviction eviction;
};

/* A process of the target, by pid. */
struct member {
	__u64 start_ns; /* 0 if the daemon added it */
	__u64 exec_ns;
};

/* The task that a row belongs to. */
struct task_id {
	__u64 number; /* a tid, or a pid with TASK_ID_PROCESS */
	__u64 start_ns;
};

#define TASK_ID_PROCESS (1ULL << 32)

struct task_name {
	__u64 gone_ns;
	char comm[COMM_BYTES];
};

struct cgroup_name {
	__u64 gone_ns;
	__u32 length;
	__u16 is_ready, is_cut;
	/* From the cgroup towards the root, each name with its NUL. */
	char names[CGROUP_PATH_BYTES + CGROUP_NAME_BYTES];
};
