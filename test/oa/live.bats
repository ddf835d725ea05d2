#!/usr/bin/env bats
# Cards through a real mount, with double.c in place of their drivers.

load oa

setup() {
	make_oa_card
}

last_logged() {
	equal "$(tail -n 1 "$ROOT/log")" "$1"
}

# Copies `oa` to $TABLE in the background.
follow() {
	TABLE=$(mktemp "$WORK/table.XXXXXX")
	spawn cat oa >"$TABLE"
	wait_for test -s "$TABLE"
}

# await_state SLOT STATE: costs less than polling.
await_state() {
	timeout 30 grep -qE " $1 +$2 " watch
}

@test "sets and events are listed without waking a sleeping card" {
	echo suspended >"$CARD/device/power/runtime_status"
	skylake
	columns_are 'RenderBasic yes; ComputeBasic no' metricsets name chosen
	cell_is 'Made-up\x0acomputing' metricsets description name=ComputeBasic
	equal "$(grep ^oa: ctrdesc | xargs)" \
		'oa:GpuBusy oa:GpuTime oa:GpuCoreClocks oa:AvgGpuCoreFrequency oa:Pixels'
	echo 'interval 50ms' >ctl
	equal "$(sed -n 's/^max_oa_//p' info | xargs)" \
		'xml_bytes 67108864 metrics 256 name_bytes 127 equation_bytes 4096 equation_depth 64 waiting_rows 4096'
	[ ! -s "$ROOT/log" ]
	echo active >"$CARD/device/power/runtime_status"
	cell_is Hz events unit name=oa:AvgGpuCoreFrequency
	grep -qx oa:Eus ctrdesc
	not grep -q FusedOff ctrdesc
}

@test "metricset registers the blocks that suit the card, once" {
	skylake
	echo metricset >ctl
	last_logged 'add 11111111 9888=2 9840=1 9888=2 / 2710=3 / e458=5'
	echo 'metricset computebasic' >ctl
	echo 'metricset RenderBasic' >ctl
	last_logged 'add 22222222 9888=7 / /'
	is_released
}

@test "the card is held only while a slot runs or oa has a reader" {
	skylake
	echo 'set oa:Pixels' >ctr00ctl
	is_released
	echo enable >ctr00ctl
	last_logged 'open config=41 format=0xa exponent=19'
	not is_released
	follow
	echo disable >ctr00ctl
	not is_released
	kill "$PID"
	wait_for is_released
	equal "$(grep -c ^open "$ROOT/log")" 1
}

@test "counts are exact across wraps, and stand still while disabled" {
	skylake
	echo 'set oa:Pixels,oa:GpuTime,oa:GpuCoreClocks; enable' >ctl
	report 0-3:1 4-5:2
	count_is ctr00 $((5 << 33))
	count_is ctr01 50000000
	echo disable >ctr00ctl
	report 6-7:2
	echo enable >ctr00ctl
	report 8-8:2
	count_is ctr00 $((6 << 33))
	report 9-3000:2
	count_is ctr02 30000000000
	cell_is 1.000 stat coverage slot=ctr02
}

@test "counts, the set and the interval go on through a restart and a crash, with a gap" {
	local how opened pixels=0
	skylake ",oa-metrics=$XML,keep"
	echo 'interval 20ms; set oa:Pixels,oa:GpuBusy; enable' >ctl
	opened=$(tail -n 1 "$ROOT/log")
	for how in restart_daemon crash_daemon; do
		report 0-3:1
		pixels=$((pixels + (3 << 33)))
		[ $how = restart_daemon ] || count_is ctr00 $pixels
		$how
		count_is ctr00 $pixels
		wait_for cell_is on stat state slot=ctr00
		cell_is gap stat doubt slot=ctr00
		last_logged "$opened"
	done
	report 0-3:1
	count_is ctr00 $((9 << 33))
	count_is ctr01 75000000
	echo disable >ctl
	: >"$ROOT/log"
	crash_daemon
	count_is ctr00 $((9 << 33))
	[ ! -s "$ROOT/log" ]
	echo enable >ctl
	report 0-1:1
	count_is ctr00 $((10 << 33))
	echo 'clear; metricset ComputeBasic' >ctl
	restart_daemon
	columns_are 'RenderBasic no; ComputeBasic yes' metricsets name chosen
}

