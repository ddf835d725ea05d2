# What a guest script has besides common.sh. Time is virtual there, so `sleep` costs nothing.
# shellcheck shell=dash

MNT=/mnt
checks=0
failures=0
# For the mounts of the checks that follow, such as "-o events=$TABLES"
MOUNT_OPTIONS=

# mount_pmcfs [OPTION]...: mounts on $MNT and enters it. The daemon's id is $DAEMON.
mount_pmcfs() {
	pmcfs -f "$@" "$MNT" &
	DAEMON=$!
	wait_for is_mounted "$MNT"
	cd "$MNT" || return
}

# Fails unless the daemon exits cleanly.
unmount_pmcfs() {
	cd / || return
	kill -TERM "$DAEMON"
	wait "$DAEMON" || fail "pmcfs exited with $?"
}

# offline CPU...
offline() {
	local cpu
	for cpu; do echo 0 >"/sys/devices/system/cpu/cpu$cpu/online"; done
}

# online CPU...
online() {
	local cpu
	for cpu; do echo 1 >"/sys/devices/system/cpu/cpu$cpu/online"; done
}

# as_user UID COMMAND...
as_user() {
	local uid="$1"
	shift
	nsenter -F -S "$uid" -G "$uid" -- "$@"
}

# note TEXT...: shows a measured figure, even when the check passes.
note() {
	echo "# $*" >&4
}

# Runs as each check exits.
end_check() {
	local status=$? file
	set +e
	[ "$status" -eq 0 ] || timeout 5 cat "$MNT/errors" "$MNT/stat"
	end_spawned
	unmount_pmcfs || status=1
	! is_mounted "$MNT" || umount -l "$MNT"
	for file in /sys/devices/system/cpu/cpu*/online; do
		[ ! -e "$file" ] || echo 1 >"$file"
	done
	[ ! -d /sys/module/shim ] || set_rates 0
	exit "$status"
}

# check TITLE COMMAND...: runs COMMAND under `set -e` in a fresh mount, and prints a line of TAP.
check() {
	local title="$1"
	shift
	checks=$((checks + 1))
	WORK=$(mktemp -d)
	(
		trap end_check EXIT
		set -e
		# shellcheck disable=SC2086 # one word for each option
		mount_pmcfs $MOUNT_OPTIONS
		"$@"
	) 4>&1 >"$WORK/output" 2>&1
	# shellcheck disable=SC2181 # a test around the subshell would turn its `set -e` off
	if [ $? -eq 0 ]; then
		echo "ok $checks $title"
	else
		failures=$((failures + 1))
		echo "not ok $checks $title"
		sed 's/^/# /' "$WORK/output"
	fi
}

# check_on MODELS TITLE COMMAND...: a check for the x86 models that match this extended regex.
check_on() {
	echo "$MODEL" | grep -qxE "$1" || return 0
	shift
	check "$@"
}

# set_rates ENCODING,RATE[,ENCODING,RATE]...: x86 counts a millisecond, until the check ends.
set_rates() {
	echo "$1" >/sys/module/shim/parameters/rates
}

finish_checks() {
	echo "1..$checks"
	[ "$failures" -eq 0 ]
}

# fill BANK N COMMANDS: gives the first N slots of a bank the same commands.
fill() {
	local slot
	for slot in $(seq 0 $(($2 - 1))); do
		printf 'ctr%02d %s\n' "$slot" "$3" >"$1/ctl"
	done
}

# state_is STATE BANK SLOT
state_is() {
	cell_is "$1" "$2/stat" state "slot=$3"
}

# is_starved BANK SLOT: the slot says so, and gives no number.
is_starved() {
	state_is starved "$1" "$2"
	cell_is - "$1/stat" count "slot=$2"
	matches " $(cat "$1/counts") " ' - '
	matches "$(cat "$1/$2" 2>&1 || true)" 'resource busy'
}
