# The i915 and xe PMUs, against fake_pmu.c, and the rings, against an ordinary file.

load gpu

make_xe() {
	local id=0 event
	make_card 0 xe 0000:03:00.0 8086:E20B
	make_pmu xe_0000_03_00.0
	for event in event:0-11 engine_instance:12-19 engine_class:20-27 gt:60-63; do
		echo "config:${event#*:}" >"$PMU/format/${event%:*}"
	done
	for event in gt-c6-residency engine-{active,total}-ticks gt-{actual,requested}-frequency; do
		echo "event=0x0$((++id))" >"$PMU/events/$event"
	done
	store "$DEVICE/tile0/gt0/freq0/act_freq" 900
	store "$DEVICE/tile0/gt1/freq0/act_freq" 400
	# One render engine, and two video engines on the second GT.
	for event in 1 2 3 4 5 100000000020{0,1}00{2,3}; do
		echo 0 0 >"$ROOT/pmu/$event"
	done
}

@test "i915: each event opens its own config, and a class sums its engines" {
	make_i915 0000:00:02.0 i915
	mount_root
	use 'render busy,render wait,rcs0-sema,video busy,i915/vcs1-busy/,interrupts,rc6,rc6-residency-gt1,actual-frequency'
	kernel_has 0 1001
	kernel_has 1 1002
	kernel_has 2 1003
	kernel_has 2000 1040
	kernel_has 2010 1500
	kernel_has 100002 1006
	kernel_has 100003 1007
	kernel_has 1000000000100003 1008
	kernel_has 100000 1300
	equal "$(cell gpu0000/stat count | xargs)" '1 2 3 540 500 6 7 8 300000000'
	equal "$(cell gpu0000/stat unit | xargs)" 'ns ns ns ns ns - ns ns -'
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set compute busy'
}

@test "i915: events are open only while enabled, and count through sleep" {
	make_i915 0000:03:00.0 i915_0000_03_00.0
	mount_root
	echo 'preset default' >gpu0000/ctl
	equal "$(events_in_use)" 'render busy,copy busy,video busy,rc6'
	holds 0 "$ROOT/pmu/*"
	echo enable >gpu0000/ctl
	holds 5 "$ROOT/pmu/*"
	set_power suspended
	kernel_has 100003 1900
	cell_is offline gpu0000/stat state event=rc6
	count_is gpu0000/ctr03 900
	echo disable >gpu0000/ctl
	holds 0 "$ROOT/pmu/*"
	count_is gpu0000/ctr03 900
}

@test "i915: a card does not take another's PMU" {
	make_i915 0000:03:00.0 i915
	mount_root
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set render busy'
}

@test "i915: without privilege, set is refused with the remedy" {
	make_i915 0000:00:02.0 i915
	store "$CARD/gt_act_freq_mhz" 300
	touch "$ROOT/pmu/forbidden"
	mount_root
	refuses EACCES gpu0000/ctr00ctl 'set render busy' CAP_PERFMON
	echo 'preset default' >gpu0000/ctl
	equal "$(events_in_use)" frequency
}

@test "i915: a driver that is bound again is noticed, and the total goes on" {
	make_i915 0000:00:02.0 i915
	mount_root
	use 'render busy'
	kernel_has 0 1010
	count_is gpu0000/ctr00 10
	mv "$PMU" "$WORK/old"
	cp -r "$WORK/old" "$PMU"
	read_fails gpu0000/ctr00 'No such device'
	count_is gpu0000/ctr00 10
	kernel_has 0 1015
	count_is gpu0000/ctr00 15
}

@test "xe: engines are found by probing, and ticks become time" {
	make_xe
	mount_root
	equal "$(grep busy gpu0000/ctrdesc | paste -sd,)" \
		'render busy,video busy,rcs0-busy,vcs0-busy,vcs1-busy'
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set ccs0-busy' 'has no ccs0-busy'
	use 'render busy,video busy'
	kernel_has 2 4800000 1000000000
	kernel_has 3 19200000 1000000000
	kernel_has 1000000000200002 100 2000
	kernel_has 1000000000200003 100 2000
	kernel_has 1000000000201002 50 2000
	kernel_has 1000000000201003 100 2000
	shows 'render busy' 250000000 ns
	shows 'video busy' 3000 ns
	kernel_has 3 19200100 1000000000
	shows 'render busy' 250000000 ns
}

