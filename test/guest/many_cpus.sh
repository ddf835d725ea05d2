# A machine with 64 CPUs. It boots too slowly for CI: test/guest/run many-cpus
# shellcheck shell=dash

CALL=syscalls:sys_enter_getsid

every_core() {
	equal "$(echo core* | wc -w)" 64
	for core in core*; do
		echo "$core/ctr00 set $CALL; enable"
	done >ctl
	echo "set $CALL,instructions,cycles; enable" >all/ctl
	for cpu in $(seq 0 63); do
		workload -c "$cpu" getsid $((cpu + 1))
	done
	equal "$(cell stat count slot=ctr00 | sort -n | xargs)" "$(seq 64 | xargs) 2080"
	equal "$(cell all/percpu count slot=ctr00 | xargs)" "$(seq 64 | xargs)"
	count_is core0063/ctr00 64
}

last_cpu_returns() {
	echo "set $CALL; enable" >all/ctl
	workload -c 63 getsid 1000
	offline 63
	online 63
	sleep 0.5
	workload -c 63 getsid 1000
	count_is all/ctr00 2000
}

# cost CPUS: sets $cost to the daemon's instructions for arming and reading 16 slots on these CPUs.
cost() {
	mkdir "bank/$1"
	echo 'reset; enable' >bank/daemon/ctl
	echo "cpus $1" >"bank/$1/ctl"
	fill "bank/$1" 16 'set page-faults; enable'
	cat "bank/$1/stat" "bank/$1/percpu" >/dev/null
	echo disable >bank/daemon/ctl
	cost=$(count bank/daemon/ctr00)
	rmdir "bank/$1"
	note "16 slots on CPUs $1: $cost instructions in the daemon"
}

linear() {
	mkdir bank/daemon
	echo "pid $DAEMON; set instructions:u" >bank/daemon/ctl
	cost 0-5
	few=$cost
	cost 0-59
	between "$cost" "$few" $((few * 11))
	note "$(grep VmHWM "/proc/$DAEMON/status")"
}

user_samples_threads() {
	chmod 1777 bank "$WORK"
	as_user 1000 mkdir bank/b
	spawn nsenter -F -S 1000 -G 1000 -- workload -t 299 -w "$WORK/ready" getsid 10
	wait_for test -e "$WORK/ready"
	printf '%s\n' "pid $PID; set $CALL,cycles" 'ctr00 period 1' 'ctr01 period 100000' enable |
		as_user 1000 tee bank/b/ctl >/dev/null
	go "$PID"
	echo disable >bank/b/ctl
	count_is bank/b/ctr00 3000
	cell_is 3000 bank/b/stat samples slot=ctr00
	between "$(cell bank/b/stat samples slot=ctr01)" 1 100000
	not grep -v '^workload;' bank/b/profile
}

check 'each of 64 cores counts its own calls' every_core
check 'the last CPU leaves and returns' last_cpu_returns
check 'ten times the CPUs cost at most ten times the work' linear
check 'a user samples a process of many threads' user_samples_threads
