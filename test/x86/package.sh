# Counters of whole packages, on two packages of two CPUs.
# shellcheck shell=dash

# The kernel moves a package's events to its next CPU, and enables them on the way.
# stays_stopped EVENT
stays_stopped() {
	mkdir bank/idle
	echo "cpus all; set power/energy-pkg/,$1" >bank/idle/ctl
	echo "set power/energy-pkg/,$1; enable" >all/ctl
	sleep 1
	echo disable >all/ctl
	read -r energy events <all/counts
	offline 2
	sleep 1
	equal "$(cat all/counts)" "$energy $events"
	equal "$(cat bank/idle/counts)" '0 0'
	echo enable >all/ctl
	sleep 1
	echo disable >all/ctl
	near "$(count all/ctr00)" $((2 * energy)) 3
	near "$(count all/ctr01)" $((2 * events)) 3
}
check_on icelake 'hotplug starts no disabled event' stays_stopped uncore_imc/cas_count_read/
check_on zen4 'hotplug starts no disabled event' stays_stopped amd_df/event=0x10/

# reads_in SECONDS: prints how often the daemon reads a perf_event meanwhile, this slot's included.
reads_in() {
	echo reset >bank/d/ctl
	sleep "$1"
	count bank/d/ctr00
}

polled() {
	mkdir bank/d
	echo "pid $DAEMON; set syscalls:sys_enter_read; filter count == 32; enable" >bank/d/ctl
	echo 'set amd_df/event=0x10/; enable' >all/ctl
	own=$(reads_in 1)
	equal "$(reads_in 610)" $((own + 2 * 2))
	echo disable >all/ctl
	equal "$(reads_in 310)" "$own"
}
check_on zen4 "AMD's uncore counters are read before they can wrap" polled
