# Cards whose drivers load late, their numbers and their labels.

load gpu

# plug SLOT VENDOR CLASS: a PCI device without a driver.
plug() {
	store "$ROOT/sys/bus/pci/devices/$1/vendor" "0x$2"
	store "$ROOT/sys/bus/pci/devices/$1/class" "0x$3"
}

slots() {
	grep -H ^pci_slot gpu*/info | sed 's,/info:pci_slot ,=,' | xargs
}

# announce UEVENT: in the daemon's own network namespace, where nobody else listens.
announce() {
	nsenter -t "$DAEMON" -n python3 -c '
import socket, sys
uevents = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 15)
try:
    uevents.sendto(sys.argv[1].encode() + b"\0SUBSYSTEM=pci\0", (0, 1))
except ConnectionRefusedError:  # older kernels take no copy
    pass' "$1"
}

@test "a card keeps its number whichever driver loads first" {
	plug 0000:00:0b.0 8086 120000 # an NPU
	plug 0000:02:00.0 1a03 030000 # a BMC
	plug 0000:0a:00.0 10de 030200
	plug 0000:0a:00.1 10de 040300 # its audio
	plug 0000:0b:00.0 10de 030200
	mkdir "$ROOT/sys/bus/pci/devices/0000:0b:00.0/physfn"
	plug 0000:10:00.0 1002 120000
	make_amd_card 0 0000:10:00.0
	mount_root
	equal "$(slots)" gpu0001=0000:10:00.0
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:0a:00.0" nvidia 0000:0a:00.0 10DE:2330
	make_amd_card 1 0000:01:00.0
	make_card 2 panfrost
	mkdir -p "$DEVICE/drm/renderD130"
	echo 'rescan; rescan' >ctl
	equal "$(slots)" 'gpu0000=0000:0a:00.0 gpu0001=0000:10:00.0 gpu0002=0000:01:00.0 gpu0003=-'
	refuses EINVAL gpu0001/ctl rescan 'root ctl'
	refuses EINVAL ctl 'gpu0001 rescan' 'without a path'
	chmod 666 ctl
	refuses -u 4242 EPERM ctl rescan "root's alone"
}

@test "a card that can get no bank takes no number from the others" {
	local devices=$ROOT/sys/bus/pci/devices bus
	for bus in 1 2 3 4 5 6; do
		plug 0000:0$bus:00.0 10de 030200
		store "$devices/0000:0$bus:00.0/modalias" pci:v000010DEd0000233${bus}sv0sd0bc03sc02i00
		store "$devices/0000:0$bus:00.0/driver_override" '(null)'
	done
	make_device "$devices/0000:01:00.0" vfio-pci 0000:01:00.0 10DE:2331
	make_device "$devices/0000:02:00.0" pci-stub 0000:02:00.0 10DE:2332
	store "$devices/0000:03:00.0/driver_override" vfio-pci
	store "$ROOT/lib/modules/$(uname -r)/modules.alias" 'alias pci:v000010DEd*bc03sc*i* nvidiafb' \
		'alias vfio_pci:v*d*sv*sd*bc*sc*i* vfio_pci' 'alias pci:v000010DEd0000233[1236]sv* nvidia'
	mkdir "$devices/0000:05:00.0/driver" # built in
	make_amd_card 0 0000:05:00.0
	store "$WORK/conf" 'gpu0000 set temperature; enable'
	mount_root -o "config=$WORK/conf"
	equal "$(slots)" gpu0000=0000:05:00.0
	shows temperature 51.5 Celsius
	make_amd_card 1 0000:01:00.0
	make_amd_card 2 0000:06:00.0
	echo rescan >ctl
	equal "$(slots)" 'gpu0000=0000:05:00.0 gpu0001=0000:06:00.0 gpu0002=0000:01:00.0'
}

