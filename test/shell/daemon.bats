#!/usr/bin/env bats
# The daemon's options, starting, stopping, and machines that lack something.
# shellcheck disable=SC2016,SC2034 # for the inner shells; mount_pmcfs reads $WRAPPER

load shell

setup() {
	make_work
	DIR=$WORK/mount
	mkdir "$DIR"
}

# complains REGEX COMMAND...: fails with one sentence that matches, and mounts nothing.
complains() {
	local said status=0
	said=$("${@:2}" 2>&1 3>&-) || status=$?
	between "$status" 1 2
	equal "$(wc -l <<<"$said")" 1 || fail "$said"
	matches "$said" "^pmcfs: .*$1"
	not is_mounted "$DIR"
}

need_fuse() {
	need_root
	[ -c /dev/fuse ] || skip 'needs /dev/fuse'
}

@test "--help and --version print on standard output, and succeed" {
	local option
	for option in -f counters= uid= gid= config= sysroot=; do
		pmcfs --help | grep -qF -- " $option"
	done
	matches "$(pmcfs --version)" '^pmcfs [0-9]+\.[0-9]+\.[0-9]+$'
	mount_pmcfs
	equal "pmcfs $(info version)" "$(pmcfs --version)"
}

@test "bad arguments are named" {
	need_fuse
	local option
	for option in counters={0,101,-1,many,}; do
		complains 'counters.*100' pmcfs -o "$option" "$DIR"
	done
	complains no-such-user pmcfs -o uid=no-such-user "$DIR"
	complains no-such-group pmcfs -o gid=no-such-group "$DIR"
	fails_with colour pmcfs -o colour "$DIR"
	complains "$WORK/absent" pmcfs -o "config=$WORK/absent" "$DIR"
	complains "$WORK/absent.*mkdir" pmcfs "$WORK/absent"
	touch "$WORK/file"
	complains 'not a directory' pmcfs "$WORK/file"
	fails_with 'usage|DIR|directory' pmcfs
}

@test "an option or operand that cannot have its effect is named" {
	mount_pmcfs -o counters=2,gid=0,counters=3 -o gid=0,fsname=mine "$WORK/my.conf"
	equal "$(info slots)" 3
	matches "$(cat "$MNT.log")" 'counters=3 replaces the earlier counters=2'
	matches "$(cat "$MNT.log")" 'fsname=mine has no effect'
	matches "$(cat "$MNT.log")" 'my.conf .* not used'
	not grep gid "$MNT.log"
	for option in conifg=a config counter=3 mmio=1; do
		fails_with "$option" pmcfs -o "$option" "$DIR"
	done
	complains 'config= needs' pmcfs -o config= "$DIR"
}

@test "standard input, output and error may each be closed at the start" {
	need_fuse
	local closed pid
	for closed in '<&-' '>&-' '2>&-' '<&- >&- 2>&-'; do
		sh -c 'exec pmcfs "$0" '"$closed" "$DIR" 3>&-
		pid=$(MNT=$DIR info pid)
		equal "$(readlink "/proc/$pid"/fd/[012] | sort -u)" /dev/null
		mkdir "$DIR/bank/b"
		(echo "pid self; set $CALLS; enable" >"$DIR/bank/b/ctl" && exec workload getpgid 7)
		wait_for cell_is 7 "$DIR/bank/b/stat" count state=ended
		umount "$DIR"
		wait_for has_exited "$pid"
	done
	WRAPPER=(sh -c 'exec "$@" <&- >&- 2>&-' sh)
	mount_pmcfs
	equal "$(readlink "/proc/$DAEMON"/fd/[012] | sort -u)" /dev/null
}

@test "without -f it returns once the tree is usable, and ends with the mount" {
	need_fuse
	local pid
	cd "$WORK"
	# Reading its output to the end shows that the daemon closed that too.
	run -0 pmcfs mount 3>&-
	echo 'set cs; enable' >mount/all/ctr00ctl
	pid=$(MNT=$DIR info pid)
	equal "$(readlink "/proc/$pid/cwd")" /
	matches "$(cat /proc/mounts)" " $DIR fuse.pmcfs "
	umount mount
	wait_for has_exited "$pid"
}

@test "a daemon in the background unmounts a relative path on SIGTERM" {
	need_fuse
	cd "$WORK"
	pmcfs mount 3>&-
	kill -TERM "$(MNT=$DIR info pid)"
	wait_for not is_mounted "$DIR"
}

