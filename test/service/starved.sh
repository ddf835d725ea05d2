# metrics.prom where hardware counters run out.
# shellcheck shell=dash disable=SC2034 # go reads WORKLOAD

# value NAME SLOT
value() {
	grep "^$1{.*slot=\"$2\"" metrics.prom | awk '{ print $NF }'
}

starved() {
	READY=$WORK/rival
	spawn rival "$READY" 6
	WORKLOAD=$PID
	wait_for test -e "$READY"
	echo 'set instructions:u,cycles:u; enable' >core0000/ctl
	workload spin 1000000
	between "$(value pmcfs_events_total ctr00)" 2000000 1000000000
	go_and_stay
	matches "$(cat metrics.prom)" '^pmcfs_slot_state.*"ctr00",event="instructions".*state="starved"} 1$'
	equal "$(value pmcfs_events_total ctr00)$(value pmcfs_slot_coverage_ratio ctr00)" ''
	go
	echo enable >core0000/ctl
	matches "$(cat metrics.prom)" '^pmcfs_events_total.*"ctr00",event="instructions"'
	matches "$(cat metrics.prom)" '^pmcfs_events_total.*"ctr01",event="cycles"'
}

estimated() {
	fill core0000 12 'set instructions:u; share; enable'
	workload spin 100000000
	echo disable >core0000/ctl
	equal "$(value pmcfs_events_total ctr11)" "$(count core0000/ctr11)"
	matches "$(value pmcfs_slot_coverage_ratio ctr11)" '^0\.[3-6]'
}

check 'a starved count is left out, and its state says why' starved
check 'an estimate shows its coverage' estimated
