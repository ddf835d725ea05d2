# Keys on hardware counters. There are two CPUs, and the kernel is the oldest that pmcfs's BPF needs.
# shellcheck shell=dash

TURNS=10000000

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
	for n in 1 2 3 4 5 6 7 8 9; do spin "g$n" $((n % 2)) $n; done
	for n in 1 2 3 4 5 6 7 8 9; do has_spun all ctr00 "g$n" $n; done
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
	start_workload -t 2 spin $TURNS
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
	spin small 1 20
	spin large 1 60
	echo disable >all/ctl
	cell_is shared all/stat doubt slot=ctr09
	near "$(cell all/top ctr09 cgroup=small)" $((40 * TURNS)) 15
	near "$(cell all/top ctr09 cgroup=large)" $((120 * TURNS)) 15
	adds_up all ctr09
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

check 'one counter on each CPU serves more cgroups than there are counters' many_cgroups
check 'the threads of a process have their own instructions' threads
check 'shared slots are divided among the keys, and add up' shared
check 'the rows go on when a CPU leaves and returns' hotplug
check 'fields and waits work on this kernel' other_programs
