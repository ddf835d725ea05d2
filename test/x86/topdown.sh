# The kernel group of `slots` and the top-down metrics, on two CPUs.
# shellcheck shell=dash

TURNS=10000000
SLOTS=$((20 * TURNS))
RETIRING=$((SLOTS * 102 / 255))
BOTH="set cpu/slots/u,cpu/topdown-retiring/u"
GROUP=/sys/fs/cgroup/topdown

work() {
	workload -c "${1:-0}" spin $TURNS
}

# counted BANK TIMES: the first two slots saw the work that many times.
counted() {
	near "$(count "$1/ctr00")" $(($2 * SLOTS)) 20
	near "$(count "$1/ctr01")" $(($2 * RETIRING)) 20
}

is_whole() {
	equal "$(cell "$1/stat" coverage | sort -u)" 1.000
}

changed_while_running() {
	echo 'set topdown-fe-bound,topdown-be-bound; enable' >core0000/ctl
	echo "$BOTH" >core0000/ctl
	work
	counted core0000 1
	is_whole core0000

	mkdir bank/b
	echo "cpus 0; $BOTH; share; enable" >bank/b/ctl
	echo clear >core0000/ctl
	echo 'cpus 0-1' >bank/b/ctl
	work
	counted bank/b 1
}
check 'a running bank takes other events and another target' changed_while_running

joined_while_running() {
	echo "set cpu/slots/u; enable" >core0000/ctl
	work
	echo "ctr01 set cpu/topdown-retiring/u; enable" >core0000/ctl
	work
	near "$(count core0000/ctr00)" $((2 * SLOTS)) 20
	near "$(count core0000/ctr01)" $RETIRING 20
}
check 'a metric joins slots that is already counting' joined_while_running

# stopped_alone SLOT OTHER EXPECTED OTHER_EXPECTED
stopped_alone() {
	echo "$BOTH; enable" >core0000/ctl
	echo "$1 disable" >core0000/ctl
	work
	echo "$1 enable" >core0000/ctl
	work
	near "$(count "core0000/$1")" "$3" 20
	echo "$1 clear" >core0000/ctl
	work
	near "$(count "core0000/$2")" $((3 * $4)) 20
	is_whole core0000
}
check 'the leader stops and goes alone' stopped_alone ctr00 ctr01 $SLOTS $RETIRING
check 'a metric stops and goes alone' stopped_alone ctr01 ctr00 $RETIRING $SLOTS

same_metric_twice() {
	mkdir bank/p
	taskset 1 sh -c "echo 'pid self; $BOTH; $1; enable' >bank/p/ctl
		echo 'ctr09 set cpu/topdown-retiring/u; enable' >bank/p/ctl
		workload spin $TURNS && workload spin $TURNS; exit"
	counted bank/p 2
	near "$(count bank/p/ctr09)" $((2 * RETIRING)) 20
}
check 'a process forks with one metric in two slots' same_metric_twice noshare
check 'so it does if only one of them is shared' same_metric_twice share

twice_on_a_cpu() {
	echo "$BOTH,cpu/topdown-retiring/u,cpu/slots/u; enable" >core0000/ctl
	work
	echo disable >core0000/ctl
	counted core0000 1
	count_is core0000/ctr02 "$(count core0000/ctr01)"
	count_is core0000/ctr03 "$(count core0000/ctr00)"
}
check 'two slots of one event agree' twice_on_a_cpu

from_exec() {
	mkdir bank/p
	taskset 1 sh -c "echo 'pid self; $BOTH; enable onexec' >bank/p/ctl
		for i in \$(seq 500); do :; done; exec workload -p 1 spin $TURNS"
	counted bank/p 2
	is_whole bank/p
}
check 'a group starts at exec, and is inherited' from_exec

hotplug() {
	echo "$BOTH; enable" >core0001/ctl
	work 1
	offline 1
	wait_for state_is offline core0001 ctr01
	counted core0001 1
	online 1
	wait_for state_is on core0001 ctr01
	work 1
	echo disable >core0001/ctl
	counted core0001 2
	near "$(count core0001/ctr01)" $(($(count core0001/ctr00) * 102 / 255)) 1
}
check 'counts outlast their CPU, and go on at its return' hotplug

cgroup_returns() {
	mkdir bank/c
	echo "cgroup topdown; $BOTH; enable" >bank/c/ctl
	for times in 1 2; do
		mkdir $GROUP
		state_is on bank/c ctr00
		in_cgroup $GROUP workload -c 0 spin $TURNS
		rmdir $GROUP
		counted bank/c $times
	done
}
check 'a cgroup comes, goes and comes back' cgroup_returns

second_group() {
	mkdir bank/p
	echo "$BOTH; enable" >core0000/ctl
	refuses EBUSY all/ctl "$BOTH; enable" 'one top-down group'
	not matches "$(tail -n 1 errors)" watchdog
	start_workload -c 0 spin $TURNS
	echo "pid $WORKLOAD; $BOTH; enable" >bank/p/ctl
	go
	is_starved bank/p ctr00
	is_starved bank/p ctr01
}
check 'a second group is refused on a CPU, and starved on a process' second_group

no_theft() {
	echo "$BOTH" >all/ctl
	echo "$BOTH; enable" >core0000/ctl
	refuses EBUSY all/ctl enable
	echo reset >core0000/ctl
	work
	counted core0000 1
}
check 'enabling an old group takes nothing from a newer one' no_theft

quota() {
	chmod 1777 bank
	as_user 1000 mkdir bank/a
	as_user 1000 sh -c "echo '$BOTH,r1,r2,r3' >bank/a/ctl"
	refuses -u 1000 EDQUOT bank/a/ctl 'ctr05 set r4'
	as_user 1000 sh -c "echo 'ctr05 set cpu/topdown-fe-bound/u' >bank/a/ctl"
}
check "a group is one counter of a user's quota" quota
