#!/usr/bin/env bats
# Snapshots, tables, and reads that block.
# shellcheck disable=SC2016 # for the inner shells

load shell

setup() {
	mount_pmcfs
}

@test "a one-byte reader never sees a torn number" {
	local head rest
	echo 0x11111111 >all/ctr00
	exec 4<all/ctr00
	head=$(dd bs=1 count=5 status=none <&4)
	echo 0x22222222222 >all/ctr00
	equal "$(cat all/ctr00)" 0x22222222222
	rest=$(dash -c 'read -r rest; echo "$rest"' <&4)
	equal "$head$rest" 0x11111111
}

@test "a running count never steps back under either shell's read" {
	local shell
	echo 'set cpu-clock; enable' >all/ctr00ctl
	for shell in bash dash; do
		"$shell" -ec 'last=0
			for _ in $(seq 200); do
				read -r now <all/ctr00
				[ $((now)) -gt $((last)) ]
				last=$now
			done'
	done
}

@test "pread at 0 polls without reopening, and later offsets continue the snapshot" {
	exec 4<all/ctr00
	echo 0x1234 >all/ctr00
	equal "$(client pread 0 <&4)" 0x1234
	echo 0xabcdef >all/ctr00
	equal "$(client pread 3 <&4)" 234
	equal "$(client pread 0 <&4)" 0xabcdef
	equal "$(client pread 9999 <&4)" ''
}

@test "live files report size 0, or 4096 for a slot's, and are whole at any size" {
	local file
	equal "$(stat -c %s ctl stat info ctrdesc errors all/{ctl,stat,report,wait} | sort -u)" 0
	equal "$(stat -c %s all/{ctr00,ctr00ctl} | sort -u)" 4096
	seq -f 'bank/b%g mkdir' 200 >ctl
	seq -f "bank/b%g set cs$(repeated , 15 | sed 's/,/,cs/g')" 200 >ctl
	equal "$(find bank -maxdepth 1 -name 'b[0-9]*' | sort -u | wc -l)" 200
	equal "$(wc -l <stat)" 3201
	equal "$(grep -c 'set cs' ctl)" 3200
	for file in stat ctl; do
		cmp <(cat "$file") <(dd if="$file" bs=997 status=none)
		equal "$(tail -n 1 "$file")" "$(sed -n '$p' "$file")"
	done
}

@test "stat has a row for each slot in use, with every promised column" {
	enter_own_bank
	printf '%s\n' "ctr00 set $CALLS; enable" 'ctr04 set task switch' >ctl
	echo 'set cpu-clock; enable; disable' >"$MNT/core0000/ctr01ctl"
	calls 12345
	cell_is "$CALLS" stat event bank=bank/own slot=ctr00 state=on count=12345 value=12345 unit=- \
		coverage=1.000
	cell_is 'task switch' stat event slot=ctr04 state=off count=0 enabled_ns=0
	equal "$(wc -l <stat)" 3
	equal "$(cell "$MNT/stat" bank | sort)" $'bank/own\nbank/own\ncore0000'
	cell_is ns "$MNT/stat" unit bank=core0000
}

@test "enabled_ns is the time for which a slot has been enabled" {
	local start elapsed
	start=$(date +%s%N)
	echo 'set cs; enable' >all/ctl
	sleep 0.1
	echo disable >all/ctl
	elapsed=$(($(date +%s%N) - start))
	sleep 0.1
	between "$(cell all/stat enabled_ns)" 100000000 "$elapsed"
}

@test "percpu splits the count of a CPU or cgroup bank" {
	need_cpus 2
	make_cgroup
	make_bank group "cgroup $CGROUP_NAME; set $CALLS; enable"
	start_workload -c 1 getpgid 600
	echo "$WORKLOAD" >"$CGROUP/cgroup.procs"
	echo "set $CALLS; filter common_pid == $WORKLOAD; enable" >all/ctl
	go
	in_cgroup "$CGROUP" workload -c 0 getpgid 50
	equal "$(cell all/percpu count cpu=0) $(cell all/percpu count cpu=1)" '0 600'
	equal "$(cell bank/group/percpu count cpu=0) $(cell bank/group/percpu count cpu=1)" '50 600'
	count_is bank/group/ctr00 650
	echo reset >bank/group/ctl
	equal "$(cell bank/group/percpu count | sort -u)" 0
}

