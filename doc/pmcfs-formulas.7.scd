pmcfs-formulas(7)

# NAME

pmcfs-formulas - metrics: numbers that are derived from a bank's counts

# SYNOPSIS

```
mkdir bank/b
echo 'cpus all; metric TopdownL1,ipc; enable' > bank/b/ctl
echo 'metric faults_per_switch = page-faults / cs' > bank/b/ctl
read ipc < bank/b/metric/ipc
cat bank/b/report
```

# DESCRIPTION

A metric is a formula over events. It is built in, or from perf's tables for this
CPU (see *VENDOR TABLES* in *pmcfs*(8)), or your own. The root's *metricdesc* lists those that can
work here, with their *name*, *groups*, *unit* and *description*.

# COMMANDS

These go to a bank's *ctl*. Names ignore case.

*metric* _name_[,_name_]...
	Add metrics or groups of them, as *perf stat -M* does. A member of a group that
	cannot work here is left out, and a *#* line in *ctl* and *report* says why.

*metric* _name_ *=* _expression_
	Define a metric, or define it anew. A name is made of *A-Z a-z 0-9 \_ . -*, and starts
	with a letter or *\_*. It hides an event or a listed metric of that name.

*nometric* [_name_[,_name_]...]
	Drop those metrics or groups, or all, with the slots that only they used. *clear*
	drops all too, and *set* does not.

A metric uses a slot that counts its event at its levels, without a filter. It puts the
events that it lacks in free slots. A bank under *bank/* grows to as many as 100 slots
for that, and the others refuse with E2BIG.

All the bank's counts start again together when a metric is added or needs more events, and when
a command takes a slot away from a metric. The exception is a new metric that needs no more events,
in a bank that is disabled or whose process has ended: it is worked out from the counts that are there.

The slots that metrics add are shared, so each count and metric is an estimate if the
events outnumber the counters. A metric's events take their turns together if they fit
with two counters to spare, and if its table allows that. On a process they must also fit
beside the banks that count on CPUs at that moment, since the kernel serves those first. An event has only one slot, even
if several metrics use it.

These slots follow the bank's *enable*, *disable*, *reset*, *share*, *noshare* and levels, so
*metric ipc; user* is the IPC of user code. They ignore its other slot commands. The address
*metric/* stands for them alone, as in *metric/ noshare*. A command to one of them by number
makes it an ordinary slot, which only the first *-o counters* can be.

# READING

*metric/*_name_
	A decimal number with no exponent, over the time since the reset, in the metric's
	unit: 37.5 for 37.5%. It starts as 0600, and belongs to the owner of *stat*. The group
	of *-o gid* may read it while it may read *stat*.

*stat*, *percpu*, *watch*
	A row after the slots', with *metric* as its *slot* and its name as *event*. It has the
	worst *state*, *coverage* and *doubt* of its slots. In *watch* its *value* is for that interval.

*report*
	Shows top-down as a tree. *<--* marks what is past its threshold, with the event to
	sample if the table names one. It also shows each built-in metric whose events happen
	to be in the slots.

*metrics.prom*
	See *pmcfs-metrics*(7).

With no value, the file gives ENODATA, *errors* says why, and tables show *-*. That is so on
a zero divisor, and while an event has no count. A listed metric also has none if it has several counts and all
are zero, if one was loaded, or if one was enabled for under 90% of the time of
another. Times that differ by over 1% plus 0.2 ms give any metric the doubt *gap*.

A formula for whole cores or for the whole machine has no value in *percpu*.

# EXPRESSIONS

The grammar is that of perf's MetricExpr. From the loosest to the tightest:

[[ _A_ *if* _C_ *else* _B_
:< If _C_ is a constant, the other branch's events need not exist
|  *| ^ &*
:  Logical or, exclusive or, and. There is no power.
|  *< >*
:  1 or 0. There is no <= or ==.
|  *+ -*, then *\* / %*, then unary *-*
:  Arithmetic, on numbers such as 2, 0.5 and 1e9. *%* first drops its operands' fractions.

The functions are *min*(_A_, _B_), *max*(_A_, _B_), *d_ratio*(_A_, _B_), which is 0 for a zero
divisor, *has_event*(_event_), *source_count*(_event_), which is the number of PMUs that it is
summed over, and *strcmp_cpuid_str*(_id_). Unlike in perf, *min* and *max* of no value have none.

A name is the first of these that exists:

. *duration_time*, the seconds for which the metric's slots were enabled.
. *ctr*_NN_, or a slot's *name*. This is the way to use a filter, a probe or a wildcard. The slot
  cannot be cleared or renamed while a metric names it.
. A metric that you defined, or else an event, or else a listed metric. A listed one
  has its value before scaling: 0.375 for 37.5%.

An event or slot stands for its count, not multiplied by its scale, as in perf. On a GPU it
stands for its value in its unit, and a gauge for its present one: *metric hot = temperature > 80*.
Write *\_* for a blank in a name. *@* stands for */*, and a backslash
goes before *-*, *,* and *=*, as in *cpu@uops_issued.any\\,cmask\\=1@*. The backslashes may be left
out between two *@*, and in a name such as *page-faults*: the longest run of up to six dashed words
that is a name is one. To subtract, put blanks around the *-*.
Modifiers follow, as in *cycles:k*.

