#!/usr/bin/env bats
# A count is whole, or every file that shows it says why it is not.
# shellcheck disable=SC2016 # for the inner shells

load ../shell/shell

setup() {
	mount_pmcfs
}

# is_whole BANK COUNT
is_whole() {
	cell_is "$2" "bank/$1/stat" count coverage=1.000 doubt=- &&
		not grep '~' "bank/$1/report" && not grep "^pmcfs_slot_doubt.*bank/$1\"" metrics.prom
}

# is_doubted BANK REASON: of the bank's first slot.
is_doubted() {
	cell_is "$2" "bank/$1/stat" doubt slot=ctr00 &&
		matches "$(cell "bank/$1/stat" coverage slot=ctr00)" '^0\.' &&
		matches "$(cat "bank/$1/report")" "^ +~[0-9].*\\($2: " &&
		matches "$(cat "bank/$1/report")" "^~ $2: " &&
		matches "$(cat metrics.prom)" "^pmcfs_slot_doubt\\{bank=\"bank/$1\",slot=\"ctr00\".*reason=\"$2\"\\} 1\$"
}

random_lines() {
	local seed
	for seed in 1 2; do
		mkdir "bank/$seed"
		"$BUILD/test/core/random_lines" "bank/$seed" "$1" "$seed" >"$WORK/log" ||
			fail "seed $seed, after: $(tail -n 8 "$WORK/log")"
		rmdir "bank/$seed"
	done
}