@test "configuration waits for its card, is saved meanwhile, and applies in order" {
	store "$WORK/conf" 'gpu0000 set temperature' 'all set page-faults' 'gpu0000 enabel' \
		'./gpu0000/ctr00 enable' 'gpu0000/stat chmod 644' 'gpu0001 enable'
	mount_root -o "config=$WORK/conf"
	matches "$(cat errors)" 'conf:1: there is no gpu0000 yet'
	refuses ENOENT ctl 'gpu0000 enable'
	matches "$(cat ctl)" '^gpu0000 set temperature$'
	make_amd_card
	echo rescan >ctl
	shows temperature 51.5 Celsius
	equal "$(stat -c %a gpu0000/stat)" 644
	matches "$(tail -n 1 errors)" 'conf:3: unknown command'
	equal "$(sed '1,/wait for their/d' ctl)" 'gpu0001 enable'
}

@test "a configured card that hangs holds neither the mount nor another card's lines" {
	make_amd_card 1 0000:04:00.0
	make_amd_card 0 0000:03:00.0
	mkfifo "$HWMON/energy1_input"
	store "$WORK/conf" 'gpu0000 set energy' 'gpu0000 set temperature; enable' \
		'gpu0001 set temperature; enable'
	mount_root -o "config=$WORK/conf"
	count_is gpu0001/ctr00 51500
	matches "$(cat errors)" 'conf:1: the driver of gpu0000 is not answering'
	# Had the mount waited for the time limit, this write would fail at once.
	echo 'set energy1_rate' >gpu0000/ctr01ctl &
	local writer=$!
	sleep 0.2
	mv "$HWMON/energy1_input" "$WORK/fifo"
	store "$HWMON/energy1_input" 5
	echo 5 >"$WORK/fifo"
	wait "$writer"
	wait_for count_is gpu0000/ctr00 51500
}

@test "the kernel's announcement makes the bank, but not that of a card still being probed" {
	need_root
	need_program python3
	unshare -n true || skip 'needs a network namespace'
	store "$WORK/conf" 'gpu0001 set temperature; enable'
	plug 0000:03:00.0 1002 030000
	plug 0000:04:00.0 1002 030000
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(unshare -n)
	mount_root -o "config=$WORK/conf"
	equal "$(echo gpu*)" 'gpu*'
	make_amd_card 0 0000:03:00.0
	make_amd_card 1 0000:04:00.0
	announce "bind@/devices/pci0000:00$(printf '/0000:00:01.%d' {0..7} {0..7})/0000:04:00.0"
	wait_for count_is gpu0001/ctr00 51500
	equal "$(echo gpu*)" gpu0001
}

@test "a card that returns under another DRM number resumes, with its new sensors" {
	make_amd_card 0
	mount_root
	use 'render busy,temperature'
	mv "$CARD" "${CARD%0}5"
	read_fails gpu0000/ctr00 'No such device'
	store "${CARD%0}5/device/hwmon/hwmon3/fan1_input" 900
	echo rescan >ctl
	echo 'set fan1_input; enable' >gpu0000/ctr02ctl
	shows 'render busy' 37 % temperature 51.5 Celsius fan1_input 900 RPM
	equal "$(echo gpu*)" gpu0000
	make_card 5 vfio-pci 0000:03:00.0 1002:744C
	echo rescan >ctl
	matches "$(cat "$MNT.log")" 'gpu0000 is now vfio-pci; mount pmcfs again'
}

@test "info and Prometheus name the card" {
	local information=$ROOT/proc/driver/nvidia/gpus/0000:09:00.0/information
	store "$ROOT/usr/share/misc/pci.ids" '1001  Other' $'\t744c  Wrong' '1002  AMD' '# note' \
		$'\t7448  Other' $'\t\t744c  Wrong' $'\t744c  Navi 31 ["RX"]' '10de  NVIDIA'
	make_card 1 nvidia 0000:09:00.0 10DE:2330
	store "$information" $'Model: \t\t H100' $'GPU UUID: \t GPU-????????-????'
	make_amd_card
	store "$DEVICE/unique_id" 8b3c1f0a
	mount_root
	use temperature
	matches "$(cat metrics.prom)" \
		'celsius\{.*pci_slot="0000:03:00.0",model="Navi 31 \[\\"RX\\"\]",uuid="8b3c1f0a"\} 51.5$'
	refuses EINVAL gpu0000/ctl 'label model=x' itself
	equal "$(grep -E '^(model|uuid)' gpu0001/info | xargs)" 'model 10de:2330 uuid -'
	store "$information" $'Model: \t\t H100' $'GPU UUID: \t GPU-97e0449e-f914'
	matches "$(cat gpu0001/info)" '^uuid GPU-97e0449e-f914$'
}

