# Cards through `restart`, and through a crash under -o keep.

load gpu

hands_over_totals() {
	local zone=$ROOT/sys/class/powercap/intel-rapl:0:1 turn
	make_i915 0000:00:02.0 i915
	store "$zone/name" uncore
	store "$zone/max_energy_range_uj" 1000000
	store "$zone/energy_uj" 0
	store "$CARD/power/rc6_residency_ms" 500
	mount_root "${@:2}"
	use 'video busy,energy,rc6_residency_ms,interrupts'
	echo 'metric twice = 2 * video_busy' >gpu0000/ctl
	kernel_has 100002 1007
	echo disable >gpu0000/ctr03ctl
	# From here on "energy" would mean this sensor, whose total has another origin.
	store "$HWMON/energy1_input" 900000000
	for turn in 1 2 3 4; do
		kernel_has 2010 $((1000 + 10 * turn))
		kernel_has 100002 $((2000 * turn))
		store "$zone/energy_uj" $((600000 * turn % 1000000))
		store "$CARD/power/rc6_residency_ms" $((500 + turn))
		"$1"
		equal "$(cat gpu0000/counts)" "$((10 * turn)) $((600000 * turn)) ${turn}000000 7"
	done
	equal "$(cell gpu0000/stat doubt | xargs)" '- - - - -'
	equal "$(cat gpu0000/metric/twice)" 80
	holds 2 "$ROOT/pmu/*"
	echo enable >gpu0000/ctr03ctl
	kernel_has 100002 8001
	count_is gpu0000/ctr03 8
	echo 'disable; interval 2s' >gpu0000/ctl
	holds 0 "$ROOT/pmu/*"
	"$1"
	equal "$(cat gpu0000/counts)" '40 2400000 4000000 8'
}

@test "totals go on through a restart" {
	hands_over_totals restart_daemon
}

@test "totals go on through a crash" {
	hands_over_totals crash_daemon -o keep
}

@test "totals go on after a restart that fails, and a crash after that" {
	make_i915 0000:00:02.0 i915
	cp "$BUILD/test/gpu/pmcfs-fake-pmu" "$WORK/pmcfs"
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER[-1]=$WORK/pmcfs
	mount_root -o keep
	use 'render busy'
	rm "$WORK/pmcfs"
	kernel_has 0 1010
	refuses ENOENT ctl restart 'old program goes on'
	count_is gpu0000/ctr00 10
	kernel_has 0 1020
	crash_daemon
	count_is gpu0000/ctr00 20
}

@test "a card keeps its bank while it is unbound, and so does one that was hot-plugged" {
	local inode how
	make_amd_card 0 0000:05:00.0
	mount_root -o keep
	make_amd_card 1 0000:01:00.0
	store "$HWMON/energy1_input" 100
	echo rescan >ctl
	echo 'set energy; metric e = energy; enable' >gpu0001/ctl
	store "$HWMON/energy1_input" 150
	count_is gpu0001/ctr00 50
	inode=$(stat -c %i gpu0001)
	exec 5<gpu0001/ctr00
	mv "$CARD" "$WORK/card"
	for how in restart_daemon crash_daemon; do
		$how
		equal "$(echo gpu*)" 'gpu0000 gpu0001'
		grep -qx 'pci_slot 0000:01:00.0' gpu0001/info
		read_fails gpu0001/ctr00 'No such device'
	done
	mv "$WORK/card" "$ROOT/sys/class/drm/card7"
	make_amd_card 1 0000:00:01.0
	echo rescan >ctl
	equal "$(cat <&5)" 0x32
	exec 5<&-
	store "$ROOT/sys/class/drm/card7/device/hwmon/hwmon3/energy1_input" 175
	equal "$(cat gpu0001/metric/e)" 0.000075
	cell_is gap gpu0001/stat doubt slot=ctr00
	equal "$(stat -c %i gpu0001)" "$inode"
	grep -qx 'pci_slot 0000:00:01.0' gpu0002/info
}

@test "a count does not fall when its counter is replaced after a crash, while the card hangs" {
	make_amd_card
	store "$HWMON/energy1_input" 100
	mount_root -o keep
	use energy
	store "$HWMON/energy1_input" 150
	count_is gpu0000/ctr00 50
	hang "$HWMON/energy1_input"
	crash_daemon
	echo 'disable; interval 2s' >gpu0000/ctl
	unhang "$HWMON/energy1_input" 150
	wait_for count_is gpu0000/ctr00 50
}

