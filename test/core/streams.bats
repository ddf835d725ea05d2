#!/usr/bin/env bats

load ../support/pmcfs

@test "programs that seek back in a stream lose no line" {
	local shell
	mount_pmcfs
	echo 'set cs,faults,migrations; interval 5ms; enable' >all/ctl
	for shell in bash dash; do
		# shellcheck disable=SC2016 # for the inner shell
		equal "$("$shell" -c 'for line in 1 2 3 4 5 6; do
			read -r time bank slot rest; printf "%s " "$slot"; done' <all/watch)" \
			'slot ctr00 ctr01 ctr02 ctr00 ctr01 '
	done
	equal "$({ head -n 2 >/dev/null && head -n 1; } <all/watch | awk '{ print $3 }')" ctr01
}
