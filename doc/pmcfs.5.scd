pmcfs(5)

# NAME

pmcfs - the files and commands of the performance counter file system

# DESCRIPTION

A _bank_ is a target and its _slots_. The target is some CPUs, a process tree, a
cgroup or a GPU. A slot counts one event on it. Every bank has the same files and
takes the same commands.

A number is true, or it says that it is not; see *DOUBT*. When a write returns it has happened, and
when it fails its line has changed nothing.

```
ctrdesc        the names that `set` accepts here, one a line
events         the same as a table, with units and descriptions
metricdesc     the metrics that can work here
info           version, CPUs, PMUs, tables, presets and limits
errors         recent refusals with their reasons, newest last
ctl            commands for any bank; reads as the configuration
stat           every slot in use, in every bank
metrics.prom   the same for Prometheus
coreNNNN/      a bank for each present CPU
all/           a bank over every online CPU
gpuNNNN/       a bank for each GPU
bank/NAME/     made by mkdir, freed by rmdir
bank/clone     makes a bank that lasts until the last close

In every bank:
ctrNN          a slot's count
ctrNNctl       a slot's commands
ctl            commands for the bank and all of its slots
counts         every slot's count, on one line
metric/NAME    a metric's value
history/TIME/  the profiles of a past period
stat  percpu  top  report  watch  wait
trace  profile  hot  flame.svg  diff.svg  profile.pb.gz  perf.data
```

Most tables have a *.json* and a *.csv* beside them; see *JSON AND CSV*.

A bank's name is made of *A-Z a-z 0-9 . \_ @ -*. An open *clone* reads as the name
of its bank, *clone.*_N_, and takes commands as that bank's *ctl* does. The bank
goes shortly after the last close, and its name is never used again:

```
exec 3<>bank/clone; read id <&3
echo "pid self; set page-faults; enable" >&3
cat bank/$id/ctr00
```

# SLOTS

*ctrNN* reads as lower-case hex with a newline, such as *0x3039*, which shell
arithmetic takes as it is. Writing a C integer loads it, and counting goes on from
there. The count is 64 bits wide. Only a load, *reset*, *clear*, *set*, a new
target, or a change that restarts the bank's metrics or keys lowers it.

A fresh slot is disabled, counts both levels, and holds *cycles*, or *cpu-clock*
where there is no hardware PMU. It is _in use_ from the first command that asks
something of it until *clear*.

*set* _event_
	Choose the event; see *pmcfs-events*(7). A different event drops what the old
	one counted, but a value loaded earlier stays. An event that cannot work here
	is refused now, not at *enable*.

*enable*, *disable*
	Start or stop. The count is kept.

*enable onexec*
	In a process bank, start at the next exec, as *perf stat* does, so that the
	shell's own work is left out. Each task starts at its own exec, and *enabled_ns*
	at the first. Until then the slot is *on*, and reads back as *enable onexec*. The
	other tasks go on waiting through any command but *enable*. If the process ends
	without an exec, as when busybox's shell runs a command that it has built in,
	coverage is 0.000.

*user*, *os*, *nouser*, *noos*
	Which privilege levels count. The first such word settles both: *user* or
	*noos* gives user only, and *os* or *nouser* kernel only. Later words change one
	level each. *kernel* means *os*. The count is kept.

*reset*
	Zero the count, its times and its samples. The configuration stays.

*clear*
	Go back to a fresh slot.

*filter* _expression_, *nofilter*
	Count only the hits of a tracepoint that match.

*sum* *.*_field_, *nosum*
	Add up a field of a tracepoint; see *pmcfs-keys*(7).

*share*, *noshare*
	Let the kernel multiplex the slot's hardware counter; see *STATES*.

