# Discovery, gauges and totals, and cards that sleep, hang or leave.

load gpu

@test "without a GPU there is no bank for one" {
	mount_root
	equal "$(echo gpu*)" 'gpu*'
	not test -e core0000/clients
	not test -e all/info
}

@test "cards come in PCI order, without connectors and display-only devices" {
	make_card 0 simple-framebuffer
	mkdir -p "$DEVICE/drm/card0"
	make_card 1 panfrost
	mkdir -p "$DEVICE/drm/renderD128"
	make_amd_card 2 10000:01:00.0
	make_amd_card 3 0000:c1:00.0
	make_card 10 nvidia 0000:0a:00.0 10DE:2330
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:0a:00.0" nvidia 0000:0a:00.0 10DE:2330
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:0b:00.0" nvidia 0000:0b:00.0 10DE:2330
	make_card 3-DP-1 amdgpu 0000:01:00.0 1002:744C
	mkdir "$ROOT/sys/class/drm/card4"
	mount_root
	equal "$(sed -n 's/^pci_slot //p' gpu*/info | xargs)" \
		'0000:0a:00.0 0000:0b:00.0 0000:c1:00.0 10000:01:00.0 -'
	equal "$(sed -n 's/^drm //p' gpu*/info | xargs)" 'card10 - card3 card2 card1'
	equal "$(cat gpu0002/info)" 'driver amdgpu
pci_slot 0000:c1:00.0
pci_id 1002:744c
drm card3
pmu -
state awake
presets default
model 1002:744c
uuid -
max_read_wait_s 1
max_setup_wait_s 10
max_client_engines 16
max_nvml_processes 65536
max_gpu_instances 32'
	refuses EOPNOTSUPP gpu0004/ctr00ctl enable 'panfrost driver gives no'
}

@test "a gauge reads as its present value, says what it is, and refuses a load" {
	make_amd_card
	mount_root
	echo 'set Render  Busy; enable' >gpu0000/ctr00ctl
	shows 'render busy' 37 %
	store "$DEVICE/gpu_busy_percent" 5
	count_is gpu0000/ctr00 5000
	matches "$(grep '^render busy\|^"render busy\|^render.busy' gpu0000/events)" gauge
	refuses EINVAL gpu0000/ctr00 12 gauge
	echo reset >gpu0000/ctr00ctl
	shows 'render busy' 5 %
	echo disable >gpu0000/ctr00ctl
	shows 'render busy' - %
}

@test "a bare enable counts, and a slot's text copies it" {
	make_amd_card
	mount_root
	echo enable >gpu0000/ctr00ctl
	count_is gpu0000/ctr00 37000
	echo 'set temperature' >gpu0000/ctr00ctl
	cat gpu0000/ctr00ctl >gpu0000/ctr01ctl
	count_is gpu0000/ctr01 51500
}

@test "what a card cannot do is refused with the reason" {
	make_amd_card
	mount_root
	use temperature
	refuses EINVAL gpu0000/ctr00ctl 'set temprature' 'unknown event.*temperature'
	refuses EINVAL gpu0000/ctr00ctl 'set cycles' ctrdesc
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set oa:GpuBusy' Intel
	refuses EOPNOTSUPP gpu0000/ctl 'metricset RenderBasic' Intel
	refuses EINVAL gpu0000/ctl 'preset ipc' default
	shows temperature 51.5 Celsius
}

@test "a value that is no count is not given" {
	make_amd_card
	store "$DEVICE/pp_dpm_sclk" '0: 500Mhz' '1: 900Mhz'
	use_fake_kernel
	mount_root
	use 'temperature,render busy,frequency'
	read_fails gpu0000/ctr02 'No data'
	store "$DEVICE/pp_dpm_sclk" '0: 18446744073710Mhz *'
	read_fails gpu0000/ctr02 'out of range'
	store "$HWMON/temp1_input" EPERM # what amdgpu says during a reset
	read_fails gpu0000/ctr00 busy
	store "$HWMON/temp1_input" -4000
	read_fails gpu0000/ctr00 'out of range'
	store "$HWMON/temp1_input" warm
	read_fails gpu0000/ctr00 'Input/output'
	shows temperature - Celsius 'render busy' 37 %
}

make_energy_card() {
	make_card 0 i915 0000:03:00.0 8086:56A5
	store "$HWMON/temp1_input" 40000
	store "$HWMON/energy1_input" 1000000
}

@test "a total counts while it is enabled, takes a load, and never falls" {
	make_energy_card
	mount_root
	use energy
	store "$HWMON/energy1_input" 1000100
	echo disable >gpu0000/ctl
	store "$HWMON/energy1_input" 2000000
	count_is gpu0000/ctr00 100
	echo enable >gpu0000/ctl
	echo 5000 >gpu0000/ctr00
	store "$HWMON/energy1_input" 2000020
	count_is gpu0000/ctr00 5020
	cell_is 1.000 gpu0000/stat coverage

	# A reset starts the driver's count again, and may renumber its sensors.
	mv "$HWMON" "${HWMON}1"
	store "${HWMON}1/energy1_input" 7
	count_is gpu0000/ctr00 5020
	store "${HWMON}1/energy1_input" 10
	count_is gpu0000/ctr00 5023
	matches "$(cell gpu0000/stat coverage)" '^0\.'
}

