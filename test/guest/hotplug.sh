# CPUs that leave and return. There are four.
# shellcheck shell=dash

TURNS=10000000
CALL=syscalls:sys_enter_getsid
EVENTS="set $CALL,instructions:u,$CALL; enable"

# work CPU...
work() {
	for cpu; do
		workload -c "$cpu" getsid 1000
		workload -c "$cpu" spin $TURNS
	done
}

# has_seen BANK N: a bank with $EVENTS holds N rounds of work. The shell's own adds instructions.
has_seen() {
	count_is "$1/ctr00" $(($2 * 1000))
	count_is "$1/ctr02" $(($2 * 1000))
	between "$(count "$1/ctr01")" $(($2 * 2 * TURNS)) $(($2 * 2 * TURNS + TURNS))
}

# all_are STATE BANK
all_are() {
	equal "$(cell "$2/stat" state | sort -u)" "$1"
}

core_returns() {
	echo "$EVENTS" >core0002/ctl
	work 2
	offline 2
	wait_for all_are offline core0002
	has_seen core0002 1
	equal "$(cell core0002/stat doubt | sort -u)" -
	online 2
	wait_for all_are on core0002
	work 2
	has_seen core0002 2
	# The CPU ran for a moment before the daemon heard of it.
	equal "$(cell core0002/stat doubt coverage=0.999 | xargs)" 'late late late'
}

unwatched() {
	echo "$EVENTS" >core0002/ctl
	for _ in 1 2 3; do
		work 2
		offline 2
		online 2
		sleep 0.5
	done
	work 2
	has_seen core0002 4
}

all_returns() {
	echo "$EVENTS" >all/ctl
	work 1 2
	offline 2
	work 3
	all_are on all
	has_seen all 3
	online 2
	sleep 0.5
	work 2
	has_seen all 4
	cell_is 2000 all/percpu count cpu=2 slot=ctr00
}

disabled_stays_off() {
	echo "$EVENTS" >core0002/ctl
	work 2
	offline 2
	echo disable >core0002/ctl
	online 2
	sleep 0.5
	work 2
	all_are off core0002
	has_seen core0002 1
	echo enable >core0002/ctl
	work 2
	has_seen core0002 2
}

offline_at_mount() {
	unmount_pmcfs
	offline 1 3
	mount_pmcfs
	equal "$(echo core*)" 'core0000 core0001 core0002 core0003'
	echo "$EVENTS" >all/ctl
	echo "$EVENTS" >core0003/ctl
	all_are offline core0003
	work 0 2
	has_seen all 2
	online 3
	sleep 0.5
	work 3
	has_seen all 3
	has_seen core0003 1
}

gaps() {
	offline 1 2
	mkdir bank/b
	echo "cpus 0,3; $EVENTS" >bank/b/ctl
	echo "$EVENTS" >core0003/ctl
	work 0 3 3
	has_seen bank/b 3
	has_seen core0003 2
	cell_is 1000 bank/b/percpu count cpu=0 slot=ctr00
	cell_is 2000 bank/b/percpu count cpu=3 slot=ctr00
}

cgroup_returns() {
	mkdir /sys/fs/cgroup/job bank/b
	echo "cgroup job; set $CALL; enable" >bank/b/ctl
	in_cgroup /sys/fs/cgroup/job workload -c 2 getsid 1000
	offline 2
	online 2
	sleep 0.5
	in_cgroup /sys/fs/cgroup/job workload -c 2 getsid 1000
	count_is bank/b/ctr00 2000
}

process_moves() {
	mkdir bank/b
	start_workload -c 2 -t 1 getsid 1000
	echo "pid $WORKLOAD; set $CALL; enable" >bank/b/ctl
	offline 2
	go
	count_is bank/b/ctr00 2000
}

# In a kernel group, a member that is enabled under a running leader counts nothing.
staggered() {
	for slot in 0 1 2 3; do
		echo "set $CALL; enable" >"core0001/ctr0${slot}ctl"
		workload -c 1 getsid 1000
	done
	echo disable >core0001/ctr00ctl
	echo clear >core0001/ctr01ctl
	workload -c 1 getsid 100
	offline 1
	online 1
	sleep 0.5
	workload -c 1 getsid 10
	echo enable >core0001/ctr00ctl
	workload -c 1 getsid 1
	equal "$(cell core0001/stat count | xargs)" '4001 2111 1111'
}

# A probe can be removed while no CPU has it open.
probe_is_gone() {
	local probes=/sys/kernel/tracing/kprobe_events
	echo "set $CALL" >core0001/ctl # mounts tracefs
	echo 'p:own/getsid __arm64_sys_getsid' >$probes
	echo 'set own:getsid; enable' >core0002/ctl
	offline 2
	wait_for sh -c "echo -:own/getsid >>$probes"
	online 2
	wait_for grep -q 'follow the target' errors
	is_starved core0002 ctr00
	echo disable >core0002/ctl
	refuses EOPNOTSUPP core0002/ctl enable 'cannot count own:getsid'
}

# A process takes all four watchpoints meanwhile. Nothing reads the slot while it is starved.
enable_reopens() {
	local watch=mem:0x1000:w
	echo "set $watch; enable" >core0002/ctl
	offline 2
	wait_for all_are offline core0002
	mkdir bank/b
	start_workload getsid 1
	echo "pid $WORKLOAD; set $watch,$watch,$watch,$watch" >bank/b/ctl
	online 2
	wait_for grep -q 'follow the target' errors
	rmdir bank/b
	sleep 0.5
	echo disable >core0002/ctl
	echo enable >core0002/ctl
	state_is on core0002 ctr00
	matches "$(cell core0002/stat doubt)" gap
}

check 'a core is offline while away, and then goes on from its total' core_returns
check 'a total survives round trips that nobody watched' unwatched
check 'all counts on without a CPU, and with it again' all_returns
check 'a slot disabled while its CPU is away stays disabled' disabled_stays_off
check 'a CPU that was offline at mount is counted when it comes' offline_at_mount
check 'gaps among the CPUs shift no count' gaps
check 'a cgroup is counted on a CPU that returned' cgroup_returns
check 'a process is followed off a CPU that leaves' process_moves
check 'software slots enabled at different times all count exactly' staggered
check 'a software slot that does not open on a CPU that returns is starved' probe_is_gone
check 'enable opens such a slot again, with a gap' enable_reopens
