# NVML, against fake_nvml.c.

load gpu
load ../event/shortage

# answer FUNCTION NUMBER...
answer() {
	store "$WORK/nvml/$1" "${*:2}"
}

mount_nvml() {
	mkdir -p "$WORK/nvml"
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(env "FAKE_NVML=$WORK/nvml")
	mount_root -o "counters=40,nvml=$BUILD/test/gpu/libfake-nvml.so"
}

mount_h100() {
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:00:09.0" nvidia 0000:00:09.0 10DE:2330
	mount_nvml
}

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
				if (field[i] ~ /^(utilization|memory|temperature|power|enforced|clocks|fan)\./) {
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
	mount_h100
}

@test "an H100's values come out as nvidia-smi printed them" {
	mount_capture h100-80gb-hbm3-590.48.01.txt
	use "$(paste -sd, gpu0000/ctrdesc)"
	shows 'render busy' "${SMI["utilization.gpu"]}" % \
		'memory busy' "${SMI["utilization.memory"]}" % \
		temperature "${SMI["temperature.gpu"]}" Celsius \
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
	between "$(wc -l <"$WORK/functions")" 20 40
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
	answer Gpm 0 0 91.5 40.25 0 77.125 0 0 0 0 33 -1 2 3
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

@test "the library is loaded at first use, and initialised only while a slot is enabled" {
	answer PowerUsage 70000
	mount_h100
	cat gpu0000/info stat ctrdesc >/dev/null
	not grep fake-nvml "/proc/$DAEMON/maps"
	echo 'set power' >gpu0000/ctl
	users_are 0
	echo enable >gpu0000/ctl
	users_are 1
	echo disable >gpu0000/ctl
	users_are 0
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
	answer Init error 18
	refuses EIO gpu0000/ctr01ctl 'set temperature' 'nvmlInit_v2: Made-up trouble \(NVML error 18\)'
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
	answer ComputeRunningProcesses_v3 20 4096 30 100 30 50 40 -1
	answer GraphicsRunningProcesses_v3 10 512 20 4096
	mount_h100
	equal "$(cat gpu0000/clients)" 'pid client engine busy_ns capacity memory comm
10 - graphics - - 512 -
20 - compute+graphics - - 4096 trainer
30 - compute - - 150 -
40 - compute - - - -'
	answer ComputeRunningProcesses_v3 "$(seq -f '%g 1' 101 400)"
	equal "$(cell gpu0000/clients pid engine=compute | wc -l)" 300
	answer GraphicsRunningProcesses_v3 error 3
	equal "$(wc -l <gpu0000/clients)" 301
	answer GraphicsRunningProcesses_v3 error 15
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
