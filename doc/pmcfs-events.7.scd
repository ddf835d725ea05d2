pmcfs-events(7)

# NAME

pmcfs-events - the event names and presets that pmcfs accepts

# DESCRIPTION

*set* takes the names that perf, libpfm4, Plan 9 and LiteOS use, in any letter case.
_ctrdesc_ lists those that this machine can count, and _events_ describes them. That table
writes an underscore for a blank in a name, and *set* takes either.

A misspelt name fails with EINVAL, and _errors_ offers the nearest ones. A real event that this
machine lacks fails with EOPNOTSUPP. _info_ and *pmcfs*(5) give the limits on a name's length, its
terms, a pattern's matches and a probe's functions and symbols.

# NAMES

## Generic events

Hardware: *cycles*, *instructions*, *branches*, *branch-misses*, *cache-references*,
*cache-misses*, *bus-cycles*, *ref-cycles*, *stalled-cycles-frontend* and
*stalled-cycles-backend*.

Caches: one of *L1-dcache*, *L1-icache*, *LLC*, *dTLB*, *iTLB*, *branch* and *node*, then
*-loads*, *-stores*, *-prefetches* or their misses, as in *L1-dcache-load-misses*.

Software: *cpu-clock* and *task-clock* (in nanoseconds), *page-faults*, *minor-faults*,
*major-faults*, *context-switches*, *cpu-migrations*, *cgroup-switches*, *alignment-faults* and
*emulation-faults*.

perf's aliases, such as *cs* and *l1d-miss*, work too.

## Modifiers

Letters follow a colon, or the last slash: *cycles:u*, *cpu/event=0x3c/k*.

*u*, *k*
	Set the slot's levels, as *user* and *os* do. The hypervisor (*h*) is no level of its own.

*p*, *pp*, *ppp*, *P*
	Make samples precise, to that degree or to the highest that the event takes. A degree that
	the PMU lacks is refused. If *P* finds none, the slot's ctl says so. On AMD, precise samples
	come from IBS, which has only *cycles* and *rc1*, and leaves out neither a level nor guests.

*H*, *G*
	Count only the host, or only its guests. Without them both count, unless the event is
	precise on Intel. perf 6.1 leaves guests out of most events. Software events and tracepoints count
	in the host whatever these say.

*I*
	Ask to leave out idle time. The clocks then take no samples while idle; the kernel ignores it
	for other software events, and most hardware PMUs ignore or refuse it.

*e*
	Have the PMU alone, which is for root.

*D*, *S* and *b* change no count, and bring a warning in the slot's ctl. *W* asks for what a
group here always does.

## Lists and groups

A bank's *set* takes what *perf stat -e* does, with or without the shell's quotes:

```
set '{cycles,instructions:k}:u',faults
```

Each member of a group gets a slot, and the group's modifiers join its own. The slots are
independent: each has a counter all the time or, with *share*, takes its own turns. A group's name
is passed over, as in *perf stat*.

## PMUs in sysfs

_PMU_*/*_TERM_,...*/* takes the aliases and fields under _/sys/bus/event_source/devices_, with
their scale and unit:

```
msr/tsc/
cpu/event=0xa8,umask=1,cmask=1,inv/
cpu/mem-loads,ldlat=30/
hv_24x7/HPM_CCYC,domain=2,core=7/
r01c2
```

