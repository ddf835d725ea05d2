#!/usr/bin/env bats

# What banks keep through `restart`, and through a crash under -o keep.

load service

WAYS=(restart crash)

# is_whole BANK COUNT
is_whole() {
	count_is "bank/$1/ctr00" "$2"
	cell_is - "bank/$1/stat" doubt slot=ctr00
}

inodes_and_modes() {
	find . -printf '%p %i %m %U:%G\n'
}

# takeover restart|kill OPTION...
takeover() {
	[ -r /sys/kernel/btf/vmlinux ] || skip "needs a kernel with BTF"
	mount_pmcfs "${@:2}"
	make_cgroup
	touch "$WORK/bound"
	"$SOURCE/test/service/takeover.py" "$1" 100 "$CGROUP" "$WORK/bound"
}

@test "100 restarts among commands lose and double no event" {
	takeover restart
}

@test "100 SIGKILLs among commands lose and double no event, and split no line" {
	takeover kill -o keep
}

@test "the configuration, stopped counts, modes and inode numbers stay as they were" {
	local way before self=$BASHPID
	mount_pmcfs -o keep
	mkdir bank/{a,dropped,empty}
	rmdir bank/dropped
	cat >ctl <<-EOF
		bank/a pid $self; set $CALLS,mux pend,faults:u; enable; label k=v; interval 5s
		bank/a metric first = ctr00; metric calls = ctr00 + 0 * cs; nometric first
		bank/a/ctr00 name own; alarm 1000000
		bank/a/metric/calls chmod 604
		bank/a/stat chown 4001:4002
		all set cpu-clock; share; enable
		all disable
	EOF
	echo 77 >bank/empty/ctr05
	workload getsid 100
	echo disable >bank/a/ctl
	before=$(cat ctl stat bank/a/ctl bank/a/percpu all/percpu bank/empty/ctr05 && inodes_and_modes)
	for way in "${WAYS[@]}"; do
		replace_daemon "$way"
		equal "$(cat ctl stat bank/a/ctl bank/a/percpu all/percpu bank/empty/ctr05 && inodes_and_modes)" "$before"
	done
	echo enable >bank/a/ctl
	workload getsid 11
	equal "$(<bank/a/metric/calls)" 111
	equal "$(<errors)" ''
}

@test "slots that were only enabled and disabled are as they were left" {
	local before
	mount_pmcfs -o keep
	echo "set $CALLS,$CALLS,$CALLS; enable" >core0000/ctl
	printf '%s\n' disable 'ctr01 enable' 'ctr01 disable' >core0000/ctl
	before=$(<core0000/stat)
	replace_daemon crash workload -c 0 getsid 1
	equal "$(<core0000/stat)" "$before"
	echo 'ctr02 enable' >core0000/ctl
	replace_daemon crash workload -c 0 getsid 10
	printf '%s\n' 'ctr00 enable' 'ctr02 disable' >core0000/ctl
	replace_daemon crash workload -c 0 getsid 100
	equal "$(<core0000/counts)" '100 0 10'
}

# inject RULE [OPTION]...: has strace tamper with the system calls of the daemon, which is then $SERVER.
inject() {
	need_program strace
	SERVER=$(serving_pid)
	spawn strace -qfp "$SERVER" -o "$WORK/trace" -e "trace=${1%%:*}" -e "inject=$1" "${@:2}"
	wait_for is_traced "$SERVER"
}

@test "a stopped slot can count again after a crash at any ioctl that starts its neighbour" {
	local nth
	mount_pmcfs -o keep
	for nth in 1 2 3; do
		start_workload -c 0 getsid 10
		printf '%s\n' clear "ctr00 set $CALLS; filter common_pid == $WORKLOAD; enable" \
			"disable; label nth=$nth" >core0000/ctl
		inject "ioctl:signal=KILL:when=$nth"
		equal "$(put core0000/ctr01ctl <<<'set page-faults; enable')" ECONNABORTED
		echo enable >core0000/ctr00ctl
		go
		count_is core0000/ctr00 10
	done
}

