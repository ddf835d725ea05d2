# Banks that compete for counters.
# shellcheck shell=dash

TURNS=10000000
INSTRUCTIONS=$((2 * TURNS))
BRANCHES=$((INSTRUCTIONS / 5))
GROUP=/sys/fs/cgroup/scarce

# copies N EVENT
copies() {
	yes "$2" | head -n "$1" | paste -s -d ,
}

two_presets() {
	mkdir bank/p
	echo 'preset default; enable' >all/ctl
	sh -c "echo 'pid self; preset default; enable onexec' >bank/p/ctl && exec workload spin $((4 * TURNS))"
	cat bank/p/stat >"$WORK/stat"
	near "$(cell "$WORK/stat" count event=instructions doubt=shared)" $((4 * INSTRUCTIONS)) 10
	near "$(cell "$WORK/stat" count event=branches doubt=shared)" $((4 * BRANCHES)) 10
	matches "$(cat bank/p/report)" '~0\.[45].*IPC'
	equal "$(cell all/stat coverage | sort -u)" 1.000

	echo clear >all/ctl
	sh -c "echo 'pid self; preset default; enable onexec' >bank/p/ctl && exec workload spin $TURNS"
	equal "$(cell bank/p/stat coverage | sort -u)" 1.000
}
check_on zen3 'a preset is an estimate beside another, and whole alone' two_presets

users_preset() {
	chmod 1777 bank
	as_user 1000 mkdir bank/p
	as_user 1000 sh -c "echo 'pid self; preset cache; enable' >bank/p/ctl && exec workload spin $TURNS"
	between "$(cell bank/p/stat count event=LLC-load-misses)" 1 $((1 << 32))
}
check_on icelake "a user's preset may be larger than the quota" users_preset

users_cgroup() {
	mkdir -p $GROUP
	chown 1000 $GROUP/cgroup.procs
	chmod 1777 bank
	as_user 1000 mkdir bank/u
	as_user 1000 sh -c "echo 'cgroup scarce; set branches:u,branches:u; enable' >bank/u/ctl"
	in_cgroup $GROUP workload -t 1 spin $TURNS
	near "$(cell bank/u/stat count slot=ctr01 coverage=1.000)" $((2 * BRANCHES)) 10

	echo "set $(copies 5 branches); enable" >all/ctl
	in_cgroup $GROUP workload spin $TURNS
	equal "$(cell all/stat state coverage=1.000 | xargs)" 'on on on on on'
	is_starved bank/u ctr00

	echo clear >all/ctl
	as_user 1000 sh -c "echo 'enable; reset' >bank/u/ctl"
	in_cgroup $GROUP workload spin $TURNS
	near "$(cell bank/u/stat count slot=ctr00 coverage=1.000)" $BRANCHES 10
}
check_on zen3 "a user's cgroup takes no counter from root's slots" users_cgroup

# Only one counter counts ref-cycles.
misfit() {
	local events='set ref-cycles,ref-cycles,instructions:u'
	mkdir -p $GROUP bank/c bank/p
	echo "cgroup scarce; $events; enable" >bank/c/ctl
	echo 'set branches; enable' >all/ctl
	in_cgroup $GROUP workload spin $TURNS
	equal "$(cell bank/c/stat state | xargs)" 'on starved on'
	state_is on all ctr00

	echo clear >bank/c/ctl
	sh -c "echo 'pid self; $events; enable onexec' >bank/p/ctl && exec workload spin $TURNS"
	state_is starved bank/p ctr01
	near "$(cell bank/p/stat count slot=ctr02 coverage=1.000)" $INSTRUCTIONS 5
}
check_on icelake 'an event that cannot fit starves no other' misfit

reasons() {
	refuses EBUSY all/ctl 'set ref-cycles,ref-cycles; enable' 'particular counter'
	refuses EBUSY all/ctl 'set LLC-loads,LLC-load-misses,LLC-stores; enable' 'LLC-stores needs a particular'
	refuses EBUSY all/ctl "set cycles,$(copies 8 branches); enable" 'free for branches: the NMI watchdog'
	echo 0 >/proc/sys/kernel/nmi_watchdog
	echo "set cycles,$(copies 8 branches); enable" >all/ctl
	echo clear >all/ctl
	echo 1 >/proc/sys/kernel/nmi_watchdog
}
check_on icelake 'EBUSY names the watchdog only where that would help' reasons

# throttle TARGET
throttle() {
	sh -c "printf '%s\n' 'clear; $1; set cycles:u,cycles:u,instructions:u' 'ctr00 period 1000' enable >bank/p/ctl &&
		exec workload spin $((TURNS / 2))"
	echo disable >bank/p/ctl
	between "$(cell bank/p/stat throttled slot=ctr00)" 1 1000
}

throttled() {
	mkdir bank/p
	for target in 'pid self' 'cpus 0'; do
		throttle "$target"
		near "$(cell bank/p/stat count slot=ctr00 coverage=1.000)" "$(count bank/p/ctr01)" 1
	done
	echo "set $(copies 6 branches); enable" >all/ctl
	throttle 'pid self'
	cell_is throttled bank/p/stat doubt slot=ctr00
}
check_on icelake 'a throttled count is whole if a second counter is free, and else in doubt' throttled