A term replaces the alias's term of the same name, and must supply any that the alias leaves as
*?*. Numbers are decimal, or hex after *0x*. Terms may also follow an event, as in
*mem-loads/ldlat=30/*, but generic events and tracepoints take no fields. An alias
works by itself (*tsc*) unless PMUs of several kinds have it. *r* and a hex number is a raw code
for the core, unless it is an alias, as *read* can be.

perf's own terms work on any event but a probe or breakpoint:

[[ *term*
:[ *effect*
|  name
:  Names the slot, as the command *name* in *pmcfs*(5) does, and stays in the event's name
|  metric-id
:  Stays in the event's name
|  inherit, no-overwrite
:  Is always so
|  percore
:  None on the total, as in perf. _percpu_ keeps a row for each CPU, and the slot's ctl says so.
|  period, freq, time, call-graph, stack-size, max-stack, overwrite
:  None, with a warning in the slot's ctl; see *pmcfs-sampling*(7) for the commands
|  no-inherit, nr, branch_type, aux-output, aux-sample-size, @_term_
:  Refused with EOPNOTSUPP

perf's _TYPE_*:*_CONFIG_ is refused, and so is a config that two terms give. In a saved
configuration, such a config or a refused term only brings a warning.

A slot sums every PMU that its name matches. *uncore_imc*, *imc* and *uncore_imc_\** each match
*uncore_imc_0*, *uncore_imc_1* and so on, and *hisi_sccl\*\_ddrc\** matches *hisi_sccl1_ddrc0*. PMUs of different kinds, scales or units are not summed.
On a hybrid CPU, generic events, raw codes and *cpu*
match both core types; *cpu_core/cycles/* picks one, and counts a process only while it runs on
that type. An event that one of the bank's types lacks is refused, with the spelling for the other.

From Ice Lake on, a bank's *slots* and *topdown-\** events run as one group, and a CPU runs one such
group at a time. If some of them have *share*, the others take the same turns, and so may be starved.

A PMU with a _cpumask_ counts for a package, or for a die, cache or core if the mask is that fine.
The slot counts once for each of those that the bank's CPUs touch. A process or cgroup cannot have
such an event.

## Vendor events

Every name in perf's tables for this machine works, with perf's modifiers and terms:

```
longest_lat_cache.miss:k
ex_ret_instr
cpu/uops_issued.any,cmask=1/
cpu_atom/ocr.demand_data_rd.any_response/
unc_m_cas_count.rd
uncore_imc_0/unc_m_cas_count.rd/
```

An uncore name is summed over its PMUs, and has the table's scale and unit. On a hybrid CPU each
core type counts with its own code. _events_ lists those that the kernel accepts, with the source
*vendor* and the vendor's description. An alias in sysfs wins over a table's event of the same name.

The tables are not part of pmcfs; see *VENDOR TABLES* in *pmcfs*(8). Without them, only the names
of the next section work, and the refusal of another says how to get them.

## libpfm4's events

libpfm4's names work with its own modifiers: *LONGEST_LAT_CACHE:MISS:c=2*,
*skl::INST_RETIRED:ANY_P:u*. Their source in _events_ is *native*. Its uncore names work, but are
not listed. Version 4.13 lacks Zen 5, and all but the architectural events of Alder Lake and later.

Without perf's tables, a vendor's name works if libpfm4 has the event. That covers nearly every
core event of Skylake's client cores, Ice Lake, Sapphire Rapids and Zen 3. From Sandy Bridge,
Silvermont and Zen on, such a name has perf's encoding. On older cores libpfm4 differs for a few,
and the tables then win.

## Tracepoints

_SYSTEM_*:*_NAME_, as in *sched:sched_switch*, with or without bpftrace's *tracepoint:* before it.
It counts hits, except that
*sched:sched_stat_runtime* and the other *sched_stat* events count nanoseconds. With *\**, *?* or
*[*...*]* the slot sums the matches. They must have one unit, so *sched:sched_s\** is refused; in a
saved configuration it sums the hits alone. They
must also treat levels alike: *syscalls* and uprobes ignore them, and the rest count as *os*.
*filter* takes an expression in the kernel's syntax, over the fields in the tracepoint's _format_
file:

```
set syscalls:sys_enter_write; filter fd == 2 && count > 100
```

Only root may filter on a field that can hold a kernel address, which is a pointer or, outside
*syscalls*, an unsigned 64-bit number other than a *size_t*. The same goes for the kernel's
messages, in *printk* and *bpf_trace*, for *.function* and *.ustring*, and for a pattern with
several matches. The events of *ftrace* are root's alone.

## Waits

*off-cpu*, *runqueue-wait* and *syscall-time* count the nanoseconds that tasks wait, for root; see
*pmcfs-keys*(7).

## Probes and breakpoints

*uprobe:*_FILE_*:*_SYMBOL_, *uretprobe:*_FILE_*:*_SYMBOL_
	Calls of a function, or returns from it. _FILE_ is a full path, opened with the writer's
	rights. _SYMBOL_ is from the file's own symbol tables, without any *@VERSION*, so a C++ name
	is mangled and a separate debug file is not read. Static functions of one name are summed.
	Calls that were inlined, and old versions of a library's function, are not seen. An indirect
	function, such as glibc's *memcpy*, is refused. Only root may probe a file on FUSE, or write
	*+* and an offset after the symbol, or an offset in the file in its place.

	_FILE_ is in the writer's mounts, and may start with */proc/*_PID_*/root*, *exe*, *cwd* or
	*fd/*_N_. Below *root*, absolute links stay in that root. It reads back as the daemon finds it:
	if need be through /proc, with *@* and its inode, which lasts as long as that process.

*kprobe:*_SYMBOL_, *kretprobe:*_SYMBOL_
	The same in the kernel, for root. In both, *%return* at the end also asks for returns.

*mem:*_ADDRESS_[*/*_LENGTH_][*:*_ACCESS_]
	Accesses to an address. _ACCESS_ is *r*, *w*, *rw* (the default) or *x*. _LENGTH_ is 1 to 8;
	unless given it is 4, or the size of a pointer for *x*.
	Most CPUs have four breakpoints, and x86 cannot watch reads alone.
	An address above the stack is for root.