*name* _word_, *noname*
	Name the slot, in tables and in *metrics.prom*, as perf's *name=* term also does.
	A name has no white space, and is neither *-* nor like *ctrNN*. On a bank it names every
	slot, so to tell them apart write *set faults/name=pf/,cs/name=switches/*, or a line
	such as *ctr01 name switches* after the *set*.

*alarm* _N_, *noalarm*
	Wake readers of *wait* once the count is at least _N_.

*period* _N_, *freq* _Hz_, *nosample*, *stack* [*dwarf*], *nostack*
	Take samples; see *pmcfs-sampling*(7).

*ctrNNctl* reads as the commands that reproduce the slot, so *cat* copies one slot
to another. Its *#* lines are warnings, such as that the event ignores levels.

Unlike on Plan 9, values end in a newline, a fresh slot counts when enabled,
garbage is refused, and Plan 9's *reset* is called *clear*.

# BANKS

A bank's *ctl* applies slot commands to every slot in use, or to *ctr00* if none
is. It also takes:

*set* _A_,_B_,_C_
	Fill the slots from *ctr00* and clear the rest, like *perf stat -e*. They start
	with fresh options, and run if the bank was running. Slot commands earlier on the
	line, or before the first *set*, apply to them all. If any event or its levels
	change, all the counts start again.

*preset* _name_
	The same with a named group of events. *info* lists those that work here.

*clear*
	Clear every slot, with its samples, and drop the metrics, *by* and *linger*. The target,
	*interval*, *buffer*, *metricset*, the labels and the baseline stay. So does *history*, without its periods.

*cpus* _list_, *cpus all*
	Target CPUs, as in *cpus 0-3,8*.

*pid* _N_, *pid self*
	Target a process with its threads and descendants, present and future. *self*
	is the process that writes, which in a pipeline or subshell is not the script.

*cgroup* _path_, *cgroup self*
	Target a cgroup v2 directory and everything under it. A relative _path_, or one
	as /proc/PID/cgroup prints it, starts at the root of the writer's cgroup
	namespace. The bank follows the path when a service restarts, and the path need
	not exist yet. A pattern such as *docker-1f\*.scope* must match one cgroup now,
	and stands for that one. A unit's name needs its slice. *self* is the writer's
	cgroup, and is refused in *-o config*; a cgroup of that name is *./self*.
	The root cgroup reads back as *.*, and holds every task, even the idle one.

*interval* _time_
	The pace of *watch*, such as *100ms* or *1.5s*. The default is *1s*.

*buffer* _size_
	Sample memory for each CPU. The default is *16M*.

*label* _key_*=*_value_, *nolabel* [_key_]
	Add a Prometheus label to the bank's series, or remove one or all. _key_ is made of
	*A-Z a-z 0-9 \_*. The keys in *pmcfs-metrics*(7) are refused, and so are *le*
	and *quantile*. _value_ may be in quotes.

*history* _period_ _keep_ [_size_], *nohistory*, *baseline* _address_, *nobaseline*
	Keep the profiles of past periods, or one to compare with; see *pmcfs-sampling*(7).

*metric* _name_[,_name_]..., *metric* _name_ *=* _expression_, *nometric* [_name_]
	Add, define or drop metrics, such as *ipc* or *TopdownL1*; see *pmcfs-formulas*(7).

*by* _key_[,_key_]..., *noby*, *linger* _time_, *nolinger*
	Split the counts by task, cgroup or field, into *top*; see *pmcfs-keys*(7).

*metricset* [_name_]
	Choose an Intel GPU's set of OA metrics; see *pmcfs-oa*(7).

A new bank has no target, and refuses *enable* until it gets one. Each target command
zeroes the counts, even if it names the same one. *coreNNNN*, *all* and *gpuNNNN* refuse one.

One line starts or stops its slots together, CPU by CPU or thread by thread.

A slot attaches to a process tree when it comes into use, and again when its event,
levels, filter, sharing or sampling change, but not on *enable* or *disable*. No task
is counted twice. Processes that were orphaned before any slot was in use are not
part of the tree.

# THE DAEMON

The root *ctl* takes these from root alone. The first two need a line of their own.

*reload*
	Make the configuration's banks match its files again; see *pmcfs*(8).

*restart*
	Become the newly installed program, and keep the counts; see *pmcfs*(8).

*rescan*
	Look for new GPUs; see *pmcfs-gpu*(7).

*debug*
	Toggle the daemon's log of commands and perf_event calls. Any other ctl takes it too.

# LINES

A line is [_address_] _command_ [*;* _command_]... and applies whole or not at all. A
write may hold many lines, and stops at the first that fails. The address is the
path of a bank or slot below the *ctl*: *ctr03 enable* in a bank, or
*core0001/ctr03 set cs; enable* at the root, where one is needed.

Blank lines, *#* comments, CRLF, a byte-order mark, extra blanks, upper-case verbs
and a missing last newline are all fine. Offsets and O_TRUNC mean nothing. An
argument with *;* or *#* in it goes in quotes, though a metric's literal, such as *#num_cpus*,
needs none. Double quotes take *\\"*, *\\\\* and
*\\n*.

A write under 1024 bytes ends its last line. A longer one may come from a buffered
writer, so its unfinished tail waits for the next write or the close. If a long
write fails in the middle of a line, the write with the rest of it fails too.

Pids, paths and the names of users mean what they do to the writer, whatever its
namespaces, and read back as the daemon knows them. A writer outside the daemon's
PID namespace is refused them all, with ESRCH. A filter that compares with a pid is
refused outside the initial PID namespace, whose pids tracepoints record.

# SAVING

The root *ctl* takes four more commands after an address, from root alone:

```
bank/web mkdir [USER:GROUP]
bank/web/stat chmod 644
bank/web/ctl chown USER[:GROUP]
bank/web as USER:GROUP; cgroup PATH
```

*mkdir* leaves a bank of that same user as it is. *as* gives the rest of its line
only that user's rights, so that what a user chose gains none by being saved.

The root *ctl* reads as the lines that
rebuild everything but counts, process banks and clones. *pmcfs -o config=*_file_
loads that text, in this and every later version. Its first line is a comment that
names the format, which is 1. The lines after that comment are taken in the daemon's
namespaces, and their cgroups are never patterns. Lines of the configuration that
failed follow the banks, as comments, each after a *# failed:* line with the reason.

# STATES

A slot has a hardware counter to itself, or says that it has none. *enable* fails
with EBUSY where the kernel can tell at once, and the slot turns *starved* where it
tells later. With *share*, the kernel takes turns among the slots, the count is an
estimate that never goes down, and *coverage* says how much of the time was really
counted.

Slots on CPUs are served before those on processes, and the older before the newer.
When a slot of a process or cgroup loses its counter, the kernel also stops the newer
ones there. A cgroup slot that a user enabled comes after all that are not shared, and
is starved if it has to take turns.

*off*, *on*
	Disabled; counting.

*starved*
	It lost its counter. *ctrNN* fails with EBUSY and tables show *-*, until it is
	enabled again. The count then has a *gap*, so add *reset* for a whole
	one. A shared slot is starved while it has had no turn for a second.
	Until its first turn it has no count either, except 0 for its first 40 ms.

*offline*
	Its CPUs, cgroup or GPU are away. Counting resumes from the same total once the
	daemon hears of their return. If it lacks descriptors or memory then, the slot
	has no count, *errors* says why, and it tries again until it succeeds.

*ended*
	The process has exited. The count stays, and surviving descendants still add
	to it.

A gauge, such as a temperature, reads as its present value. It has none unless it
is *on*, and refuses a load.

# DOUBT

*coverage* is 1.000 only for a count that is known to be whole. Time that went
unobserved lowers it, and where that cannot be measured it is at most 0.999. It is a
share of the time, so it does not tell what share of a burst of events was missed. The
column *doubt* then has these reasons, joined by commas. *report* marks the count and
all that it derives from it with *~*, and *metrics.prom* has *pmcfs_slot_doubt*.
*ctrNN* has the number alone. A doubt lasts until *reset* or a load.

*shared*
	The slot took turns on a hardware counter, and its count is scaled up.

*throttled*
	The kernel stopped the event for taking samples too fast. The two clocks stay
	whole even so. So does a hardware event with a short *period*, if it is neither
	shared nor precise and a second counter is free all the while.

*missed*
	Some tasks of a process tree are not counted, and the doubt outlives a *reset*
	while that is so. The kernel stops counting a process that runs a set-id
	program, such as *sudo*. Others' tasks are left out of a user's bank. If tasks
	start all through an attach, it is tried again for a quarter of a second, and
	may then miss some. Before Linux 6.12, a uprobe can drop out of a process once a
	task that came after the attach starts another; any thread but a process's first
	is taken for such a task. A *cgroup* has none of these troubles.

*late*
	A cgroup that appeared, or a CPU that came online, ran before its counters were
	open. For a whole count, make the cgroup before starting anything in it. In a
	process bank, a hardware slot may not count on a CPU that was offline when it was
	set, such as the first of its type; *enable* repairs that.

*gap*
	There was a time without a counter: while the slot was starved, the daemon was
	short of descriptors, or a GPU did not answer. A cgroup that has not existed at
	all has coverage 0.000. New levels, filter, sharing or sampling need a new
	counter, which takes over between two events; if they keep coming, that may miss
	a few microseconds of them, or count one twice. A hardware counter must stop first, which leaves
	a gap unless the target is a sleeping process.

One error has no doubt, since nothing tells of it. If the kernel reorders the counters of a
tracepoint or software event in the middle of a hit, any of them may miss that hit or count it
twice. Banks never cause that. It takes another program that counts the same event, and then
perf's counts suffer alike: either that program has the event in a group whose leader is of
another PMU, or a running task is moved to another cgroup.

The daemon sees set-id programs in the kernel's records of forks, execs and exits. If
it falls behind those, every running process bank is in doubt. Without root it does
not see them in a tree that starts with over 1024 threads times CPUs, or if it can
lock no memory.

# READING

A read at offset 0 makes the text afresh for that open file, and later offsets
continue it. So a one-byte reader never sees a torn number, and *pread*(2) at 0
polls without reopening. Live files report size 0, as in /proc, and have no end to
seek to. A slot's files and *counts* report 4096, as in /sys. So copy them with *cat*
or *cp*, not *tar*. The files that are made from samples, other than *trace*, are _snapshots_: they are made at open,
and then have their true size and never change. *stat*(1) makes nothing: it shows the size last
made if that is still current, and otherwise 4096, or 0 for an empty *profile*.

*flock*(2) works on every file. So do *fcntl*(2) locks, but they cover the whole file
and detect no deadlock, and one on a read-only descriptor lasts until its last close.
One open file of an ordinary user takes at most 256 of them, and then gives ENOLCK.

Any file can be the source of a bind mount. Readers of a bound snapshot
share one copy while it is open, and another user then gets EBUSY. A bind mount of
a snapshot or a *ctl* may give ENOENT as the source of another, so bind the file's own path.

Tables have one header line and blank-separated columns, with *-* for none and free
text last. Find columns by header, because later versions may add some. *stat* has:

[[ *bank*, *slot*
:< The bank's path, such as core0000 or bank/web, and ctrNN
|  *state*
:  As above
|  *count*
:  The count, in decimal
|  *value*, *unit*
:  The count times the event's scale, and its unit
|  *enabled_ns*
:  Wall-clock time spent enabled, while the process or cgroup existed
|  *coverage*
:  The share of that which was really counted, rounded down
|  *levels*
:  user, os, both or none
|  *samples*, *lost*, *throttled*
:  See *pmcfs-sampling*(7)
|  *doubt*
:  Why coverage is under 1.000
|  *name*
:  From the *name* command
|  *event*
:  The event's name

*counts*
	One line with the decimal count of each slot in use, or *-*, taken together. So
	*read cycles faults < counts* costs one read, however many events there are.

*percpu*
	Adds *cpu*, with a row for each CPU that a slot counts on. A loaded value is in
	none of them. A process bank has no rows.

*watch*
	Streams a block of rows each interval, without drift. It adds *time*, in seconds
	since the file was opened, and *delta*, the change in *value* since the last
	block. That is *-* across a load or a reset. It never ends, so read it with *cat*, not
	*tail -f*.

*wait*
	Blocks until an alarm is reached, prints those rows and ends. Counts are checked
	every 10 ms while somebody waits, or less often if that would take over 2% of a CPU.

*report*
	Is for people, with rates and derived metrics. Doubted ones start with *~*. Its
	layout may change.

Blocked reads support *poll*(2), and end at once on a signal. Only a stop, such as
Ctrl-Z, or a cgroup freezer waits up to 1.5 s for the next data; a longer wait ends
in EINTR, which *cat* and the shells retry and *mawk* does not. bash's
*read -t* has no effect on files, so use *timeout 5 cat wait*. A blocked reader keeps
the machine from suspending.

Any other call ends early only if its caller is killed. The line that a killed writer
had reached applies whole or not at all, and later ones do not.

# JSON AND CSV

*stat*, *percpu*, *watch*, *top*, *hot*, *events*, *metricdesc* and a GPU's *clients* each have a *.json* and a
*.csv* with the same rows and columns. The three files share one owner and mode, so
*chmod* on any of them changes all.

JSON is one object a line, with numbers as numbers and *null* for none:

```
jq -r 'select(.doubt == null) | "\\(.event) \\(.count)"' stat.json
```

CSV follows RFC 4180: it has a header, its lines end in CRLF, and none is an empty
field. Text that starts with *=*, *+*, *-* or *@* gets an apostrophe before it, so that
no spreadsheet takes it for a formula. So does such text after a *;* or a newline, where
some spreadsheets start a new cell.

Both keep the blanks and newlines in a name. As in the text tables, any other control
character, or a byte that is not UTF-8, becomes the four characters *\\x*_NN_.

# PERMISSIONS

The kernel enforces mode bits. Counts, samples and controls start as 0600, and
descriptions as 0444. *chmod* and *chown* work on every file and are saved, so
*chmod 644 core0000/ctr00* publishes that one number. *chmod 1777 bank* lets everyone
make banks and clones, which they own.

The _host owner_ is the user of *-o uid=*, and may give every command that root may. The kernel still
treats it as an ordinary user, so to change an owner, or another user's mode, it must write
*chown* or *chmod* to the root *ctl*.

Root is uid 0 with CAP_PERFMON or CAP_SYS_ADMIN. Without those, or in another user
namespace, it keeps its files but not its commands, kernel addresses or other users'
*errors*. So does the host owner in another
user namespace.

For all other callers:

- A command needs the rights of both the user who opened the file and the one who
  writes to it.
- Write access to a slot allows plain counting on that bank's target, and no more.
- They can target only their own processes and cgroups. A process must have all
  their ids, be dumpable, and be one that the kernel would let them *ptrace*(2) for
  reading, given its capabilities and user namespace. A confined writer must share
  its security label. A cgroup is theirs if they own its cgroup.procs. This is
  checked at every attach.
- Samples, filters, uprobes and breakpoints work only on their own processes. On a
  cgroup that they have chosen they can sample, and get those processes' samples. Kernel
  addresses, filters on pointer fields and uprobe offsets are root's alone. Even root
  must clear such a slot before giving its bank a wider target.
- Their paths are opened with their credentials, under a time limit. A path into
  pmcfs itself is EINVAL, for root too.
- They see only their own lines in *errors*.

# LIMITS

*info* has each of these as a *key value* line.

[[ *key*
:< *limit*
|  max_slots
:  100 in a bank
|  max_cpus
:  4096
|  max_banks
:  10000 in bank/
|  max_descriptors
:  The daemon's hard limit. A slot takes one for each CPU or thread.
|  max_line_bytes
:  4096
|  max_bank_name_bytes
:  255
|  max_slot_name_bytes
:  255
|  max_labels_bytes
:  1023 for all of a bank's, counting two more for each
|  max_event_name_bytes
:  512
|  max_event_terms
:  32 in a name such as cpu/event=1,umask=2/
|  max_table_bytes
:  16 MiB in a file of perf's tables
|  max_table_entry_bytes
:  64 KiB for one of its events or metrics
|  max_table_entries
:  100000 in this machine's tables
|  max_table_files
:  256 for this machine
|  max_tracepoint_matches
:  32 for a name with a wildcard
|  max_probe_places
:  16 functions of one name
|  max_probe_table_bytes
:  256 MiB in each symbol table of a probed file, which is otherwise EINVAL
|  max_filter_bytes, max_cgroup_path_bytes
:  1024
|  max_config_bytes
:  64 MiB, over all the files
|  max_shown_failures
:  256 failed lines in the root *ctl*, which then says how many more there are
|  max_takeover_s
:  10 for the new program, at *restart*
|  max_errors
:  256 lines, after which old ones go
|  max_path_wait_s
:  5
|  max_stuck_paths
:  4 that have not answered, after which that user's next gives ETIMEDOUT at once
|  max_user_groups
:  256 supplementary groups of a caller. Later ones grant nothing.
|  min_interval_ns, max_interval_ns
:  1 ms, one day
|  max_freq
:  kernel.perf_event_max_sample_rate
|  min_buffer_bytes, default_buffer_bytes, max_buffer_bytes
:  4 KiB, 16 MiB, 256 MiB

*pmcfs-formulas*(7) has the limits on metrics, *pmcfs-keys*(7) those on keys, and *pmcfs-sampling*(7) those on stacks, symbols and pictures. Those of a GPU
are in its own *info*; see *pmcfs-gpu*(7) and *pmcfs-oa*(7).

Each user other than root and the host owner also has these quotas, which the
options of *pmcfs*(8) can change:

[[ *key*
:< *limit*
|  quota_banks
:  32
|  quota_open_files
:  512
|  quota_snapshot_bytes
:  32 MiB, over the text that their open files and directories hold
|  quota_profile_bytes
:  64 MiB, over the snapshots, such as *profile*, that are made for them
|  quota_baseline_bytes
:  32 MiB, over the baselines that they have taken
|  quota_history_bytes
:  64 MiB, over the periods of each *history* that they have written
|  quota_descriptors
:  Half of the daemon's hard limit on open files, but from 2048 to 8192
|  quota_buffer_bytes
:  64 MiB, as the sum of *buffer* over banks that hold or take samples
|  quota_program_bytes
:  64 MiB, over the tables of the programs that their banks have sampled
|  quota_hardware_counters
:  4 slots with a hardware event and without *share*; a top-down group is one

Another *perf.data* is refused while those that a user has open hold more than
*quota_buffer_bytes* of samples. *errors* can be read at any quota.

# ERRORS

A shell shows only the errno, and dash not even that. So each refusal also adds a
line to *errors*, with the file, the command, the cause and the remedy.

[[ EINVAL
:< A bad command, number, name or CPU list
|  EOPNOTSUPP
:  A real event or feature that this machine lacks
|  EBUSY
:  No free hardware counter
|  EACCES, EPERM
:  Not allowed
|  ESRCH, ENOENT, ENODEV
:  No such process; no such file; the bank has gone
|  E2BIG, EDQUOT, EMFILE
:  Past a limit in *info*
|  ENOMEM, ENFILE
:  The daemon or the machine is short; the same works again when that ends
|  EEXIST
:  The bank exists already
|  ENODATA
:  A gauge or a metric that has no value now
|  ETIMEDOUT
:  A path that did not answer, or a process held up in exec
|  ECONNABORTED
:  The daemon crashed meanwhile, and was replaced; see *pmcfs*(8)

# SEE ALSO

*pmcfs*(8), *pmcfs-events*(7), *pmcfs-formulas*(7), *pmcfs-keys*(7), *pmcfs-sampling*(7), *pmcfs-gpu*(7),
*pmcfs-oa*(7), *pmcfs-metrics*(7)
