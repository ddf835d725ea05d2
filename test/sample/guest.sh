# Sampling on a real PMU, and across CPU hotplug.
# shellcheck shell=dash

CALL=syscalls:sys_enter_sched_get_priority_min

# weight BANK TEXT: the number of samples whose stack ends with TEXT.
weight() {
	awk -v end="$2 [0-9]+\$" '$0 ~ end { sum += $NF } END { print sum + 0 }' "$1/profile"
}

cycles_sample() {
	# QEMU runs its CPUs in turn, and would count the other's work as the subject's.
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

# unwinds PROGRAM ACTION STACK: each call has that stack, below the C library's frames.
unwinds() {
	sh -c "echo 'clear; pid self; set $CALL; period 1; stack dwarf; enable' >bank/b/ctl && exec $1 $2 5"
	matches "$(cat bank/b/profile)" "^$1;$3 5\$"
	not grep -F '[truncated]' bank/b/profile
}

dwarf_stacks_are_whole() {
	mkdir bank/b
	unwinds frameless split '_start;.*;main;split;light'
	unwinds frameless realign '_start;.*;main;realigned;light'
	unwinds frameless thread '.*;in_thread;light'
	unwinds frameless signal '_start;.*;main;signalled;.*;__kernel_rt_sigreturn;handler;light'
	unwinds subject altstack '_start;.*;main;on_other_stack;__kernel_rt_sigreturn;handler;light'
	unwinds subject jit '_start;.*;main;jit;JS:hot.*'
}

dwarf_stacks_cross_the_vdso_and_plt() {
	mkdir bank/b
	sh -c 'echo "pid self; set cycles:u; period 400009; stack dwarf; enable" >bank/b/ctl &&
		exec frameless clock 200'
	inner=$(weight bank/b '(@plt|;__kernel_.*|;.vdso.*)')
	whole=$(weight bank/b ';_start;.*;main;read_clock;.*(@plt|__kernel_.*|vdso.*)')
	note "$whole of $inner stacks in the vDSO and the PLT are whole"
	between "$(weight bank/b ';read_clock;clock_gettime@plt')" 1 1000
	between "$(weight bank/b ';read_clock;_*clock_gettime;__kernel_clock_gettime')" 1 1000
	between "$whole" $((inner * 95 / 100)) "$inner"
}

check 'stack dwarf passes threads, signal frames and generated code' dwarf_stacks_are_whole
check 'stack dwarf passes the vDSO and the PLT, which have no tables' dwarf_stacks_cross_the_vdso_and_plt
check 'cycles sample once a period, and split 3:1' cycles_sample
check 'cycles sample at a frequency, in the kernel too' cycles_sample_at_a_frequency
check 'samples survive hotplug, and go on afterwards' samples_survive_hotplug
check 'a throttled count is doubted, and has less coverage' throttling_shows
