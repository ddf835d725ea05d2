# doc/examples/gpu-top, and the examples in pmcfs-gpu(7).

load gpu

TOP=$SOURCE/doc/examples/gpu-top

# Stands in for sleep, so that the card changes between the script's two snapshots.
between_snapshots() {
	store "$WORK/path/sleep" '#!/bin/sh' "$@" "exec $(command -v sleep) \"\$@\""
	chmod +x "$WORK/path/sleep"
}

@test "it shows engines, sensors and clients, and leaves the bank as it was" {
	local before frame fdinfo=$ROOT/proc/100/fdinfo/3 start elapsed_ms
	make_amd_card
	store "$fdinfo" 'drm-driver: amdgpu' 'drm-pdev: 0000:03:00.0' 'drm-client-id: 1' \
		'drm-engine-gfx: 0 ns' 'drm-engine-capacity-gfx: 2' 'drm-resident-vram: 64 MiB'
	store "$ROOT/proc/100/comm" 'a game'
	between_snapshots "sed -i 's/ 0 ns/ 200000000 ns/' $fdinfo"
	mount_root
	echo 'set temp1_input; enable' >gpu0000/ctr01ctl
	before=$(cat gpu0000/ctl)
	start=${EPOCHREALTIME/[.,]/}
	frame=$(PATH=$WORK/path:$PATH "$TOP" -n 1 -d 0.2 gpu0000)
	elapsed_ms=$(((${EPOCHREALTIME/[.,]/} - start) / 1000))
	matches "$frame" '^render busy +37\.0 % \[#{15} {25}\]$'
	matches "$frame" '^temperature +51\.5 Celsius$'
	matches "$frame" '^ +100 +gfx +[0-9.]+ +64 +a game$'
	between "$(awk '/a game/ { print int($3) }' <<<"$frame")" $((10000 / elapsed_ms)) 50
	equal "$(cat gpu0000/ctl)" "$before"
}

@test "it turns a total of time into a share" {
	local frame
	make_card 0 i915 0000:00:02.0 8086:9B41
	store "$CARD/power/rc6_residency_ms" 1000
	between_snapshots "echo 1100 >$CARD/power/rc6_residency_ms"
	mount_root
	frame=$(PATH=$WORK/path:$PATH PMCFS=$MNT "$TOP" -n 1 -d 0.2)
	between "$(awk '/^rc6/ { print int($2 * 10) }' <<<"$frame")" 1 500
}

@test "it gives its slots back when it is ended, and refuses what is no GPU" {
	make_amd_card
	mount_root
	spawn "$TOP" -d 0.05 gpu0000 >"$WORK/frames"
	wait_for grep -q COMMAND "$WORK/frames"
	equal "$(events_in_use)" 'render busy,temperature'
	kill -TERM "$PID"
	not wait "$PID"
	equal "$(wc -l <gpu0000/stat)" 1
	run -1 "$TOP" core0000
	matches "$output" 'not a GPU'
	run -2 "$TOP" -n many gpu0000
}

@test "it uses slots that have its events, and names what it cannot show" {
	local frame before
	make_amd_card
	mount_root -o counters=1
	use temperature
	before=$(cat gpu0000/ctl)
	frame=$("$TOP" -n 1 -d 0.05 gpu0000)
	matches "$frame" '^temperature +51\.5 Celsius$'
	matches "$frame" '^No slot is free for: render busy$'
	equal "$(cat gpu0000/ctl)" "$before"
	rm -r "$CARD"
	run -1 "$TOP" -n 1 gpu0000
	equal "$output" 'gpu-top: the card of gpu0000 has gone'
}

@test "the manual's configuration for Prometheus loads" {
	local answer
	sed -n '/^# PROMETHEUS/,/^# CLIENTS/p' "$SOURCE/doc/pmcfs-gpu.7.scd" | grep ^gpu0000 >"$WORK/conf"
	for answer in 'UtilizationRates 50 20' 'MemoryInfo_v2 400 0 300 100' 'Temperature 40' \
		'PowerUsage 70000' 'TotalEnergyConsumption 1' 'ClockInfo 1 2 3 4'; do
		store "$WORK/nvml/${answer%% *}" "${answer#* }"
	done
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:00:09.0" nvidia 0000:00:09.0 10DE:2330
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(env "FAKE_NVML=$WORK/nvml")
	mount_root -o "config=$WORK/conf,nvml=$BUILD/test/gpu/libfake-nvml.so"
	equal "$(cat errors)" ''
	matches "$(cat metrics.prom)" '^pmcfs_reading_ratio\{.*event="render busy".* 0\.5$'
	matches "$(cat metrics.prom)" '^pmcfs_metric\{.*metric="vram_percent".* 25$'
}

@test "the manual's examples run" {
	make_amd_card
	mount_root
	sed -n '/^# EXAMPLES/,/^# SEE/p' "$SOURCE/doc/pmcfs-gpu.7.scd" |
		awk '/^```/ { inside = !inside; next } inside' | sed "s,/mnt/pmc,$MNT," >"$WORK/examples"
	run -0 sh -e "$WORK/examples"
	matches "$output" '^0x9088$'
	matches "$output" '51\.5.*temperature'
	matches "$output" '^pid client'
}