@test "report gives the counts and rates in a form for people" {
	enter_own_bank
	echo "set $CALLS,task-clock; enable" >ctl
	calls 12345
	echo disable >ctl
	matches "$(cat report)" "^ +12,345 +$CALLS +[0-9.]+ [KM]?/s"
	matches "$(cat report)" '^ +[0-9.]+ ms +task-clock'
}

@test "watch streams a block each interval, whose deltas add up to the count" {
	enter_own_bank
	echo "set $CALLS,cs; interval 20ms; enable" >ctl
	calls 7
	spawn cat watch >"$WORK/seen"
	wait_for cell "$WORK/seen" time slot=ctr00 count=7 delta=0
	calls 300
	wait_for cell "$WORK/seen" time slot=ctr00 count=307
	calls 4000
	wait_for cell "$WORK/seen" time slot=ctr00 count=4307 delta=0
	kill "$PID"
	exits_with 143 "$PID"
	equal "$(cell "$WORK/seen" delta slot=ctr00 | awk '{ sum += $1 } END { print sum }')" 4300
	equal "$(grep -c enabled_ns "$WORK/seen")" 1
	equal "$(cell "$WORK/seen" time slot=ctr00)" "$(cell "$WORK/seen" time slot=ctr01)"
}

@test "watch keeps to its grid, without drift" {
	echo 'set cs; interval 20ms; enable' >all/ctl
	head -n 41 all/watch | cell - time >"$WORK/times"
	sort -cnu "$WORK/times"
	between "$(tail -n 1 "$WORK/times" | tr -d . | sed 's/^0*//')" 800 20000
	# Load makes some blocks late, but drift would make the last twenty all late.
	tail -n 20 "$WORK/times" | grep -qE '\.[0-9][02468][01]$'
}

@test "readers of watch do not steal from each other, or from a one-byte reader" {
	echo 'set cs; interval 5ms; enable' >all/ctl
	spawn cat all/watch >"$WORK/other"
	dash -c 'for _ in 0 1 2 3; do IFS= read -r line; echo "$line"; done' <all/watch >"$WORK/seen"
	cell_is $'cs\ncs\ncs' "$WORK/seen" event slot=ctr00
	wait_for cell "$WORK/other" delta slot=ctr00
}

@test "wait blocks until an alarm is reached, prints that row and ends" {
	local readers=() reader
	enter_own_bank
	printf '%s\n' "set $CALLS,$CALLS; enable" 'ctr00 alarm 5000' 'ctr01 alarm 1000' >ctl
	for reader in 0 1; do
		spawn cat wait >"$WORK/woken$reader"
		readers+=("$PID")
	done
	calls 999
	sleep 0.1
	wait_for is_blocked "${readers[@]}"
	calls 1
	for reader in 0 1; do
		exits_with 0 "${readers[reader]}"
		cell_is 1000 "$WORK/woken$reader" count slot=ctr01
		equal "$(wc -l <"$WORK/woken$reader")" 2
	done
	cell_is ctr01 wait slot
}

@test "wait follows alarms that are set, moved and removed while it blocks" {
	echo 'set alignment-faults; enable' >all/ctl
	echo 'alarm 10' >all/ctl
	spawn cat all/wait >"$WORK/woken"
	wait_for is_blocked "$PID"
	echo noalarm >all/ctl
	echo 50 >all/ctr00
	echo 'alarm 1000000' >all/ctl
	is_blocked "$PID"
	echo 'alarm 50' >all/ctl
	exits_with 0 "$PID"
	cell_is 50 "$WORK/woken" count
}

@test "poll sleeps on wait and watch until there is something to read" {
	enter_own_bank
	echo "set $CALLS; alarm 10; interval 600s; enable" >ctl
	exec 4<./wait
	equal "$(client poll 20 <&4)" idle
	spawn bash -c 'client poll 600000 <&4' >"$WORK/polled"
	calls 10
	exits_with 0 "$PID"
	equal "$(cat "$WORK/polled")" ready
	cell_is 10 - count <&4

	exec 4<./watch
	[ "$(client poll 0 <&4)" = idle ] || read -r _ <&4
	equal "$(client poll 20 <&4)" idle
	echo 'interval 30ms' >ctl
	equal "$(client poll 20000 <./watch)" ready
	equal "$(client poll 0 <ctr00)" ready
}

