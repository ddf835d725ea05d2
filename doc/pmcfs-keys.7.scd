pmcfs-keys(7)

# NAME

pmcfs-keys - counts by task, cgroup or field, and the time that tasks wait

# SYNOPSIS

```
echo 'cpus all; set cycles,instructions; metric ipc; by cgroup; enable' > bank/b/ctl
cat bank/b/top
```

# DESCRIPTION

*by* splits every slot of a bank by some _keys_, whatever the bank's target, and *top*
has a row for each. The rows are totals that BPF programs keep in the kernel, not
samples. One counter on each CPU serves all keys. A task or cgroup is counted from its
first instruction, and keeps its name after it is gone.

*by*, *sum* and the waits are for root and the host owner. Others can at most enable,
disable and reset such a slot, and change its bank's other options, such as *linger*.
*chmod 644 top* publishes the rows. They are also in the bank's
*report* and in *metrics.prom*, so whoever may read those, as the *gid* option's group and
a scraper may, sees every task's names and fields.

*by* _key_[,_key_]..., *noby*
	On a bank: choose the keys, or drop them. The counts start again. In a bank with
	keys they also do when any slot's event, levels, filter, sharing or *sum* changes.

*sum* *.*_field_, *nosum*
	Make a tracepoint's slot add up a field in place of counting hits. A negative value,
	such as an error from a system call, adds nothing. The count starts again. It needs
	no *by*.

*linger* _time_, *nolinger*
	On a bank: how long the row of a task or cgroup stays after that has gone. Any other
	row stays while there is room, and for at least this long after its last event.
	*nolinger* restores the default, *5m*.

*clear* on a bank drops all three. A slot with *sum* takes no samples.
A GPU or an event of a whole package has no keys.

# KEYS

*pid*, *tid*
	The process or thread. They bring a *comm* column, with its latest name. An id that is
	used again gets another row. The idle tasks are 0.

*comm*, *uid*, *cpu*
	The task's name, real user id and CPU at the time of the event.

*cgroup*, *cgroup:*_N_
	The path of its cgroup v2 below the root, or that of its ancestor at depth _N_. The root
	is *.*. Cgroups that have had the same path, as a restarted service's do, share a row.

*.*_field_
	A field of a tracepoint or wait, which every slot must have. *errors* lists an event's
	fields when one is unknown. Character arrays and *const char \** are text. Text that is
	too long ends in *...*, and an address with no text behind it is *(unreadable)*.
	Patterns, probes and the *common_* fields are not available.

*log2(.*_field_*)*
	The field rounded down to a power of two, or 0 if it is not positive.

The task is the one that was running, which for an interrupt or *sched:sched_wakeup* is not the one
that the event is about. A context switch belongs to the task that leaves. When one task moves another
that is running to a new cgroup, its counters follow once the daemon has woken.

*ctl* warns of a field that can hold a kernel address. Whoever may read *top*, *report* or
*metrics.prom* sees that address.

# TOP

*top*, *top.json* and *top.csv* have a column for each key, headed as it was typed, then for each slot,
by its name if it has one, then for each metric. A heading that is taken already gains an underscore,
or is *ctrNN* again. Without *by* there are no rows.

Rows are sorted by the first slot, largest first. With a *log2* key they are in the order of their
keys: a histogram. *report* draws the first of them with bars, with the empty buckets of a last *log2* key, and *pmcfs-metrics*(7) has
the series for Prometheus.

In a key, each byte of a control or invisible character, a blank outside ASCII, a backslash or invalid UTF-8
is *\\x*_NN_, and in *top* itself so is a space. No key can pass for another, or for *(other)*.

The last row may have *(other)* for its keys, so that each column adds up to its slot's count. It holds:

- rows whose *linger* has ended;
- rows that made room once 7/8 of *max_keys* were in use: first those of tasks and cgroups that
  are gone, and then, as new keys come, those that have been idle for *linger*, oldest first;
- events whose key found the table full;
- a count that was written to the slot.

A slot without a count has *-* in every row. A shared slot's events are scaled as they are counted, by
their CPU's share of time on the PMU. So a row never falls, but one whose tasks ran for only a few turns is rough.
Coverage and doubts are the slot's, in *stat*.

A task counts up to its last context switch, as in *getrusage*(2). That includes freeing its memory
at exit, which a *pid* bank without *by* leaves out, as *perf stat* does.

# WAITS

These events count nanoseconds, on any target, with or without *by*. Each has the field *.ns*, and adds
a column _slot_*\_hits* to *top*, with the number of waits.

[[ *off-cpu*
:< From when a task blocks or sleeps until it is woken
|  *runqueue-wait*
:  From when it is woken or preempted until it has a CPU
|  *syscall-time*
:  From the entry of a system call to its return. It also has *.name*.

A wait is counted when it ends, on the CPU where it does. So a task that is still asleep has not added its
time yet. Only the part after the *enable* or *reset* counts. A system call that began before the slot was
set is left out, and so is one that never returns. A change to the slot's own *period* or *stack* misses
only a wait that ends at that moment, and gives it the doubt *gap*. *.name* is *syscall_*_N_ for a call that
is newer than pmcfs's build, and *compat_*_N_ for that of a 32-bit task.

With *period 1*, each wait is also a sample whose period is its length, so *flame.svg* shows where tasks
waited; see *pmcfs-sampling*(7). It has the stack from when the task left its CPU, or returned from the system
call, by frame pointers unless there is *stack dwarf*. A wait whose start was not sampled, as before the *enable*, is
*[unknown]*. *lost* counts starts and ends alike. The weights in *profile* are nanoseconds, and so are those of a
*cpu-clock* or *task-clock* slot in the same bank.

# REQUIREMENTS

Linux 6.1 or later, with *CONFIG_BPF_EVENTS* and *CONFIG_DEBUG_INFO_BTF*, and a daemon that runs as root and may
call *bpf*(2). *pid*, *tid*, samples and a process target also need the daemon in the initial PID namespace. Otherwise
these commands fail with EOPNOTSUPP or EPERM, and all else works.
Under *by*, a shared hardware slot also needs the BPF helper *bpf_perf_event_read_value*, which Linux 6.12.122 lacks.

A bank's programs are loaded while it has keys, even if it is disabled. Without keys, each slot with
*sum* or a wait has its own.
Under *by*, a hardware slot takes a counter on every CPU, even for a process or a cgroup, and a
second one if it samples.

The kernel runs no program on a tracepoint while that CPU is in another such program, or is reading a BPF
map. Such a hit is lost to every perf user of the tracepoint. From Linux 6.7 a slot with fields then has the doubt *gap*.

The programs go on counting through a *restart*, and through a crash under *-o keep*; see *pmcfs*(8).
Rows, names and waits that are under way carry on. The programs are the old version's until
the bank's keys or slots change.

# LIMITS

[[ *key*
:< *limit*
|  max_keys
:  16384 rows in a bank
|  max_key_fields
:  4 keys of the forms *.*_field_ and *log2(.*_field_*)* in one *by*
|  max_key_text_bytes
:  255. Several strings, with the other keys, share 320.
|  max_key_cgroup_depth
:  32. A path that is deeper, or over 1024 bytes, starts with *.../*.
|  max_keyed_events
:  128 in a bank with keys, counting each match of a pattern, and each type of core
|  max_keyed_slots_per_tracepoint
:  4 in a bank with keys, if they use its fields
|  max_linger_ns
:  A year

# SEE ALSO

*pmcfs*(5), *pmcfs-events*(7), *pmcfs-formulas*(7), *pmcfs-metrics*(7), *bpftrace*(8)
