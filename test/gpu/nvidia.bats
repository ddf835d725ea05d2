# NVML, against fake_nvml.c.

load gpu
load ../event/shortage

users_are() {
	equal "$(cat "$WORK/nvml/users")" "$1"
}

# load_capture FILE: fills $SMI with the readings that nvidia-smi printed under load, less units.
load_capture() {
	local field value
	declare -gA SMI=()
	while read -r field value; do
		SMI[$field]=$value
	done < <(awk -F', ' '
		/^# load :: query-gpu/ { header = NR + 3 }
		NR == header { split($0, field) }
		header && NR == header + 1 {
			for (i = 1; i <= NF; i++)
				if (field[i] ~ /^(utilization|memory|temperature|power|enforced|clocks|fan|clocks_event_reasons)\./) {
					sub(/ .*/, "", field[i])
					sub(/ .*/, "", $i)
					print field[i], $i
				}
			exit
		}' "$1")
}

# answer_from_capture FUNCTION FACTOR FIELD...: unsupported where nvidia-smi had no value.
answer_from_capture() {
	local field values=()
	for field in "${@:3}"; do
		values+=("${SMI[$field]:?}")
	done
	[[ ${values[*]} != *N/A* ]] || return 0
	answer "$1" "$(printf '%s\n' "${values[@]}" | awk -v by="$2" '{ printf "%.0f ", $1 * by }')"
}

# mount_capture NAME
mount_capture() {
	need_data "gpu/nvidia/$1"
	load_capture "$DATA/gpu/nvidia/$1"
	answer_from_capture UtilizationRates 1 utilization.{gpu,memory}
	answer_from_capture MemoryInfo_v2 1048576 memory.{total,reserved,free,used}
	answer_from_capture Temperature 1 temperature.gpu
	answer_from_capture PowerUsage 1000 power.draw
	answer_from_capture EnforcedPowerLimit 1000 enforced.power.limit
	answer_from_capture ClockInfo 1 clocks.current.{graphics,sm,memory,video}
	answer_from_capture FanSpeed 1 fan.speed
	answer Field82.0 1 "${SMI["temperature.memory"]}"
	answer CurrentClocksEventReasons "${SMI["clocks_event_reasons.active"]}"
	mount_h100
}

@test "an H100's values come out as nvidia-smi printed them" {
	mount_capture h100-80gb-hbm3-590.48.01.txt
	use "$(paste -sd, gpu0000/ctrdesc)"
	shows 'render busy' "${SMI["utilization.gpu"]}" % \
		'memory busy' "${SMI["utilization.memory"]}" % \
		temperature "${SMI["temperature.gpu"]}" Celsius \
		'memory temperature' "${SMI["temperature.memory"]}" Celsius \
		clocks_event_reasons.active $((${SMI["clocks_event_reasons.active"]})) - \
		power "${SMI["power.draw"]}" Watts \
		'power limit' "${SMI["enforced.power.limit"]}" Watts \
		frequency "${SMI["clocks.current.graphics"]}" MHz \
		'memory frequency' "${SMI["clocks.current.memory"]}" MHz \
		clocks.video "${SMI["clocks.current.video"]}" MHz \
		'memory used' $((${SMI["memory.used"]} << 20)) bytes \
		'memory total' $((${SMI["memory.total"]} << 20)) bytes \
		memory.free $((${SMI["memory.free"]} << 20)) bytes
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set fan.speed' 'Not Supported'
}

@test "an H100 in MIG mode has no utilisation" {
	mount_capture h100-mig-590.48.01.txt
	echo 'preset default' >gpu0000/ctl
	equal "$(events_in_use)" 'frequency,temperature,power,memory used,memory total'
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set render busy'
}

@test "every function that the double has is one that the real library exports" {
	need_data gpu/nvidia/h100-80gb-hbm3-590.48.01.txt
	nm -D --defined-only "$BUILD/test/gpu/libfake-nvml.so" | grep -o 'nvml.*' >"$WORK/functions"
	equal "$(grep -vxFf "$DATA/gpu/nvidia/h100-80gb-hbm3-590.48.01.txt" "$WORK/functions")" ''
	between "$(wc -l <"$WORK/functions")" 30 60
}

@test "a metric takes a card's events in their units" {
	answer DecoderUtilization 12
	mount_h100
	echo 'set utilization.decoder; metric a = ctr00 / 100; metric b = utilization.decoder > 50; enable' >gpu0000/ctl
	equal "$(cat gpu0000/metric/a gpu0000/metric/b | xargs)" '0.12 0'
}

@test "energy, decoding and PCIe traffic have their units" {
	answer TotalEnergyConsumption 5000000000
	answer DecoderUtilization 12
	answer PcieThroughput 3 5
	mount_h100
	use energy,utilization.decoder,pcie.rx
	answer TotalEnergyConsumption 5000001500
	shows energy 1.5 Joules \
		utilization.decoder 12 % \
		pcie.rx 5120 bytes/s
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set utilization.encoder' 'NVML has no'
}

@test "Hopper's activities come from samples that are far enough apart, and are freed" {
	answer Gpm 0 -1 91.5 40.25 0 77.125 0 0 0 0 33 -1 2 3
	mount_h100
	equal "$(paste -sd, gpu0000/ctrdesc)" \
		sm.activity,sm.occupancy,tensor.activity,dram.activity,fp32.activity,fp16.activity
	use "$(paste -sd, gpu0000/ctrdesc)"
	equal "$(cell gpu0000/stat count | xargs)" '91500 40250 77125 33000 2000 3000'
	answer Gpm 0 0 12
	wait_for count_is gpu0000/ctr00 12000
	answer Gpm 0 0 nan
	wait_for read_fails gpu0000/ctr00 'No data'
	echo disable >gpu0000/ctl
	equal "$(cat "$WORK/nvml/samples")" 0
}

@test "the library is loaded at first use, starts once for its card alone, and rescan lets it go" {
	local code
	answer PowerUsage 70000
	mount_h100
	cat gpu0000/info stat metrics.prom ctrdesc >/dev/null
	not grep fake-nvml "/proc/$DAEMON/maps"
	cat gpu0000/ctrdesc >/dev/null
	echo 'set power' >gpu0000/ctl
	printf '%s\n' enable disable enable >gpu0000/ctl
	echo rescan >ctl
	users_are 1
	equal "$(cat "$WORK/nvml/starts")" 2 # NVML_INIT_FLAG_NO_ATTACH
	matches "$(cat metrics.prom)" 'uuid="GPU-00000000-1111-2222-3333-444444444444"\} 70$'
	echo disable >gpu0000/ctl
	echo rescan >ctl
	users_are 0
	for code in 6 999; do
		answer NeedsAttach "$code"
		use power
		shows power 70 Watts
		printf '%s\n' 'gpu0000 disable' rescan >ctl
	done
	equal "$(xargs <"$WORK/nvml/starts")" '2 2 0 2 0'
}

@test "a library that cannot start is tried once, and is an error rather than an empty list" {
	answer Init error 9
	answer PowerUsage error 999
	mount_h100
	read_fails gpu0000/ctrdesc 'Input/output'
	matches "$(tail -n 1 errors)" 'NVML error 9.*/dev/nvidia'
	equal "$(wc -l <"$WORK/nvml/starts")" 1
	answer Init 0
	read_fails gpu0000/events 'Input/output'
	answer Temperature 41
	answer PowerUsage error 15
	echo rescan >ctl
	read_fails gpu0000/ctrdesc 'No such device'
	users_are 0
}

@test "configuration that times out applies once the driver answers" {
	answer Init error 10
	answer PowerUsage 70000
	store "$WORK/conf" 'gpu0000 set power' 'gpu0000 enable' 'all set page-faults'
	mount_h100 -o "config=$WORK/conf"
	matches "$(cat errors)" 'conf:1: the driver of gpu0000 is not answering; the line waits'
	cell_is page-faults all/stat event
	answer Init 0
	wait_for count_is gpu0000/ctr00 70000000
}

@test "a reload drops a line that is being retried" {
	answer Init error 10
	answer PowerUsage 70000
	store "$WORK/conf" 'gpu0000 set power' 'gpu0000 enable'
	mount_h100 -o "config=$WORK/conf"
	matches "$(cat ctl)" '^gpu0000 enable$'
	store "$WORK/conf" 'all set page-faults'
	echo reload >ctl
	not grep ^gpu0000 ctl
}

@test "gpu-top shows the load that NVML gives for a process" {
	answer Temperature 41
	answer Compute 20 $((64 << 20)) -1
	answer ProcessUtilization 20 0 90 0 0
	mount_h100
	matches "$("$SOURCE/doc/examples/gpu-top" -n 1 -d 0.01 gpu0000)" '^ +20 +compute +90\.0 +64 '
}

@test "driver 470 gives memory, throttle reasons and clients through its older functions" {
	answer MemoryInfo 1000 700 300
	answer CurrentClocksThrottleReasons 4
	answer Compute 20 4096 -1
	DRIVER=470 mount_h100
	use 'memory total,memory.free,memory used,clocks_event_reasons.sw_power_cap'
	equal "$(cat gpu0000/counts)" '1000 700 300 1'
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set memory.reserved' 'NVML has no'
	cell_is 4096 gpu0000/clients vram pid=20
}

@test "throttle reasons, ECC errors and NVLink traffic" {
	answer CurrentClocksEventReasons 0x48
	answer Field4.0 3 2
	answer Field6.0 3 9
	answer Field138.-1 3 5000000000
	answer Field139.-1 3 1
	answer Field270.0 3 10
	answer Field271.0 error 2
	answer Field82.0 1 0
	mount_h100
	use "$(grep 'reasons\.' gpu0000/ctrdesc | paste -sd,)"
	equal "$(cell gpu0000/stat event count=1 | cut -d. -f2 | xargs)" 'hw_slowdown hw_thermal_slowdown'
	count_is gpu0000/ctr00 72
	use "$(grep -v 'reasons\.' gpu0000/ctrdesc | paste -sd,)"
	answer Field4.0 3 3
	answer Field138.-1 3 5000000002
	answer Field270.0 3 510
	shows nvlink.tx 2048 bytes nvlink.rx 0 bytes ecc.errors.uncorrected 1 - \
		ecc.errors.uncorrected.volatile.total 3 - ecc.errors.uncorrected.aggregate.total 9 - \
		clocks_event_reasons_counters.hw_thermal_slowdown 500 ns
	equal "$(wc -l <gpu0000/stat)" 7
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set memory temperature' 'does not measure'
}

@test "Xid errors are counted while the slot is enabled" {
	answer Xids 13
	mount_h100
	use xid.errors,xid.last
	equal "$(cat gpu0000/counts)" '0 0'
	answer Xids 13 31 48
	equal "$(cat gpu0000/counts)" '2 48'
	echo disable >gpu0000/ctl
	equal "$(cat "$WORK/nvml/sets")" 0
	count_is gpu0000/ctr00 2
}

@test "each MIG instance has its own memory, activities and clients" {
	answer Mig 2 -1 9
	answer MemoryInfo_v2.gi2 4000 0 3000 1000
	answer MemoryInfo_v2.gi9 1000 0 990 10
	answer Gpm.gi2 0 80
	answer Gpm.gi9 0 5
	answer Compute 20 100 9 20 200 2 20 300 2
	mount_h100
	equal "$(grep used gpu0000/ctrdesc | xargs)" 'gi2.memory.used gi9.memory.used'
	use gi2.memory.used,gi9.memory.used,gi2.gr.activity,gi9.gr.activity
	equal "$(cat gpu0000/counts)" '1000 10 80000 5000'
	equal "$(sed 1d gpu0000/clients)" '20 - compute - - 500 500 - - 2 -
20 - compute - - 100 100 - - 9 -'
	answer Mig 3
	answer MemoryInfo_v2.gi3 2000 0 2000 0
	wait_for read_fails gpu0000/ctr00 'not supported'
	echo rescan >ctl
	equal "$(grep used gpu0000/ctrdesc)" gi3.memory.used
}

@test "activities are means since the enable or the previous read, over one period" {
	answer Gpm 0 0 -2 -2
	mount_h100
	use sm.activity,sm.occupancy
	sleep 0.5
	between "$(count gpu0000/ctr00)" 500 60000
	sleep 0.3
	between "$(count gpu0000/ctr01)" 500 60000
}

@test "a sleeping card's library is not started" {
	answer PowerUsage 70000
	mount_h100
	set_power suspended
	use power
	cell_is offline gpu0000/stat state
	read_fails gpu0000/clients 'No data'
	not test -e "$WORK/nvml/users"
	set_power active
	shows power 70 Watts
}

@test "each of NVML's errors is an errno, and the slot recovers" {
	local failure
	answer PowerUsage 70000
	mount_h100
	use power
	for failure in '1 Input/output' '2 Input/output' '3 not supported' '4 Permission' \
		'6 No such device' '10 timed out' '13 not supported' '15 No such device' \
		'25 Input/output' '999 Input/output'; do
		answer PowerUsage error "${failure%% *}"
		read_fails gpu0000/ctr00 "${failure#* }"
	done
	echo rescan >ctl
	answer Init error 18
	refuses EIO gpu0000/ctr01ctl 'set temperature' 'Made-up trouble \(NVML error 18\).*restart pmcfs'
	answer Init 0
	answer PowerUsage 71000
	shows power 71 Watts
}

@test "without the library the card is there, and says what to install" {
	make_card 0 nvidia 0000:00:09.0 10DE:2330
	touch "$WORK/empty.so"
	answer Temperature 41
	FAKE_NVML=$WORK/nvml mount_root -o "nvml=$WORK/empty.so"
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set power' 'cannot load NVML.*-o nvml='
	refuses EOPNOTSUPP gpu0000/ctl 'preset default' 'cannot load NVML'
	read_fails gpu0000/ctrdesc 'not supported'
	cp "$BUILD/test/gpu/libfake-nvml.so" "$WORK/empty.so"
	equal "$(paste -sd, gpu0000/ctrdesc)" temperature,temperature.gpu
}

@test "a library that is named finds the cards that sysfs hides" {
	answer Temperature 41
	mount_nvml
	users_are 0
	matches "$(cat gpu0000/info)" '^pci_id 10de:2330$'
	use temperature
	shows temperature 41 Celsius
}

@test "a library that fails, or does not know the card, is shut down" {
	answer Init error 9
	mount_nvml
	equal "$(echo gpu*)" 'gpu*'
	matches "$(cat "$MNT.log")" 'found no NVIDIA card.*NVML error 9'
	answer Init 0
	make_card 0 nvidia 0000:00:0a.0 10DE:2330
	mount_nvml
	refuses ENODEV gpu0000/ctr00ctl 'set power' 'NVML error 6'
	users_are 0
}

@test "clients lists each process once, however many there are" {
	store "$ROOT/proc/20/comm" trainer
	answer Compute 20 4096 -1 30 100 -1 30 50 -1 40 -1 -1
	answer Graphics 10 512 -1 20 4096 -1
	answer ProcessUtilization 20 0 90 0 0 20 1 70 0 0 30 60 50 0 0 10 0 3 40 0
	mount_h100
	equal "$(sed 1d gpu0000/clients)" '10 - encoder - - 512 512 - 40 - -
10 - graphics - - 512 512 - 3 - -
20 - compute+graphics - - 4096 4096 - 90 - trainer
30 - compute - - 150 150 - 0 - -
40 - compute - - - - - 0 - -'
	answer ProcessUtilization 30 60 50 0 0
	cell_is 0 gpu0000/clients load pid=20
	answer Compute "$(seq -f '%g 1 -1' 101 400)"
	equal "$(cell gpu0000/clients pid engine=compute | wc -l)" 300
	answer Graphics error 3
	equal "$(wc -l <gpu0000/clients)" 301
	equal "$(wc -l <"$WORK/nvml/starts")" 1
	answer Graphics error 15
	read_fails gpu0000/clients 'No such device'
	users_are 0
}

@test "a shortage of descriptors hides no event, and is not blamed on NVML" {
	answer Temperature 41
	answer PowerUsage 70000
	survives_shortages mount_h100 gpu0000/ctrdesc
	unmount_pmcfs
	mount_h100
	is_short_without "$BUILD/test/gpu/libfake-nvml.so" gpu0000/ctrdesc
	is_short_without "$WORK/nvml/Temperature" gpu0000/ctrdesc
	grep -qx temperature gpu0000/ctrdesc
}