@test "-f stays, and SIGTERM unmounts cleanly under open files and blocked readers" {
	mount_pmcfs
	equal "$(info pid)" "$DAEMON"
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	exec 4<>bank/clone 5<all/ctr00
	spawn cat all/wait
	wait_for is_blocked "$PID"
	unmount_pmcfs
	wait_for has_exited "$PID"
}

@test "counters=N sets the slots of every bank" {
	mount_pmcfs -o counters=1
	equal "$(echo all/ctr*)" 'all/ctr00 all/ctr00ctl'
	refuses E2BIG all/ctl 'set cs,faults' 'counters'
	mount_pmcfs -o counters=100
	equal "$(info slots)" 100
	make_bank wide 'cpus 0'
	equal "$(printf '%s\n' bank/wide/ctr* | sort)" "$(printf '%s\n' bank/wide/ctr{00..99}{,ctl} | sort)"
	echo enable >bank/wide/ctr99ctl
	wait_for not count_is bank/wide/ctr99 0
}

@test "it refuses to mount over a live mount, which carries on" {
	mount_pmcfs
	echo 7 >all/ctr00
	complains 'mounted already.*umount' pmcfs "$MNT"
	count_is "$MNT/all/ctr00" 7
	equal "$(grep -cF " $MNT " /proc/mounts)" 1
}

@test "it mounts over the dead mount that a crash left" {
	mount_pmcfs
	crash_pmcfs
	fails_with 'not connected' cat "$MNT/info"
	pmcfs "$MNT" 3>&-
	echo enable >"$MNT/all/ctr00ctl"
	equal "$(grep -cF " $MNT " /proc/mounts)" 1
	umount "$MNT"
}

@test "it raises its own descriptor limit" {
	WRAPPER=(prlimit --nofile=64:1000)
	mount_pmcfs
	equal "$(info max_descriptors)" 1000
	start_workload -t 99 getpgid 1
	make_bank threads "pid $WORKLOAD; set $CALLS; enable"
	go
	count_is bank/threads/ctr00 100
}

@test "past the descriptor limit a line is refused, and the bank counts on" {
	WRAPPER=(prlimit --nofile=150:150)
	mount_pmcfs
	start_workload -t 49 getpgid 2
	make_bank threads "pid $WORKLOAD; set $CALLS; enable"
	local before held
	before=$(cat bank/threads/ctl)
	held=$(perf_descriptors)
	refuses EMFILE bank/threads/ctl 'set cs,faults,migrations,task-clock; enable' 'descriptors|files'
	equal "$(cat bank/threads/ctl)" "$before"
	wait_for prints "$held" perf_descriptors
	go
	count_is bank/threads/ctr00 100
}

@test "without /dev/fuse, one sentence gives the cause and the remedy" {
	need_fuse
	complains '/dev/fuse.*modprobe' \
		unshare --mount sh -c 'mount -t tmpfs tmpfs /dev && exec pmcfs "$0"' "$DIR"
}

@test "without the privilege to mount, one sentence gives the cause and the remedy" {
	need_fuse
	complains 'root' as_user 61001 pmcfs "$DIR"
	complains 'root|CAP_SYS_ADMIN' setpriv --bounding-set -sys_admin pmcfs "$DIR"
}

@test "without a hardware PMU it says so once, and serves the rest" {
	mount_pmcfs
	[ "$(info hardware_pmu)" = no ] || skip 'this machine has a hardware PMU'
	equal "$(wc -l <"$MNT.log")" 1
	matches "$(cat "$MNT.log")" 'no hardware PMU.*virtual machine'
}

@test "under a seccomp filter, one sentence gives the cause and the remedy" {
	need_fuse
	complains 'seccomp.*perf_event_open|perf_event_open.*seccomp' client confine pmcfs "$DIR"
}

@test "there is a bank for each present CPU, by its number, across gaps" {
	make_work
	mkdir -p "$WORK/root/sys/devices/system/cpu"
	echo 0,4000-4001 >"$WORK/root/sys/devices/system/cpu/present"
	echo 0 >"$WORK/root/sys/devices/system/cpu/online"
	mount_pmcfs -o "sysroot=$WORK/root"
	equal "$(echo core*)" 'core0000 core4000 core4001'
	printf '%s set cs; enable\n' all core4001 >ctl
	cell_is offline core4001/stat state
	cell_is 0 all/percpu cpu
	mkdir bank/a
	refuses EINVAL bank/a/ctl 'cpus 0-1' 'no CPU 1'
}
