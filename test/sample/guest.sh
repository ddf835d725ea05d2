# Sampling on a real PMU, and across CPU hotplug.
# shellcheck shell=dash

CALL=syscalls:sys_enter_sched_get_priority_min

# weight BANK TEXT: the number of samples whose stack ends with TEXT.
weight() {
	awk -v end="$2 [0-9]+\$" '$0 ~ end { sum += $NF } END { print sum + 0 }' "$1/profile"
}

cycles_sample() {
	# QEMU would count the daemon's work on the other CPU as the subject's.
	offline 1
	mkdir bank/b
	sh -c 'echo "pid self; set cycles:u; period 100000; stack; enable" >bank/b/ctl &&
		exec subject spin 2000000'
	echo disable >bank/b/ctl
	samples=$(cell bank/b/stat samples)
	note "$samples samples of $(count bank/b/ctr00) cycles"
	near "$samples" $(($(count bank/b/ctr00) / 100000)) 2
	cell_is 0 bank/b/stat lost
	near "$(weight bank/b ';main;spin;spin_heavy')" $((samples * 3 / 4)) 3
	near "$(weight bank/b ';main;spin;spin_light')" $((samples / 4)) 5
}

cycles_sample_at_a_frequency() {
	echo 'set cycles; freq 2000; stack; enable' >all/ctr00ctl
	workload getsid 100000
	echo disable >all/ctr00ctl
	matches "$(cat all/profile)" '^workload;.*el0_svc;.* [0-9]+$'
	equal "$(weight all '')" $(($(cell all/stat samples) + $(cell all/stat lost)))
}

throttling_shows() {
	mkdir bank/b
	echo 500 >/proc/sys/kernel/perf_event_max_sample_rate
	sh -c 'printf "%s\n" "pid self; set cycles,cycles; share" "ctr00 period 2000" enable >bank/b/ctl &&
		exec workload spin 20000000'
	twin=$(cell bank/b/stat count slot=ctr01 doubt=-)
	coverage=$(cell bank/b/stat coverage slot=ctr00 doubt=throttled)
	note "$(count bank/b/ctr00) of $twin cycles, at coverage $coverage"
	between "$(count bank/b/ctr00)" 1 $((twin * 9 / 10))
	matches "$coverage" '^0\.[0-8]'
}

sampled_again() {
	taskset -c 1 subject -n later split 1
	[ "$(weight all 'later;heavy')" -gt 0 ]
}

samples_survive_hotplug() {
	echo "set $CALL; period 1; enable" >all/ctr00ctl
	taskset -c 1 subject split 100
	offline 1
	online 1
	wait_for sampled_again
	echo disable >all/ctr00ctl
	equal "$(weight all 'subject;heavy')" 300
	cell_is "$(count all/ctr00)" all/stat samples
}

check 'cycles sample once a period, and split 3:1' cycles_sample
check 'cycles sample at a frequency, in the kernel too' cycles_sample_at_a_frequency
check 'samples survive hotplug, and go on afterwards' samples_survive_hotplug
check 'a throttled count is doubted, and has less coverage' throttling_shows
