# The table of clients, from a made-up /proc.

load gpu
load ../event/shortage

HEADER='pid client engine busy_ns capacity memory vram system_memory load gpu_instance comm'

# make_client PID FD CLIENT RENDER_NS [SLOT]
make_client() {
	store "$ROOT/proc/$1/fdinfo/$2" 'drm-driver: i915' "drm-pdev: ${5:-0000:00:02.0}" \
		"drm-client-id: $3" "drm-engine-render: $4 ns" 'drm-resident-system0: 2 MiB'
	[ -e "$ROOT/proc/$1/comm" ] || echo "program $1" >"$ROOT/proc/$1/comm"
}

mount_i915() {
	make_card 0 i915 0000:00:02.0 8086:9B41
	mount_root
}

@test "the kernel's own examples" {
	local driver pid=0
	need_data gpu/fdinfo
	make_card 0 i915 0000:00:02.0 8086:9B41
	make_card 1 xe 0000:03:00.0 8086:E20B
	make_card 2 amdgpu 0000:04:00.0 1002:744C
	make_card 3 panfrost
	for driver in i915 xe amdgpu panfrost; do
		store "$ROOT/proc/$((++pid))/comm" "$driver"
		install -D "$DATA/gpu/fdinfo/$driver.txt" "$ROOT/proc/$pid/fdinfo/3"
	done
	mount_root
	equal "$(cat gpu0000/clients)" "$HEADER
1 7 copy 2035071108 1 - - - - - i915
1 7 render 9288864723 1 - - - - - i915
1 7 video 0 2 - - - - - i915
1 7 video-enhance 0 1 - - - - - i915"
	# Its clock stands still, so its cycles cannot be turned into time.
	equal "$(grep ccs gpu0001/clients)" "2 3 ccs - 4 $(((192 + 23992) * 1024)) $((23992 * 1024)) $((192 * 1024)) - - xe"
	equal "$(sed 1d gpu0002/clients)" "3 4 compute 46464671 1 $(((2392 + 44564) * 1024)) $((44564 * 1024)) $((2392 * 1024)) - - amdgpu"
	equal "$(grep fragment gpu0003/clients)" "4 14 fragment 1846584880 1 $((36496 * 1024)) 0 $((36496 * 1024)) - - panfrost"
}

@test "a client is listed once, its time never falls, and it goes when it ends" {
	make_client 100 3 7 500
	make_client 100 4 7 500
	make_client 99 9 7 500
	make_client 100 5 8 60
	make_client 200 3 7 1 0000:05:00.0
	store "$ROOT/proc/100/fdinfo/0" 'pos: 0'
	store "$ROOT/proc/300/fdinfo/3" 'drm-driver: i915' 'drm-pdev: 0000:00:02.0' 'drm-client-id: 9'
	mount_i915
	equal "$(cat gpu0000/clients)" "$HEADER
99 7 render 500 1 2097152 0 2097152 - - program 99
100 8 render 60 1 2097152 0 2097152 - - program 100
300 9 - - - - - - - - -"
	make_client 100 5 8 40
	cell_is 60 gpu0000/clients busy_ns client=8
	make_client 100 5 8 70
	rm -r "${ROOT:?}"/proc/{99,300}
	equal "$(cell gpu0000/clients busy_ns pid=100 | xargs)" '500 70'
	rm -r "${ROOT:?}/proc/100"
	equal "$(cat gpu0000/clients)" "$HEADER"
}

@test "a compositor's client is its own, although logind and PID 1 hold it too" {
	store "$ROOT/proc/400/comm" systemd-logind
	make_client 1 90 7 500
	make_client 400 20 7 500
	make_client 2000 9 7 500
	make_client 1 91 8 500
	make_client 400 21 8 500
	mount_i915
	equal "$(cell gpu0000/clients pid | xargs)" '2000 400'
}

@test "memory is split by region, unless one is of no known kind" {
	make_client 100 3 1 0
	printf 'drm-resident-%s KiB\n' 'local0: 4' 'stolen-local0: 1' 'stolen-system0: 2' >>"$ROOT/proc/100/fdinfo/3"
	make_client 100 4 2 0
	echo 'drm-resident-stolen: 1 KiB' >>"$ROOT/proc/100/fdinfo/4"
	make_client 100 5 3 0
	printf 'drm-resident-%s KiB\n' 'stolen: 1' 'vram0: 0' >>"$ROOT/proc/100/fdinfo/5"
	make_client 100 6 4 0
	echo 'drm-resident-novel: 1 KiB' >>"$ROOT/proc/100/fdinfo/6"
	mount_i915
	equal "$(cell gpu0000/clients vram | xargs)" '5120 0 1024 -'
	equal "$(cell gpu0000/clients system_memory | xargs)" '2099200 2098176 2097152 -'
}

