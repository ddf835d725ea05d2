# shellcheck disable=SC2016 # for the inner shells
load ../support/pmcfs
load keyed

@test "tasks that preempt each other are counted exactly while top is read" {
	echo "pid $BASHPID; set syscall-time,syscalls:sys_enter_getsid; by comm; enable" >ctl
	mkdir ../fields
	echo "pid $BASHPID; set syscalls:sys_enter_getsid; by comm,.pid; enable" >../fields/ctl
	spawn sh -c 'while cat top ../fields/top >/dev/null; do :; done'
	workload -t 3 getsid 25000
	cell_is 100000 top ctr01 comm=workload
	between "$(cell top ctr00_hits comm=workload)" 100000 100200
	cell_is 100000 ../fields/top ctr00 comm=workload
}

@test "columns add up after readers, resets, new keys and new cgroups have raced" {
	make_cgroup
	echo 'cpus all; set faults,cs,off-cpu; linger 0s; by pid,cgroup; enable' >ctl
	spawn sh -c 'while cat top report "$0/metrics.prom" >/dev/null; do :; done' "$MNT"
	spawn sh -c 'until [ -e "$0/end" ]; do echo reset >ctr01ctl; echo disable >ctl; echo enable >ctl; done' "$WORK"
	writer=$PID
	for keys in tid cgroup pid,cgroup; do
		echo "by $keys" >ctl
		for _ in 1 2 3 4 5; do
			mkdir "$CGROUP/brief"
			in_cgroup "$CGROUP/brief" workload fault 100
			rmdir "$CGROUP/brief"
		done
	done
	touch "$WORK/end"
	wait "$writer"
	echo disable >ctl
	between "$(count ctr00)" 500 1000000000
	for slot in ctr00 ctr01 ctr02; do adds_up $slot $slot; done
}
