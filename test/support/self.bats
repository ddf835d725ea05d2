# The helpers must be able to fail, or the tests that use them prove nothing.
load pmcfs

table() {
	printf '%s\n' 'slot   count event' 'ctr00  1     L2  miss' 'ctr01  1.0   a=b'
}

@test "cell finds columns by header, with free text last" {
	equal "$(table | cell - event slot=ctr00)" 'L2  miss'
	equal "$(table | cell - slot event=a=b count=1.0)" ctr01
	equal "$(table | cell - slot count=1)" ctr00
	equal "$(table | cell - slot | wc -l)" 2
	table | not cell - slot count=2
	table | not cell - missing
}

@test "assertions fail when they should" {
	not equal 1 2
	not between 3 1 2
	not between '' 0 2
	not near 102 100 1
	near 0x65 100 1
	not matches abc '^b'
	run ! not true
}

@test "a command that fails in a helper fails its test, and is pointed out" {
	make_work
	printf '%s\n' "load $BATS_TEST_DIRNAME/pmcfs" 'helper() {' false : '}' \
		'@test "inner" {' make_work helper : '}' >"$WORK/inner.bats"
	run -1 bats "$WORK/inner.bats"
	matches "$output" '^# at inner.bats:3$'
	matches "$output" '^# at inner.bats:8$'
}

@test "a reader that is still opening its file is not yet blocked" {
	mount_pmcfs
	echo 'set alignment-faults; alarm 1000000; enable' >all/ctl
	kill -STOP "$DAEMON"
	spawn dash -c 'read -r row <all/wait'
	wait_for grep -qE "$IN_FUSE" "/proc/$PID/wchan"
	run is_blocked "$PID"
	kill -CONT "$DAEMON"
	equal "$status" 1
	wait_for is_blocked "$PID"
}

@test "perf sees the workload make as many calls as it says" {
	need_root
	need_program perf
	make_work
	start_workload -s -t 2 -p 1 getsid 10
	go_and_stay
	go
	perf stat -x , -o "$WORK/perf" -e syscalls:sys_enter_getsid workload -t 2 -p 3 getsid 100
	matches "$(cat "$WORK/perf")" '^1200,'
}
