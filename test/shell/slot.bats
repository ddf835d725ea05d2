#!/usr/bin/env bats
# One slot: its commands, its count, and what it refuses.
# shellcheck disable=SC2016 # for the inner shells

load shell

setup() {
	mount_pmcfs
}

@test "the tree has a bank of sixteen slots for each present CPU" {
	local cpu bank file banks=()
	for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
		printf -v bank core%04d "${cpu##*cpu}"
		banks+=("$bank")
	done
	equal "$(printf '%s\n' core*)" "$(printf '%s\n' "${banks[@]}" | sort)"
	equal "$(info cores) $(info slots)" "${#banks[@]} 16"
	for file in ctrdesc events{,.json,.csv} info errors ctl stat{,.json,.csv} metrics.prom bank/clone; do
		[ -f "$file" ]
	done
	mkdir bank/new
	for bank in core0000 all bank/new; do
		equal "$(printf '%s\n' "$bank"/* | sort)" "$(printf '%s\n' "$bank"/{history,metric} "$bank"/ctr{00..15}{,ctl} \
			"$bank"/{ctl,counts,report,wait,trace,profile,flame.svg,diff.svg,profile.pb.gz,perf.data} \
			"$bank"/{stat,percpu,top,watch,hot}{,.json,.csv} | sort)"
	done
	for file in core0000/ctr{16,0,000,-1,00ctlx} core{0,00000,9999}; do
		[ ! -e "$file" ]
	done
}

@test "a bare enable counts, from bash and from dash" {
	local shell default=cpu-clock
	[ "$(info hardware_pmu)" = no ] || default=cycles
	for shell in bash dash; do
		equal "$(od -An -c core0000/ctr00 | tr -d ' ')" '0x0\n'
		"$shell" -c 'echo enable >core0000/ctr00ctl'
		wait_for not count_is core0000/ctr00 0
		matches "$("$shell" -c 'read -r n <core0000/ctr00; echo "$n"')" '^0x[1-9a-f][0-9a-f]*$'
		cell_is "$default" stat event bank=core0000 slot=ctr00 state=on levels=both
		"$shell" -c 'echo clear >core0000/ctr00ctl'
	done
}

@test "N getppid calls on core 1 give N there and 0 on core 0" {
	need_cpus 2
	local bank
	start_workload -c 1 getppid 12345
	# Every shell that starts anywhere on the machine calls getppid too.
	for bank in core0000 core0001 all; do
		echo "set syscalls:sys_enter_getppid; filter common_pid == $WORKLOAD" >"$bank/ctr00ctl"
		echo enable >"$bank/ctr00ctl"
	done
	go
	equal "$(cat core0001/ctr00)" 0x3039
	equal "$(cat core0000/ctr00)" 0x0
	equal "$(cat all/ctr00)" 0x3039
}

@test "set, enable and a level word work in any order" {
	local a b c slot=0
	enter_own_bank
	for a in 'set page-faults' enable user; do
		for b in 'set page-faults' enable user; do
			for c in 'set page-faults' enable user; do
				[[ $a != "$b" && $b != "$c" && $a != "$c" ]] || continue
				printf '%s\n' "$a" "$b" "$c" >"ctr0${slot}ctl"
				slot=$((slot + 1))
			done
		done
	done
	echo reset >ctl
	workload fault 5000
	echo disable >ctl
	for slot in {0..5}; do
		equal "$(cat "ctr0${slot}ctl")" "$(cat ctr00ctl)"
		between "$(count "ctr0$slot")" 5000 6500
	done
}

@test "disable keeps the count, reset the configuration, and clear nothing" {
	enter_own_bank
	echo "set $CALLS" >ctr00ctl
	calls 1
	echo enable >ctr00ctl
	calls 20
	echo enable >ctr00ctl
	echo disable >ctr00ctl
	calls 300
	count_is ctr00 20
	echo enable >ctr00ctl
	calls 4000
	count_is ctr00 4020

	local before
	before=$(cat ctr00ctl)
	echo reset >ctr00ctl
	count_is ctr00 0
	equal "$(cat ctr00ctl)" "$before"
	calls 7
	count_is ctr00 7
	echo 'disable; reset' >ctr00ctl
	cell_is 0 stat enabled_ns slot=ctr00

	echo 'enable; user; share; alarm 9' >ctr00ctl
	echo 5 >ctr00
	echo clear >ctr00ctl
	count_is ctr00 0
	equal "$(cat ctr00ctl)" "$(cat ctr01ctl)"
	equal "$(wc -l <stat)" 1
	wait_for prints 0 perf_descriptors
}