@test "xe: a class sums as many engines as the driver allows" {
	local engine
	make_xe
	for engine in 10{0..8}00; do
		kernel_has "${engine}2" 0 0
		kernel_has "${engine}3" 0 0
	done
	mount_root
	use 'copy busy'
	holds 18 "$ROOT/pmu/*"
	kernel_has 108002 50 2000
	kernel_has 108003 100 2000
	count_is gpu0000/ctr00 1000
}

@test "xe: frequency is the step between reads, and C6 is in milliseconds" {
	make_xe
	mount_root
	use gt-actual-frequency,gt-c6-residency
	kernel_has 4 0 0 1250
	kernel_has 1 12 0
	shows gt-actual-frequency 1250 MHz
	kernel_has 4 0 0 600
	shows gt-actual-frequency 600 MHz
	shows gt-c6-residency 12000000 ns
}

@test "xe: only an event asked for by name holds the card awake, and it says so" {
	make_xe
	mount_root
	echo 'preset default; enable' >gpu0000/ctl
	equal "$(events_in_use)" frequency
	holds 0 "$ROOT/pmu/*"
	use 'render busy'
	matches "$(cat gpu0000/ctr00ctl)" '^#.*keeps the card awake.*rc6 stops'
	holds 2 "$ROOT/pmu/*"
	echo disable >gpu0000/ctl
	holds 0 "$ROOT/pmu/*"
}

@test "xe: a sleeping card is not woken to list or set its engines" {
	make_xe
	set_power suspended
	rm "$ROOT/pmu/2"
	mkfifo "$ROOT/pmu/2" # opening it would block
	mount_root
	matches "$(cat gpu0000/ctrdesc)" '^render busy$'
	echo 'set render busy' >gpu0000/ctr00ctl
	count_is gpu0000/ctr00 0
}

@test "xe: the default load figure is the time outside C6, unless the card slept meanwhile" {
	local idle start
	make_xe
	idle=$DEVICE/tile0/gt0/gtidle/idle_residency_ms
	store "$idle" 5000
	store "$DEVICE/power/runtime_suspended_time" 7
	mount_root
	start=${EPOCHREALTIME/[.,]/}
	echo 'preset default; enable' >gpu0000/ctl
	equal "$(events_in_use)" rc6,frequency,active
	holds 0 "$ROOT/pmu/*"
	sleep 0.3
	store "$idle" 5200
	between "$(count gpu0000/ctr02)" 100000000 $(((${EPOCHREALTIME/[.,]/} - start - 200000) * 1000))
	cell_is 1.000 gpu0000/stat coverage event=active
	store "$DEVICE/power/runtime_suspended_time" 90
	matches "$(cell gpu0000/stat coverage event=active)" '^0\.'
}

@test "xe: gpu-top does not show the rc6 that its own engine events would stop" {
	make_xe
	store "$DEVICE/tile0/gt0/gtidle/idle_residency_ms" 5000
	mount_root
	run -0 "$SOURCE/doc/examples/gpu-top" -n 1 -d 0.01 gpu0000
	matches "$output" '^rcs0-busy'
	not grep -E '^(rc6|active)' <<<"$output"
	unmount_pmcfs
	rm -r "$PMU"
	mount_root
	run -0 "$SOURCE/doc/examples/gpu-top" -n 1 -d 0.01 gpu0000
	equal "$(grep -cE '^(rc6|active)' <<<"$output")" 2
}

@test "xe: the power limit is the sustained one, of the card or else the package" {
	make_card 1 xe 0000:04:00.0 8086:E20B
	store "$HWMON/power1_cap" 400000000
	make_card 0 xe 0000:03:00.0 8086:E20B
	store "$HWMON/power1_label" card
	store "$HWMON/power1_cap" 400000000
	store "$HWMON/power2_max" 150000000
	mount_root
	use 'power limit,burst power limit card'
	shows 'power limit' 150 Watts 'burst power limit card' 400 Watts
	refuses EOPNOTSUPP gpu0001/ctl 'set power limit'
	unmount_pmcfs
	store "$HWMON/power1_max" 190000000
	mount_root
	use 'power limit,power limit card'
	shows 'power limit' 190 Watts 'power limit card' 190 Watts
}

@test "i915: a GT's hwmon device is not taken for the card's" {
	make_card 0 i915 0000:03:00.0 8086:56A5
	store "${HWMON%3}2/name" i915_gt0
	store "${HWMON%3}2/energy1_input" 5
	store "$HWMON/name" i915
	store "$HWMON/energy1_input" 100
	mount_root
	use energy
	store "$HWMON/energy1_input" 170
	count_is gpu0000/ctr00 70
}

