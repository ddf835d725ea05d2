# amdgpu's gpu_metrics, from gpu_metrics.py, and the MI300's sensors.

load gpu

# metrics VERSION [FIELD=VALUE]...
metrics() {
	need_program python3
	python3 -S "$BATS_TEST_DIRNAME/gpu_metrics.py" "$@" >"$WORK/table"
	mv "$WORK/table" "$DEVICE/gpu_metrics"
}

metrics_events() {
	cell gpu0000/events name source=amdgpu | paste -sd,
}

@test "an MI300 has no edge sensor, so its temperature is the junction's" {
	make_card 1 amdgpu 0000:05:00.0 1002:74A1
	store "$HWMON/temp2_label" junction
	store "$HWMON/temp2_input" 44000
	store "$HWMON/temp3_label" mem
	store "$HWMON/temp3_input" 36000
	mount_root
	echo 'preset default; enable' >gpu0000/ctl
	echo 'set memory temperature; enable' >gpu0000/ctr01ctl
	shows temperature 44 Celsius 'memory temperature' 36 Celsius
}

@test "the default preset takes gpu_metrics and the junction last, so that no slot moves" {
	make_card 0 amdgpu 0000:05:00.0 1002:74A1
	store "$DEVICE/gpu_busy_percent" 37
	store "$DEVICE/mem_info_vram_used" 4096
	store "$HWMON/power1_input" 90000000
	store "$HWMON/temp2_label" junction
	store "$HWMON/temp2_input" 44000
	metrics 1.5 energy_accumulator=1 gfx_activity_acc=1 vcn_activity.0=10
	mount_root
	echo 'preset default' >gpu0000/ctl
	equal "$(events_in_use)" 'render busy,power,memory used,video busy,temperature,energy'
}

@test "each Instinct table gives energy, busy time and video load" {
	local version video
	make_amd_card
	touch "$DEVICE/gpu_metrics"
	mount_root
	for version in 1.{3..8}; do
		case $version in
		1.3) video=(average_mm_activity=25) ;;
		1.[45]) video=(vcn_activity.{0=10,3=40}) ;;
		*) video=(xcp_stats.{0.vcn_busy.0=10,7.vcn_busy.3=40}) ;;
		esac
		metrics "$version" energy_accumulator=$((1 << 60)) gfx_activity_acc=0xffffff00 \
			mem_activity_acc=7 "${video[@]}"
		echo 'clear; set energy,gfx_activity_acc,mem_activity_acc,video busy; enable' >gpu0000/ctl
		metrics "$version" energy_accumulator=$(((1 << 60) + 0x18000)) gfx_activity_acc=44 \
			mem_activity_acc=8 "${video[@]}"
		equal "$version $(cat gpu0000/counts)" "$version 1500000 3000000 10000 25000"
	done
	equal "$(cell gpu0000/stat unit | xargs)" 'Joules ns ns %'
	cell_is 1.000 gpu0000/stat coverage event=gfx_activity_acc
	metrics 1.8 gfx_activity_acc=2 # a reset
	count_is gpu0000/ctr01 3000000
	matches "$(cell gpu0000/stat coverage event=gfx_activity_acc)" '^0\.'
}

@test "an MI300's throttling is its residencies, not the status that is always 0" {
	local version
	make_amd_card
	metrics 1.5 throttle_status=0
	mount_root
	equal "$(metrics_events)" ''
	for version in 1.{6..8}; do
		metrics "$version" accumulation_counter=0 {prochot,ppt,socket_thm,vr_thm,hbm_thm}_residency_acc=0
		echo rescan >ctl
		echo "clear; set $(metrics_events); enable" >gpu0000/ctl
		metrics "$version" accumulation_counter=9 \
			{prochot_residency_acc=1,ppt_residency_acc=2,socket_thm_residency_acc=3} \
			{vr_thm_residency_acc=4,hbm_thm_residency_acc=5}
		equal "$(cat gpu0000/counts)" '9 1 2 3 4 5'
	done
}

@test "Radeons and APUs give throttling and video load, but no energy of unknown unit" {
	local version
	make_amd_card
	metrics 1.3 energy_accumulator=500 average_mm_activity=12 throttle_status=6 \
		indep_throttle_status=$((1 << 36 | 1))
	mount_root
	use "$(metrics_events)"
	equal "$(events_in_use)" \
		'video busy,vcn_activity,throttle_status,throttle.power,throttle.current,throttle.thermal'
	equal "$(cat gpu0000/counts)" '12000 12000 6 1 0 1'
	for version in 2.{2..4}; do
		metrics "$version" average_mm_activity=1234 throttle_status=2 indep_throttle_status=$((1 << 22))
		equal "$(cat gpu0000/counts)" '12340 12340 2 0 1 0'
	done
	metrics 2.1 average_mm_activity=50 throttle_status=1
	equal "$(cat gpu0000/counts)" '500 500 1 - - -'
}

@test "a table that is unknown or cut short gives nothing, and a sleeping card's is not read" {
	make_amd_card
	mkfifo "$DEVICE/gpu_metrics"
	set_power suspended
	mount_root
	echo 'preset default; enable' >gpu0000/ctl
	equal "$(events_in_use)" 'render busy,temperature'
	metrics 1.8 content=9 energy_accumulator=1 gfx_activity_acc=1
	set_power active
	equal "$(metrics_events)" ''
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set energy' 'version 1\.9'
	metrics 1.5 energy_accumulator=1 gfx_activity_acc=1
	truncate -s 130 "$DEVICE/gpu_metrics"
	refuses EIO gpu0000/ctr00ctl 'set energy' size
}