@test "a loaded value is a C integer of 64 bits, and counting goes on from it" {
	local value
	enter_own_bank
	for value in 12345 0x3039 0X3039 030071 ' 12345 ' $'12345\r' $'\xef\xbb\xbf12345'; do
		echo 0 >ctr00
		echo "$value" >ctr00
		equal "$(cat ctr00)" 0x3039
	done
	dash -c 'printf 18446744073709551615 >ctr00'
	equal "$(cat ctr00)" 0xffffffffffffffff

	echo "set $CALLS; enable" >ctr00ctl
	echo 0xfffffffe >ctr00
	calls 3
	equal "$(cat ctr00)" 0x100000001
	cat ctr00 >ctr01
	equal "$(cat ctr01)" 0x100000001
	echo 0xfffffffffffffff0 >ctr00
	calls 1
	cell_is 18446744073709551601 stat count slot=ctr00
}

@test "another event drops what was counted, and keeps what was loaded" {
	enter_own_bank
	echo 1000 >ctr00
	echo "set $CALLS; enable" >ctr00ctl
	calls 50
	echo "set $CALLS" >ctr00ctl
	count_is ctr00 1050
	echo 'set syscalls:sys_enter_getsid' >ctr00ctl
	count_is ctr00 1000
	calls 50
	workload getsid 3
	count_is ctr00 1003
}

@test "the first level word settles both levels, and later ones change one each" {
	local words
	while IFS='>' read -r words levels; do
		echo "clear; set page-faults; $words" >core0000/ctr00ctl
		cell_is "$levels" core0000/stat levels
		cat core0000/ctr00ctl >core0000/ctr01ctl
		cell_is "$levels" core0000/stat levels slot=ctr01
		echo clear >core0000/ctr01ctl
	done <<-END
		disable>both
		user>user
		noos>user
		os>os
		nouser>os
		user; os>both
		os; user>both
		os; nouser>os
		user; os; nouser>os
		nouser; user; noos>user
		user; nouser>none
		set page-faults:u>user
		set page-faults:k>os
	END
}

@test "levels decide what counts, and changing them keeps the count" {
	local user
	start_workload -s fault 5000
	make_bank faults "pid $WORKLOAD; set page-faults,page-faults:u,page-faults:k; enable"
	cd bank/faults
	echo 'set page-faults; user; nouser; enable' >ctr03ctl
	go_and_stay
	user=$(count ctr01)
	between "$user" 5000 5050
	between "$(count ctr02)" 0 50
	count_is ctr00 $((user + $(count ctr02)))
	count_is ctr03 0
	echo 'os; nouser' >ctr01ctl
	count_is ctr01 "$user"
}

@test "a slot's ctl warns of an event that ignores levels, or stays at zero under one" {
	cd all
	echo 'set cpu-clock; user' >ctr00ctl
	matches "$(cat ctr00ctl)" '^#.*ignores'
	echo 'set context-switches; user; enable' >ctr01ctl
	matches "$(cat ctr01ctl)" '^#.*kernel.*zero'
	workload nap 10
	count_is ctr01 0
	echo os >ctr01ctl
	not grep '^#' ctr01ctl
	workload nap 10
	[ "$(count ctr01)" -ge 10 ]
	echo 'set page-faults; user' >ctr02ctl
	not grep '^#' ctr02ctl
}

@test "a filter picks events, can be replaced, and ends with nofilter" {
	enter_own_bank
	echo "set $CALLS; filter pid != 0; enable" >ctr00ctl
	calls 1
	count_is ctr00 0
	echo 'filter pid == 0' >ctr00ctl
	calls 20
	count_is ctr00 20
	echo 'filter pid == 1' >ctr00ctl
	calls 300
	echo nofilter >ctr00ctl
	calls 4000
	count_is ctr00 4020
}

@test "a slot's ctl reads as commands from clear on, and copies over whatever was there" {
	local line
	while read -r line; do
		echo "clear; $line" >core0000/ctr00ctl
		echo 'clear; set faults; os; share; alarm 1; enable' >all/ctr07ctl
		cat core0000/ctr00ctl >all/ctr07ctl
		equal "$(commands all/ctr07ctl | head -n 1)" clear
		equal "$(cat all/ctr07ctl)" "$(cat core0000/ctr00ctl)"
		matches "$(cat all/ctr07ctl)" "^${line##*; }\$"
	done <<-END
		disable
		enable
		set task switch
		set cs; user
		set page-faults; share
		set page-faults; alarm 4096
		set $CALLS; filter pid == 1 || comm == "a; b # c"; enable
		set $CALLS; filter pid == 1
		set page-faults; period 1000
		set cpu-clock; freq 99
		set cpu-clock; freq 99; stack
	END
}

@test "each no- verb undoes its command" {
	echo 'set cpu-clock' >all/ctr00ctl
	echo 'set cpu-clock; share; alarm 5; period 1000000; stack' >all/ctr01ctl
	echo 'noshare; noalarm; nosample; nostack' >all/ctr01ctl
	equal "$(cat all/ctr01ctl)" "$(cat all/ctr00ctl)"
}