@test "a card that sleeps is not asked, and its total goes on" {
	make_amd_card
	store "$HWMON/energy1_input" 100
	mount_root -o keep
	echo 'set energy; metric e = energy; enable' >gpu0000/ctl
	set_power suspended
	store "$HWMON/energy1_input" 'a read of this would lose the baseline'
	restart_daemon
	crash_daemon
	echo rescan >ctl
	store "$HWMON/energy1_input" 150
	set_power active
	count_is gpu0000/ctr00 50
	cell_is - gpu0000/stat doubt slot=ctr00
}

@test "a card that hangs holds up no takeover, and loses nothing" {
	make_amd_card 1 0000:04:00.0
	make_amd_card 0 0000:03:00.0
	store "$HWMON/energy1_input" 100
	mount_root -o keep
	echo 'set energy; metric e = energy; enable' >gpu0000/ctl
	echo 'set temperature; enable' >gpu0001/ctl
	hang "$HWMON/energy1_input"
	SECONDS=0
	crash_daemon
	restart_daemon
	count_is gpu0001/ctr00 51500
	between "$SECONDS" 0 8 # a call to the card would take 10 s
	read_fails gpu0000/ctr00 'timed out'
	unhang "$HWMON/energy1_input" 150
	wait_for count_is gpu0000/ctr00 50
	cell_is - gpu0000/stat doubt slot=ctr00
}

@test "a reset while a card hangs is not undone by a crash" {
	make_amd_card
	store "$HWMON/energy1_input" 100
	mount_root -o keep
	use energy
	hang "$HWMON/energy1_input"
	echo reset >gpu0000/ctl
	store "$HWMON/energy1_input" 150
	crash_daemon
	cat gpu0000/stat >/dev/null
	store "$HWMON/energy1_input" 157
	count_is gpu0000/ctr00 7
}

@test "a crash during an edit takes all of it back" {
	make_i915 0000:00:02.0 i915
	store "$HWMON/energy1_input" 100
	mount_root -o keep
	echo 'set render busy,energy' >gpu0000/ctl
	hang "$HWMON/energy1_input"
	spawn sh -c 'echo enable >gpu0000/ctl'
	wait_for holds 1 "$ROOT/pmu/*"
	crash_daemon
	wait_for holds 0 "$ROOT/pmu/*"
	kernel_has 0 1010
	equal "$(cell gpu0000/stat state | xargs) $(cat gpu0000/counts)" 'off off 0 0'
}

@test "NVML's totals go on, with the card held meanwhile, and Xid errors say that some may be missed" {
	answer TotalEnergyConsumption 1000
	answer Xids
	store "$WORK/nvml/dev/nvidia0"
	mount_h100 -o keep
	use energy,xid.errors,xid.last
	answer Init 200
	answer TotalEnergyConsumption 1003
	answer Xids 13 31
	restart_daemon
	equal "$(cat gpu0000/counts)" '3000 2 31'
	answer TotalEnergyConsumption 1005
	answer Xids 13 31 48
	equal "$(cat gpu0000/counts)" '5000 3 48'
	answer TotalEnergyConsumption 1009
	crash_daemon
	equal "$(cat gpu0000/counts)" '9000 3 48'
	equal "$(cell gpu0000/stat doubt | xargs)" '- gap -'
	equal "$(wc -l <"$WORK/nvml/cold")" 1
	wait_for holds 1 /dev/nvidia0
}

@test "lines go on waiting for their card, and run once" {
	store "$WORK/conf" 'gpu0000 set temperature' 'gpu0000 enabel' 'gpu0000 enable' 'gpu0001 enable'
	mount_root -o "keep,config=$WORK/conf"
	crash_daemon
	restart_daemon
	equal "$(sed '1,/wait for their/d' ctl)" "$(cat "$WORK/conf")"
	make_amd_card # as if the daemon had died with its announcement
	crash_daemon
	wait_for count_is gpu0000/ctr00 51500
	echo 'rescan; gpu0000 disable' | tr ';' '\n' >ctl
	crash_daemon
	echo rescan >ctl
	cell_is off gpu0000/stat state slot=ctr00
	equal "$(grep -c 'conf:2: unknown command' errors)" 1
	equal "$(sed '1,/wait for their/d' ctl)" 'gpu0001 enable'
}

@test "a line that waits for a card that hangs holds up no restart" {
	make_amd_card
	hang "$HWMON/energy1_input"
	mv "$CARD" "$WORK/card"
	store "$WORK/conf" 'gpu0000 set energy; enable'
	mount_root -o "config=$WORK/conf"
	mv "$WORK/card" "$CARD"
	SECONDS=0
	restart_daemon
	wait_for test -d gpu0000
	restart_daemon
	between "$SECONDS" 0 8
	unhang "$HWMON/energy1_input" 5
	wait_for cell_is on gpu0000/stat state slot=ctr00
}
