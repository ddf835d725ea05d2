#!/usr/bin/env bats
# Callers that wait can be killed and frozen, and hold up nobody else.
# shellcheck disable=SC2016 # for the inner shells

load slow

# start_slow_write FILE PREFIX: a line that waits for $STUCK, then one that would set an interval.
start_slow_write() {
	hold_up
	printf '%s\n' "$2set uprobe:$STUCK/x:main" "$2interval 7s" >"$WORK/lines"
	spawn dd if="$WORK/lines" of="$1" status=none
	wait_for prints 1 held_up
}

@test "a slow write to the root ctl or to clone holds up no other writer there" {
	mount_with_stuck_directory
	start_slow_write ctl 'core0000 '
	echo 'all set cs' >ctl
	chmod 640 ctl
	waits_for_daemon "$PID"
	release
	exits_with 1 "$PID"

	exec 4<>bank/clone
	start_slow_write bank/clone ''
	echo 'cpus 0; set cs' >&4
	echo 'cpus 0; set cs' >bank/clone
	waits_for_daemon "$PID"
}

@test "a killed writer ends at once, while one that catches a signal gets its answer" {
	mount_with_stuck_directory
	start_slow_write all/ctl ''
	kill -USR1 "$PID"
	sleep 0.1
	waits_for_daemon "$PID"
	kill -KILL "$PID"
	exits_with 137 "$PID"
	equal "$(cat errors)" ''
	release
	wait_for grep -q uprobe errors
	not grep 'interval 7s' all/ctl
}

@test "a read that waits behind a slow write on its open file can be killed" {
	mount_with_stuck_directory
	exec 4<>all/ctl
	hold_up
	spawn bash -c 'client send "$0" <&4' "set uprobe:$STUCK/x:main"
	wait_for prints 1 held_up
	spawn bash -c 'exec client pread 0 <&4'
	wait_for waits_for_daemon "$PID"
	kill -KILL "$PID"
	exits_with 137 "$PID"
	equal "$(cat errors)" ''
}

# freezes GROUP FILE FROZEN THAWED STATE: a reader of wait in GROUP/leaf goes on after a freeze of
# GROUP, which shows as a line in the file STATE.
freezes() {
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	spawn dash -c 'echo $$ >"$0/cgroup.procs" && exec cat all/wait' "$1/leaf" >"$WORK/woken"
	wait_for is_blocked "$PID"
	echo "$3" >"$1/$2"
	local frozen=0
	wait_for grep -qxE 'frozen 1|FROZEN' "$1/$5" || frozen=$?
	echo "$4" >"$1/$2"
	equal "$frozen" 0
	wait_for is_blocked "$PID"
	echo 1000000 >all/ctr00
	exits_with 0 "$PID"
	cell_is 1000000 "$WORK/woken" count
}

@test "a blocked reader can be frozen by cgroup v2, and goes on after the thaw" {
	mount_pmcfs
	make_cgroup
	mkdir "$CGROUP/leaf"
	freezes "$CGROUP" cgroup.freeze 1 0 cgroup.events
}

@test "a blocked reader can be frozen by cgroup v1" {
	local root
	root=$(findmnt -nt cgroup -O freezer -o TARGET) || skip 'needs the freezer of cgroup v1'
	mount_pmcfs
	# shellcheck disable=SC2030 # for teardown
	CGROUP=$root/${WORK##*/}
	mkdir -p "$CGROUP/leaf"
	freezes "$CGROUP" freezer.state FROZEN THAWED freezer.state
}

@test "a stop and continue is not taken for a freeze, however long the read then lasts" {
	need_program mawk
	mount_pmcfs
	make_cgroup
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	spawn mawk -W interactive '/ 1000000 / { exit 7 }' all/wait
	# shellcheck disable=SC2031 # make_cgroup sets it
	echo "$PID" >"$CGROUP/cgroup.procs"
	wait_for is_blocked "$PID"
	kill -STOP "$PID" && kill -CONT "$PID"
	sleep 1.8
	echo 1000000 >all/ctr00
	exits_with 7 "$PID"
}