@test "a read that may not block says so" {
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	fails_with 'temporarily unavailable' dd if=all/wait iflag=nonblock
}

@test "200 blocked readers hold no thread, delay nobody, and end on a signal" {
	echo 'set alignment-faults; alarm 1000000; interval 600s; enable' >all/ctl
	# A plain shell starts them, because bats traces each command of its own.
	spawn dash -c 'for _ in $(seq 100); do
			for file in wait watch; do
				setpriv --pdeathsig KILL cat "all/$file" >/dev/null &
				echo $!
			done
		done
		wait' >"$WORK/readers"
	wait_for prints 200 grep -c . "$WORK/readers"
	local readers
	mapfile -t readers <"$WORK/readers"
	wait_for is_blocked "${readers[@]}"
	between "$(find "/proc/$DAEMON/task" -mindepth 1 -maxdepth 1 | wc -l)" 1 50

	echo 77 >all/ctr01
	count_is all/ctr01 77
	chmod 640 all/wait all/watch
	make_bank other 'cpus all; set cpu-clock; alarm 1; enable'
	cell_is ctr00 bank/other/wait slot

	kill -TERM "${readers[@]:0:100}"
	kill -KILL "${readers[@]:100}"
	exits_with 0 "$PID"
}

@test "a shell's trap runs while it is blocked in read" {
	local shell
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	for shell in bash dash; do
		spawn "$shell" -c 'trap "exit 7" TERM; read -r row <all/wait'
		wait_for is_blocked "$PID"
		kill -TERM "$PID"
		exits_with 7 "$PID"
	done
}

@test "mawk survives a stop and continue while it reads watch, and a brief one on wait" {
	need_program mawk
	local waiter
	echo 'set alignment-faults; alarm 1000000; interval 50ms; enable' >all/ctl
	spawn mawk -W interactive '/ 1000000 / { exit 7 }' all/wait
	waiter=$PID
	spawn mawk -W interactive '/ 1000000 / { exit 7 }' all/watch
	for _ in 1 2; do
		wait_for is_blocked "$waiter" "$PID"
		kill -STOP "$waiter" && kill -CONT "$waiter"
		kill -STOP "$PID"
		wait_for is_stopped "$PID"
		kill -CONT "$PID"
	done
	echo 1000000 >all/ctr00
	exits_with 7 "$waiter"
	exits_with 7 "$PID"
}

@test "a reader of wait can be stopped though no alarm comes, and then go on" {
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	spawn cat all/wait >"$WORK/woken"
	wait_for is_blocked "$PID"
	kill -STOP "$PID"
	wait_for is_stopped "$PID"
	kill -CONT "$PID"
	echo 1000000 >all/ctr00
	exits_with 0 "$PID"
	cell_is 1000000 "$WORK/woken" count
}

@test "report gives no rate for a count that was loaded" {
	echo 'set cs; enable' >all/ctl
	matches "$(cat all/report)" ' cs .*/s'
	echo 1000000 >all/ctr00
	matches "$(cat all/report)" ' cs'
	not matches "$(cat all/report)" ' cs .*/s'
}

@test "report gives no rate once descendants count on after the process" {
	mkdir bank/a
	mkfifo "$WORK/go" "$WORK/done"
	# shellcheck disable=SC2016 # for the inner shell
	dash -c 'echo "pid self; set page-faults; enable" >bank/a/ctl
		(read -r _ <"$0/go" && workload fault 100 && echo >"$0/done") 3>&- &' "$WORK"
	cell_is ended bank/a/stat state
	echo >"$WORK/go"
	read -r _ <"$WORK/done"
	matches "$(cat bank/a/report)" 'page-faults +\(with descendants'
}

@test "a reader of watch that seeks back, as head and bash's read do, loses no row" {
	echo 'set cs,faults,migrations; interval 5ms; enable' >all/ctl
	exec 4<all/watch
	for _ in {0..6}; do
		equal "$(client poll 20000 <&4)" ready
		head -n 1 <&4
	done >"$WORK/seen"
	equal "$(cell "$WORK/seen" slot | paste -s -d ' ')" 'ctr00 ctr01 ctr02 ctr00 ctr01 ctr02'
}
