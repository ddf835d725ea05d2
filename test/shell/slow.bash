# Slow work that a test can hold up and release: `load slow`. A second, stopped daemon serves a
# directory in which every lookup hangs.
# shellcheck disable=SC2034 # the tests use these variables

load shell

# Mounts that directory, $STUCK, and then the daemon under test.
mount_with_stuck_directory() {
	mount_pmcfs
	STUCK=$MNT STUCK_DAEMON=$DAEMON
	mount_pmcfs "$@"
}

hold_up() {
	kill -STOP "$STUCK_DAEMON"
	wait_for not grep -qE '^State:.[^T]' "/proc/$STUCK_DAEMON"/task/*/status
}

release() {
	kill -CONT "$STUCK_DAEMON"
}

# Prints how many of the daemon's threads wait for $STUCK.
held_up() {
	cat "/proc/$DAEMON"/task/*/wchan 2>/dev/null | grep -oE "$IN_FUSE" | wc -l
}

# waits_for_daemon PID...
waits_for_daemon() {
	local processes=("${@/#//proc/}")
	equal "$(grep -lE "$IN_FUSE" "${processes[@]/%//wchan}" | wc -l)" $#
}

teardown() {
	[ -z "${STUCK_DAEMON:-}" ] || release
	clean_up
}
