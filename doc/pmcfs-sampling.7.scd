pmcfs-sampling(7)

# NAME

pmcfs-sampling - traces, profiles and flame graphs from a pmcfs bank

# SYNOPSIS

```
mkdir bank/web
echo "cgroup system.slice/web.service" > bank/web/ctl
echo "set cpu-clock; freq 99; stack dwarf; enable" > bank/web/ctl
sleep 30; echo disable > bank/web/ctl
cp bank/web/flame.svg ~
```

# DESCRIPTION

A slot with a period or a frequency takes samples as well as counting. That works
for hardware events, software events and tracepoints, on CPUs, processes and
cgroups, from Linux 6.0 on.

Samples are taken from *enable* until *disable*, and runs add up. A slot keeps
its samples until *reset*, *clear*, a different event or a new target. Reading
removes nothing.

# COMMANDS

*period* _N_
	Take a sample once in _N_ events. For *cpu-clock* and *task-clock*, _N_ is
	in nanoseconds, and the kernel makes it at least 10000. For AMD's IBS it is
	rounded down to a multiple of 16.

*freq* _HZ_
	Let the kernel vary the period, to take about _HZ_ samples a second on each
	busy CPU. *info* gives the highest rate. The kernel lowers that if its
	interrupts take too long; a slot above it goes on at the lower rate, and its
	ctl says so.

*nosample*
	Only count. The samples so far stay.

*stack*, *stack dwarf*, *nostack*
	Whether the samples of *period* or *freq* carry a call stack, and how it is found; see STACKS.
	The callers of a precise sample are those at its interrupt, a few instructions later.

*buffer* _SIZE_
	For a bank: the most memory that samples may take for each CPU. It is 16M at
	first and at most 256M, and is taken only as needed. A sample takes 32 bytes,
	and 8 more for each caller. A full buffer keeps the oldest samples. Under
	*history* it is at least 16M, or 2M for a user.