@test "debug toggles the log of commands and perf_event calls" {
	echo 'set minor-faults; enable' >core0000/ctr00ctl
	echo debug >core0000/ctr00ctl
	echo 'set major-faults' >core0000/ctr00ctl
	echo debug >core0000/ctr00ctl
	echo 'set cpu-migrations' >core0000/ctr00ctl
	matches "$(cat "$MNT.log")" 'set major-faults'
	matches "$(cat "$MNT.log")" 'perf_event_open'
	not grep -E 'minor-faults|cpu-migrations' "$MNT.log"
}

@test "Plan 9's sequences count, from bash and from dash" {
	local shell
	enter_own_bank
	for shell in bash dash; do
		"$shell" -ec 'exec 4>ctr00ctl
			for line in reset os user "set $0" enable; do echo "$line" >&4; done' "$CALLS"
		"$shell" -ec 'for line in clear os nouser "set context-switches"; do
				echo "$line" >ctr01ctl
			done
			echo 0 >ctr01
			echo enable >ctr01ctl'
		calls 42
		workload nap 10
		equal "$(head -c 18 ctr00)" 0x2a
		[ "$(count ctr01)" -ge 10 ]
	done
}

@test "bad input fails with its errno and a reason, and changes nothing" {
	local errno file line reason before
	enter_own_bank
	echo "set $CALLS; enable" >ctr00ctl
	calls 77
	before=$(cat ctl)
	while IFS='|' read -r errno file line reason; do
		refuses "$errno" "$file" "$line" "bank/own/$file.*$reason"
	done <<-END
		EINVAL|ctr00ctl|enabel|enabel
		EINVAL|ctr00ctl|disable now|disable
		EINVAL|ctr00ctl|set|set
		EINVAL|ctr00ctl|set page-fualts|page-faults
		EINVAL|ctr00ctl|set no such event|no such event
		EINVAL|ctr00ctl|set sched:no_such_tracepoint|no_such_tracepoint
		EINVAL|ctr00ctl|set cs,faults|cs,faults
		EINVAL|ctr00ctl|filter no_such_field == 1|no_such_field
		EINVAL|ctr00ctl|alarm|alarm
		EINVAL|ctr00ctl|alarm -1|-1
		EINVAL|ctr00ctl|alarm 12x|12x
		EINVAL|ctr00ctl|period 0|period
		EINVAL|ctr00ctl|cpus 0|cpus
		EINVAL|ctr00ctl|reset; disable; set cs; clear; bogus|bogus
		EINVAL|ctr00ctl|reset; set cs; filter pid == 1|filter
		EINVAL|ctr00|twelve|twelve
		EINVAL|ctr00|12x|12x
		EINVAL|ctr00|-1|-1
		EINVAL|ctr00|1.5|1.5
		EINVAL|ctr00|0x|0x
		EINVAL|ctr00|08|08
		EINVAL|ctr00|1 2|1 2
		EINVAL|ctr00|18446744073709551616|18446744073709551616
		E2BIG|ctr00ctl|reset; set $(repeated x 5000)|4096
	END
	equal "$(cat ctl)" "$before"
	count_is ctr00 77
	calls 3
	count_is ctr00 80
}

@test "binary bytes are refused, and stay out of errors" {
	local file bytes
	echo 'set cs' >all/ctr00ctl
	echo 9 >all/ctr00
	for file in all/ctr00 all/ctr00ctl all/ctl ctl; do
		for bytes in 'reset\0junk\n' '1\0\n' '\xff\xfer\0e\0s\0e\0t\0' '\x1b[2Jreset\n' '\x80\x81\n'; do
			equal "$(printf '%b' "$bytes" | put "$file")" EINVAL
		done
		matches "$(head -c 100000 "$BUILD/fs/pmcfs" | put "$file")" '^(EINVAL|E2BIG)$'
	done
	count_is all/ctr00 9
	equal "$(wc -l <errors)" 24
	equal "$(LC_ALL=C tr -d '[:print:]\n' <errors | wc -c)" 0
}

@test "without a hardware PMU, cycles are refused by set and left out of ctrdesc" {
	[ "$(info hardware_pmu)" = no ] || skip 'this machine has a hardware PMU'
	refuses EOPNOTSUPP core0000/ctr00ctl 'set cycles' 'PMU'
	not grep -xE 'cycles|instructions|L1-dcache-loads' ctrdesc
	grep -qx page-faults ctrdesc
	grep -qx "$CALLS" ctrdesc
}

@test "errors keeps the most recent refusals, newest last" {
	local limit
	limit=$(info max_errors)
	dash -c 'for n in $(seq "$0"); do echo "wrong$n" >all/ctl; done' $((limit + 5)) 2>/dev/null ||
		true
	equal "$(grep -oE ': wrong[0-9]+' errors)" "$(seq -f ': wrong%g' 6 $((limit + 5)))"
}

@test "root is not told to become root when the kernel refuses it an event" {
	need_program perf
	run env LC_ALL=C perf stat -a -e ftrace:function true
	[[ $output == *'No permission'* ]] || skip 'needs a kernel that refuses root ftrace:function'
	refuses EACCES all/ctl 'set ftrace:function' 'not even root'
}
