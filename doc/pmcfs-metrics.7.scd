pmcfs-metrics(7)

# NAME

pmcfs-metrics - the Prometheus metrics in metrics.prom

# SYNOPSIS

```
chgrp prometheus /mnt/pmc/metrics.prom
chmod 640 /mnt/pmc/metrics.prom
prometheus-node-exporter --collector.textfile.directory=/mnt/pmc
```

# DESCRIPTION

*metrics.prom* holds every slot in use and every metric, in every bank, in Prometheus's text
format. Each read takes the counts afresh, so *pmcfs-exporter*(8) or node_exporter's
textfile collector can be pointed straight at the mount. pmcfs opens no port.

The file starts as 0600, or readable by the group of *-o gid*. Whoever may read
it sees the counts, targets and filters of all users.

Later versions may add metrics, labels and states. The names here keep their
meanings.

# LABELS

Each metric of a slot has these. An empty label is left out.

*bank*
	The bank's path: *core0000*, *all*, *gpu0000* or *bank/web*.

*slot*
	*ctr00*, *ctr01* and so on.

*event*
	The event's name, as in *stat*.

*levels*
	*user*, *os*, *both* or *none*.

*target*
	*cpus 0-3*, *cpus all*, *pid 7* or *cgroup system.slice/web.service*,
	with the path below the cgroup root. A GPU has none, nor has a new bank.

*filter*
	The slot's tracepoint filter.

*name*
	The slot's name.

*pci_slot*, *model*, *uuid*
	A GPU's, as in its *info*; see *pmcfs-gpu*(7).

The bank's own labels, from its *label* command, follow these.

Quotes, backslashes and newlines reach Prometheus as they are. Other control
characters, and bytes that are not UTF-8, become the text \\xNN.

# COUNTS

A slot's value is in one of these metrics, chosen by the event's unit and
converted to the base unit. A count that is not known is left out: that of a
starved slot, a shared one that has had no turn, a device that does not answer,
or a gauge that is not on. Otherwise a slot that is off, offline or ended keeps
its total.

Totals are counters. *reset*, a new event or target, and a new mount
take them to zero, which *rate*() allows for. Loading a value into a slot looks
like that many events. New levels or a new filter start a new series, which goes
on from the old total.

*pmcfs_events_total*
	Occurrences, such as cycles or page faults. If the event has a unit with
	no metric of its own, such as pixels, the label *unit* names it.

*pmcfs_event_seconds_total*
	Time, such as *task-clock*, *sched:sched_stat_runtime* or an Intel GPU's
	*render busy*.

*pmcfs_event_joules_total*
	Energy.

*pmcfs_event_bytes_total*
	Data, such as the traffic of a memory controller.

Events that read as a present value are gauges.

*pmcfs_reading_seconds*, *pmcfs_reading_bytes*, *pmcfs_reading_bytes_per_second*
	A duration, a size and a throughput.

*pmcfs_reading_hertz*, *pmcfs_reading_rpm*
	The frequency of a clock and the speed of a fan.

*pmcfs_reading_celsius*, *pmcfs_reading_watts*, *pmcfs_reading_volts*
	Temperature, power and voltage.

*pmcfs_reading_ratio*
	A share, where 1 is 100%, such as *render busy* on AMD and NVIDIA.

*pmcfs_reading*
	Any other, with its *unit* as a label.

# DERIVED METRICS

Those of *pmcfs-formulas*(7) have the label *metric* in place of *slot* and *event*.
One that has no value is left out.

*pmcfs_metric*
	A gauge, in the metric's own unit, which the label *unit* names: 37.5 for 37.5%.
	It covers the time since an earlier read of this file, by anybody, that is at
	least one *interval* old, or else the time since the reset. So once a bank has
	stopped, a ratio soon has no value and a count is 0; *metric/*_name_ keeps the result.

*pmcfs_metric_coverage_ratio*, *pmcfs_metric_doubt*
	As for a slot, below: the least coverage of its slots, and all their doubts.

# HEALTH

*pmcfs_slot_state*
	A gauge that is always 1. Its label *state* is *off*, *on*, *starved*,
	*offline* or *ended*; the other four states have no series.

*pmcfs_slot_coverage_ratio*
	A gauge: the share of the time since the last reset for which the slot
	had a counter. Below 1 the count is in doubt. A starved slot has none.
	Being an average, it moves slowly in a slot that has counted for long.

*pmcfs_slot_doubt*
	A gauge that is always 1, with a series for each *reason* why the count may
	not be whole: *shared*, *throttled*, *missed*, *late* or *gap*. See DOUBT in
	*pmcfs*(5). A whole count has none.

*pmcfs_slot_samples_total*, *pmcfs_slot_lost_samples_total*, *pmcfs_slot_throttles_total*
	Counters, for a slot that samples: the samples kept, the samples lost,
	and the times that the kernel held sampling back.

# THE DAEMON

These have no slot's labels.

*pmcfs_daemon_open_fds*, *pmcfs_daemon_max_fds*
	Gauges: its descriptors, and their limit. Each counter takes one for each
	CPU or thread, and at the limit commands fail with EMFILE.

*pmcfs_daemon_resident_memory_bytes*
	A gauge. It is left out while no descriptor is free.

*pmcfs_daemon_start_time_seconds*
	A gauge: when the tree was mounted, in Unix time.

*pmcfs_daemon_restarts_total*
	A counter: the daemons that have since taken over, with the counts. Its label
	_cause_ is *command*, *crash* or *hang*; see *pmcfs*(8).

*pmcfs_daemon_refusals_total*
	A counter: the lines that were ever added to *errors*, for all users.

*pmcfs_daemon_config_failed_lines*
	A gauge: the lines of the configuration that failed, and so are not in force.
	A *reload* that works takes it to 0.

*pmcfs_daemon_config_waiting_lines*
	A gauge: the lines that wait for a GPU; see *pmcfs-gpu*(7).

*pmcfs_daemon_config_reload_failed*
	A gauge: 1 if the last *reload* failed.

*pmcfs_build_info*
	A gauge that is always 1, with the one label *version*. It is there even
	with no slot in use, so its absence means that pmcfs is not being read.

# KEYS

A bank with *by* has a series for each row of *top* and each slot or metric; see *pmcfs-keys*(7). The
keys are labels: *pid*, *tid*, *comm*, *uid*, *cpu*, *cgroup*, *field\_*_NAME_ and *log2\_*_NAME_. With
a pid or tid comes *started_ns*, which tells reused ids apart. One that the bank's *label* has taken
gains an underscore. A series ends when its row joins *(other)*. Each costs Prometheus memory, so prefer
*cgroup* and *comm* to *pid* and file names.

*pmcfs_by_events_total*, *pmcfs_by_seconds_total*
	A slot's count for that key.

*pmcfs_by_hits_total*
	The number of waits.

*pmcfs_by_metric*
	A metric's value since the last reset. For a recent one, divide the rates of its events.

# SEE ALSO

*pmcfs*(5), *pmcfs*(8), and the guide _fleet.md_ in the documentation directory