*history* _PERIOD_ _KEEP_ [_SIZE_], *nohistory*
	For a bank: close a profile each _PERIOD_ into *history/*, and keep those of the
	last _KEEP_, as in *history 1m 24h*; see HISTORY. *nohistory* discards them.

*baseline* _ADDRESS_, *nobaseline*
	For a bank: copy the profile of the bank at _ADDRESS_ for *diff.svg*, or drop the
	copy. _ADDRESS_ is a path from the mount point, such as *bank/old* or *all*, or *.* for this
	bank. It may go on to a period, and for this bank *history/*_TIME_ is enough.
	The writer must be able to read the *profile* there. The copy is taken before the
	rest of its line applies, so *baseline .; reset* starts a comparison. It keeps its
	names when programs are replaced, and outlives its bank.

	A saved configuration keeps the address but not the samples, so after a new mount
	the baseline is empty, and *ctl* warns of that. A period's address is saved only as a
	comment.

# FILES

*trace*
	A row for each sample, in time order, from the oldest that is kept. It
	follows a run as it goes, and ends when no slot is sampling or every sampled
	process has exited, so open it after *enable*. Each reader gets every row, at
	its own pace.

```
time cpu pid tid slot address comm period symbol
2921.488821529 1 2710 2712 ctr00 0x55d0c1a3f1a9 nginx 10101010 parse_header
2921.488830112 1 - - ctr00 - - - lost 1204
```

	*time* is in seconds of CLOCK_MONOTONIC, and *period* is how many events the
	sample stands for. A row without a *pid* stands where samples were lost, and
	says how many.

*profile*
	Folded stacks: *comm;outer;inner* and a weight, one stack a line. If several
	slots have samples, a frame such as *[ctr01 page-faults]* follows the name, so
	that different events do not add up.

	A sample weighs as much as its period, as in *perf report*. Each slot's
	weights are scaled to whole numbers that add up to its *samples*, so with one
	period they are numbers of samples. For a wait they are nanoseconds; see
	*pmcfs-keys*(7). A stack whose weight rounds to 0 has no
	line. If any samples were lost, the last line is *[lost]* and their number.

*hot*, *hot.json*, *hot.csv*
	A row for each function, hottest first. *self* is the percentage of the sampled
	events that were in the function itself, and *total* includes its callees, which
	needs *stack*. Both weigh a sample by its period. *samples* is how many were taken
	in the function itself.

```
self   total  samples  file                  symbol
41.20  63.05  1224     /usr/sbin/nginx       parse_header
9.87   9.87   293      [kernel]              clear_page_erms
```

	If several slots have samples, there is a first column *slot*, and the
	percentages are of each slot. Lost samples are a last row, *[lost]*.

*flame.svg*
	*profile* as a flame graph, for a browser. It opens scrolled to the bottom. Click a box to zoom, and the bottom
	one or Escape to go back. The search box takes text or a regular expression.
	Boxes under 0.01% are left out, and larger ones if there would be too many.
	A run of one nameless frame, such as *[unknown]*, is one box.

*diff.svg*
	The flame graph, coloured against the baseline: red where a box's share of the
	samples has grown, and blue where it has shrunk. The colour is deepest for a box that
	is new. Its title has both shares and their difference. Stacks that only the baseline
	has stand at the right on *[gone]*, as wide as their share was. A box there is only the
	part of a process or function that was in those stacks: it may still have a box
	at the left, whose baseline share includes that part. Lost samples have no
	box. If either side has several slots, each is compared with the one of the same event.

*profile.pb.gz*
	For *go tool pprof*, and other readers of its format. It has names, addresses and
	build ids, and the times of the first and last samples. The sample types are
	*samples*, and for each slot the sum of its periods. That is named as its event, or
	*ctr*_NN_ if two slots have the same event. The first slot's is the default, and
	its mean period is the profile's. Lost samples are in *samples* as *[lost]*, and a
	comment gives losses and doubts.

	A sample has the labels *pid*, *comm* and *cgroup*, as in
	*-tagfocus comm=nginx*. The last is the cgroup that the thread was in at the sample.
	If that was removed within moments, or perf_event is a controller of cgroup v1, the
	label is the bank's *cgroup* if that is its target, and is otherwise left out.

*perf.data*
	For *perf report -i* and *perf script -i*, straight from the mount or from a
	copy. perf finds symbols by itself; give it *--symfs* for a container that
	has gone. The header has what *--header*, *-C*, *--time* and *-F tod* need, but
	no topology. It has the host's name only for root and the host owner.

All but *trace* are snapshots. An open one does not change, even on *reset*.

A thread whose name is not known is *:*_TID_, as in perf. One that was sampled in the last
steps of its exit, after it lost its id, is *[exited]*, and its *tid* is -1.

While a bank is sampling, the daemon keeps what it has folded for each file and user, and
the next open adds only the new samples. It starts again after a command to the bank, after
five minutes without a reader, and if a debug file or a JIT map would now give other names.
For a user, this takes only what open files leave of *quota_profile_bytes*.

In names, control characters and bytes that are not UTF-8 are written as
*\\xNN*. So are a blank in *trace*'s *comm* or *hot*'s *file*, and a semicolon in *profile*.

# HISTORY

```
echo "set cpu-clock; freq 99; stack dwarf; history 1m 24h; enable" > all/ctl
head all/history/20261229T031500Z/hot
echo "baseline history/20261229T031500Z" > all/ctl
```

With *history*, a bank can sample for ever. Samples are named and folded within
5 s, and sooner if they come fast, so the buffer does not fill. Each is in exactly one
period, by its time. *history/* has a directory for each closed period, named by its
start in UTC, with that period's *profile*, *hot* in each format, *flame.svg*, *diff.svg* and
*profile.pb.gz*. They have the owner and mode of the bank's own, until they are changed.

_PERIOD_ is whole seconds, up to 24h, and periods end at its multiples. So the first
is short. One is also closed by *disable*, when a *pid* target exits (or within 5 s after
descendants that outlive it), and when its stacks take 12 MiB, or 2 MiB for a user. If a period starts in the same second as the last,
it is named by the next.

To compare two periods, make one the baseline and open the other's *diff.svg*.

The bank's own profiles cover the periods that are kept and the open one. *stat* goes
on counting the samples of periods that have gone, and *report* says how many.
A saved configuration keeps the command, but no periods.

Whatever zeroes a slot's count takes its samples out of the periods too: *reset*, *clear*, a *set* of other
events, and any *cpus*, *pid* or *cgroup*, even of the same target. So a script that may run twice should
test whether its bank exists; *reload* leaves an unchanged bank alone. To try something else, use another bank.

All periods and the baseline carry over a *restart*. After a crash under *-o keep*, the closed
periods and the baseline are still there, and a new period opens; see *pmcfs*(8).

Together, many periods can have millions of different stacks. Past two million frames,
64 MiB, or half of what the reader's quota has left, the middle of the rarest stacks becomes
*[pruned]* in the bank's own files and in a baseline of them. Those stacks keep their weight and their innermost
function, and in *hot* the *total* of *[pruned]* is their share. A rare process loses its *pid*
label. The periods themselves stay whole. The bank's own files are merged anew after a period has expired.

Periods are compressed, and share up to 1 MiB of names. A minute of two CPUs at 99 Hz takes
a few KiB for a steady program, and about 40 for compilers. Past _SIZE_, which is 256M unless given, or past the
writer's *quota_history_bytes*, the oldest go early and *ctl* warns of that.

At 99 Hz on two busy CPUs the daemon takes under 1% of a core, even during a build. Each new
program costs some milliseconds more, and a compiler about half a second. While processes start fast,
it looks at them up to 125 ms apart, so one that ends sooner has names only if its file is still at its path.

A period keeps stacks of functions, and no single samples. So *trace* and *perf.data*
fail with EOPNOTSUPP, and *profile.pb.gz* has build ids but no addresses.

# LOSSES

*stat* has three columns for each slot. *flame.svg* shows their sums.

*samples*
	How many are kept.

*lost*
	How many are not, because the buffer was full or the kernel dropped them.

*throttled*
	How often the kernel paused sampling for going too fast. It does not say how
	many samples that cost. A slot that the kernel throttled has the doubt
	*throttled* (*pmcfs*(5)) where its count is short.

Events that a slot did not count are neither samples nor *lost*. If a slot that samples,
or still has samples, has the doubt *missed*, *late* or *gap* (*pmcfs*(5)), the
totals in *flame.svg* end with those reasons: *in doubt: missed, gap*.

*report* says how much of the count the samples stand for, with the remedy when
that is low.

At *period 1*, once a slot is disabled, *samples* plus *lost* equals its count,
for tracepoints and for software events other than the two clocks. An event that
the kernel counted, but neither sampled nor reported as dropped, is added to
*lost* at that moment.

A kernel can also drop samples although there is room, and report that only through
PERF_FORMAT_LOST. The daemon finds these two kinds of loss at a read of *stat* or a
snapshot, or at the end of the run, so *trace* may show them later than they happened.

# STACKS

*stack dwarf* works on programs as distributions ship them. The kernel copies the top
of the thread's stack, and the daemon unwinds that as it arrives, by each file's
.eh_frame or .debug_frame. It follows frame pointers through code that has neither,
such as a JIT's, and passes through signal handlers and the vDSO. Only the frames are
kept, so a sample is as small as with *stack*, and *perf.data* needs no unwinding.

The copy ends after 32 KiB, at a page that is not in memory, such as within a large array
that was never written, and where the thread goes on in another stack, as from a
*sigaltstack*(2) or in Go's runtime. From there the stack is followed for as long as each
function keeps a frame pointer.

A stack whose outermost frame was not reached starts with *[truncated]*, except in
*perf.data*. Besides those cases, that happens in code with neither tables
nor frame pointers, in a file that cannot be read, and during an exec. It needs x86-64 or arm64, and a 32-bit process gets only
its innermost frame. *report* says how many stacks are whole, of the samples that have a
user stack, with the remedy when that is under 90%.

A sample in code that is new to the bank waits while the tables are read. *stat* and
*report* count it at once, and the other files wait for it. After *max_unwind_wait_s*, or
if more than *max_unwind_bytes* wait, the oldest are truncated rather than lost.

Plain *stack* has the kernel follow frame pointers, which costs less, and suits high rates.
Build programs with *-fno-omit-frame-pointer*, or Rust's
*-C force-frame-pointers=yes*. Code without them hides its callers, or gives
*[unknown]* ones. The depth is limited by the sysctl kernel.perf_event_max_stack.

Either way, an inlined function counts as the one that it was inlined into, even if there is
debug information: the daemon reads symbol tables and unwind tables, but no .debug_info. For
inlined frames, use *perf record --call-graph dwarf*.

# SYMBOLS

Names come from:

- /proc/kallsyms, for the kernel. It is read again for a sample in a module or a BPF
  program, if any has come or gone.
- The ELF symbols of each program and library, and of the vDSO, including
  MiniDebugInfo (.gnu_debugdata) and untyped labels. A PLT stub is _NAME_*@plt*.
  C++ and Rust names are demangled, without parameters.
- A debug file: under /usr/lib/debug/.build-id, or by its debug link beside the
  program, in .debug or under /usr/lib/debug. The process's root is tried first,
  then the daemon's. Nothing is fetched from the network.
- /tmp/perf-PID.map, for generated code, with the process's own /tmp and PID.
  Each line is a start and a size in hex, then a name, and an address belongs to
  the last line that covers it. Code that a process inherited at a fork is also
  looked up in its parent's map. The file must belong to the process's user, the
  reader or root.

A function without a name is shown by its file and the address at which the file's
.eh_frame says that it starts: *[liblzma.so.5.4.1+0x15ae0]*. *objdump*(1) and
*addr2line*(1) take that address. Any other frame without a name shows where it
was: *[libc.so.6]*, *[anon]*, *[vdso]*, *[kernel]*, *[guest]* or *[unknown]*.

The daemon reads a program or library within a moment of its first sample, and
keeps its symbols until the bank is reset. From then on the file can be changed,
replaced or deleted, and each version that runs has its own names. One that was
rewritten before that gives none. Debug files and JIT maps are looked for when the
bank's file is read.

Each file's symbols are read by a process of its own, *pmcfs-parser*, which has no privileges.
A bank that samples keeps a *pmcfs-forker* to start them.
If that crashes, takes over 4 s or runs out of memory, the file has no names and
the root's *errors* says so. After an I/O error or a timeout, the next open of a
snapshot tries again, and a live *trace* does so each second. A program that made
its parser crash or hang is first left alone for a minute. If the daemon is short of
memory or descriptors, the read fails.

The daemon holds open the programs of a *pid* target, those in other mount
namespaces and those already deleted. *Their file systems stay busy until the bank
is reset.* It holds any other only until it has read it, or the first process that
was seen to run it has exited. A process that exits within moments of starting, in a
namespace that ends with it, can be gone before it is seen.

# PERMISSIONS

Users sample only their own processes, by *pid* or by a *cgroup* of theirs. A cgroup
takes four descriptors for each CPU, and a process two for each thread and CPU.

If that would pass the user's quota, a process is counted on its threads, at one
descriptor each or two for a hardware event, and sampled on the CPUs. The count is the
same, and the samples of all other tasks are dropped. That works for *cpu-clock*,
*task-clock* and *cycles*, and for tracepoints and software events at *period 1*, but not
with a filter or *enable onexec*. For anything else use a cgroup, as from *systemd-run --user --scope*.
Such a slot pauses its samples while other tasks give it more than *max_foreign_sample_rate*.
*ctl* and *report* say that it is sampled on the CPUs, and whether a pause has cost it samples.
The count tells how many were *lost*: exactly at *period 1*, and otherwise as an estimate.

In a user's cgroup, the samples of other users' tasks and of set-id programs are counted
as *lost*. So are the first few of a process that root starts for the user, until the daemon
has checked it, and those in the kernel's last steps of an exit.

A bank reads programs with the credentials of the user who chose its *pid* or
samples their cgroup, or else root's. What it keeps serves that user and
root, and the host owner if anybody could read the file. Other readers get names from
a file with the same build id or checksum, if they can open it by its path in the
daemon's namespace. Debug files and JIT maps are always read with the reader's
credentials.

Only root and the host owner see kernel addresses and names; for others the kernel
is one frame, *[kernel]*, whose address is *-* in *trace* and 0 in *perf.data*.

Periods have the names that the writer of *history* could see, with the groups that it
had then. Any other user but root
and the host owner sees files in place of functions. Root can write
*as* _USER_*:*_GROUP_*; history* ... to have them named for that user.

A baseline has the names that its writer could see. So only they, root and the host owner
see the stacks on *[gone]*, and the kernel is one frame unless both writer and reader
may see its names.

# LIMITS

*info* lists these, besides the limits of *freq* and *buffer*:

[[ *key*
:< *limit*
|  max_stack_frames
:  1023, the innermost
|  max_stack_bytes
:  32 KiB of a stack that *stack dwarf* unwinds, from the innermost frame
|  max_unwind_bytes, max_user_unwind_bytes
:  128 MiB for a bank's stacks that wait to be unwound, and as much for its
   unwinding rules; 8 MiB each if a user chose its *pid*
|  max_unwind_wait_s
:  20, that a stack waits for tables
|  max_profile_frames
:  4194304 different ones, past which every snapshot but *perf.data* fails with E2BIG
|  max_flame_boxes
:  30000
|  min_history_period_ns, max_history_period_ns, max_history_periods
:  1 s, 24 h, and 100000 of them
|  min_history_size_bytes, default_history_size_bytes
:  4 KiB and 256 MiB, for _SIZE_
|  history_bytes
:  16 MiB for a bank's record of forks, execs and mappings, enough for some 30,000
   commands. Any more is charged to the buffers.
|  max_outsider_bytes, max_user_outsider_bytes
:  8 MiB, or 1 MiB for a user. A cgroup's bank records no process outside it, and holds none
   of their files. It only knows the present name and mappings of each while it lives, in
   case it enters. Past this, one that enters and exits at once has no names.
|  max_foreign_sample_rate
:  2000 a second for each CPU, that sampling a user's process may take of other tasks.
   Fewer than 32 CPUs count as 32, except under *stack dwarf*.
|  max_mappings
:  16384 of a process's mappings, live or not, that the search for an address
   looks at. A run of them that lies all to one side of it counts as one.
|  max_held_programs
:  256 that a bank holds open. Others must still be at their paths.
|  max_interim_files
:  1024 more, that it holds only while they run
|  max_held_files, max_held_files_in_daemon
:  512 for a bank and 4096 in all, counting the programs and two for each container
|  max_kept_bytes
:  512 MiB for the tables that a bank keeps; for a user's, see *quota_program_bytes*
   in *pmcfs*(5). Files past that are read anew for each reader.
|  max_parse_s
:  4, for a parser. Its memory is 64 MiB and twice the limit on its tables.
|  max_symbol_bytes, max_user_symbol_bytes
:  1 GiB for the other symbol tables of one reader who is root or the host owner, and
   64 MiB for any other. Files past that have no names.
|  max_program_bytes
:  64 GiB. A larger file has no names.
|  max_symbol_name_bytes
:  1023, where a name is cut

Besides:

- Samples do not carry a tracepoint's fields. Use *filter* to select by them.
- If the daemon is in a PID namespace, processes outside it have the *pid* 0, are
  shown as *swapper* and have no symbols of their own.
- A longer period than 2^42-1 is shown and weighed as that.
- In *perf.data*, kernel modules have no names.
- A snapshot that would pass its reader's quota fails with EDQUOT. A *profile*
  takes 4 bytes for each different frame, and about 100 for each different stack.
- An open *trace* keeps its symbols until it has not been read for 2 s. It keeps
  none while its user's other traces hold as many as one reader may, and is slower.
- Each sampling slot locks from 384K to 640K for each CPU, for the kernel to write to.
  One that root gives a *period* takes up to 16M over all CPUs, if that is more.
  With *stack dwarf* it takes room for a quarter of a second: up to 8M for each CPU
  and 256M in all, or 1M for each CPU for a user. A daemon that may not lock
  that much takes 384K.
- The daemon reads /proc/PID/maps of the processes that a bank may sample. While one
  holds its mmap_lock for writing, that bank waits.

# SEE ALSO

*pmcfs*(5), *pmcfs-keys*(7), *pmcfs*(8), *perf-report*(1), *perf-script*(1)
