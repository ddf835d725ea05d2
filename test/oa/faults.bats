#!/usr/bin/env bats
# One allocation fails at a time, in the daemon of test/faults. The sanitizers check for leaks.

load oa
load ../event/shortage

setup() {
	make_oa_card
	export FAULT_FILE=$WORK/faults
	PATH=$BUILD/test/faults/faulty:$BUILD/test/faults:$PATH
}

# arm N: the daemon's Nth allocation from now fails. With 0, none does. Threads are spared, since
# a command works without one, and whether it starts one is a matter of timing.
arm() {
	local count
	printf -v count '\\x%02x' $(($1 & 255)) $(($1 >> 8)) 0 0 0 0 0 0 0 0 0 0 0 0 0 0 $(($1 > 0))
	printf %b "$count" 1<>"$FAULT_FILE"
}

# first_use COMMAND...: fails each allocation in turn until COMMAND works, as its result is cached.
first_use() {
	local nth
	for ((nth = 1; nth < 1000; nth++)); do
		arm $nth
		if "$@" 2>/dev/null; then break; fi
	done
	arm 0
	between $nth 2 999
	not grep 'XML has' "$MNT/errors"
}

choose_pixels() {
	echo 'set oa:Pixels' >ctr00ctl
}

# survives_faults: with a card mounted.
survives_faults() {
	local failures
	first_use read -r _ <metricsets
	first_use choose_pixels
	mkdir ../bank/a
	failures=$(cd .. && sweep allocation "$DAEMON" write \
		$'bank/a cpus 0; set emulation-faults\ngpu0000 clear; metricset RenderBasic; set oa:Pixels; enable' \
		'gpu0000 metricset ComputeBasic; set oa:Atomics; enable')
	between "$failures" 10 10000
	report 0-4:1
	count_is ctr00 24
	echo clear >ctl
	first_use sh -c ': <oa'
	wait_for is_released
}

@test "a line on i915 applies whole or not at all, and leaves no stream behind" {
	skylake
	survives_faults
}

@test "a line on xe applies whole or not at all, and leaves no stream behind" {
	mount_card xe 9A49 10
	survives_faults
}

@test "a recording's files fail or are whole" {
	local file failures
	"$RECORD" 1912 10 "${RENDER[@]}" turns:10 >"$WORK/rec"
	mount_pmcfs -o "oa-replay=$WORK/rec,oa-metrics=$XML"
	for file in oa metricsets events; do
		failures=$(sweep allocation "$DAEMON" read "gpu0000/$file")
		between "$failures" 1 10000
	done
}

@test "a shortage of descriptors hides no metric" {
	survives_shortages skylake gpu0000/events
	unmount_pmcfs
	echo 1100 >"$CARD/gt_max_freq_mhz"
	skylake
	is_short_without "$CARD/gt_max_freq_mhz" gpu0000/events
}
