# Real cards' sysfs, through a mount, against the raw files.

load gpu

# mount_capture NAME: sets $CARD, $DEVICE and $HWMON in a copy of it.
mount_capture() {
	need_data "gpu/sysfs/$1"
	cp -r "$DATA/gpu/sysfs/$1/." "$ROOT/sys"
	CARD=$(echo "$ROOT"/sys/class/drm/card?)
	DEVICE=$CARD/device
	HWMON=$(echo "$DEVICE"/hwmon/hwmon*)
	mount_root -o counters=100
	equal "$(echo gpu*)" gpu0000
	matches "$(cat gpu0000/info)" "^driver ${1%%-*}\$"
	matches "$(cat gpu0000/info)" "^pci_slot $(sed -n 's/^PCI_SLOT_NAME=//p' "$DEVICE/uevent")\$"
}

# Prints "NAME DIVISOR UNIT FILE" for each file that should be a gauge under its own name.
raw_gauges() {
	find "$CARD" -type f | awk -F/ '
		{ name = $NF }
		match($0, /\/gt[0-9]\//) { name = substr($0, RSTART + 1, 3) "." name }
		/temp[0-9]_input$/ { print name, 1e3, "Celsius", $0 }
		/\/in[0-9]_input$/ { print name, 1e3, "Volts", $0 }
		/fan[0-9]_input$/ { print name, 1, "RPM", $0 }
		/freq[0-9]_input$/ { print name, 1e6, "MHz", $0 }
		/power[0-9]_(average|input|cap|max)$/ { print name, 1e6, "Watts", $0 }
		/_busy_percent$/ { print name, 1, "%", $0 }
		/mem_info_(vram|vis_vram|gtt)_(used|total)$/ { print name, 1, "bytes", $0 }
		/[_\/](act|cur|min|max)_freq(_mhz)?$/ || /pp_dpm_[sm]clk$/ { print name, 1, "MHz", $0 }'
}

# Every listed event can be read, and every raw gauge has its file's value and unit.
check_natives() {
	raw_gauges >"$WORK/gauges"
	use "$(grep -v '^oa:' gpu0000/ctrdesc | paste -sd,)"
	cat gpu0000/stat >"$WORK/stat"
	not grep -x -- - <(cell "$WORK/stat" value)
	paste <(cell "$WORK/stat" value) <(cell "$WORK/stat" unit) <(cell "$WORK/stat" event) |
		awk 'NR == FNR { if (NF == 3) { value[$3] = $1; unit[$3] = $2 }; next }
		{
			while ((getline line <$4) > 0)
				if ($1 !~ /dpm/ || (line ~ /\*/ && sub(/.*:/, "", line)))
					raw = line + 0
			if (unit[$1] != $3 || (value[$1] - raw / $2) ^ 2 > 1e-12) {
				print $1 ": " value[$1], unit[$1] ", but the file has " raw
				wrong++
			}
			checked++
		}
		END { exit wrong || checked < 4 }' - "$WORK/gauges"
}

# grows EVENT FILE STEP VALUE UNIT: a total shows VALUE once its file has grown by STEP.
grows() {
	shows "$1" 0 "$5"
	store "$2" $(($(cat "$2") + $3))
	shows "$1" "$4" "$5"
}

@test "Radeon RX 580" {
	mount_capture amdgpu-rx580
	check_natives
	shows 'render busy' 11 % \
		'memory busy' 2 % \
		frequency 798.08 MHz \
		'memory frequency' 1750 MHz \
		temperature 44 Celsius \
		power 41.045 Watts \
		'power limit' 155 Watts \
		'memory used' 536870912 bytes \
		'memory total' 4294967296 bytes
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set energy' 'amdgpu driver gives no "energy"'
	echo 'preset default' >gpu0000/ctl
	equal "$(events_in_use)" 'render busy,frequency,temperature,power,memory used,memory total'
}

@test "Radeon RX Vega 56" {
	mount_capture amdgpu-vega56
	check_natives
	shows 'temperature mem' 39 Celsius \
		'voltage vddgfx' 0.762 Volts
}

@test "Radeon RX 7900 XTX" {
	mount_capture amdgpu-rx7900xtx
	check_natives
	shows temperature 53 Celsius \
		'temperature junction' 61 Celsius
}

@test "Radeon RX 9070 XT, whose clock is at its sleep level" {
	mount_capture amdgpu-rx9070xt
	check_natives
	shows pp_dpm_sclk 19 MHz
}

@test "Phoenix APU, with two kinds of power" {
	mount_capture amdgpu-phoenix-apu
	check_natives
	shows power 3.103 Watts \
		power1_input 3.142 Watts \
		'video busy' 0 % \
		throttle_status 0 -
}

@test "Comet Lake, with the older frequency files" {
	mount_capture i915-cometlake
	check_natives
	shows frequency 300 MHz
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set temperature'
}

@test "Arc A380" {
	mount_capture i915-arc-a380
	check_natives
	shows frequency 600 MHz \
		temperature 55 Celsius \
		'power limit' 55 Watts
	grows energy "$HWMON/energy1_input" 2500000 2.5 Joules
	grows rc6 "$CARD/gt/gt0/rc6_residency_ms" 7 7000000 ns
}

@test "Tiger Lake under xe, with no sensors" {
	mount_capture xe-tigerlake
	check_natives
	shows 'requested frequency' 1100 MHz
	grows rc6 "$DEVICE/tile0/gt0/gtidle/idle_residency_ms" 3 3000000 ns
}

@test "Arc B580, with two GTs and an energy channel that does not work" {
	mount_capture xe-arc-b580
	check_natives
	shows frequency 400 MHz \
		temperature 46 Celsius
	grows energy "$HWMON/energy2_input" 1000 0.001 Joules
	grows gt1.idle_residency_ms "$DEVICE/tile0/gt1/gtidle/idle_residency_ms" 2 2000000 ns
	refuses EOPNOTSUPP gpu0000/ctr00ctl 'set energy card' 'does not measure'
}