[[ *#SMT_on*
:< 1 if cores run several threads
|  *#core_wide*
:  1 if the target is whole cores. Unlike in perf, a cgroup is not, with SMT on.
|  *#num_cpus*, *#num_cpus_online*
:  Present and online CPUs
|  *#num_cores*, *#num_dies*, *#num_packages*
:  Those that are online
|  *#SYSTEM_TSC_FREQ*
:  In Hz
|  *#slots*
:  Pipeline slots in a cycle, on Arm and on Zen 4 and 5
|  *#has_pmem*
:  1 with persistent memory

These keep the values that they had when the bank's metrics, events or target last changed.
A *#* where an operand is due starts a literal, and elsewhere a comment.

# PERF'S METRICS

On Intel, the groups *TopdownL1* to *TopdownL6* are the levels of top-down, and
_name_*\_group* is the children of a metric. On Zen 4 and 5 they are *PipelineL1* and
*PipelineL2*. Linux 6.12's tables have no metrics for Granite Rapids, which therefore
has only the two built-in levels.

On a hybrid CPU, each of the tables' metrics covers one type of core and no other, as *report*
says. *metric* adds it for each type that the target has. The E-cores' is _name_*.cpu_atom* if the
P-cores have one too, also in a formula. A built-in metric such as *ipc* covers both.

Where a table divides *TSC* by *duration_time* to get a frequency, pmcfs takes
*#SYSTEM_TSC_FREQ*, since the former is right only for one CPU that is counted throughout.

A metric that cannot be right is refused with the reason, and so is a new target that would
make one wrong:

- EOPNOTSUPP if this machine lacks an event, or if that is a sampled retire latency.
- EINVAL for a package's events on a process or cgroup, and for a formula that would mix
  the whole machine's counts with those of a part.
- EPERM if it needs an event that only root may count. Before Ice Lake, with Hyper-Threading,
  much of top-down does.

# BUILT-IN METRICS

These need no tables, and have perf's definitions. *metricdesc* has their units.

[[ *cpus_utilized*, *run_time_per_switch*
:< task-clock over time, and over switches. Not for CPUs, whose clock includes idle time.
|  *migrations_per_100_switches*
:  cpu-migrations over context-switches
|  *ipc*, *average_clock*
:  instructions over cycles; cycles over task-clock
|  *frontend_cycles_idle*, *backend_cycles_idle*
:  Stalled cycles over cycles
|  _X_*\_miss_ratio*
:  Misses over accesses, for branch, cache, l1_dcache, l1_icache, llc and dtlb_load
|  _X_*\_misses_per_1000_instructions*
:  For branch, dtlb and itlb
|  *memory_read*, *memory_write*, *memory_total*
:  The memory controllers' bytes over time
|  _X_*\_power*
:  Joules over time, for package, core, dram, gpu and platform
|  *TopdownL1*, *TopdownL2*, *PipelineL1*
:  Where the tables lack them. Level 2 needs Golden Cove or later.

Built-in top-down has the tables' corrections for dropped uops and machine clears. If *report*
finds the top-down events without those two, it marks what they affect with *~*.

# LIMITS

*info* has these. Past one, the command is E2BIG. A circle of definitions is EINVAL.

[[ max_metrics
:< 256 in a bank
|  max_metric_name_bytes
:  127
|  max_expression_bytes
:  3072
|  max_expression_nesting
:  64 parentheses, calls and *else* branches
|  max_metric_depth
:  32 metrics that use one another
|  max_metric_names, max_metric_terms
:  2048 distinct names and 32768 terms, in all of a bank's formulas

# SEE ALSO

*pmcfs*(5), *pmcfs-events*(7), *perf-stat*(1), and the guide _topdown.md_ in the
documentation directory
