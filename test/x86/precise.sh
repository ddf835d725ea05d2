# Precise samples: PEBS on Intel, and IBS on AMD.
# shellcheck shell=dash

# sample COMMANDS: runs the subject in bank/b. A sample is due every 100000 events.
sample() {
	mkdir -p bank/b
	# shellcheck disable=SC2016 # for the inner shell
	taskset 1 sh -c 'echo "pid self; period 100000; stack; $0; enable" >bank/b/ctl &&
		exec subject spin 200000' "$1"
	echo disable >bank/b/ctl
	SAMPLES=$(cell bank/b/stat samples)
	between "$SAMPLES" 30 1000
}

# weight REGEX: the samples whose stack ends so.
weight() {
	awk -v end="$1 [0-9]+\$" '$0 ~ end { sum += $NF } END { print sum + 0 }' bank/b/profile
}

# The shim gives a precise sample an address that is one short of an instruction's.
is_precise() {
	local all exact
	cell bank/b/trace address symbol=spin_heavy >"$WORK/precise"
	not grep -q 'not precise' bank/b/ctl
	echo clear >bank/b/ctl
	sample 'set instructions'
	cell bank/b/trace address symbol=spin_heavy | sort -u >"$WORK/plain"
	all=$(wc -l <"$WORK/precise")
	exact=$(grep -cvxFf "$WORK/plain" "$WORK/precise" || true)
	between "$exact" $((all / 2 + 1)) "$all"
}

samples_precisely() {
	sample "set $1"
	near "$SAMPLES" $(($(count bank/b/ctr00) / 100000)) 5
	between "$(weight ';main;spin;spin_heavy')" $((SAMPLES / 2)) "$SAMPLES"
	equal "$(weight 'spin_heavy;spin_heavy')" 0
	is_precise
}

# is_imprecise COMMANDS REGEX
is_imprecise() {
	echo "clear; $1; period 100000; enable" >all/ctr00ctl
	workload spin 200000
	matches "$(cat all/ctr00ctl)" "samples are not precise, because $2"
	between "$(cell all/stat samples)" 1 1000
	echo nosample >all/ctr00ctl
	not grep -q 'not precise' all/ctr00ctl
}

# is_refused COMMANDS REGEX
is_refused() {
	refuses EOPNOTSUPP all/ctr00ctl "clear; $1; period 100000; enable" \
		"that precisely, because $2.*:P"
}

lacks_precision() {
	is_imprecise 'set cycles:P; user' 'IBS cannot leave out a level'
	is_refused 'set cycles:pu' 'IBS cannot leave out a level'
	is_imprecise 'set instructions:P' 'the PMU'
	is_refused 'set instructions:p' 'the PMU'
	is_refused 'set cycles:pH' 'the PMU'
}

steps_down() {
	set_rates $((0x1cd + 30)),1000000
	samples_precisely cpu_core/mem-loads,ldlat=30/Pu
	is_refused 'set cpu_core/mem-loads,ldlat=30/ppp' 'the PMU'
}

ibs_counts() {
	echo 'set ibs_op//,cycles; enable' >all/ctl
	workload spin 10000000
	echo disable >all/ctl
	near "$(count all/ctr00)" "$(count all/ctr01)" 2
}

ibs_periods_are_true() {
	sample 'set cycles:p; period 100015'
	equal "$(cell bank/b/trace period | sort -u)" 100000
}

sampled_again() {
	taskset 2 subject -n later split 1
	grep -q '^later;heavy ' all/profile
}

# while_stopped COMMAND...
while_stopped() {
	local status=0
	kill -STOP "$DAEMON"
	wait_for not grep -q '^State:.[^T]' "/proc/$DAEMON"/task/*/status && "$@" || status=$?
	kill -CONT "$DAEMON"
	return "$status"
}

# while_in_handler COMMAND...: the daemon has peeked at a uevent, and is reading the list of CPUs.
while_in_handler() {
	local list=/sys/devices/system/cpu/online
	mkfifo "$WORK/online"
	mount --bind "$WORK/online" $list
	echo online >/sys/devices/system/cpu/cpu0/uevent
	{
		umount -l $list
		"$@"
		cat $list
	} >"$WORK/online"
}

flood_and_replug() {
	for _ in $(seq 400); do
		echo online >/sys/devices/system/cpu/cpu0/uevent
	done
	offline 1 && online 1
}

# As after a suspend, the daemon does not learn which CPU was away: its uevent socket overflows.
survives_unseen_hotplug() {
	echo 'set syscalls:sys_enter_sched_get_priority_min; period 1; enable' >all/ctr00ctl
	"$1" flood_and_replug
	wait_for sampled_again
	cell_is gap all/stat doubt
}

# Later checks would have the lowered rate.
survives_a_lowered_rate() {
	echo 'set cycles; freq 5000' >all/ctr00ctl
	echo 1000 >/proc/sys/kernel/perf_event_max_sample_rate
	echo 'user; enable' >all/ctr00ctl
	workload spin 10000000
	between "$(cell all/stat samples)" 1 100
	matches "$(cat all/ctr00ctl)" '^freq 5000$'
	matches "$(cat all/ctr00ctl)" '^# .*lowered.* 1000 '
}

# In a user namespace the daemon can mount, and the kernel gives it no other privilege.
advises() {
	echo "$1" >/proc/sys/kernel/perf_event_paranoid
	mkdir "$WORK/mnt"
	# shellcheck disable=SC2016 # for the inner shell
	unshare -r -m sh -c 'pmcfs "$0" && echo enable >"$0/all/ctr00ctl"
		tail -n 1 "$0/errors"; umount "$0"' "$WORK/mnt" >"$WORK/advice"
	matches "$(cat "$WORK/advice")" "paranoid is $1.* $2\$"
}

check_on skylake 'PEBS samples are precise, with their leaf once' samples_precisely cycles:pp
check_on alderlake ':P steps down to what an event takes, and :ppp does not' steps_down
check_on 'zen.' 'cycles:p samples through IBS' samples_precisely cycles:p
check_on 'zen.' 'cycles:P does too' samples_precisely cycles:P
check_on 'zen.' 'ibs_op samples by its own name' samples_precisely ibs_op//
check_on 'zen.' 'what IBS cannot do is refused, or has a warning' lacks_precision
check_on 'zen.' 'ibs_op counts without a period' ibs_counts
check_on 'zen.' 'an IBS period is a multiple of 16' ibs_periods_are_true
check_on alderlake 'samples go on, and have names, after unseen hotplug' survives_unseen_hotplug while_stopped
check_on alderlake 'also if that was in the middle of another uevent' survives_unseen_hotplug while_in_handler
check_on skylake 'paranoid 2 takes CAP_PERFMON' advises 2 CAP_PERFMON
check_on skylake "Debian's paranoid 3 takes CAP_SYS_ADMIN" advises 3 CAP_SYS_ADMIN
check_on skylake 'a slot goes on when the kernel lowers the highest rate' survives_a_lowered_rate
