# Made-up machines for the GPU tests: `load gpu`. The daemon's sysroot is $ROOT.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

setup() {
	make_work
	ROOT=$WORK/root
	mkdir -p "$ROOT/sys/class/drm" "$ROOT/proc"
}

# store FILE LINE...: once there is a daemon that may be reading it, replaces it atomically.
store() {
	[ -d "${1%/*}" ] || mkdir -p "${1%/*}"
	if [ -z "${DAEMON:-}" ]; then
		printf '%s\n' "${@:2}" >"$1"
	else
		printf '%s\n' "${@:2}" >"$WORK/draft" && mv "$WORK/draft" "$1"
	fi
}

# hang FILE: the next read of it blocks until `unhang FILE LINE`.
hang() {
	mkfifo "$WORK/fifo"
	ln -f "$WORK/fifo" "$1"
}

# This waits for the reader before it replaces the file, and reads too, in case that one is dying.
# shellcheck disable=SC2094
unhang() {
	{
		store "$1" "$2"
		echo "$2" >&7
	} 7>"$WORK/fifo" 8<"$WORK/fifo"
}

# make_device DIRECTORY DRIVER [SLOT PCI_ID]: sets $DEVICE.
make_device() {
	DEVICE=$1
	store "$DEVICE/uevent" "DRIVER=$2" ${3:+"PCI_SLOT_NAME=$3" "PCI_ID=$4"}
}

# make_card NUMBER DRIVER [SLOT PCI_ID]: sets $CARD, $DEVICE and $HWMON.
make_card() {
	CARD=$ROOT/sys/class/drm/card$1
	HWMON=$CARD/device/hwmon/hwmon3
	make_device "$CARD/device" "${@:2}"
}

make_amd_card() {
	make_card "${1:-0}" amdgpu "${2:-0000:03:00.0}" 1002:744C
	store "$DEVICE/gpu_busy_percent" 37
	store "$HWMON/temp1_input" 51500
}

# set_power active|suspended
set_power() {
	store "$DEVICE/power/runtime_status" "$1"
}

# Makes the next mount use the daemon that has fake_pmu.c.
use_fake_kernel() {
	# shellcheck disable=SC2016,SC2034 # for the inner shell, from mount_pmcfs
	WRAPPER=(sh -c 'shift; exec "$0" "$@"' "$BUILD/test/gpu/pmcfs-fake-pmu")
}

mount_root() {
	mount_pmcfs -o "sysroot=$ROOT" "$@"
}

# make_pmu NAME: sets $PMU.
make_pmu() {
	PMU=$ROOT/sys/bus/event_source/devices/$1
	store "$PMU/type" 9000
	store "$PMU/cpumask" 1
	mkdir -p "$PMU"/{events,format} "$ROOT/pmu"
	use_fake_kernel
}

# kernel_has CONFIG COUNT [TIME [STEP]]
kernel_has() {
	store "$ROOT/pmu/$1" "${*:2}"
}

# make_i915 SLOT PMU
make_i915() {
	local event
	make_card 0 i915 "$1" 8086:9B41
	make_pmu "$2"
	echo config:0-20 >"$PMU/format/i915_eventid"
	for event in rcs0-busy=0 rcs0-wait=1 rcs0-sema=2 bcs0-busy=1000 vcs0-busy=2000 \
		vcs1-busy=2010 actual-frequency=100000 interrupts=100002 rc6-residency=100003 \
		rc6-residency-gt1=1000000000100003; do
		echo "config=0x${event#*=}" >"$PMU/events/${event%=*}"
		echo 1000 >"$ROOT/pmu/${event#*=}"
	done
}

# answer FUNCTION NUMBER...
answer() {
	store "$WORK/nvml/$1" "${*:2}"
}

mount_nvml() {
	mkdir -p "$WORK/nvml"
	WRAPPER=(env "FAKE_NVML=$WORK/nvml")
	mount_root "$@" -o "counters=40,nvml=$BUILD/test/gpu/libfake-nvml${DRIVER:+-$DRIVER}.so"
}

mount_h100() {
	make_device "$ROOT/sys/bus/pci/drivers/nvidia/0000:00:09.0" nvidia 0000:00:09.0 10DE:2330
	mount_nvml "$@"
}

# use EVENTS: fills gpu0000's slots and enables them.
use() {
	echo "set $1; enable" >gpu0000/ctl
}

# shows [EVENT VALUE UNIT]...: what gpu0000's table has for each event, to nine digits.
shows() {
	awk '
		function round(value) { return value == "-" ? value : sprintf("%.9g", value) }
		BEGIN {
			for (i = 2; i < ARGC; i += 3)
				wanted[ARGV[i]] = round(ARGV[i + 1]) " " ARGV[i + 2]
			ARGC = 2
		}
		NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
		{
			event = $(at["event"])
			for (i = at["event"] + 1; i <= NF; i++)
				event = event " " $i
			got[event] = got[event] round($(at["value"])) " " $(at["unit"])
		}
		END {
			for (event in wanted)
				if (got[event] != wanted[event] && ++wrong)
					print event ": got \"" got[event] "\", expected " wanted[event]
			exit wrong
		}' gpu0000/stat "$@"
}

# read_fails FILE REGEX: with an errno whose text matches.
read_fails() {
	local message
	if message=$(LC_ALL=C cat "$1" 2>&1); then
		fail "$1 reads as $message"
	else
		matches "$message" "$2"
	fi
}

# events_in_use: gpu0000's, between commas.
events_in_use() {
	cell gpu0000/stat event | paste -sd,
}

# holds N PATTERN: the daemon has N descriptors for paths that match.
holds() {
	equal "$(find "/proc/$(serving_pid)/fd" -lname "*$2" | wc -l)" "$1"
}
