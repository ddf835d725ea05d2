#!/usr/bin/env bats
# One allocation, perf_event_open or descriptor fails at a time. The sanitizers check for leaks.

load ../support/pmcfs

# Nothing makes these calls, so counts stand still.
QUIET=syscalls:sys_enter_vhangup
OTHER=syscalls:sys_enter_swapoff

setup() {
	need_root
	make_work
	export FAULT_FILE=$WORK/faults
	PATH=$BUILD/test/faults/faulty:$PATH mount_pmcfs -o counters=4
	mkdir bank/a
	# The last close of a tracepoint is slow, so these stay open.
	echo "set $QUIET,$OTHER" >core0000/ctl
}

descriptors() {
	find "/proc/$DAEMON/fd" -mindepth 1 | wc -l
}

descriptors_are() {
	equal "$(descriptors)" "$1"
}

# sweeps SETUP LINE: under each kind of fault the line applies whole or not at all.
sweeps() {
	local kind failures
	for kind in allocation perf_open descriptor; do
		failures=$("$BUILD/test/faults/sweep" "$kind" "$DAEMON" write "$1" "$2")
		between "$failures" 1 10000
	done
}

@test "a line on CPUs applies whole or not at all, and leaks no descriptor" {
	local before
	before=$(descriptors)
	sweeps "bank/a clear; cpus all; set $QUIET" \
		"bank/a set $QUIET,$OTHER; filter common_pid == 1; user; enable"
	rmdir bank/a
	wait_for descriptors_are "$before"
}

@test "so does a new process target, with threads and children" {
	start_workload -t 2 -p 1 getsid 1
	sweeps "bank/a clear; cpus 0; set $QUIET" "bank/a pid $WORKLOAD; set $OTHER,$QUIET; enable"
}

@test "so does a new cgroup target" {
	make_cgroup
	sweeps "bank/a clear; cpus 0; set $QUIET" "bank/a cgroup $CGROUP_NAME; set $OTHER,$QUIET; enable"
}

@test "so does a new bank" {
	sweeps "bank/a clear; cpus 0; set $QUIET" "bank/new mkdir; cpus all; set cs; enable; chmod 700"
}

@test "so do metrics that make a bank grow" {
	sweeps "bank/a clear; cpus 0; set $QUIET; metric a = ctr00" \
		"bank/a metric b = a + $OTHER + 0 * (cs + faults + migrations); metric migrations_per_100_switches; enable"
}

@test "so does the start of sampling" {
	start_workload getsid 1
	sweeps "bank/a clear; pid $WORKLOAD; set $QUIET" "bank/a period 1; stack; enable"
}

@test "so do names, labels, history and unwinding" {
	start_workload getsid 1
	sweeps "bank/a clear; nolabel; nohistory; pid $WORKLOAD; set $QUIET" \
		"bank/a name quiet; label a=b; period 1; stack dwarf; history 1h 1h; enable"
}

@test "so does a reload of drop-ins" {
	mkdir "$WORK/conf.d"
	echo "bank/a mkdir; cpus 0; set $QUIET; label a=b; enable" >"$WORK/conf.d/a.conf"
	echo "bank/new mkdir; cpus 0; set $OTHER; metric m = 2 * ctr00; enable; chmod 700" >"$WORK/conf.d/b.conf"
	unmount_pmcfs
	PATH=$BUILD/test/faults/faulty:$PATH mount_pmcfs -o "counters=4,config=$WORK/conf.d"
	echo "set $QUIET,$OTHER" >core0000/ctl
	sweeps 'bank/a nolabel' reload
}

@test "a restart that fails in either daemon leaves the old one with every bank" {
	start_workload getsid 1
	printf '%s\n' "bank/p mkdir; pid $WORKLOAD; set $OTHER; metric m = 2 * ctr00; label a=b; enable" >ctl
	between "$(SWEEP_STEP=${SWEEP_STEP:-36} "$BUILD/test/faults/sweep" allocation "$DAEMON" write \
		"bank/a clear; cpus 0; set $QUIET" restart)" 1 10000
	cell_is 0 bank/p/stat count slot=ctr00
}

@test "so do keys, whose rows are read whole or not at all" {
	local file failures
	[ -r /sys/kernel/btf/vmlinux ] || skip 'needs a kernel with BTF'
	sweeps "bank/a clear; cpus 0; set $OTHER" "bank/a by cgroup,.specialfile; enable"
	start_workload getsid 1
	between "$("$BUILD/test/faults/sweep" allocation "$DAEMON" write \
		"bank/a clear; pid $WORKLOAD; set $QUIET" "bank/a set $QUIET,runqueue-wait; enable")" 1 10000
	echo 'clear; cpus all; set cs; metric m = 2 * ctr00; by cgroup; enable' >bank/a/ctl
	workload nap 3
	echo disable >bank/a/ctl
	for file in metrics.prom bank/a/{top,top.json,top.csv,report}; do
		failures=$("$BUILD/test/faults/sweep" allocation "$DAEMON" read "$file")
		between "$failures" 1 10000
	done
}

@test "a read fails or is whole" {
	local file failures
	start_workload -s getsid 100
	echo "pid $WORKLOAD; set syscalls:sys_enter_getsid; period 1; alarm 1; metric m = 2 * ctr00; name n; label a=b; enable" >bank/a/ctl
	go_and_stay
	echo disable >bank/a/ctl
	for file in ctl stat{,.json,.csv} info metricdesc metrics.prom core0000/percpu \
		bank/a/{ctl,ctr00,ctr00ctl,counts,metric/m,report,wait,perf.data}; do
		failures=$("$BUILD/test/faults/sweep" allocation "$DAEMON" read "$file")
		between "$failures" 1 10000
	done
}

@test "a lack of threads is explained, and ends when threads can be had" {
	local root n
	root=$(findmnt -nt cgroup -O pids -o TARGET) || root=$(cgroup_root) || skip 'needs cgroups'
	CGROUP=$root/${WORK##*/}
	mkdir "$CGROUP"
	[ -e "$CGROUP/pids.max" ] || skip 'needs the pids controller'
	echo "$DAEMON" >"$CGROUP/cgroup.procs"
	echo 1 >"$CGROUP/pids.max"
	for n in {1..12}; do
		spawn cat events >"$WORK/events$n"
	done
	wait_for grep -q 'serve: EAGAIN: no thread' errors
	echo max >"$CGROUP/pids.max"
	wait "$PID"
	cmp events "$WORK/events12"
}