waiting_lines_are() {
	matches "$(cat metrics.prom)" "^pmcfs_daemon_config_waiting_lines $1\$"
}

@test "a late card's lines wait until NVML starts" {
	store "$WORK/conf" 'gpu0000 set temperature; enable' 'gpu0000 label role=late'
	store "$WORK/nvml/Init" 'error 9'
	store "$WORK/nvml/Temperature" 40
	plug 0000:00:09.0 10de 030200
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(env "FAKE_NVML=$WORK/nvml")
	mount_root -o "config=$WORK/conf,nvml=$BUILD/test/gpu/libfake-nvml.so"
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:00:09.0" nvidia 0000:00:09.0 10DE:2330
	echo rescan >ctl
	waiting_lines_are 2
	not grep failed: ctl
	rm "$WORK/nvml/Init"
	echo rescan >ctl
	waiting_lines_are 0
	shows temperature 40 Celsius
}

@test "a reload goes on without a card that is gone, which gets the new lines alone" {
	store "$WORK/conf" 'gpu0000/ctr03 set render busy; enable' 'gpu0000 label old=1'
	make_amd_card
	mount_root -o "config=$WORK/conf"
	mv "$CARD" "$WORK/card"
	store "$WORK/conf" 'gpu0000 set temperature; enable' 'bank/new mkdir'
	echo reload >ctl
	[ -d bank/new ]
	waiting_lines_are 1
	matches "$(cat gpu0000/ctl)" 'render busy'
	echo rescan >ctl
	mv "$WORK/card" "$CARD"
	echo rescan >ctl
	equal "$(events_in_use)" temperature
	shows temperature 51.5 Celsius
	not grep old= gpu0000/ctl
}

@test "a reload goes on without a card that hangs" {
	store "$WORK/conf" 'gpu0000 set temperature; enable'
	make_amd_card
	mount_root -o "config=$WORK/conf"
	hang "$HWMON/temp1_input"
	read_fails gpu0000/ctr00 'timed out'
	store "$WORK/conf" 'gpu0000 set render busy; enable' 'bank/new mkdir'
	echo reload >ctl
	[ -d bank/new ]
	waiting_lines_are 1
	unhang "$HWMON/temp1_input" 5
	wait_for count_is gpu0000/ctr00 37000
}

@test "--check finds the lines that no card would take, for one that is absent" {
	local line bad=(' enabel' ' set power; enable now' ' set' ' label a' ' interval 5' ' cpus 0'
		' ; enable' ' set temprature' ' set render bussy' ' set page-faults' ' preset memory'
		' set power; freq 99' ' enable onexec' ' metric ipc' ' metric x = power / enrgy'
		'/ctr99 enable' '/sta chmod 644' '/ctr00 interval 1s' '/ctr00 set power,energy')
	store "$WORK/conf" 'gpu0001 preset default; enable; label a=b # note' \
		'gpu0001 set Render_Busy,rcs0-busy,i915/rcs0-busy/,interrupts,temperature edge' \
		'gpu0001 set mmio:render busy,power.draw,oa:GpuBusy,fan1_input; metricset ComputeBasic' \
		'gpu0001 metric x = ctr01 / power' 'gpu0001/metric/x chmod 644' \
		'gpu0001/'{stat,clients,oa}' chmod 644'
	run -0 pmcfs --check -o "sysroot=$ROOT,config=$WORK/conf"
	store "$WORK/conf" "${bad[@]/#/gpu0001}"
	run -1 pmcfs --check -o "sysroot=$ROOT,config=$WORK/conf"
	for line in $(seq ${#bad[@]}); do
		matches "$output" "conf:$line: "
	done
	matches "$output" 'no GPU has an event "temprature".*temperature'
}
