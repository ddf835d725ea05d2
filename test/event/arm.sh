# Names on the real Arm PMU driver, in a kernel that has kprobes.
# shellcheck shell=dash

measure() {
	local commands="$1"
	shift
	mkdir bank/a
	sh -c 'echo "pid self; $0; enable" >bank/a/ctl && exec "$@"' "$commands" "$@"
}

spellings_agree() {
	local slot
	measure 'set instr:u,INST_RETIRED:u,inst_retired:u,r8:u,cpu/event=8/u,0x8 0:u' \
		workload spin 20000000
	for slot in 0 1 2 3 4 5; do
		near "$(count "bank/a/ctr0$slot")" 40000000 1
	done
}

forks_sequence() {
	local command
	for command in reset user 'set instructions' enable; do
		echo "$command" >core0000/ctr00ctl
	done
	workload -c 0 spin 50000000
	near "$(count core0000/ctr00)" 100000000 2
}

listing_is_true() {
	local name
	grep -v '^[a-z0-9_]*:[a-z]' ctrdesc >"$WORK/names"
	matches "$(cat "$WORK/names")" '^INST_RETIRED$'
	not grep -Ex 'LLC-loads|branch-misses|L1D_CACHE_REFILL' "$WORK/names"
	while read -r name; do
		echo "set $name" >core0000/ctr00ctl
	done <"$WORK/names"
	refuses EOPNOTSUPP core0000/ctr00ctl 'set L1D_CACHE_REFILL' 'does not count'
	matches "$(cat info)" 'armv8.* 7$'
}

ipc_preset() {
	measure 'preset ipc' workload spin 20000000
	matches "$(grep IPC bank/a/report)" '0\.25'
	refuses EOPNOTSUPP bank/a/ctl 'preset cache' 'needs cache-references'
}

kprobes_count() {
	measure 'set kprobe:__arm64_sys_getsid,kretprobe:__arm64_sys_getsid' workload getsid 777
	count_is bank/a/ctr00 777
	count_is bank/a/ctr01 777
	refuses EINVAL bank/a/ctr02ctl 'set kprobe:no_such_function' 'cannot place'
}

# This kernel is older than 6.12.
uprobes_count_children() {
	measure 'set uprobe:/bin/subject:counted' subject forks 30
	count_is bank/a/ctr00 60
	cell_is - bank/a/stat doubt slot=ctr00
	rmdir bank/a
	measure 'set uprobe:/bin/subject:counted' subject nests 30
	cell_is missed bank/a/stat doubt slot=ctr00
	echo reset >bank/a/ctl
	cell_is - bank/a/stat doubt slot=ctr00
}

check 'every spelling of instructions counts the same' spellings_agree
check "Plan 9's sequence counts instructions" forks_sequence
check 'ctrdesc lists what the core counts, and info its counters' listing_is_true
check 'the ipc preset reports four cycles an instruction' ipc_preset
check 'kprobes count exactly' kprobes_count
check 'uprobes count children exactly, and are in doubt after grandchildren' uprobes_count_children