@test "the clients of an MI300's partitions are the card's" {
	need_root
	make_card 1 amdgpu 0000:05:00.0 1002:74A1
	mkdir -p "$DEVICE"/drm/{card1,renderD128} "$ROOT/proc/100/fd"
	store "$ROOT/sys/class/drm/card2/device/uevent" MODALIAS=platform:amdgpu_xcp_0
	store "$ROOT/sys/class/drm/renderD129/device/uevent" MODALIAS=platform:amdgpu_xcp_0
	mknod "$ROOT/proc/100/fd/3" c 226 129 || skip 'cannot make device nodes'
	make_client 100 3 7 500 0000:05:00.0
	mount_root
	equal "$(echo gpu*)" gpu0000
	cell_is 7 gpu0000/clients client
}

@test "a name cannot forge a row" {
	make_client 100 3 7 500
	printf 'a\n1 1 x 1\033[0m\n' >"$ROOT/proc/100/comm"
	mount_i915
	cell_is 'a\x0a1 1 x 1\x1b[0m' gpu0000/clients comm
}

@test "only descriptors of this card's own nodes are read" {
	need_root
	make_card 0 i915 0000:00:02.0 8086:9B41
	mkdir -p "$DEVICE"/drm/{card0,renderD128} "$ROOT/proc/100/fd"
	mknod "$ROOT/proc/100/fd/3" c 226 128 || skip 'cannot make device nodes'
	mknod "$ROOT/proc/100/fd/4" c 226 129
	touch "$ROOT/proc/100/fd/5"
	make_client 100 3 7 500
	make_client 100 4 8 500
	make_client 100 5 9 500
	mount_root
	cell_is 7 gpu0000/clients client
}

@test "users see only their own, even of a client that they share with root" {
	local theirs
	need_root
	spawn exec_as_user 4242 sleep 100
	theirs=$PID
	wait_for grep -qx sleep "/proc/$theirs/comm"
	make_client 1 3 7 500
	make_client "$theirs" 3 7 600
	make_client 1 4 8 60
	mount_i915
	equal "$(cell gpu0000/clients pid | xargs)" "$theirs 1"
	equal "$(as_user 4242 cat "$MNT/gpu0000/clients")" "$HEADER
$theirs 7 render 600 1 2097152 0 2097152 - - program $theirs"
	make_client "$theirs" 3 7 550
	equal "$(as_user 4242 cat "$MNT/gpu0000/clients" | cell - busy_ns)" 600
	equal "$(as_user 4343 cat "$MNT/gpu0000/clients")" "$HEADER"
}

# Answers each open of a FIFO as xe would, with a clock of 19.2 MHz.
serve_xe_client() {
	trap '' PIPE
	while :; do
		{
			printf 'drm-driver: xe\ndrm-pdev: 0000:03:00.0\ndrm-client-id: 3\n%s\n%s\n' \
				'drm-cycles-rcs: 28800000' \
				"drm-total-cycles-rcs: $((${EPOCHREALTIME/[.,]/} * 192 / 10))"
		} >"$1" || true
		sleep 0.01
	done
}

@test "xe's cycles become time, and its sleeping card is not asked" {
	make_card 0 xe 0000:03:00.0 8086:E20B
	mkdir -p "$ROOT/proc/100/fdinfo"
	mkfifo "$ROOT/proc/100/fdinfo/3"
	set_power suspended
	mount_root
	read_fails gpu0000/clients 'No data'
	set_power active
	spawn serve_xe_client "$ROOT/proc/100/fdinfo/3"
	wait_for cell_is 1500000000 gpu0000/clients busy_ns
}

@test "a shortage of descriptors hides no client or sensor, and wakes no card" {
	make_client 100 3 7 500
	make_client 101 3 8 600
	make_amd_card 1
	store "$HWMON/temp1_label" edge
	set_power suspended
	survives_shortages mount_i915 gpu0000/clients gpu0001/{info,events}
	is_short_without "$ROOT/proc/100/comm" gpu0000/clients
}

@test "clients.json and clients.csv keep a hostile name as text" {
	need_program jq
	make_client 1 3 7 500
	printf ' ="a",\n\377\t\\\n' >"$ROOT/proc/1/comm"
	mount_i915
	equal "$(jq -c . gpu0000/clients.json)" \
		'{"pid":1,"client":7,"engine":"render","busy_ns":500,"capacity":1,"memory":2097152,"vram":0,"system_memory":2097152,"load":null,"gpu_instance":null,"comm":" =\"a\",\n\\xff\\x09\\"}'
	equal "$(python3 -c 'import csv, sys; print(*(row["comm"] for row in csv.DictReader(sys.stdin)))' \
		<gpu0000/clients.csv)" $'\' ="a",\n\\xff\\x09\\'
	equal "$(jq -r .name gpu0000/events.json)" "$(cat gpu0000/ctrdesc)"
}
