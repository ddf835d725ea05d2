# Keys on hardware counters, on two CPUs. The Arm guest's kernel is the oldest that pmcfs's BPF needs.
# shellcheck shell=dash

TURNS=10000000
PLAIN='|icelake' # the Arm guest, which has no model, and one of x86

# spin CGROUP CPU ROUNDS
spin() {
	mkdir -p "$(cgroup_root)/$1"
	in_cgroup "$(cgroup_root)/$1" workload -c "$2" spin $(($3 * TURNS))
}

# has_spun BANK COLUMN CGROUP ROUNDS: starting the workload adds some instructions.
has_spun() {
	between "$(cell "$1/top" "$2" "cgroup=$3")" $(($4 * 2 * TURNS)) $(($4 * 2 * TURNS + TURNS / 2))
}

# adds_up BANK SLOT
adds_up() {
	local total=0 value
	for value in $(cell "$1/top" "$2"); do total=$((total + value)); done
	count_is "$1/$2" "$total"
}

many_cgroups() {
	local n
	echo 'set instructions:u,cycles:u; metric ipc; by cgroup; enable' >all/ctl
	for n in $(seq 12); do spin "g$n" $((n % 2)) $((1 + n / 12)); done
	for n in $(seq 12); do has_spun all ctr00 "g$n" $((1 + n / 12)); done
	matches "$(cell all/top ipc cgroup=g9)" '^[0-9.]+$'
	echo disable >all/ctl
	spin g1 0 1
	echo enable >all/ctl
	spin g1 1 1
	echo disable >all/ctl
	has_spun all ctr00 g1 2
	adds_up all ctr00
	cell_is 1.000 all/stat coverage slot=ctr00
}

threads() {
	mkdir bank/b
	start_workload -c 1 -t 2 spin $TURNS
	echo "pid $WORKLOAD; set instructions:u; by tid; enable" >bank/b/ctl
	workload spin $TURNS
	go
	equal "$(cell bank/b/top comm | xargs)" 'workload workload workload'
	for count in $(cell bank/b/top ctr00); do near "$count" $((2 * TURNS)) 1; done
}

shared() {
	local events=instructions:u
	for _ in $(seq 9); do events=$events,instructions:u; done
	refuses EBUSY all/ctl "set $events; by cgroup; enable" ''
	echo "set $events; share; by cgroup; enable" >all/ctl
	spin small 1 5
	echo restart >ctl
	spin large 1 15
	echo disable >all/ctl
	cell_is shared all/stat doubt slot=ctr09
	near "$(cell all/top ctr09 cgroup=small)" $((10 * TURNS)) 15
	near "$(cell all/top ctr09 cgroup=large)" $((30 * TURNS)) 15
	adds_up all ctr09
}

# Another bank takes counters on CPU 0 alone, so the two CPUs' counts need different scales.
shared_unevenly() {
	local before
	fill core0000 4 'set instructions:u; enable'
	fill all 6 'set instructions:u; share'
	echo 'by cgroup; enable' >all/ctl
	spin crowded 0 6
	before=$(cell all/top ctr05 cgroup=crowded)
	spin roomy 1 6
	echo disable >all/ctl
	cell_is "$before" all/top ctr05 cgroup=crowded
	near "$before" $((12 * TURNS)) 15
	near "$(cell all/top ctr05 cgroup=roomy)" $((12 * TURNS)) 15
	adds_up all ctr05
}

# Each process runs for less than a turn, so many are never on the PMU.
shared_briefly() {
	fill all 14 'set instructions:u; share'
	echo 'by cgroup; enable' >all/ctl
	mkdir "$(cgroup_root)/brief"
	in_cgroup "$(cgroup_root)/brief" sh -c "for i in \$(seq 100); do workload -c 1 spin $((TURNS / 10)); done"
	echo disable >all/ctl
	for slot in ctr00 ctr13; do
		near "$(cell all/top $slot cgroup=brief)" $((24 * TURNS)) 20
		adds_up all $slot
	done
}

# topdown SHARING: the metrics' registers are cleared at each read, and go with their CPU.
topdown() {
	local slots
	echo "set cpu/slots/u,cpu/topdown-retiring/u,cpu/topdown-be-bound/u; $1; by cgroup" >all/ctl
	echo 'metric retiring = 255 * ctr01 / ctr00; enable' >all/ctl
	spin "one-$1" 0 1
	spin "two-$1" 1 1
	echo restart >ctl
	offline 1
	online 1
	wait_for cell_is late all/stat doubt slot=ctr01
	spin "two-$1" 1 1
	echo disable >all/ctl
	near "$(cell all/top ctr00 "cgroup=one-$1")" $((20 * TURNS)) 10
	slots=$(cell all/top ctr00 "cgroup=two-$1")
	near "$slots" $((40 * TURNS)) 10
	near "$(cell all/top ctr02 "cgroup=two-$1")" $((slots * 76 / 255)) 1
	matches "$(cell all/top retiring "cgroup=two-$1")" '^10(1\.9|2)'
	adds_up all ctr01
}