@test "an integrated card's energy and power are RAPL's, across its wrap" {
	local zone=$ROOT/sys/class/powercap/intel-rapl:0 start
	make_card 1 i915 0000:03:00.0 8086:56A5
	make_card 0 i915 0000:00:02.0 8086:9B41
	store "$zone:0/name" core
	store "$zone:1/name" uncore
	store "$zone:1/max_energy_range_uj" 262143328850
	store "$zone:1/energy_uj" 262142328850
	mount_root
	start=${EPOCHREALTIME/[.,]/}
	echo 'preset default; enable' >gpu0000/ctl
	store "$zone:1/energy_uj" 4000000
	between "$(count gpu0000/ctr00)" $((5000000 * 1000000 / (${EPOCHREALTIME/[.,]/} - start))) 50000000
	equal "$(events_in_use)" power,energy
	shows energy 5 Joules
	store "$zone:1/energy_uj" 261143328850
	count_is gpu0000/ctr01 261144328850
	store "$zone:1/energy_uj" 10 # after a suspend: 1 kJ is too much for a wrap
	count_is gpu0000/ctr01 261144328850
	refuses EOPNOTSUPP gpu0001/ctl 'set power'
}

# poke FILE OFFSET WORD
poke() {
	printf '%b' "$(printf '\\x%02x' $(($3 & 255)) $(($3 >> 8 & 255)) $(($3 >> 16 & 255)) $(($3 >> 24)))" |
		dd of="$1" bs=4 seek=$(($2 / 4)) conv=notrunc status=none
}

# make_old_card PCI_DEVICE RESOURCE: with an idle render ring. Sets $REGISTERS.
make_old_card() {
	make_card 0 i915 0000:00:02.0 "8086:$1"
	REGISTERS=$DEVICE/$2
	truncate -s 512K "$REGISTERS"
	poke "$REGISTERS" 0x203c 1
}

has_passed() {
	[ "$(count "$1")" -gt "$2" ]
}

@test "mmio: a ring is busy while its head is not at its tail" {
	make_old_card 0102 resource0
	poke "$REGISTERS" 0x2030 0x100
	poke "$REGISTERS" 0x2034 0x00600100 # the same address, after three wraps
	poke "$REGISTERS" 0x1203c 0x801
	poke "$REGISTERS" 0x12030 0x40
	mount_root -o mmio
	refuses ENOENT gpu0000/ctr00ctl 'set render busy' debugfs
	store "$ROOT/sys/kernel/debug/dri/0/i915_forcewake_user" ''
	not grep copy gpu0000/ctrdesc
	use 'render busy,mmio:video busy,mmio:video wait,mmio:video sema'
	holds 4 '*/i915_forcewake_user'
	wait_for has_passed gpu0000/ctr01 100000000
	echo disable >gpu0000/ctl
	holds 0 '*/i915_forcewake_user'
	not grep resource0 "/proc/$DAEMON/maps"
	count_is gpu0000/ctr00 0
	count_is gpu0000/ctr03 0
	between "$(count gpu0000/ctr02)" 1 $(($(cell gpu0000/stat enabled_ns slot=ctr02) * 2))
}

@test "mmio: generation 2 has its registers elsewhere, and a ring that stops is an error" {
	make_old_card 3577 resource1
	poke "$REGISTERS" 0x2030 8
	mount_root -o mmio
	equal "$(grep mmio gpu0000/ctrdesc)" 'mmio:render busy'
	use 'mmio:render busy'
	wait_for has_passed gpu0000/ctr00 0
	poke "$REGISTERS" 0x203c 0xffffffff
	wait_for not cat gpu0000/ctr00
	truncate -s 4K "$REGISTERS" # touching a mapping past its end would be fatal
	refuses EOPNOTSUPP gpu0000/ctr01ctl 'set mmio:render busy; enable' 'too small'
}

@test "mmio: it is never used without the option, nor on a generation where it is unsafe" {
	local bank
	make_old_card 0042 resource0
	mount_root
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set mmio:render busy' '-o mmio'
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set render busy'
	unmount_pmcfs

	make_card 0 i915 0000:00:02.0 8086:0162
	make_card 1 i915 0000:01:00.0 8086:FFFF
	make_card 2 amdgpu 0000:02:00.0 1002:0102
	rm "$REGISTERS"
	mkfifo "$ROOT"/sys/class/drm/card{0,1,2}/device/resource0 # opening one would block
	mount_root -o mmio
	for bank in gpu000{0,1,2}; do
		not grep mmio "$bank/ctrdesc"
		refuses EOPNOTSUPP "$bank/ctr00ctl" 'set mmio:render busy' 'safe only'
	done
}
