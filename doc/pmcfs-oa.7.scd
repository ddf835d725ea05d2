pmcfs-oa(7)

# NAME

pmcfs-oa - the metrics of an Intel GPU's Observation Architecture unit

# SYNOPSIS

```
pmcfs -o oa-metrics=DIR /mnt/pmc
cd /mnt/pmc/gpu0000
echo 'set oa:GpuBusy,oa:GpuCoreClocks; enable' > ctl
cat stat
cat oa
```

# DESCRIPTION

The OA unit of an Intel GPU writes reports of about sixty raw counters, on a
timer and at each context switch. A _metric set_ says what those counters are
wired to, and has an equation for each _metric_, such as *GpuBusy* or
*EuStall*. A GPU samples one set at a time, for one program at a time.

pmcfs holds the unit only while a slot with an *oa:* event is enabled or *oa* is
open. That keeps the GPU awake, and other profilers get EBUSY. *metricset* and the
first *set oa:* also call the driver, which may wake it for a moment. It needs root,
CAP_PERFMON, or 0 in the sysctl *dev.i915.perf_stream_paranoid* or
*dev.xe.observation_paranoid*.

No part of this has run on a real GPU. See *pmcfs-gpu*(7).

# METRIC FILES

Intel publishes the sets as XML in
https://gitlab.freedesktop.org/drm/igt-gpu-tools, under _lib/i915/perf-configs_
for the i915 driver and _lib/xe/oa-configs_ for xe. Copy your chip's file into a
directory, and mount with *-o oa-metrics=*_DIR_. It is read when first needed,
and *errors* names it if it is missing.

[[ *Chips*
:[ *oa-*_NAME_*.xml*
|  Haswell, Broadwell, Cherry View
:  hsw, bdw, chv
|  Skylake, Broxton, Gemini Lake
:  sklgt2 to 4, bxt, glk
|  Kaby, Coffee and Comet Lake
:  kblgt2 and 3, cflgt2 and 3
|  Cannon, Ice, Elkhart and Jasper Lake
:  cnl, icl, ehl
|  Tiger and Rocket Lake, DG1
:  tglgt1 and 2, rkl, dg1
|  Alder and Raptor Lake
:  adl
|  Arc A-series
:  acmgt1 to 3
|  Meteor and Arrow Lake
:  mtlgt2 and 3

Other chips' banks have neither of the files below. Those are the GT1 parts
from Skylake to Comet Lake, and Lunar Lake, Battlemage and later. Sets for the
media engines' units are left out.

# COMMANDS

*metricset* [_NAME_]
	On the bank's *ctl*, chooses a set and registers it with the kernel,
	where it stays for other programs. The default is RenderBasic. It is
	refused while a slot holds a metric that the new set lacks, so change
	both in one line: *metricset ComputeBasic; set oa:EuActive*.

*interval* _TIME_
	Sets the length of a row of *oa* and of a gauge's window. The timer
	takes the longest period that the hardware offers within the interval,
	and within 100 ms (40 ms on Haswell, whose counters wrap sooner).

*set oa:*_METRIC_
	Puts a metric of the chosen set in a slot. The bank's *events* lists
	them; until a sleeping card is first used, it omits those that depend
	on which parts of the chip are enabled.

A metric that adds up over time, such as *GpuCoreClocks*, is a count. It moves
a report at a time, so each end of a measurement is up to one period early. If
the kernel's buffer overflows or the card is *offline*, the count lacks that
time and *coverage* in *stat* falls below 1. A unit that has not reported for 5 s
is *offline* too.
After *restart* or a crash the stream is opened again, and the count goes on with
the doubt *gap*. A crash also loses up to half a second before it.

A ratio or a rate, such as *GpuBusy*, is a gauge, and reads as its value over
the last whole interval. A fractional one counts millionths: *value* in *stat*
has it in its unit.

# FILES

*metricsets*
	A table of the sets, with the columns *name*, *chosen* (yes or no),
	*uuid* and *description*.

*oa*
	A stream with a row for each turn of a context on the GPU, cut also at
	the first report after each interval. It ends when another set is
	chosen, and fails if the card goes away. Each reader gets every row.

The columns of *oa* are:

*time*
	When the row starts, in seconds of the GPU's clock since the first row.

*context*
	The hardware's id for the context, or 0xffffffff where there is none:
	always on Haswell, and when idle under i915 before Arc and Meteor Lake. On
	those two, and under xe from Tiger Lake on, an idle row has whatever id the
	hardware wrote, and cannot be told by it.

*lost*
	How often the kernel lost reports, which it does not count. The
	metrics still cover the whole row. Where they cannot, a row has *-* for
	its context and metrics, and lasts until the next one. Such a row also
	stands for, and counts, the rows dropped for a reader that is over
	4096 behind.

_METRIC_...
	One for each metric, by its symbol name. Fractions have six decimals.

# RECORDINGS

*-o oa-replay=*_FILE_ serves a file from *i915-perf-recorder* as *gpu0000*, on
any machine and in place of its own cards. It needs *oa-metrics* too. A truncated
recording fails the mount.

*oa* then has one row for each turn of a context, and ends. Every *oa:* event is
a gauge of the whole recording. *preset default* takes *oa:GpuTime*,
*oa:GpuCoreClocks* and *oa:GpuBusy*.

The values are those of *i915-perf-reader -c all*, with its habits: integers
wrap at 64 bits, so a negative difference shows as a huge number, and
timestamps from the Arc A-series on are halved. A card's own values have
neither. pmcfs departs from that reader where it cannot be right:

- A turn in which a counter goes right round is added up report by report, with
  no overflow.
- A lost buffer ends the row.
- From the Arc A-series on, a metric of one slice's core is shown only if that
  slice has the core.

# LIMITS

The bank's *info* has each of these as a *key value* line.

[[ *key*
:< *limit*
|  max_oa_xml_bytes
:  64 MiB
|  max_oa_metrics
:  256 in a set
|  max_oa_name_bytes
:  127, for a set or a metric
|  max_oa_equation_bytes, max_oa_equation_depth
:  4096, and 64 values on its stack
|  max_oa_waiting_rows
:  4096 for each reader of *oa*

# SEE ALSO

*pmcfs*(5), *pmcfs-gpu*(7), *pmcfs*(8)
