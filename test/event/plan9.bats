# Plan 9's names, and the command sequences of its library and manuals.
load ../support/pmcfs
load machines

are_refused() {
	equal "$(describe "$@" | grep -c '^EOPNOTSUPP: .*Plan 9')" $#
}

# The count is of the calls made on core 0, in the form that Plan 9's rdpmc reads.
counts_calls() {
	workload -c 0 getsid 4660
	equal "$(dd if=core0000/ctr00 bs=18 count=1 status=none)" 0x1234
}

@test "confpmc's sequence, through one descriptor" {
	mount_pmcfs
	printf '%s\n' reset os user 'set syscalls:sys_enter_getsid' enable >core0000/ctr00ctl
	counts_calls
}

@test "NIX's sequence, which loads a zero" {
	mount_pmcfs
	for command in reset os nouser 'set syscalls:sys_enter_getsid'; do
		echo "$command" >core0000/ctr00ctl
	done
	echo 0 >core0000/ctr00
	echo enable >core0000/ctr00ctl
	counts_calls
}

@test "the fork's sequence" {
	mount_pmcfs
	for command in reset user 'set syscalls:sys_enter_getsid' enable; do
		echo "$command" >core0000/ctr00ctl
	done
	counts_calls
}

@test "an EVENT UMASK pair counts on this CPU's PMU, and reads back" {
	# The kernel's software PMU stands in for the CPU's, and its event 2 is page faults.
	new_machine
	intel_core cpu 1
	mount_pmcfs -o sysroot="$SYSROOT"
	measure a 'set 0x2 0x0,page-faults' workload fault 1000
	between "$(count bank/a/ctr00)" 1000 2000
	near "$(count bank/a/ctr00)" "$(count bank/a/ctr01)" 1
	matches "$(cat bank/a/ctr00ctl)" '^set 0x2 0x0$'
}

@test "the CPUs that Plan 9 knew get its own codes" {
	machine k10
	equal "$(describe 'L2 miss' 'l2   MISS' '0x7e 0xf' | uniq)" 'type=4 config=0xf7e'
	equal "$(describe 'L3 miss core 2' '0x4e1 0x43' | uniq)" 'type=4 config=0x4000043e1'
	equal "$(describe 'data miss' 'DC miss' | uniq)" 'type=4 config=0x41'
	are_refused 'IL2 miss'
	machine sandy-bridge
	equal "$(describe 'L2 miss')" 'type=4 config=0x824'
	equal "$(describe 'LLC miss')" "$(describe cache-misses)"
	are_refused 'DRAM access'
}

@test "a later CPU gets its own event or a refusal, never an old code" {
	machine zen3
	equal "$(describe 'L2 miss')" 'type=4 config=0x964'
	equal "$(describe 'DC access')" "$(describe L1-dcache-loads)"
	are_refused 'locked instr' 'DC miss' 'DC evicted' 'DRAM access' 'L3 miss' 'LLC miss' 'mem ops'
	machine sapphire-rapids
	equal "$(describe 'L2 miss')" 'type=4 config=0x3f24'
	are_refused 'DTLB walk cycles' 'IC refill from L2'
}

@test "a longer name is not taken for a shorter one" {
	machine k10
	matches "$(describe 'L2 miss rate')" '^EINVAL'
	matches "$(describe '0x7e 0x100')" '^EINVAL: umask of cpu is at most 0xff'
}

@test "a Zen refuses the pairs of Plan 9's K10 table, and takes others" {
	machine zen3
	matches "$(describe '0x7e 0xf')" '^EOPNOTSUPP: .*K10.*"L2 miss"'
	matches "$(describe '0x4e1 0xf3')" '^EOPNOTSUPP: .*"L3 miss socket"'
	equal "$(describe '0xc0 0')" 'type=4 config=0xc0'
}
