load ../support/pmcfs
load keyed

@test "a sleep is off-cpu time, and time in its system call" {
	echo 'cpus all; set syscall-time; by comm,.name; enable' >ctl
	mkdir ../off
	echo 'cpus all; set off-cpu; name off; by comm,log2(.ns); enable' >../off/ctl
	slept=$("$SUBJECT" sleep 300 getsid 1234)
	cell_is 1234 top ctr00_hits "comm=$COMM" .name=getsid
	between "$(cell top ctr00 "comm=$COMM" .name=clock_nanosleep)" 300000000 "$slept"
	cell_is 1 ../off/top off_hits "comm=$COMM" 'log2(.ns)=268435456'
	between "$(cell ../off/top off "comm=$COMM" 'log2(.ns)=268435456')" 299000000 "$slept"
	matches "$(cat "$MNT/metrics.prom")" \
		"^pmcfs_by_hits_total\{.*comm=\"$COMM\",field_name=\"getsid\"} 1234$"
	matches "$(cat "$MNT/metrics.prom")" \
		"^pmcfs_by_seconds_total\{.*comm=\"$COMM\",log2_ns=\"268435456\"} 0\.[23]"
	echo disable >ctl
	adds_up ctr00 ctr00
}

@test "an exec by a thread other than the leader is timed" {
	echo 'cpus all; set syscall-time; by comm,.name; enable' >ctl
	"$SUBJECT" thread-exec 5
	cell_is 2 top ctr00_hits "comm=$COMM" .name=execve
}

@test "runqueue-wait agrees with the scheduler's own total" {
	[ -r /proc/self/schedstat ] || skip "needs CONFIG_SCHED_INFO"
	spawn workload -c 0 spin 100000000000
	echo 'cpus all; set runqueue-wait; by pid; enable' >ctl
	taskset -c 0 "$SUBJECT" spin 500 >"$WORK/waited"
	between "$(cat "$WORK/waited")" 100000000 100000000000
	near "$(cell top ctr00 "comm=$COMM")" "$(cat "$WORK/waited")" 10
}

@test "a wait counts on any target without keys, and only from the enable" {
	make_cgroup
	start_workload getsid 1
	echo "$WORKLOAD" >"$CGROUP/cgroup.procs"
	mkdir ../cgroup
	echo "cgroup $CGROUP_NAME; set off-cpu; enable" >../cgroup/ctl
	echo "pid $WORKLOAD; set off-cpu" >ctl
	sleep 0.3
	echo enable >ctl
	sleep 0.2
	go
	between "$(count ctr00)" 200000000 "$(($(cell stat enabled_ns slot=ctr00) + 1000000))"
	between "$(($(count ../cgroup/ctr00) - $(count ctr00)))" 300000000 100000000000
	cell_is ns stat unit slot=ctr00
}

@test "a wait that is under way keeps its start while other slots come and go" {
	start_workload getsid 1
	echo "pid $WORKLOAD; set off-cpu; enable" >ctl
	sleep 0.3
	echo 'set syscalls:sys_exit_write; sum .ret; enable' >ctr01ctl
	echo 'set syscall-time; enable' >ctr02ctl
	echo clear >ctr01ctl
	go
	between "$(count ctr00)" 300000000 "$(($(cell stat enabled_ns slot=ctr00) + 1000000))"
	cell_is - stat doubt slot=ctr00
}

@test "and when its own slot starts to take samples" {
	start_workload getsid 1
	echo "pid $WORKLOAD; set off-cpu; enable" >ctl
	sleep 0.3
	echo 'period 1' >ctl
	go
	between "$(count ctr00)" 300000000 "$(($(cell stat enabled_ns slot=ctr00) + 1000000))"
	between "$(weight '^workload;\\[unknown] ')" 300000000 "$(count ctr00)"
}

# weight REGEX: the sum over the profile's stacks that match.
weight() {
	awk -v stack="$1" '$0 ~ stack { sum += $NF } END { printf "%.0f\n", sum }' profile
}

# profile_waits COMMANDS: one long sleep, and many short naps.
profile_waits() {
	sh -c 'echo "pid $$; $0; enable onexec" >ctl && exec "$@"' "$1" "$SUBJECT" sleep 400 naps 100 \
		>"$WORK/slept"
	echo disable >ctl
	between "$(weight "^$COMM;.*main;do_sleep;")" 399000000 "$(cat "$WORK/slept")"
	cell_is 0 stat lost slot=ctr00
	equal "$(weight .)" "$(count ctr00)"
}

@test "a wait is a sample that weighs its length, by frame pointers" {
	profile_waits 'set off-cpu; period 1; stack'
	between "$(weight ';do_naps;.*schedule [0-9]+$')" 1 100000000
	not grep bpf_ profile
	matches "$(cat flame.svg)" '<title>do_sleep \([34][0-9]{2}\.[0-9]{3} ms, [89][0-9]\.[0-9]+%\)'
	matches "$(cat report)" 'stand for 100% of its count'
}

@test "so it is with stack dwarf" {
	profile_waits 'set off-cpu; period 1; stack dwarf; by comm'
	between "$(weight ';_start;.*;main;do_naps;nap;usleep;')" 1 100000000
	cell_is "$(cell stat samples slot=ctr00)" top ctr00_hits "comm=$COMM"
}

@test "and for system calls" {
	profile_waits 'set syscall-time; period 1; stack dwarf'
	refuses EINVAL ctl 'freq 99' 'use period 1'
}

@test "a wait that began before the enable keeps its weight, without a stack" {
	start_workload getsid 1
	wait_for grep -q 'State:.S' "/proc/$WORKLOAD/status"
	echo "pid $WORKLOAD; set off-cpu; period 1; stack; enable" >ctl
	sleep 0.1
	go
	between "$(weight '^workload;\\[unknown] ')" 100000000 "$(count ctr00)"
}
