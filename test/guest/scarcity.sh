# More slots than counters. Each of two CPUs has six for instructions, and one more for cycles.
# shellcheck shell=dash

TURNS=25000000
INSTRUCTIONS=$((2 * TURNS))
COUNT='set instructions:u; enable'

# all_count BANK N: the first N slots of a bank are on, and see a loop on CPU 0.
all_count() {
	echo reset >"$1/ctl"
	workload -c 0 spin $TURNS
	cat "$1/stat" >"$WORK/stat"
	for slot in $(seq 0 $(($2 - 1))); do
		near "$(cell "$WORK/stat" count "slot=ctr0$slot" state=on)" $INSTRUCTIONS 2
	done
}

one_too_many() {
	fill core0000 6 "$COUNT"
	echo 'set cycles; enable' >core0000/ctr07ctl
	echo 'set instructions:u' >core0000/ctr06ctl
	refuses EBUSY core0000/ctr06ctl enable 'counter'
	note "$(tail -n 1 errors)"
	state_is off core0000 ctr06
	all_count core0000 6
	echo "$COUNT" >core0001/ctr00ctl
}

freed() {
	fill core0000 6 "$COUNT"
	echo "$1" >core0000/ctr05ctl
	echo "$COUNT" >all/ctr00ctl
	all_count all 1
}

whole_line() {
	echo 'set page-faults; enable' >core0000/ctl
	before=$(cat core0000/ctl)
	refuses EBUSY core0000/ctl "set r08,r08,r08,r08,r08,r08,r08; enable" 'counter'
	equal "$(cat core0000/ctl)" "$before"
	fill core0000 6 "$COUNT"
}

one_cpu_full() {
	fill core0001 6 "$COUNT"
	refuses EBUSY all/ctr00ctl "$COUNT" 'counter'
	fill core0000 6 "$COUNT"
}

# The kernel would serve the older event, at the cost of the youngest.
no_theft() {
	echo "$COUNT" >all/ctr00ctl
	echo disable >all/ctr00ctl
	fill core0000 6 "$COUNT"
	refuses EBUSY all/ctr00ctl enable 'counter'
	all_count core0000 6
}

start_rival() {
	READY=$WORK/rival
	spawn rival "$READY" 6
	WORKLOAD=$PID
	wait_for test -e "$READY"
}

held_by_another() {
	start_rival
	go_and_stay
	refuses EBUSY core0000/ctr00ctl "$COUNT" 'counter'
	note "$(tail -n 1 errors)"
}

cpu_starves() {
	start_rival
	echo "$COUNT" >"$1/ctr00ctl"
	go_and_stay
	workload -c 0 spin $TURNS
	is_starved "$1" ctr00
	go
	is_starved "$1" ctr00
	echo enable >"$1/ctr00ctl"
	cell_is gap "$1/stat" doubt
	all_count "$1" 1
	cell_is - "$1/stat" doubt coverage=1.000
}

process_starves() {
	mkdir bank/b
	start_workload -c 0 -s spin $TURNS
	echo "pid $WORKLOAD; $COUNT" >bank/b/ctl
	fill core0000 6 "$COUNT"
	go_and_stay
	is_starved bank/b ctr00
	echo clear >core0000/ctl
	echo enable >bank/b/ctr00ctl
	state_is on bank/b ctr00
}

exited_process_starved() {
	mkdir bank/b
	start_workload -c 0 spin $TURNS
	echo "pid $WORKLOAD; $COUNT" >bank/b/ctl
	fill core0000 6 "$COUNT"
	go
	is_starved bank/b ctr00
}

# child_starves COMMAND: the parent keeps its counter on CPU 0, while its child runs on a full CPU.
child_starves() {
	mkdir bank/b
	fill core0001 6 "$COUNT"
	spawn taskset -c 0 sh -c "echo 'pid self; $COUNT' >bank/b/ctl && $1; : >$WORK/done; sleep 999"
	wait_for test -e "$WORK/done"
	is_starved bank/b ctr00
}

cgroup_starves() {
	mkdir -p /sys/fs/cgroup/hungry bank/b
	fill core0000 6 "$COUNT"
	# Whether the kernel can tell at once is up to it.
	if echo "cgroup hungry; $COUNT" >bank/b/ctl; then
		in_cgroup /sys/fs/cgroup/hungry workload -c 0 spin $TURNS
		is_starved bank/b ctr00
	else
		refuses EBUSY bank/b/ctl "cgroup hungry; $COUNT" 'counter'
	fi
}

no_false_starvation() {
	mkdir -p /sys/fs/cgroup/busy bank/process bank/cgroup
	start_workload -l -s -t 2 -p 2 "$1" 2000
	echo "$WORKLOAD" >/sys/fs/cgroup/busy/cgroup.procs
	echo "pid $WORKLOAD; set instructions,cycles; enable" >bank/process/ctl
	echo 'cgroup busy; set instructions,cycles; enable' >bank/cgroup/ctl
	echo 'set instructions,cycles; enable' >all/ctl
	kill -USR1 "$WORKLOAD"
	while [ -e "$READY" ]; do
		equal "$(cell stat state | sort -u)" on
	done
	echo disable >bank/process/ctl
	echo enable >bank/process/ctl
	equal "$(cell stat state | sort -u)" on
	equal "$(cell stat coverage | sort -u)" 1.000
}

