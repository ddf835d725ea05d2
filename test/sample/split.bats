# A user's process that has too many threads for a sampling event on each thread and CPU.

load sampling

USER_ID=54321
PRIORITY=syscalls:sys_enter_getpriority

teardown() {
	[ ! -s "${WORK:-}/pid" ] || kill "$(<"$WORK/pid")"
	clean_up
}

# enter_own_bank THREADS: with a quota that is too small for an event on each thread and CPU.
enter_own_bank() {
	enter_bank -o quota_descriptors=$(($1 + 4 * $(getconf _NPROCESSORS_CONF) + 10))
	chmod 1777 .. "$WORK"
	as_user "$USER_ID" mkdir ../own
	cd ../own || return
}

user_writes() {
	equal "$(as_user "$USER_ID" put ctl <<<"$1")" ''
}

@test "a user samples thousands of threads, and nothing of other processes" {
	enter_own_bank 3002
	start_workload -u "$USER_ID" -t 1500 -p 1 getpriority 2
	user_writes "pid $WORKLOAD; set $PRIORITY; period 1; enable"
	cp "$(command -v workload)" "$WORK/outside"
	"$WORK/outside" getpriority 100
	as_user "$USER_ID" "$WORK/outside" getpriority 100
	go
	stop
	equal "$(totals count)" '6004 0 6004'
	weighs '^workload;syscall$' 6004
	not grep -a outside profile trace perf.data
}

@test "such a process is followed across forks and pauses, but not into a set-id program" {
	enter_own_bank 40
	! findmnt -n -o OPTIONS -T "$WORK" | grep -q nosuid || skip 'needs set-id programs in /tmp'
	install -m 4755 "$SUBJECT" "$WORK/set-id"
	mkfifo -m 666 "$WORK/go"
	spawn exec_as_user "$USER_ID" sh -c "exec 3<>$WORK/go
		setpriv --pdeathsig KILL workload -t 30 -w $WORK/ready getsid 1 &
		read -r _ <&3; ($SUBJECT -w $WORK/orphan split 10 & echo \$! >$WORK/pid)
		read -r _ <&3; $WORK/set-id split 100; $SUBJECT split 1; kill \$!"
	wait_for test -e "$WORK/ready"
	user_writes "pid $PID; set $CALL; period 1; enable"
	user_writes disable
	echo >"$WORK/go"
	wait_for test -e "$WORK/orphan" -a -s "$WORK/pid"
	user_writes enable
	kill -USR1 "$(<"$WORK/pid")"
	rm "$WORK/pid"
	echo >"$WORK/go"
	wait "$PID"
	timeout 20 cat trace >"$WORK/trace"
	equal "$(traced "$WORK/trace")" '44 0'
	weighs '^subject;heavy$' 33
	not grep -a set-id profile perf.data
}

@test "a flood from other tasks pauses its samples, and only its own events are lost" {
	enter_own_bank 40
	start_workload -u "$USER_ID" -t 39 getpriority 10
	user_writes "pid $WORKLOAD; set $PRIORITY; period 1; enable"
	workload getpriority 500000
	equal "$(totals count)" '0 0 0'
	kill -STOP "$DAEMON"
	workload getpriority 100000
	go || true
	kill -CONT "$DAEMON"
	user_writes disable
	accounts_for 400
	between "$(total lost)" 1 400
	matches "$(cat ctl)" '# .*: sampled on the CPUs, .* was paused .* cgroup of your own.* cpu-clock'
	matches "$(cat report)" 'ctr00 is sampled on the CPUs, .* was paused .* cgroup of your own'
	not grep 'raise buffer' report
	user_writes reset
	matches "$(cat ctl report)" 'pauses if other tasks'
	not grep 'was paused' ctl report
}

@test "its clock is sampled, but not an event whose periods would tell of other tasks" {
	enter_own_bank 40
	start_workload -u "$USER_ID" -t 39 spin 10000000
	refuses -u "$USER_ID" EDQUOT ctl "pid $WORKLOAD; set page-faults; period 2; enable" \
		'cgroup of your own.* cpu-clock'
	refuses -u "$USER_ID" EDQUOT ctl \
		"pid $WORKLOAD; set syscalls:sys_enter_write; filter count > 9; period 1; enable"
	user_writes "pid $WORKLOAD; set cpu-clock; freq 999; enable"
	go
	user_writes disable
	between "$(weight '^workload;spin$')" 10 "$(total samples)"
	weighs '^workload;' "$(total samples)"
}