@test "power is the rate of energy where the card gives no other" {
	local before after microwatts
	make_energy_card
	mount_root
	before=${EPOCHREALTIME/[.,]/}
	use power
	store "$HWMON/energy1_input" 6000000
	microwatts=$(count gpu0000/ctr00)
	after=${EPOCHREALTIME/[.,]/}
	# 5 J, over at least 100 ms and at most what this took.
	between "$microwatts" $((5000000 * 1000000 / (after - before))) 50000000
	wait_for count_is gpu0000/ctr00 0
	store "$HWMON/energy1_input" 7
	wait_for read_fails gpu0000/ctr00 'No data'
	count_is gpu0000/ctr00 0
}

@test "a power limit that is switched off is not 0 W" {
	make_energy_card
	store "$HWMON/power1_max" 0
	mount_root
	use 'power limit'
	read_fails gpu0000/ctr00 'No data'
	store "$HWMON/power1_max" 55000000
	shows 'power limit' 55 Watts
}

@test "a sleeping card is offline, and nothing of its driver's is opened" {
	make_energy_card
	mount_root
	use temperature,energy
	store "$HWMON/energy1_input" 1000100
	count_is gpu0000/ctr01 100
	set_power suspended
	# Opening one of these would block.
	rm "$HWMON"/*
	mkfifo "$HWMON"/{temp1,energy1}_input
	matches "$(cat gpu0000/info)" '^state asleep$'
	matches "$(cat gpu0000/ctrdesc)" '^power$'
	echo 'set power; enable' >gpu0000/ctr02ctl
	equal "$(cell gpu0000/stat state | xargs)" 'offline offline offline'
	equal "$(cell gpu0000/stat count | xargs)" '- 100 -'
	read_fails gpu0000/ctr00 'No data'

	store "$HWMON/temp1_input" 30000
	store "$HWMON/energy1_input" 1000150
	set_power active
	equal "$(cell gpu0000/stat state | xargs)" 'on on on'
	count_is gpu0000/ctr00 30000
	count_is gpu0000/ctr01 100
	store "$HWMON/energy1_input" 1000170
	count_is gpu0000/ctr01 120
	matches "$(cell gpu0000/stat coverage event=energy)" '^0\.'
}

@test "energy used before a sleep does not reappear after a reset" {
	make_energy_card
	mount_root
	use energy
	store "$HWMON/energy1_input" 5000000
	set_power suspended
	echo reset >gpu0000/ctl
	set_power active
	matches "$(cell gpu0000/stat count)" '^[-0]$'
	store "$HWMON/energy1_input" 5000003
	count_is gpu0000/ctr00 3
}

@test "a card that leaves fails alone, and another cannot take its place" {
	make_amd_card 1 0000:04:00.0
	make_amd_card 0 0000:03:00.0
	mount_root
	use temperature
	echo 'set temperature; enable' >gpu0001/ctl
	mv "$CARD" "$WORK/away"
	read_fails gpu0000/ctr00 'No such device'
	matches "$(cat gpu0000/info)" '^state gone$'
	read_fails gpu0000/clients 'No such device'
	equal "$(cell stat value event=temperature | xargs printf '%.4s ')" '- 51.5 '
	make_amd_card 0 0000:05:00.0
	read_fails gpu0000/ctr00 'No such device'
	rm -r "$CARD"
	mv "$WORK/away" "$CARD"
	count_is gpu0000/ctr00 51500
}

@test "a driver call that hangs gives an error in its bank alone, until it returns" {
	make_amd_card 1 0000:04:00.0
	make_amd_card 0 0000:03:00.0
	mount_root
	use 'temperature,render busy'
	echo 'set temperature; enable' >gpu0001/ctl
	rm "$HWMON/temp1_input"
	mkfifo "$HWMON/temp1_input"
	read_fails gpu0000/ctr00 'timed out'
	equal "$(cell stat count | xargs)" '- - 51500'
	refuses ETIMEDOUT gpu0000/ctr02ctl 'set temperature; enable' 'not answering'
	echo clear >gpu0000/ctr00ctl
	echo 1 >"$HWMON/temp1_input"
	wait_for count_is gpu0000/ctr01 37000
}

@test "a total that is disabled while the driver hangs gains nothing afterwards" {
	make_energy_card
	mount_root
	use temperature,energy
	store "$HWMON/energy1_input" 1000100
	count_is gpu0000/ctr01 100
	rm "$HWMON/temp1_input"
	mkfifo "$HWMON/temp1_input"
	read_fails gpu0000/ctr00 'timed out'
	echo disable >gpu0000/ctr01ctl
	store "$HWMON/energy1_input" 9000000
	echo 1 >"$HWMON/temp1_input"
	wait_for count gpu0000/ctr01
	count_is gpu0000/ctr01 100
}

@test "the daemon ends while a driver call hangs" {
	make_amd_card
	mount_root
	use temperature
	rm "$HWMON/temp1_input"
	mkfifo "$HWMON/temp1_input"
	read_fails gpu0000/ctr00 'timed out'
	unmount_pmcfs
}