Probes appear in tracefs in a system named *pmcfs_* and a number, while a slot has them. Those that
a crash leaves behind are inert, and the next daemon to make a probe removes them.

## LiteOS

[[ *name*
:[ *Linux event*
:[ *counts*
|  task switch
:  context-switches
:  Switches from one task to another
|  irq response
:  irq:irq_handler_entry
:  Calls of a device's handler; on x86, not the local timer or IPIs
|  mem alloc
:  kmem:kmalloc
:  Allocations from the kernel's heap, not *malloc*(3)
|  mux pend
:  lock:contention_begin
:  Waits on a kernel mutex, and again if a woken waiter loses it; needs Linux 5.19

A program's own mutexes wait in *syscalls:sys_enter_futex*.

## Plan 9

On the CPUs that Plan 9's tables were for, AMD K10 and Intel Sandy Bridge, a name gets Plan 9's
code, with a warning in the slot's ctl if that code counts something else. On other CPUs it gets
an event of the same meaning, or is refused.

[[ *where*
:[ *names*
|  Any CPU that has the generic event
:  unhalted cycles, instr, branch instr, branch misses, DC access, IC miss, L2 DTLB miss, L2 ITLB miss
|  Intel
:  ref cycles, LLC ref, LLC miss, L2 miss, IL2 hit, IL2 miss, DTLB miss, ITLB miss, ITLB flush, mem loads, mem stores, SMI intr
|  Zen
:  L2 hit, L2 miss, IC refill from L2, IC refill from system, L1 ITLB miss, SMI intr
|  Arm
:  L2 miss, DC refills

An _EVENT_ _UMASK_ pair, such as *0x7e 0xf*, is a raw code. It means what this CPU's manual says,
so check the numbers in a script that was written for another. A Zen refuses the pairs in Plan 9's
K10 table.

# PRESETS

*preset* _NAME_ fills a bank. _info_ lists those that work here; another is refused with the event
that is missing. Events in brackets are added where the machine has them. A preset with a hardware event
has *share*, so its counts are whole while the counters suffice, and marked estimates when they do
not. Follow it with *noshare* to be refused or starved instead.

*default*
	task-clock, context-switches, cpu-migrations, page-faults (cycles, instructions, branches,
	branch-misses)

*ipc*
	cycles, instructions (task-clock)

*branch*
	branches, branch-misses (instructions)

*cache*
	cache-references, cache-misses (loads and misses of L1-dcache and LLC)

*tlb*
	dTLB-loads, dTLB-load-misses (iTLB-load-misses, instructions)

*sched*
	task-clock, context-switches, cpu-migrations

*memory*
	Reads and writes of the memory controllers, on Intel and from Zen 4 on (*amd_umc*)

*power*
	power/energy-pkg/ (cores, ram, gpu, psys), or power/energy-psys/ alone

*topdown*
	Level 1 of the top-down method, on Intel and on Zen 4 and 5. *metric* has the deeper levels;
	see *pmcfs-formulas*(7).

# NOTES

Under *-o sysroot*, _ctrdesc_ and the presets in _info_ go by the files there, without asking the
kernel. The tables go by _proc/cpuinfo_ or _midr_el1_ there. libpfm4 goes by the real CPU, unless
*LIBPFM_FORCE_PMU* names another.

Only root may count an event with Intel's *any* bit, which sees the core's other thread. Before
Ice Lake that includes the *topdown* preset on a CPU with Hyper-Threading.

Before Linux 6.16, AMD's uncore counters overflow unless they are read, so pmcfs reads the running
ones every five minutes. It also reopens an *amd_umc* event after 2^47 counts, which leaves a *gap*.

# SEE ALSO

*pmcfs*(5), *pmcfs*(8), *perf-list*(1), *perf_event_open*(2), *libpfm*(3)
