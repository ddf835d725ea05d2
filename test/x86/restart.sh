# Hardware counters through `restart`, and through a crash under -o keep.
# shellcheck shell=dash

TURNS=10000000
GROUP=/sys/fs/cgroup/restart
# shellcheck disable=SC2034 # for check
MOUNT_OPTIONS='-o keep'

# crash COMMAND...: runs COMMAND while there is no daemon.
crash() {
	local old
	old=$(awk '$1 == "pid" { print $2 }' info)
	kill -STOP "$DAEMON"
	kill -KILL "$old"
	"$@"
	kill -CONT "$DAEMON"
	wait_for cat info >/dev/null
}

groups_go_on() {
	mkdir -p bank/b $GROUP
	start_workload -c 0 -s spin $TURNS
	echo "$WORKLOAD" >$GROUP/cgroup.procs
	if [ "$1" = pid ]; then echo "pid $WORKLOAD"; else echo 'cgroup restart'; fi >bank/b/ctl
	echo 'set cpu/slots/u,cpu/topdown-retiring/u,instructions:u; enable' >bank/b/ctl
	echo restart >ctl
	crash go_and_stay
	echo restart >ctl
	near "$(count bank/b/ctr02)" $((2 * TURNS)) 2
	near $((255000 * $(count bank/b/ctr01) / $(count bank/b/ctr00))) 102000 1
	equal "$(cell bank/b/stat doubt | sort -u)" -
	echo 'ctr00 clear' >bank/b/ctl
	rmdir bank/b
	echo 'set topdown-fe-bound,branches,branches,branches,branches,branches,branches,branches; enable' \
		>core0000/ctl
}
check 'top-down on a cgroup goes on, and its counters are freed' groups_go_on cgroup
check 'the same on a process' groups_go_on pid

estimates_go_on() {
	local before
	fill core0000 12 'set branches; share; enable'
	taskset 1 sh -c 'echo 1000 >/sys/module/shim/parameters/busy'
	before=$(count core0000/ctr11)
	crash taskset 1 sh -c 'echo 1000 >/sys/module/shim/parameters/busy'
	echo restart >ctl
	near $(($(count core0000/ctr11) - before)) 200000000 25
	cell_is shared core0000/stat doubt slot=ctr11
}
check 'an estimate goes on' estimates_go_on

hotplug_meanwhile() {
	local before
	echo 'set instructions:u; enable' >core0001/ctl
	crash eval 'offline 1; online 1'
	wait_for eval 'cell core0001/stat doubt | grep -q late'
	before=$(count core0001/ctr00)
	workload -c 1 spin $TURNS
	near $(($(count core0001/ctr00) - before)) $((2 * TURNS)) 20
}
check 'a CPU that goes and comes while there is no daemon is counted again' hotplug_meanwhile
