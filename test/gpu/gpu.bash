# Made-up machines for the GPU tests: `load gpu`. The daemon's sysroot is $ROOT.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

setup() {
	make_work
	ROOT=$WORK/root
	mkdir -p "$ROOT/sys/class/drm" "$ROOT/proc"
}

# store FILE LINE...: replaces the file at one stroke, since the daemon may be reading it.
store() {
	local file=$1
	shift
	[ -d "${file%/*}" ] || mkdir -p "${file%/*}"
	printf '%s\n' "$@" >"$WORK/draft"
	mv "$WORK/draft" "$file"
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

mount_root() {
	mount_pmcfs -o "sysroot=$ROOT" "$@"
}

# use EVENTS: fills gpu0000's slots and enables them.
use() {
	echo "set $1; enable" >gpu0000/ctl
}

# shows EVENT VALUE UNIT: what gpu0000's table has for an event, to nine digits.
shows() {
	local table
	table=$(cat gpu0000/stat)
	equal "$(cell - value "event=$1" <<<"$table" | awk '{ printf $1 == "-" ? "-" : "%.9g", $1 }')" \
		"$(awk -v value="$2" 'BEGIN { printf value == "-" ? "-" : "%.9g", value }')"
	equal "$(cell - unit "event=$1" <<<"$table")" "$3"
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
	equal "$(find "/proc/$DAEMON/fd" -lname "$2" | wc -l)" "$1"
}