@test "a stream that does not open again holds up no takeover" {
	skylake ",oa-metrics=$XML,keep"
	echo 'set oa:Pixels; enable' >ctl
	report 0-3:1
	touch "$ROOT/stuck"
	SECONDS=0
	restart_daemon
	restart_daemon
	crash_daemon
	between "$SECONDS" 0 8 # a call to the card would take 10 s
	rm "$ROOT/stuck"
	wait_for cell_is on stat state slot=ctr00
	count_is ctr00 $((3 << 33))
}

@test "without a parent, a restart is refused while a call to the card cannot be killed" {
	skylake
	echo 'set oa:Pixels; enable' >ctl
	echo D >"$ROOT/stuck"
	report type:99
	wait_for grep -qs '^State:.D' "/proc/$DAEMON"/task/*/status
	refuses EBUSY "$MNT/ctl" restart 'stuck in the kernel'
	rm "$ROOT/stuck"
	wait_for cell_is on stat state slot=ctr00
	restart_daemon
}

@test "a gauge gives the last interval, and no number before the first reports" {
	skylake
	echo 'interval 20ms; set oa:GpuBusy,oa:AvgGpuCoreFrequency; enable' >ctl
	not cat ctr00
	cell_is - stat count slot=ctr00
	report 0-1:1
	count_is ctr00 75000000
	report 2-3000:1
	count_is ctr01 1000000000
	refuses EINVAL ctr00 5
}

@test "a scrape has counts as counters and rates as gauges" {
	skylake
	echo 'set oa:GpuTime,oa:Pixels,oa:AvgGpuCoreFrequency,oa:GpuBusy; enable' >ctl
	report 0-2:1
	cd ..
	matches "$(cat metrics.prom)" '^pmcfs_event_seconds_total\{.*"oa:GpuTime".* 0.02$'
	matches "$(cat metrics.prom)" "^pmcfs_events_total\{.*unit=\"pixels\"\} $((2 << 33))\$"
	matches "$(cat metrics.prom)" '^pmcfs_reading_hertz\{.* 1000000000$'
	promtool_accepts
}

@test "the exponent follows the interval, and totals survive the change" {
	skylake
	echo 'set oa:GpuCoreClocks; enable' >ctl
	report 0-2:1
	echo 'interval 11ms' >ctl
	last_logged 'open config=41 format=0xa exponent=16'
	report 3-4:1
	count_is ctr00 30000000
	echo 'interval 10ms' >ctl
	last_logged 'open config=41 format=0xa exponent=15'
}

@test "Haswell is sampled before its sums can wrap" {
	mount_card i915 0416 5
	follow
	last_logged 'open config=41 format=0x5 exponent=17'
	report 0-2:1 12-13:1
	wait_for columns_are '0xffffffff 0 20000000; - 1 -' "$TABLE" context lost GpuTime
}

@test "a live Alchemist's timestamps are taken at the driver's frequency" {
	mount_card i915 56A5 12
	echo 'set oa:GpuTime,oa:Pixels; enable' >ctl
	last_logged 'open config=41 format=0xc exponent=19'
	report 0-4:1
	count_is ctr00 40000000
	count_is ctr01 $((4 << 33))
}

@test "oa cuts rows at context switches and at the interval, for every reader" {
	local first rows='0.000000 0x11 30000000; 0.030000 0x11 10000000; 0.040000 0x35 30000000'
	skylake
	echo 'interval 30ms' >ctl
	follow
	first=$TABLE
	follow
	report 0-3:0x11 4-8:0x35
	wait_for columns_are "$rows" "$first" time context GpuTime
	wait_for columns_are "$rows" "$TABLE" time context GpuTime
}

shows_losses() {
	echo 'set oa:GpuCoreClocks; enable' >ctl
	follow
	report 0-1:1 type:2 3-4:1 type:3 9-9:1 10-10:2
	wait_for columns_are '0.000000 0x1 1 40000000 24; 0.040000 - 1 - -; 0.090000 0x1 0 10000000 24' \
		"$TABLE" time context lost GpuTime Eus
	count_is ctr00 50000000
	cell_is 0.500 stat coverage slot=ctr00
}

@test "i915's losses show in oa and in a count's coverage" {
	skylake
	shows_losses
}

@test "xe takes one list of registers, and is restarted after an overflow" {
	mount_card xe 9A49 10
	shows_losses
	equal "$(cat "$ROOT/log")" "\
add 11111111 9888=2 9840=1 9888=2 2710=3 e458=5
open config=41 format=0x500 exponent=19
disable
enable"
}

@test "a reader that falls behind is told how many rows it missed" {
	skylake
	echo 'set oa:GpuTime; enable' >ctl
	exec 5<oa
	report turns:5001
	wait_for count_is ctr00 50000000000
	head -n 4097 <&5 >"$WORK/table"
	exec 5<&-
	cell_is $((5000 - 4095)) "$WORK/table" lost context=-
}

@test "one line chooses a set and its metrics, and ends the old set's readers" {
	skylake
	echo 'set oa:GpuBusy; enable' >ctl
	follow
	echo 'metricset ComputeBasic; set oa:Atomics; enable' >ctl
	wait "$PID"
	last_logged 'open config=42 format=0xa exponent=19'
	report 0-4:1
	count_is ctr00 24
	cell_is yes metricsets chosen name=ComputeBasic
}

@test "a refused change of set leaves the slots counting" {
	skylake
	echo 'set oa:Pixels; enable' >ctl
	report 0-1:1
	refuses EINVAL ctl 'metricset ComputeBasic' 'Pixels is in the metric set RenderBasic'
	refuses EINVAL ctl 'metricset Media' 'no metric set "Media"'
	cell_is yes metricsets chosen name=RenderBasic
	report 2-4:1
	count_is ctr00 $((4 << 33))
	equal "$(grep -c ^open "$ROOT/log")" 1
	cell_is on stat state slot=ctr00
}

@test "a slot is not carried into a set where its metric has another unit" {
	sed -i '/ComputeBasic/,$ s/"cycles"/"gbps"/' "$XML/oa-sklgt2.xml"
	skylake
	echo 'set oa:GpuCoreClocks' >ctl
	refuses EINVAL ctl 'metricset ComputeBasic' 'means something else'
	printf '%s\n' clear 'metricset ComputeBasic' 'set oa:GpuCoreClocks' >ctl
	cell_is GB/s stat unit
}

@test "metrics that cannot be counted are refused by set" {
	skylake
	refuses EINVAL ctr00ctl 'set oa:Nonesuch' 'no metric set has "Nonesuch"'
	refuses EINVAL ctr00ctl 'set oa:GpuBsy' 'did you mean oa:GpuBusy'
	refuses EINVAL ctr00ctl 'set GpuBusy' 'did you mean oa:GpuBusy'
	refuses EINVAL ctr00ctl 'set oa:Atomics' 'metricset ComputeBasic'
	refuses EOPNOTSUPP ctr00ctl 'set oa:FusedOff' 'this GPU lacks'
	refuses EOPNOTSUPP ctr00ctl 'set oa:Pixels; period 1'
}

@test "a unit that is taken or forbidden is refused with the remedy" {
	skylake
	exec 5<"$ROOT/records"
	flock 5
	refuses EBUSY ctr00ctl 'set oa:Pixels; enable' 'one program at a time'
	not cat oa
	exec 5<&-
	touch "$ROOT/denied"
	refuses EACCES ctr00ctl 'set oa:Pixels; enable' 'perf_stream_paranoid=0'
	refuses EACCES ctl 'metricset ComputeBasic' CAP_PERFMON
	is_released
}

@test "a card that disappears goes offline, fails its readers, and resumes" {
	skylake
	echo 'interval 50ms; set oa:GpuCoreClocks; enable' >ctl
	follow
	rm "$ROOT/dev/dri/renderD128"
	report 0-2:1 type:99
	not wait "$PID"
	columns_are 20000000 "$TABLE" GpuCoreClocks
	cell_is offline stat state slot=ctr00
	touch "$ROOT/dev/dri/renderD128"
	await_state ctr00 on
	report 10-11:1
	count_is ctr00 30000000
	not cell_is 1.000 stat coverage slot=ctr00
	rmdir "$CARD/device/drm/renderD128"
	report type:1 # a report with no payload
	cell_is offline stat state slot=ctr00
	count_is ctr00 30000000
	refuses ENODEV ctr01ctl 'set oa:Pixels; enable' 'no render node'
}

@test "a unit that stops reporting is offline, and its gauges have no value" {
	skylake
	echo 'interval 20ms; set oa:GpuBusy,oa:GpuCoreClocks; enable' >ctl
	report 0-2:1
	count_is ctr00 75000000
	await_state ctr01 offline
	equal "$(cell stat count | xargs)" '- 20000000'
	report 600-602:1
	equal "$(cell stat count | xargs)" '75000000 40000000'
	not cell_is 1.000 stat coverage slot=ctr01
}

@test "a card of another driver that takes the number gets no ioctl" {
	skylake
	printf '%s\n' DRIVER=amdgpu PCI_SLOT_NAME=0000:03:00.0 >"$CARD/device/uevent"
	refuses ENODEV ctr00ctl 'set oa:Pixels; enable' 'no longer at'
	[ ! -s "$ROOT/log" ]
}

@test "an ioctl that hangs gives an error in its bank alone, and its late stream is closed" {
	skylake
	echo 'set cpu-clock; enable' >../all/ctr00ctl
	echo 'set oa:Pixels' >ctr00ctl
	touch "$ROOT/stuck"
	refuses ETIMEDOUT ctr00ctl enable 'not answering'
	equal "$(cell ../stat state | xargs)" 'on off'
	rm "$ROOT/stuck"
	wait_for grep -q ^open "$ROOT/log"
	wait_for is_released
	wait_for sh -c 'echo enable >ctr00ctl'
	report 0-1:1
	count_is ctr00 $((1 << 33))
}

@test "without the XML, the reason says where to get it" {
	skylake ''
	refuses EOPNOTSUPP ctl 'set oa:GpuBusy' 'oa-sklgt2.xml.*igt-gpu-tools.*-o oa-metrics=DIR'
	not cat metricsets
	not grep -q ^oa: ctrdesc
	echo 'interval 50ms' >ctl
}

@test "XML that is mended needs no new mount" {
	echo '<metrics' >"$XML/oa-sklgt2.xml"
	skylake
	refuses EINVAL ctl metricset 'oa-sklgt2.xml, line 1'
	truncate -s $((64 * 1024 * 1024 + 1)) "$XML/oa-sklgt2.xml"
	refuses E2BIG ctl metricset 'larger than 64 MiB'
	rm "$XML/oa-sklgt2.xml"
	mkfifo "$XML/oa-sklgt2.xml"
	refuses EINVAL ctl metricset 'not a plain file'
	mv "$XML/oa-hsw.xml" "$XML/oa-sklgt2.xml"
	echo metricset >ctl
}

@test "a chip with another kind of report has no OA files" {
	mount_card xe E20B 0
	[ ! -e oa ]
	[ ! -e metricsets ]
	refuses EOPNOTSUPP ctl metricset
}

@test "the daemon ends cleanly with a slot running and a reader waiting" {
	skylake
	echo 'set oa:GpuBusy; enable' >ctl
	follow
	unmount_pmcfs
}

@test "a discrete card's memory comes from its driver's query, and is never a false 0" {
	local driver
	for driver in i915 xe; do
		printf '%s\n' "DRIVER=$driver" PCI_ID=8086:E20B PCI_SLOT_NAME=0000:03:00.0 >"$CARD/device/uevent"
		mount_pmcfs -o "sysroot=$ROOT"
		echo 'preset default; enable' >gpu0000/ctl
		equal "$(cat gpu0000/counts)" '3000 8000'
		is_released
		touch "$ROOT/unprivileged"
		equal "$(cat gpu0000/counts)" '- 8000'
		rm "$ROOT/unprivileged"
		unmount_pmcfs
	done
}
