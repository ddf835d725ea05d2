#!/usr/bin/env bats
# The watchdog, and the daemon's own metrics.

load service

feeds() {
	grep -cx WATCHDOG=1 "$WORK/notified" || true
}

has_fed() {
	[ "$(feeds)" -ge "$1" ]
}

# One probe may have had its answer already.
stops_feeding() {
	local before
	sleep 0.1
	before=$(feeds)
	sleep 0.3
	between "$(feeds)" "$before" $((before + 1))
}

teardown() {
	[ -z "${DAEMON:-}" ] || kill -CONT "$DAEMON" 2>/dev/null || true
	clean_up
}

@test "the watchdog is fed only while the mount answers" {
	local prober
	listen_for_notifications WATCHDOG_USEC=60000
	mount_pmcfs
	cd "$WORK"
	prober=$(pgrep --parent "$DAEMON" --exact pmcfs-watchdog)
	wait_for has_fed 3
	kill -STOP "$DAEMON"
	stops_feeding
	kill -CONT "$DAEMON"
	wait_for has_fed $(($(feeds) + 3))

	mount -t tmpfs tmpfs "$MNT"
	stops_feeding
	umount --lazy "$MNT"
	wait_for has_fed $(($(feeds) + 3))
	kill -STOP "$DAEMON"
	crash_pmcfs
	wait_for has_exited "$prober"
}

@test "without a watchdog there is no probe, and with one the daemon still ends cleanly" {
	listen_for_notifications
	mount_pmcfs
	wait_for grep -qx READY=1 "$WORK/notified"
	not pgrep --parent "$DAEMON"
	WRAPPER+=(WATCHDOG_USEC=3000)
	mount_pmcfs
	wait_for has_fed 3
}

@test "the daemon reports its descriptors, memory, start and refusals" {
	local started before descriptors
	started=$(date +%s)
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(prlimit --nofile=100)
	mount_pmcfs -o counters=100
	between "$(daemon_metric start_time_seconds)" $((started - 1)) "$(date +%s)"
	near "$(daemon_metric resident_memory_bytes)" \
		"$(awk '$1 == "VmRSS:" { print $2 * 1024 }' "/proc/$DAEMON/status")" 20
	equal "$(daemon_metric max_fds)" 100
	descriptors=("/proc/$DAEMON/fd/"*)
	equal "$(daemon_metric open_fds)" ${#descriptors[@]}

	before=$(daemon_metric refusals_total)
	for _ in {1..300}; do echo enabel >all/ctl || true; done 2>/dev/null
	equal "$(daemon_metric refusals_total)" $((before + 300))

	for before in {00..99}; do echo 'set cs' >"core0000/ctr${before}ctl" || break; done
	matches "$(tail -n 1 errors)" EMFILE
	between "$(daemon_metric open_fds)" 98 100
}
