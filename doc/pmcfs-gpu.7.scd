pmcfs-gpu(7)

# NAME

pmcfs-gpu - GPUs as banks of counters

# DESCRIPTION

Each GPU is a bank, *gpu0000* onwards, with the slots, files and commands of
*pmcfs*(5). Devices that only drive a display, such as a server's management chip,
are left out. A GPU's events ignore *user* and *os*, and cannot be sampled. Its
bank has four more files:

*ctrdesc*, *events*
	The events of this card, as names and as a table.

*info*
	*driver*, *pci_slot*, *pci_id*, *drm*, *pmu*, *presets*, *model*, *uuid*, the
	*LIMITS*, and *state*, which is *awake*, *asleep* or *gone*.

*clients*
	The processes that use the card; see *CLIENTS*.

Most of Intel's cards also have *metricsets* and *oa*; see *pmcfs-oa*(7).

# FINDING CARDS

Every Intel, AMD and NVIDIA GPU that is on the PCI bus at mount has a number, in
address order, and gets its bank once it has a driver. So a card keeps its number
whichever driver loads first, and one whose driver is installed but not loaded leaves a
gap. A card has no number if it is set aside for a virtual machine (its driver or its
_driver_override_ is vfio-pci, pci-stub or pciback), or if the kernel's _modules.alias_
has no driver for it. To close the gap of a card whose driver is blacklisted, give it to pci-stub.

Other cards, virtual functions, and cards that are plugged in or taken back from a virtual
machine later take the numbers after those. Fitting, removing or passing through a card can
renumber the others at the next mount.

A new card's bank appears when the kernel announces that its driver is bound.
Where announcements do not arrive, as in some containers, write *rescan* to the
root *ctl*. That also makes pmcfs try each known card's events again. A card that
returns keeps its bank. If it has another driver, it stays *gone* until the
next mount.

A line of *-o config=* waits if its GPU has no bank or is gone, if the driver is slow, or
if NVML does not start. It is tried again at a *rescan*, and at least every 10 s. The
mount gives all drivers together 3 s, and then each card a quarter of a second. The
log and *errors* say that a line waits, and the root *ctl* reads it back.
*pmcfs_daemon_config_waiting_lines* counts such lines.
A write to *ctl* does not wait: it fails with ENOENT or ETIMEDOUT.

*info* and the bank's Prometheus series identify the card:

[[ *key*
:< *value*
|  pci_slot
:  Its PCI address
|  model
:  Its name in _pci.ids_, or else its *pci_id*
|  uuid
:  NVIDIA's UUID, once the driver has started the card, or amdgpu's *unique_id*

# EVENTS

An event is a _total_, which counts from *enable* like a CPU's, or a _gauge_,
which reads as its present value; *events* has *counter* or *gauge* as its *kind*.
Letter case does not matter in a name, and a blank, *-* and *\_* are the same.

These names are shared by all vendors. A card has those that its driver gives.
*preset default* takes each class's *busy*, *rc6*, *frequency*, *temperature*,
*power*, *energy*, *memory used*, *memory total* and *active*, less any that would
keep the card awake. Those that come from *gpu_metrics*, RAPL, Arc's memory query or an
MI300's junction follow the others. A fresh slot holds the first.

[[ *name*
:[ *kind*
:< *meaning*
|  render busy
:  see below
:  Load on the graphics engine
|  copy, video, enhance, compute busy
:  see below
:  The same for the other classes of engine
|  render wait, render sema, ...
:  total
:  Time waiting for an event or a semaphore
|  rc6
:  total
:  Time in Intel's idle state
|  active
:  total
:  On xe, time outside that state: an upper bound on any render or compute load
|  frequency
:  gauge
:  Actual graphics clock
|  requested frequency
:  gauge
:  The clock that the driver asked for
|  memory frequency
:  gauge
:  Memory clock
|  temperature
:  gauge
:  The chip's main sensor; on an MI300, the junction
|  memory temperature
:  gauge
:  The memory's sensor
|  power, power limit
:  gauge
:  On an AMD APU this includes the CPU. The limit is the sustained one.
|  energy
:  total
:  Energy used
|  memory used, memory total
:  gauge
:  Video memory
|  memory busy
:  gauge
:  Load on the memory

On Intel, *busy* is a total of nanoseconds, summed over the engines of the class.
On AMD and NVIDIA it is a gauge in percent. The *unit* column says which.
For Intel's share of a class, divide the growth of *busy* by the time that passed and by
the number of its engines. *ctrdesc* has a name for each: *vcs0-busy* and *vcs1-busy* mean
that *video busy* can grow by 2 s a second.

*ctrNN* gives the count, and tables give the *value* in the *unit*. They are
related in the same way on every card:

[[ *unit*
:[ *one count is*
|  ns, bytes, bytes/s, RPM
:  one of the unit
|  %, Celsius, Volts
:  a thousandth
|  MHz, Watts, Joules
:  a millionth

A *metric* takes the value, not the count; see *pmcfs-formulas*(7).

## Native names

hwmon, on any card
	Each sensor by its file (*temp2_input*) and by its label (*temperature
	junction*). *energy1_rate* is the power that follows from *energy1_input*.

i915
	The PMU's *rcs0-busy*, *rcs0-wait*, *rcs0-sema* and so on for each engine,
	*interrupts*, *rc6-residency* and *software-gt-awake-time*. Its
	*actual-frequency* and *requested-frequency* are totals of clock cycles.
	perf's spelling, *i915/rcs0-busy/*, works too. From sysfs:
	*gt0.rps_act_freq_mhz* and its like.

xe
	The PMU's *gt-c6-residency*, *gt-actual-frequency* and
	*gt-requested-frequency*, with *-gt1* for the media GT, and *rcs0-busy* and so
	on, from each engine's ticks. These cover the first tile only. xe has no wait,
	sema or interrupts. From sysfs: *gt0.act_freq*, *gt0.active* and their like.
	hwmon's *power1_cap* is the burst limit.

Intel, under either driver
	*rapl.energy* and *rapl.power* on an integrated card, from the CPU's RAPL
	counter. They need root and the intel_rapl_msr module. *vram.used* and
	*vram.total* on a discrete one; the first needs CAP_PERFMON. Intel's throttle
	reasons are not offered.

amdgpu
	Its files: *gpu_busy_percent*, *mem_info_vram_used*, *pp_dpm_sclk* and so on.
	See also *AMD's gpu_metrics*.

NVIDIA
	See *NVIDIA*.

Intel's PMUs need CAP_PERFMON.

Intel's *power* and NVIDIA's activities are means since the previous read by
anyone, or since *enable*, over at least 110 ms. If Intel's was last read more than
two minutes ago, the read measures for 110 ms instead.

## AMD's gpu_metrics

These come from amdgpu's binary table, where the card fills them in. Any version but
1.3 to 1.8 and 2.1 to 2.4 gives none of them. *preset default* takes them only from a
card that is awake or has been tried.

[[ *names*
:[ *cards*
:< *meaning*
|  energy_accumulator
:  MI200, MI300
:  Energy. A Radeon's is left out, because its unit is not documented.
|  gfx_activity_acc, mem_activity_acc
:  MI200, MI300
:  Totals of busy time
|  vcn_activity
:  most
:  Video load. Of several engines, an MI300 gives the mean and a Radeon the busiest.
|  throttle_status
:  not MI300
:  The chip's own mask of throttlers, or 0
|  throttle.power, throttle.current, throttle.thermal
:  versions 1.3 and 2.2 on
:  1 while a limit of that kind throttles the card
|  ppt_residency_acc, ...
:  MI300, from version 1.6
:  Firmware cycles spent throttled, out of *accumulation_counter*

## Ring polling

With *-o mmio*, Intel's generations 2 to 6 (up to Sandy Bridge) have *mmio:render
busy*, *mmio:video wait* and so on, which estimate time by reading the ring's
registers a thousand times a second. They answer to the shared names where there
is no PMU. They need root, and on generation 6 debugfs. Every other card refuses
them, because on later ones polling can hang the machine.

# NVIDIA

The *utilization*, *memory*, *temperature*, *power* and *clocks* events, the throttle
reasons and the ECC gauges are named after fields of *nvidia-smi --query-gpu*. Others, such as
*energy.total*, the activities, the ECC totals and the Xid, NVLink and PCIe events, have
names of pmcfs's own. *ctrdesc* lists those that the card supports.

[[ *names*
:[ *kind*
:< *meaning*
|  utilization.gpu, memory.used, power.draw, clocks.sm, temperature.memory, ...
:  gauge
:  As in nvidia-smi. Before driver 510, *memory.used* includes reserved memory.
|  gr.activity, sm.activity, sm.occupancy, tensor.activity, dram.activity,
   fp64.activity, fp32.activity, fp16.activity
:  gauge
:  The _activities_: hardware counters, from Hopper on
|  clocks_event_reasons.sw_power_cap, ...
:  gauge
:  1 while that reason throttles the clocks. *.active* is NVML's mask of them.
|  clocks_event_reasons_counters.sw_power_cap, ...
:  total
:  Time throttled for that reason
|  ecc.errors.corrected, ecc.errors.uncorrected
:  total
:  ECC errors. With *.volatile.total* or *.aggregate.total*, a gauge of those since
   the driver was loaded, or in the card's life.
|  remapped_rows.correctable, ...
:  gauge
:  Memory rows that were replaced
|  xid.errors
:  total
:  Xid errors that NVML delivers while the slot is enabled
|  xid.last
:  gauge
:  The number of the last of those, or 0
|  nvlink.tx, nvlink.rx
:  total
:  Bytes of data over all links
|  pcie.tx, pcie.rx
:  gauge
:  Traffic over 20 ms. NVML's KB is taken as 1024 bytes.
|  pcie.replays
:  total
:  Packets that were sent again

Under MIG, each GPU instance that has a compute instance has the *memory* events and
the activities with its id in front, as in *gi2.memory.used* and *gi2.sm.activity*.
The id is nvidia-smi's GI ID. After changing instances, write *rescan* to the root
*ctl* to bring *ctrdesc* up to date.

*libnvidia-ml.so.1* is loaded at first use; *-o nvml=*_LIBRARY_ names another. If
sysfs shows no NVIDIA card, that option also makes the mount ask the library for
them. NVML makes its own nodes in /dev, which the shipped unit allows.

NVML stays started while a slot is enabled, and for 20 s after any other use. A
start that outlasts the time limit goes on, so the next try succeeds.

While NVML is started, the driver refuses a GPU reset, a change of MIG mode and its
own unloading. To let it go at once, *disable* every NVIDIA bank and write *rescan*
to the root *ctl*. The library stays in memory, so restart pmcfs after a driver
upgrade.

# PROMETHEUS

With these lines for each card in a file of *-o config*, _metrics.prom_ has its main
figures. A *set* fails whole if the card lacks one of its events.

```
gpu0000 set render busy,memory busy,memory used,memory total,temperature,power,energy,frequency; enable
gpu0000 metric vram_percent = 100 * memory_used / memory_total
gpu0000 label role=train
```

The label *event* tells the series apart. Their units are Prometheus's base units, where
DCGM has percent, MiB, MHz and mJ.

[[ *DCGM_FI\_...*
:[ *event*
:< *series*
|  DEV_GPU_UTIL, DEV_MEM_COPY_UTIL
:  render busy, memory busy
:  pmcfs_reading_ratio
|  DEV_FB_USED, DEV_FB_FREE
:  memory used, memory.free
:  pmcfs_reading_bytes
|  DEV_GPU_TEMP, DEV_MEMORY_TEMP
:  temperature, memory temperature
:  pmcfs_reading_celsius
|  DEV_POWER_USAGE
:  power
:  pmcfs_reading_watts
|  DEV_TOTAL_ENERGY_CONSUMPTION
:  energy
:  pmcfs_event_joules_total
|  DEV_SM_CLOCK, DEV_MEM_CLOCK
:  clocks.sm, memory frequency
:  pmcfs_reading_hertz
|  DEV_XID_ERRORS
:  xid.last
:  pmcfs_reading
|  DEV_PCIE_REPLAY_COUNTER
:  pcie.replays
:  pmcfs_events_total
|  PROF_GR_ENGINE_ACTIVE, PROF_SM_ACTIVE
:  gr.activity, sm.activity
:  pmcfs_reading_ratio
|  PROF_PIPE_TENSOR_ACTIVE, PROF_DRAM_ACTIVE
:  tensor.activity, dram.activity
:  pmcfs_reading_ratio

# CLIENTS

*clients* has a row for each client and class of engine, from DRM's fdinfo or from
NVML. Anyone may read it, and sees only their own processes; root and the host
owner see all.

[[ *column*
:< *meaning*
|  pid
:  The lowest visible process that holds the client, which is listed once. PID 1,
   logind and seatd count only if no other does.
|  client
:  The driver's number for one open of the card
|  engine
:  The driver's name for the class
|  busy_ns
:  Time on that class since the client was opened; it never falls
|  capacity
:  Engines in the class: load is the rate of busy_ns over this
|  memory
:  Resident bytes of the whole client, repeated in each of its rows
|  vram, system_memory
:  The parts of *memory* on the card and in the host's RAM
|  load
:  NVIDIA only: percent, in the driver's last sample of the past 2 to 3 s
|  gpu_instance
:  The MIG instance
|  comm
:  The process's name

Take differences for each client, since a sum falls when one exits. xe counts in
cycles, whose rate pmcfs measures at the first read; *busy_ns* is *-* if that
fails. NVML gives no *client*, *busy_ns*, *capacity* or *system_memory*, and under
MIG no *load*. Its *engine* is *compute*, *graphics* or *compute+graphics*, with a
row for *encoder* or *decoder* while that is in use. The clients of an MI300's
partitions are in the card's table.

# SLEEP, RESETS AND HANGS

A card is held only while a slot is enabled, and asked only when one is read.
There are three exceptions. NVML stays started for 20 s; see *NVIDIA*. The first
listing or *set* briefly tries the events of a card that is awake. And while a total
of energy, RC6 or AMD's busy time is enabled and the card is awake, it may be read
every two minutes, so that no wrap of its register is missed.

While a card sleeps, its slots are *offline* and it is not woken. A total
keeps its count. A gauge fails with ENODATA, as does *clients* on xe and NVIDIA.
If its events have not been tried yet, *ctrdesc* lists only the likely ones.

The xe PMU's events and ring polling wake the card and keep it awake while they
are enabled, and the slot's ctl says so. xe's engine and frequency events also keep
it out of C6, so *rc6* stops and *active* is all of the time. OA keeps it awake too; see
*pmcfs-oa*(7). A driver may also count any read of a sensor as use, so a card
that is read every few seconds may never fall asleep.

A total goes on across a reset of the card. The i915 PMU counts through sleep.
Any other total that is read during a sleep or a failure misses the time between
the good reads on either side. That lowers its *coverage*, and nothing is added
for it. A read that only times out costs nothing, unless a command needed it.

Through *restart*, and a crash under *-o keep*, every card keeps its bank, even one
that is gone, asleep or hung, and lines go on waiting for their cards. Totals lose
nothing, except those that only pmcfs counts: Xid errors, ring polling and OA metrics
keep their counts, miss the time without a daemon, and have the doubt *gap*. After a
crash, Xid errors and ring polling also miss the time since their last read.

[[ *errno*
:< *cause*
|  ENODATA
:  The card is asleep, the gauge is disabled, or the driver has no present value,
   as for a power limit that is off
|  EBUSY
:  The card is being reset, or a total has missed all of its time so far
|  ENODEV
:  The card is gone; its slots resume when it returns
|  ETIMEDOUT
:  The driver took over 1 s to read, or 10 s to set up. Until that call returns,
   the bank's others fail at once. The root's *stat* and *metrics.prom* wait as long,
   once.
|  ERANGE
:  The value is negative or too large, which no count can be
|  EIO
:  The driver gave no number, or NVML failed; *errors* says how

# LIMITS

The bank's *info* has each of these as a *key value* line.

[[ *key*
:< *limit*
|  max_read_wait_s, max_setup_wait_s
:  1 and 10, for a call to the driver
|  max_client_engines
:  16 classes for a client; any more get no row
|  max_nvml_processes
:  65536; with more, *clients* fails
|  max_gpu_instances
:  32; a MIG instance with an id from there on has no events

# WHAT HAS BEEN TESTED

No back end has run on real hardware. A _capture_ is one instant of a real card's
files, and a _double_ is a stand-in written from the driver's source or header.

[[ *back end*
:< *has run on*
|  amdgpu sysfs, hwmon
:  Captures: RX 580, Vega 56, RX 7900 XTX, RX 9070 XT, Phoenix
|  amdgpu gpu_metrics
:  A capture of version 2.1, from an idle Phoenix; doubles for every version
|  i915 sysfs, hwmon
:  Captures: Comet Lake, Arc A380
|  xe sysfs, hwmon
:  Captures: Tiger Lake, Arc B580
|  NVML
:  Doubles, fed with nvidia-smi's values from an H100
|  NVML under the shipped unit
:  Nothing
|  DRM fdinfo
:  Doubles, fed with the kernel's documented examples
|  OA decoding and replay
:  Made-up recordings, against i915-perf-reader

The rest has run only on doubles: MI300 sensors and partitions; the i915 and xe PMUs and OA
streams; Intel's RAPL, Arc's memory and ring polling; NVML's activities, errors, NVLink, MIG,
processes and driver 470; and cards that appear late.

# EXAMPLES

Read one engine's load:

```
cd /mnt/pmc
echo "set render busy; enable" > gpu0000/ctr00ctl
cat gpu0000/ctr00
```

See the whole card, and who is using it:

```
echo "preset default; enable" > gpu0000/ctl
cat gpu0000/stat gpu0000/clients
```

The example script *gpu-top* [*-d* _seconds_] [*-n* _frames_] [_bank's directory_] shows the same
as a live view. It borrows free slots for that, and clears them when it ends.

# SEE ALSO

*pmcfs*(5), *pmcfs-oa*(7), *pmcfs*(8)