# counts_whole_beside SCRIPT: banks of each kind count a busy workload on CPU 0, while the daemon and
# a shell that repeats SCRIPT interrupt it from CPU 1. Their ctr01 is another tracepoint.
counts_whole_beside() {
	local bank rounds hits=500000
	need_cpus 2
	make_cgroup
	mkdir "$CGROUP"/{a,b}
	taskset -acp 1 "$DAEMON" >/dev/null
	start_workload -s -c 0 getpgid $hits
	echo "$WORKLOAD" >"$CGROUP/a/cgroup.procs"
	make_bank cpu 'cpus 0'
	make_bank task "pid $WORKLOAD"
	make_bank cgroup "cgroup $CGROUP_NAME"
	make_bank samples 'cpus 0'
	for bank in bank/{cpu,task,cgroup,samples}; do
		echo "set $CALLS,syscalls:sys_enter_getsid,cs; enable" >"$bank/ctl"
		echo "filter common_pid == $WORKLOAD" >"$bank/ctr00ctl"
	done
	echo 'period 10000' >bank/samples/ctr00ctl
	export CGROUP WORKLOAD
	rounds=$(taskset -c 1 sh -ec 'kill -USR1 $WORKLOAD; n=0
		while [ -e "$0" ]; do eval "$1"; n=$((n + 1)); done; echo $n' "$READY" "$1")
	for bank in cpu task cgroup samples; do
		cell_is $hits "bank/$bank/stat" count slot=ctr00 doubt=-
	done
	[ "$rounds" -ge 10 ] || skip "the machine is so busy that only $rounds rounds ran beside the workload"
}

@test "a sampling attach to the daemon's own tree misses nothing" {
	make_bank b "pid $DAEMON; set $CALLS; period 1; enable"
	is_whole b 0
}

@test "after random lines on a process, each count is exact or doubted" {
	random_lines pid
}

@test "after random lines on CPUs, each count is exact or doubted" {
	random_lines cpus
}

@test "after random lines on a cgroup, each count is exact or doubted" {
	make_cgroup
	random_lines "$CGROUP"
}

@test "enable, disable and reset reach threads that are being forked at that moment" {
	make_bank b "set $CALLS,$CALLS"
	"$BUILD/test/core/fork_race" bank/b 600
}

@test "a hit is counted once, though other slots start and stop in the middle of it" {
	counts_whole_beside 'for ctl in bank/*/ctr0[12]ctl; do echo disable >$ctl; echo enable >$ctl; done'
}

@test "a hit is counted once, though its task moves to another cgroup in the middle of it" {
	counts_whole_beside 'for to in b a; do
		echo $WORKLOAD >$CGROUP/$to/cgroup.procs
		printf "ctr01 disable\nctr01 enable\n" >bank/task/ctl
	done'
}

@test "where sampling changes under a running slot, no event is sampled twice" {
	local line
	spawn workload nap 99999999
	make_bank b "pid $PID; set syscalls:sys_enter_clock_nanosleep; period 1; enable"
	for line in stack nostack 'filter flags == 0' nofilter stack; do echo "$line" >bank/b/ctl; done
	echo disable >bank/b/ctl
	[ "$(cell bank/b/stat doubt)" = - ] || skip 'the workload never paused'
	cell_is "$(count bank/b/ctr00)" bank/b/stat samples lost=0
}

@test "a clock goes on whole when it starts to sample, however hard that is throttled" {
	spawn workload spin 99999999999
	make_bank b "pid $PID; set task-clock,task-clock; enable"
	echo 'ctr00 period 10000' >bank/b/ctl
	sleep 0.3
	echo disable >bank/b/ctl
	cell_is $'-\n-' bank/b/stat doubt
	near "$(count bank/b/ctr00)" "$(count bank/b/ctr01)" 2
}

@test "a count that throttling cut short is doubted, and whole again after a reset" {
	local event=sched:sched_stat_runtime
	start_workload -s spin 200000000
	make_bank b "pid $WORKLOAD; set $event,$event"
	printf '%s\n' 'ctr00 period 1' enable >bank/b/ctl
	go_and_stay
	[ "$(cell bank/b/stat throttled slot=ctr00)" -gt 0 ] || skip 'the kernel did not throttle'
	is_doubted b throttled
	cell_is - bank/b/stat doubt slot=ctr01 coverage=1.000
	echo 'nosample; reset' >bank/b/ctl
	cell_is $'-\n-' bank/b/stat doubt
}

# Makes $SET_ID, a workload that runs as another user.
make_set_id() {
	SET_ID=$WORK/set-id
	install -m 4755 -o 4002 "$BUILD/test/support/workload" "$SET_ID"
	! findmnt -n -o OPTIONS -T "$WORK" | grep -q nosuid || skip 'needs set-id programs in /tmp'
}

@test "a set-id exec is doubted, by the target or a child, exited or alive" {
	make_set_id
	mkdir bank/{target,child,alive,plain}
	(echo "pid self; set $CALLS; enable" >bank/target/ctl && exec "$SET_ID" getpgid 5)
	(echo "pid self; set $CALLS; enable" >bank/child/ctl && sh -c '"$0" getpgid 5; true' "$SET_ID" && true)
	(echo "pid self; set $CALLS; enable" >bank/plain/ctl && sh -c 'workload -t 2 -p 2 getpgid 5; true' && true)
	spawn sh -c 'echo "pid self; set $1; enable" >bank/alive/ctl; exec "$0" -w "$2" getpgid 5' \
		"$SET_ID" "$CALLS" "$WORK/ready"
	wait_for test -e "$WORK/ready"
	is_doubted target missed
	is_doubted child missed
	is_doubted alive missed
	is_whole plain 45
	echo reset >bank/alive/ctl
	is_doubted alive missed
}

@test "a set-id program that ran while the slot was off, or before a reset, casts no doubt" {
	make_set_id
	make_bank b "pid $BASHPID; set $CALLS"
	"$SET_ID" getpgid 5
	echo enable >bank/b/ctl
	calls 3
	is_whole b 3
	"$SET_ID" getpgid 5
	is_doubted b missed
	echo reset >bank/b/ctl
	calls 4
	is_whole b 4
}

@test "a thousand short commands, and an exec from a second thread, cast no doubt" {
	need_program python3
	make_bank b "pid $BASHPID; set $CALLS; enable"
	seq 1000 | xargs -n 1 -P 4 true
	python3 -c 'import os, threading
threading.Thread(target=os.execvp, args=("workload", ["workload", "getpgid", "7"])).start()'
	is_whole b 7
}

@test "a daemon without root sees a set-id exec too, and takes stacks" {
	[ "$(</proc/sys/kernel/perf_event_paranoid)" -le 2 ] || skip 'needs perf_event_paranoid of 2 or less'
	make_set_id
	unmount_pmcfs
	mount_pmcfs -u nobody
	run -0 as_user nobody sh -ec 'cd "$0"; mkdir bank/escaped bank/plain
		(echo "pid self; set faults:u; enable" >bank/escaped/ctl; "$1" fault 5; true)
		(echo "pid self; set faults:u; period 1; stack; enable" >bank/plain/ctl; workload fault 5; true)
		cat stat' "$MNT" "$SET_ID"
	cell_is missed - doubt bank=bank/escaped <<<"$output"
	cell_is - - doubt bank=bank/plain <<<"$output"
	between "$(cell - samples bank=bank/plain <<<"$output")" 5 1000
}

@test "a task of the tree that its user may not measure is doubted" {
	make_set_id
	chmod 1777 bank
	spawn exec_as_user 4001 sh -c '"$0" -w "$1" getpgid 5; true' "$SET_ID" "$WORK/ready"
	wait_for test -e "$WORK/ready"
	as_user 4001 sh -c 'mkdir bank/b; echo "pid $0; set $1; enable" >bank/b/ctl' "$PID" "$CALLS"
	pkill -KILL -P "$PID"
	is_doubted b missed
}

@test "an orphan is still counted after a new attach" {
	make_bank b "pid $BASHPID; set $CALLS; enable"
	local orphan
	orphan=$(sh -c 'workload -w "$0" getpgid 60 >/dev/null 3>&- & echo $!' "$WORK/ready")
	wait_for test -e "$WORK/ready"
	printf '%s\n' 'ctr00 filter pid == 0' "ctr01 set $CALLS; enable" >bank/b/ctl
	kill -USR1 "$orphan"
	wait_for has_exited "$orphan"
	is_whole b $'60\n60'
}

@test "a cgroup that has never existed has no coverage, and its time starts when it does" {
	make_cgroup
	make_bank b "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	sleep 0.3
	cell_is 0.000 bank/b/stat coverage count=0 enabled_ns=0
	is_doubted b gap
	local start=${EPOCHREALTIME//[.,]/}
	mkdir "$CGROUP/web"
	wait_for cell_is on bank/b/stat state
	in_cgroup "$CGROUP/web" workload getpgid 20
	rmdir "$CGROUP/web"
	is_whole b 20
	local lived=$((${EPOCHREALTIME//[.,]/} - start))
	sleep 0.3
	between "$(cell bank/b/stat enabled_ns)" 1 $((lived * 1000))
}

# unseen COMMAND...: runs it while the daemon stands still.
unseen() {
	local status=0
	kill -STOP "$DAEMON"
	(cd / && "$@") || status=$?
	kill -CONT "$DAEMON"
	return "$status"
}

# live_in CGROUP: makes it, and runs a workload there.
live_in() {
	mkdir -p "$1" && in_cgroup "$1" workload getpgid 20
}

come_and_go() {
	live_in "$1" && find "$2" -depth -type d -delete
}

@test "a cgroup that ran before the daemon heard of it is late, and so are its figures" {
	make_cgroup
	make_bank b "cgroup $CGROUP_NAME/web; set $CALLS,task-clock; enable"
	unseen live_in "$CGROUP/web"
	is_doubted b late
	cell_is late bank/b/percpu doubt slot=ctr00 cpu=0
	matches "$(cat bank/b/report)" '~[0-9.]+ +CPUs utilized'
	echo reset >bank/b/ctl
	in_cgroup "$CGROUP/web" workload getpgid 7
	cell_is 7 bank/b/stat count slot=ctr00 doubt=-
}

@test "a cgroup that came and went unseen is late, and one of the same name elsewhere is not" {
	local top
	make_cgroup
	for top in a/web a; do
		make_bank b "cgroup $CGROUP_NAME/a/web; set $CALLS; enable"
		mkdir -p "$CGROUP/a/web"
		wait_for cell_is on bank/b/stat state
		in_cgroup "$CGROUP/a/web" workload getpgid 1
		find "${CGROUP:?}/$top" -depth -type d -delete
		unseen come_and_go "$CGROUP/web" "$CGROUP/web"
		sleep 0.2
		is_whole b 1
		unseen come_and_go "$CGROUP/a/web" "$CGROUP/$top"
		wait_for is_doubted b late
		rmdir bank/b
	done
}

@test "a cgroup that comes during a shortage is explained, and counted once that ends" {
	make_cgroup
	make_bank busy "cgroup $CGROUP_NAME/busy; set $CALLS; enable"
	make_bank idle "cgroup $CGROUP_NAME/idle; set $CALLS; enable"
	prlimit --pid "$DAEMON" --nofile=3:
	mkdir "$CGROUP/idle"
	live_in "$CGROUP/busy"
	fails_with 'Too many open files' cat bank/busy/ctr00
	cell_is - bank/busy/stat count
	wait_for grep -q 'bank/idle: .*EMFILE: .*limit' errors
	prlimit --pid "$DAEMON" "--nofile=$(ulimit -Hn):"
	wait_for cell_is $'on\non' stat state
	in_cgroup "$CGROUP/idle" workload getpgid 3
	in_cgroup "$CGROUP/busy" workload getpgid 5
	is_whole idle 3
	count_is bank/busy/ctr00 5
	is_doubted busy gap
}

@test "a new counter does not hide what a shortage cost the old one" {
	make_cgroup
	make_bank b "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	prlimit --pid "$DAEMON" --nofile=3:
	live_in "$CGROUP/web"
	sleep 0.7 # so that the next retry is unlikely to come first
	prlimit --pid "$DAEMON" "--nofile=$(ulimit -Hn):"
	echo 'freq 99' >bank/b/ctl
	is_doubted b gap
}

@test "a counter that is opened after the daemon has lost track of forks is doubted" {
	make_bank b "pid $BASHPID; set $CALLS; enable"
	unseen sh -c 'for _ in $(seq 30); do workload -c 0 -t 300 getsid 0; done'
	is_doubted b missed
	echo reset >bank/b/ctl
	is_whole b 0
	echo 'filter pid == 0' >bank/b/ctl
	is_doubted b missed
}

@test "one line starts and stops the slots of many threads together" {
	local line counts
	spawn sh -c 'workload -t 1000 -w "$0" getpgid 1 & workload getpgid 99999999999' "$WORK/ready"
	wait_for test -e "$WORK/ready"
	make_bank b "pid $PID; set $CALLS,$CALLS,$CALLS"
	# The daemon may be preempted between two slots, so each line gets a few tries.
	for line in 'reset; enable' $'enable\nreset'; do
		for _ in {1..10}; do
			printf '%s\n' "$line" disable >bank/b/ctl
			mapfile -t counts < <(cell bank/b/stat count | sort -n)
			[ "${counts[0]}" -eq 0 ] || [ $((counts[2] - counts[0])) -ge 500 ] || continue 2
		done
		pkill -KILL -P "$PID"
		fail "after '$line' they differ: ${counts[*]}"
	done
	pkill -KILL -P "$PID"
}

@test "report says how much of a count its samples stand for, with the remedy when that is little" {
	mkdir bank/short bank/long
	(echo 'pid self; set faults; period 1000; enable' >bank/short/ctl && seq 50 | xargs -n 1 true)
	(echo 'pid self; set faults; period 100; enable' >bank/long/ctl && exec workload -c 0 fault 20000)
	matches "$(cat bank/short/report)" 'stand for [0-9]?[0-9]% of its count: a task that exits.*cgroup'
	make_bank late "pid $BASHPID; set $CALLS; enable"
	calls 90
	echo 'period 1' >bank/late/ctl
	calls 10
	matches "$(cat bank/late/report)" 'stand for 10% of its count: it also counted without sampling'
	matches "$(cat bank/long/report)" 'stand for (9[89]|100)% of its count\.$'
}