topdown_metrics() {
	unmount_pmcfs
	mount_pmcfs -o "events=$TABLES"
	mkdir bank/b
	echo 'cpus all; metric TopdownL1; by cgroup; enable' >bank/b/ctl
	spin level1 0 2
	echo disable >bank/b/ctl
	matches "$(cell bank/b/top tma_retiring cgroup=level1)" '^(39\.9|40)'
}

# hybrid SHARING: CPU 1 is an E-core, which counts branches at half the rate.
hybrid() {
	echo "set cpu_core/branches/u,cpu_atom/branches/u,branches:u; $1; by cgroup; enable" >all/ctl
	spin "p-$1" 0 1
	spin "e-$1" 1 1
	offline 1
	online 1
	wait_for cell_is late all/stat doubt slot=ctr02
	spin "e-$1" 1 3
	echo disable >all/ctl
	near "$(cell all/top ctr00 "cgroup=p-$1")" $((2 * TURNS / 5)) 10
	near "$(cell all/top ctr01 "cgroup=e-$1")" $((4 * TURNS / 5)) 10
	near "$(cell all/top ctr02 "cgroup=p-$1")" $((2 * TURNS / 5)) 10
	near "$(cell all/top ctr02 "cgroup=e-$1")" $((4 * TURNS / 5)) 10
	adds_up all ctr02
}

hotplug() {
	mkdir bank/b
	echo 'cpus 1; set instructions:u,syscalls:sys_enter_getsid; by cgroup; enable' >bank/b/ctl
	spin plug 1 1
	offline 1
	wait_for state_is offline bank/b ctr00
	has_spun bank/b ctr00 plug 1
	online 1
	wait_for state_is on bank/b ctr00
	spin plug 1 2
	in_cgroup "$(cgroup_root)/plug" workload -c 1 getsid 1000
	echo disable >bank/b/ctl
	has_spun bank/b ctr00 plug 3
	cell_is 1000 bank/b/top ctr01 cgroup=plug
	cell_is late bank/b/stat doubt slot=ctr00
	adds_up bank/b ctr00
}

without_times() (
	trap 'echo Y >/sys/module/shim/parameters/reads_times' EXIT
	echo N >/sys/module/shim/parameters/reads_times
	refuses EOPNOTSUPP all/ctl 'set instructions:u; share; by cgroup' 'use noshare'
	echo 'set instructions:u; by cgroup; enable' >all/ctl
	spin timeless 0 1
	has_spun all ctr00 timeless 1
	other_programs
)

without_btf() (
	trap 'umount /sys/kernel/btf' EXIT
	mount -t tmpfs none /sys/kernel/btf
	refuses EOPNOTSUPP all/ctl 'set faults; by pid' CONFIG_DEBUG_INFO_BTF
	refuses EOPNOTSUPP all/ctl 'set off-cpu' CONFIG_DEBUG_INFO_BTF
	echo 'set faults; enable' >all/ctl
	state_is on all ctr00
)

# This kernel's verifier must accept the programs that the checks above do not load.
other_programs() {
	local calls=syscalls:sys_enter_openat
	mkdir bank/files bank/waits
	echo "pid $$; set $calls,$calls; by pid,cgroup:1,.filename; enable" >bank/files/ctl
	echo 'filter flags == 0' >bank/files/ctr01ctl
	echo 'cpus all; set syscall-time,off-cpu,runqueue-wait,cs; by comm,uid; enable' >bank/waits/ctl
	echo reset >bank/waits/ctr00ctl
	workload getsid 100
	not cat /nothing
	cell_is 1 bank/files/top ctr00 .filename=/nothing
	between "$(cell bank/waits/top ctr00_hits comm=workload)" 100 200
}

check_on "$PLAIN" 'one counter on each CPU serves more cgroups than there are counters' many_cgroups
check_on "$PLAIN" 'the threads of a process have their own instructions' threads
check_on "$PLAIN" 'shared slots are divided among the keys, and add up after a restart' shared
check_on icelake 'a shared row is scaled as its own CPU is, and never falls' shared_unevenly
check_on icelake 'tasks that are shorter than a turn are scaled too' shared_briefly
check_on icelake 'top-down events are split, through a restart and hotplug' topdown noshare
check_on icelake 'and so are shared ones' topdown share
check_on alderlake 'each cgroup has its top-down metrics' topdown_metrics
check_on alderlake 'each type of core adds to the rows, through hotplug' hybrid noshare
check_on alderlake 'and so it does when shared' hybrid share
check_on "$PLAIN" 'the rows go on when a CPU leaves and returns' hotplug
check_on "$PLAIN" 'fields and waits work on this kernel' other_programs
check_on icelake 'a kernel without bpf_perf_event_read_value refuses only share' without_times
check_on alderlake 'without BTF, keys and waits say so, and all else works' without_btf
