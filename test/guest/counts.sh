# Hardware counts against a known loop and against perf. One CPU, and 32 cycles an instruction.
# shellcheck shell=dash

TURNS=24000000
INSTRUCTIONS=$((2 * TURNS))
CYCLES=32

known_loop() {
	echo 'set instructions; user; enable' >core0000/ctr00ctl
	workload spin $TURNS
	echo disable >core0000/ctr00ctl
	note "a loop of $INSTRUCTIONS instructions counted $(count core0000/ctr00)"
	near "$(count core0000/ctr00)" $INSTRUCTIONS 1
}

not_swapped() {
	echo 'set cycles:u,instructions:u; enable' >core0000/ctl
	workload spin $TURNS
	echo disable >core0000/ctl
	near "$(count core0000/ctr00)" $((CYCLES * INSTRUCTIONS)) 1
	near "$(count core0000/ctr01)" $INSTRUCTIONS 1
}

fresh_slot() {
	echo 'user; enable' >core0000/ctr00ctl
	workload spin $TURNS
	near "$(count core0000/ctr00)" $((CYCLES * INSTRUCTIONS)) 1
	cell_is cycles core0000/stat event slot=ctr00
}

# split EVENT ACTION N: sets $user and $os to what the workload costs at each level.
split() {
	fill core0000 3 "clear; set $1"
	echo user >core0000/ctr00ctl
	echo os >core0000/ctr01ctl
	echo enable >core0000/ctl
	workload "$2" "$3"
	echo disable >core0000/ctl
	user=$(count core0000/ctr00)
	os=$(count core0000/ctr01)
	near $((user + os)) "$(count core0000/ctr02)" 1
}

levels() {
	split "$1" spin $TURNS
	near "$user" $(($2 * INSTRUCTIONS)) 1
	between "$os" 1 $((user / 10))
	split "$1" getsid 100000
	between "$user" 1 $((os / 4))
}

level_change() {
	echo 'set instructions; user; enable' >core0000/ctr00ctl
	workload spin $TURNS
	echo 'os; nouser' >core0000/ctr00ctl
	workload spin $TURNS
	between "$(count core0000/ctr00)" $INSTRUCTIONS $((INSTRUCTIONS * 11 / 10))
}

load_and_disable() {
	echo 'set instructions:u' >core0000/ctr00ctl
	echo $INSTRUCTIONS >core0000/ctr00
	workload spin $TURNS
	count_is core0000/ctr00 $INSTRUCTIONS
	echo enable >core0000/ctr00ctl
	workload spin $TURNS
	near "$(count core0000/ctr00)" $((2 * INSTRUCTIONS)) 1
}

# The hardware's counters have 32 bits.
wide_count() {
	echo 'set cycles:u; enable' >core0000/ctr00ctl
	workload spin 70000000
	near "$(count core0000/ctr00)" $((CYCLES * 140000000)) 1
}

spellings() {
	echo 'set r08:u,INST_RETIRED:u,armv8_pmuv3/inst_retired/u,armv8_pmuv3/event=0x8/u; enable' \
		>core0000/ctl
	workload spin $TURNS
	echo disable >core0000/ctl
	for slot in ctr00 ctr01 ctr02 ctr03; do
		near "$(count core0000/$slot)" $INSTRUCTIONS 1
	done
}

absent_event() {
	grep -qx instructions ctrdesc
	grep -qx cycles ctrdesc
	not grep -qx branch-misses ctrdesc
	refuses EOPNOTSUPP core0000/ctr00ctl 'set branch-misses' branch-misses
}

ipc() {
	mkdir bank/b
	sh -c "echo 'pid self; preset ipc; enable' >bank/b/ctl && exec workload spin $TURNS"
	matches "$(cat bank/b/report)" '0\.03'
}

# Prints the first figure of a run of perf stat.
perf_count() {
	perf stat -x , -o "$WORK/perf" -e instructions:u "$@" &&
		awk -F , '/instructions/ { print $1 }' "$WORK/perf"
}

# Six tasks run the loop.
TREE="workload -t 1 -p 2 spin $((TURNS / 6))"

process_tree() {
	mkdir bank/b
	sh -c "echo 'pid self; set instructions:u; enable' >bank/b/ctl && exec $TREE"
	# shellcheck disable=SC2086 # a command line
	near "$(count bank/b/ctr00)" "$(perf_count $TREE)" 1
	near "$(count bank/b/ctr00)" $INSTRUCTIONS 1
}

existing_tree() {
	mkdir bank/b
	# shellcheck disable=SC2086 # a command line
	start_workload ${TREE#workload}
	echo "pid $WORKLOAD; set instructions:u; enable" >bank/b/ctl
	go
	near "$(count bank/b/ctr00)" $INSTRUCTIONS 1
}

# The shell's loop, before the exec, must be left out.
on_exec() {
	mkdir bank/b
	sh -c "echo 'pid self; set instructions:u; enable onexec' >bank/b/ctl; i=0
		while [ \$((i += 1)) -lt 2000 ]; do :; done; exec $TREE"
	# shellcheck disable=SC2086 # a command line
	near "$(cat bank/b/counts)" "$(perf_count $TREE)" 1
	cell_is - bank/b/stat doubt
}

cgroup() {
	mkdir -p /sys/fs/cgroup/job/inner bank/b
	echo 'cgroup job; set instructions:u; enable' >bank/b/ctl
	workload spin $TURNS
	count_is bank/b/ctr00 0
	by_perf=$(perf_count -a -G job sh -c "echo \$\$ >/sys/fs/cgroup/job/inner/cgroup.procs; $TREE")
	near "$(count bank/b/ctr00)" "$by_perf" 1
	near "$(count bank/b/ctr00)" $INSTRUCTIONS 1
}

check 'instructions match a known loop' known_loop
check 'cycles and instructions are not swapped' not_swapped
check 'a fresh slot counts cycles' fresh_slot
check 'user and os split instructions' levels instructions 1
check 'user and os split cycles' levels cycles $CYCLES
check 'a change of level keeps the count' level_change
check 'counting goes on from a loaded value, once enabled' load_and_disable
check 'a count passes 32 bits' wide_count
check 'raw, native and sysfs spellings count the same' spellings
check 'an event that the PMU lacks is unlisted and refused' absent_event
check 'the report derives instructions per cycle' ipc
check 'a process tree agrees with perf stat' process_tree
check 'a tree that was there before the attach is counted once' existing_tree
check 'enable onexec agrees with perf stat' on_exec
check 'a cgroup agrees with perf stat' cgroup