@test "a cgroup that goes during a slow reset leaves a state that can be taken over" {
	mount_pmcfs -o keep
	make_cgroup
	mkdir bank/b "$CGROUP/job"
	echo "cgroup $CGROUP_NAME/job; set page-faults; period 1000; enable" >bank/b/ctl
	inject getdents64:delay_enter=20s
	local tracer=$PID
	spawn sh -c 'echo reset >bank/b/ctl'
	wait_for grep -q getdents "$WORK/trace"
	rmdir "$CGROUP/job"
	cell_is offline bank/b/stat state slot=ctr00
	kill -KILL "$SERVER" "$tracer"
	wait_for has_exited "$SERVER"
	cell_is offline bank/b/stat state slot=ctr00
}

@test "a cgroup, an exec and an exit are followed, also while there is no daemon" {
	local way
	mount_pmcfs -o keep
	make_cgroup
	for way in "${WAYS[@]}"; do
		mkdir bank/{later,brief,exec,exit}
		echo "cgroup $CGROUP_NAME/later; set $CALLS; enable" >bank/later/ctl
		echo "cgroup $CGROUP_NAME/brief; set $CALLS; enable" >bank/brief/ctl
		start_workload getsid 30
		echo "pid $WORKLOAD; set $CALLS; enable" >bank/exit/ctl
		replace_daemon "$way" go
		is_whole exit 30
		cell_is ended bank/exit/stat state

		(echo "pid self; set $CALLS; enable onexec" >bank/exec/ctl && echo >"$WORK/armed" &&
			until [ ! -e "$WORK/armed" ]; do :; done && exec workload getsid 20) &
		wait_for test -e "$WORK/armed"
		replace_daemon "$way"
		rm "$WORK/armed"
		wait $!
		is_whole exec 20

		mkdir "$CGROUP/later"
		wait_for cell_is on bank/later/stat state
		replace_daemon "$way" in_cgroup "$CGROUP/later" workload getsid 40
		is_whole later 40
		rmdir "$CGROUP/later" bank/{later,brief,exec,exit}
	done

	mkdir bank/brief
	echo "cgroup $CGROUP_NAME/brief; set $CALLS; enable" >bank/brief/ctl
	# shellcheck disable=SC2016 # for the inner shell
	replace_daemon crash sh -c 'mkdir "$0" && rmdir "$0"' "$CGROUP/brief"
	wait_for eval 'cell bank/brief/stat doubt | grep -q late'
}

@test "an orphan and a set-id exec are seen while there is no daemon" {
	mount_pmcfs -o keep
	install -m 4755 -o 4002 "$BUILD/test/support/workload" "$WORK/set-id"
	! findmnt -n -o OPTIONS -T "$WORK" | grep -q nosuid || skip 'needs set-id programs in /tmp'
	mkdir bank/b
	echo "pid $BASHPID; set faults; enable" >bank/b/ctl
	# shellcheck disable=SC2016 # for the inner shell
	replace_daemon crash sh -c 'workload -w "$0/ready" getsid 50 3>&- & echo $! >"$0/orphan"' "$WORK"
	wait_for test -e "$WORK/ready"
	replace_daemon restart
	echo "ctr00 set $CALLS" >bank/b/ctl
	kill -USR1 "$(<"$WORK/orphan")"
	wait_for has_exited "$(<"$WORK/orphan")"
	is_whole b 50

	cat bank/b/stat >/dev/null
	replace_daemon crash "$WORK/set-id" getsid 5
	cell_is missed bank/b/stat doubt
	replace_daemon crash
	cell_is missed bank/b/stat doubt
}

@test "a process that has escaped its bank and is held up in exec does not hang the daemon" {
	local escaped
	mount_pmcfs -o keep
	mkdir bank/b
	echo "pid $BASHPID; set $CALLS; enable" >bank/b/ctl
	spawn setpriv --egid 4001 --keep-groups sleep 60
	escaped=$PID
	wait_for cell_is missed bank/b/stat doubt slot=ctr00
	# As Linux 6.12 does for as long as the exec waits to close a file.
	inject read:delay_enter=20s -P "/proc/$escaped/stat"
	timeout -s KILL 3 cat bank/b/stat ctl >/dev/null
	not grep read "$WORK/trace"
}

