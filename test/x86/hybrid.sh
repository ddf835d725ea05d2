# Two types of core. The guest starts with only CPU 0, a P-core, online; CPU 1 is an E-core.
# shellcheck shell=dash

TURNS=10000000
INSTRUCTIONS=$((2 * TURNS))
BRANCHES=$((INSTRUCTIONS / 5))

# run_in_bank COMMANDS SCRIPT: runs SCRIPT, from CPU 0, as the process of bank/p.
run_in_bank() {
	mkdir -p bank/p
	taskset 1 sh -c "echo 'pid self; $1' >bank/p/ctl && $2"
}

# is_exact SLOT COUNT
is_exact() {
	near "$(cell bank/p/stat count "slot=$1" coverage=1.000 doubt=-)" "$2" 10
}

no_e_core() {
	matches "$(cat info)" '^presets .*ipc'
	matches "$(cat ctrdesc)" '^cycles$'
	echo enable >core0000/ctr00ctl
	echo 'set instructions:u; enable' >core0001/ctl
	state_is offline core0001 ctr00
	run_in_bank 'preset ipc; user; enable' "exec workload spin $TURNS"
	is_exact ctr01 $INSTRUCTIONS
	run_in_bank 'set instructions:u; freq 999; enable' "exec workload spin $TURNS"
	is_exact ctr00 $INSTRUCTIONS
	refuses EOPNOTSUPP bank/p/ctl 'pid 1; set cpu_atom/branches/' 'online'
}
check 'with no E-core online, all else works' no_e_core

first_e_core() {
	mkdir bank/p
	offline 1
	start_workload -s spin $TURNS
	echo "pid $WORKLOAD; set instructions:u; enable" >bank/p/ctl
	online 1
	wait_for cell_is late bank/p/stat doubt
	echo 'enable; reset' >bank/p/ctl
	taskset -p 2 "$WORKLOAD"
	go_and_stay
	is_exact ctr00 $INSTRUCTIONS
}
check 'a process is in doubt once an E-core comes online, until enable' first_e_core

# The shell waits for the daemon to hear of the hotplug, and must not fork meanwhile.
last_e_core() {
	mkfifo "$WORK/idle"
	run_in_bank 'set instructions:u; enable' "workload -c 1 spin $TURNS &&
		echo 0 >/sys/devices/system/cpu/cpu1/online &&
		{ read -r -t 1 _ <>$WORK/idle; workload spin $TURNS; } && exit"
	is_exact ctr00 $((2 * INSTRUCTIONS))
}
check 'a process forks after the last E-core has gone offline' last_e_core

# on_both SHARING
on_both() {
	run_in_bank "set cpu_core/branches/u,cpu_atom/branches/u,branches:u; $1; enable" \
		"workload -c 0 spin $TURNS && exec workload -c 1 spin $TURNS"
	is_exact ctr00 $BRANCHES
	is_exact ctr01 $((BRANCHES / 2))
	is_exact ctr02 $((BRANCHES * 3 / 2))
}
check 'an event of one type counts the time on that type' on_both noshare
check 'so it does when shared' on_both share

other_type_only() {
	mkdir bank/p
	taskset 2 sh -c "echo 'pid self; set cpu_core/branches/u,cpu_core/slots/u; share; enable onexec' >bank/p/ctl
		exec workload spin $TURNS"
	equal "$(cat bank/p/counts)" '0 0'
	equal "$(cell bank/p/stat coverage state=ended | xargs)" '1.000 1.000'
}
check 'time on the other type alone is a true zero' other_type_only

multiplexed() {
	unmount_pmcfs
	mount_pmcfs -o counters=16
	run_in_bank "set $(seq 16 | sed 's|.*|cpu_core/branches/u|' | paste -s -d ,); share; enable" \
		"workload -c 0 spin $((10 * TURNS)) && exec workload -c 1 spin $((2 * TURNS))"
	for slot in ctr00 ctr15; do
		near "$(cell bank/p/stat count slot=$slot doubt=shared)" $((10 * BRANCHES)) 5
		matches "$(cell bank/p/stat coverage slot=$slot)" '^0\.[45]'
	done
}
check 'an estimate is scaled by the time on its own type' multiplexed

read_while_running() {
	mkdir bank/p
	spawn workload -c "$1" spin 99999999999
	echo "pid $PID; set cycles,cpu_core/branches/,cpu_atom/branches/; share; enable" >bank/p/ctl
	read -r before <bank/p/ctr00
	echo reset >bank/p/ctl
	while IFS= read -r line; do echo "$line"; done <bank/p/stat >"$WORK/stat"
	end_spawned
	between "$before" 1 $((1 << 40))
	equal "$(cell "$WORK/stat" coverage | sort -u)" 1.000
}
check 'shared slots that fit are whole while a P-core runs them' read_while_running 0
check 'and while an E-core does' read_while_running 1

never_had_a_counter() {
	mkdir bank/p
	fill core0000 8 'set branches; enable'
	taskset 2 sh -c "echo 'pid self; set cpu_core/branches/; enable' >bank/p/ctl
		exec workload -c 0 spin $TURNS"
	is_starved bank/p ctr00
}
check 'an event of one type that never had a counter is starved' never_had_a_counter

one_type_lacks_it() {
	refuses EOPNOTSUPP all/ctl 'set L1-dcache-load-misses' 'cpu_core/L1-dcache-load-misses/'
	refuses EOPNOTSUPP core0001/ctl 'set L1-dcache-load-misses' 'cpu_core/L1-dcache-load-misses/'
	mkdir bank/p
	refuses EOPNOTSUPP bank/p/ctl 'pid 1; set L1-icache-loads' 'cpu_atom/L1-icache-loads/'
	echo 'set cpu_core/L1-dcache-load-misses/; enable' >all/ctl
	echo 'set L1-dcache-load-misses; enable' >core0000/ctl
	workload -c 0 spin $TURNS
	near "$(count all/ctr00)" "$(count core0000/ctr00)" 20
}
check 'an event that one type lacks counts on the other, and is refused for both' one_type_lacks_it