twelve_shared() {
	fill core0000 12 'set instructions:u; share'
	start_workload -c 0 spin 200000000
	echo enable >core0000/ctl
	go
	echo disable >core0000/ctl
	note "12 shared slots, for 400000000: $(cell core0000/stat count | sort -n | sed -n '1p;$p' | xargs)"
	equal "$(cell core0000/stat count | wc -l)" 12
	for estimate in $(cell core0000/stat count); do
		near "$estimate" 400000000 1
	done
	for coverage in $(cell core0000/stat coverage); do
		matches "$coverage" '^0\.[45]'
	done
	equal "$(cell core0000/stat doubt | sort -u)" shared
}

# Bursts and pauses make a plain scaled estimate fall.
never_back() {
	fill core0000 12 'set instructions:u; share; enable'
	for _ in $(seq 25); do
		workload -c 0 spin 2000000
		cat core0000/stat
		sleep 0.01
		cat core0000/stat
	done >"$WORK/tables"
	cell "$WORK/tables" count bank=core0000 >"$WORK/counts"
	equal "$(wc -l <"$WORK/counts")" 600
	awk '$1 == "-" { next } $1 < last[NR % 12] { exit 1 } { last[NR % 12] = $1 }' "$WORK/counts"
	between "$(tail -n 1 "$WORK/counts")" 50000000 400000000
}

shared_without_counter() {
	fill core0000 6 "$COUNT"
	echo "share; $COUNT" >core0000/ctr06ctl
	workload -c 0 spin $TURNS
	cell_is 0.000 core0000/stat coverage slot=ctr06
	sleep 1
	is_starved core0000 ctr06
}

quota() {
	echo 'alice:x:1000:1000::/:/bin/sh' >/etc/passwd
	chmod 1777 bank
	su alice -c "cd $MNT && mkdir bank/a && echo 'set r08,r08,r08,r08' >bank/a/ctl"
	equal "$(su alice -c "echo 'ctr04 set r08' | put $MNT/bank/a/ctl")" EDQUOT
	su alice -c "echo 'ctr04 share; set r08' >$MNT/bank/a/ctl"
}

refusal_keeps_percpu() {
	echo 'set cpu-clock; enable' >all/ctr00ctl
	echo 'disable' >all/ctr00ctl
	echo 'set instructions' >all/ctr01ctl
	fill core0001 6 "$COUNT"
	before=$(cat all/percpu all/stat)
	refuses EBUSY all/ctl enable
	equal "$(cat all/percpu all/stat)" "$before"
}

# With every counter taken, the old one must stop before the new one can start.
replaced_when_full() {
	mkdir bank/b
	start_workload -c 1 -s spin $TURNS
	echo "pid $WORKLOAD; $COUNT" >bank/b/ctl
	go_and_stay
	echo 'freq 99' >bank/b/ctl
	near "$(cell bank/b/stat count doubt=-)" $INSTRUCTIONS 2

	fill core0000 6 "$COUNT"
	workload -c 0 spin $TURNS
	echo 'ctr02 freq 99' >core0000/ctl
	near "$(cell core0000/stat count slot=ctr02 state=on doubt=gap)" $INSTRUCTIONS 5
	equal "$(cell core0000/stat slot doubt=- | wc -l)" 5
}

short_process_starves() {
	mkdir bank/b
	start_workload -c 0 -l -p 1 spin 1
	fill core0001 6 "$COUNT"
	echo "pid $WORKLOAD; $COUNT" >bank/b/ctl
	fill core0000 6 "$COUNT"
	go
	cell_is - bank/b/stat count
}

check 'a process that ends at once, without ever having a counter, gives no number' short_process_starves
check 'a replaced counter leaves a gap, unless its process slept' replaced_when_full
check 'a user has a quota of counters, and may share beyond it' quota
check 'a refused enable leaves the counts of every CPU as they were' refusal_keeps_percpu
check 'a slot too many is refused, and the rest count on' one_too_many
check 'disable frees a counter' freed disable
check 'clear frees a counter' freed clear
check 'a line that needs too many counters changes nothing' whole_line
check 'one full CPU refuses a slot of all' one_cpu_full
check 'enabling an old slot takes no counter from a newer one' no_theft
check 'counters that another program holds are refused' held_by_another
check 'a core that loses its counter is starved until enabled' cpu_starves core0000
check 'all is starved when one CPU loses its counter' cpu_starves all
check 'a process that loses its counter is starved until enabled' process_starves
check 'a starved process stays so when it has exited' exited_process_starved
check 'a child that starved and exited starves the slot' child_starves "workload -c 1 spin $TURNS"
check 'a child that starved and lives starves the slot' \
	child_starves "{ workload -c 1 spin 99999999999 & sleep 0.1; kill -STOP \$!; }"
check 'a child that starves for 1% of the time is noticed' \
	child_starves 'workload -c 0 spin 100000000; workload -c 1 spin 1000000'
check 'a cgroup without a counter gives no number' cgroup_starves
check 'yielding tasks are not taken for starved' no_false_starvation sched_yield
check 'sleeping tasks are not taken for starved' no_false_starvation nap
check 'twelve shared slots are within 1%' twelve_shared
check 'shared estimates never step back' never_back
check 'a shared slot that never ran gives no number' shared_without_counter