@test "a uprobe goes on after its file is gone, and is removed with its bank" {
	local way events system
	mount_pmcfs -o keep
	events=$(findmnt -n -o TARGET -t tracefs | head -n 1)/dynamic_events
	cp "$BUILD/test/support/workload" "$WORK/probed"
	mkdir bank/b
	echo "pid $BASHPID; set uprobe:$WORK/probed:main; enable" >bank/b/ctl
	mv "$WORK/probed" "$WORK/moved"
	system=$(awk -F '[:/]' 'END { print $2 }' <(grep "^p:pmcfs_.*" "$events"))
	for way in "${WAYS[@]}"; do
		replace_daemon "$way" "$WORK/moved" getsid 1
	done
	is_whole b 2
	rmdir bank/b
	wait_for not grep -q "$system" "$events"
}

@test "a user's quotas and the clones' numbers carry on" {
	local way
	mount_pmcfs -o keep,quota_banks=2,quota_descriptors=1
	chmod 1777 bank
	start_workload -u 4001 getsid 9
	as_user 4001 sh -ec "mkdir bank/a bank/b; echo 'pid $WORKLOAD; set $CALLS; enable' >bank/a/ctl"
	equal "$(<bank/clone)" clone.1
	for way in "${WAYS[@]}"; do
		replace_daemon "$way"
		run ! as_user 4001 mkdir bank/c
		matches "$output" 'quota exceeded'
		refuses -u 4001 EDQUOT bank/b/ctl "pid $WORKLOAD; set faults"
	done
	equal "$(<bank/clone)" clone.2
	go
	is_whole a 9
	as_user 4001 sh -ec 'rmdir bank/a; mkdir bank/c; echo "pid self; set faults" >bank/c/ctl'
}

@test "a reload that a crash cuts short is finished, and the mount answers while that waits" {
	local slow lines
	mount_pmcfs
	slow=$DAEMON
	echo 'bank/b mkdir' >ctl
	lines=$MNT/bank/b/../../../lines
	: >"$WORK/conf"
	mount_pmcfs -o "keep,config=$WORK/conf"
	seq -f 'bank/b%g mkdir; cpus 0; set minor-faults' 20 | tee "$WORK/lines" >"$WORK/conf"
	inject perf_event_open:signal=KILL:when=70 # after the trial of the lines
	kill -STOP "$DAEMON" "$slow"
	spawn sh -c 'echo reload >ctl'
	wait_for has_exited "$SERVER"
	rm "$WORK/conf"
	ln -s "$lines" "$WORK/conf"
	kill -CONT "$DAEMON"
	run ls bank
	kill -CONT "$slow"
	equal "$output $(daemon_metric 'restarts_total{cause="hang"}')" 'clone 0'
	wait_for test -d bank/b20
	equal "$(cell stat event | grep -c minor-faults)" 20
	: >"$WORK/conf"
	echo reload >ctl
	equal "$(ls bank)" clone
}

@test "after a restart that fails, the old daemon still follows its targets" {
	make_work
	cp "$BUILD/fs/pmcfs" "$WORK"
	PATH=$WORK:$PATH mount_pmcfs
	make_cgroup
	mkdir bank/b
	echo "cgroup $CGROUP_NAME/later; set $CALLS; enable" >bank/b/ctl
	rm "$WORK/pmcfs"
	refuses ENOENT ctl restart
	mkdir "$CGROUP/later"
	wait_for eval "ls -l /proc/$DAEMON/fd | grep -c perf_event | grep -qvx '[01]'"
	in_cgroup "$CGROUP/later" workload getsid 40
	is_whole b 40
}

@test "the state of each version is taken over" {
	local state
	need_root
	need_program python3
	for state in "$BATS_TEST_DIRNAME"/state-*.json; do
		timeout 60 unshare --mount "$BATS_TEST_DIRNAME/stored_state.py" load "$state" 3>&-
	done
}
