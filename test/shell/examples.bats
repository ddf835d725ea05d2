#!/usr/bin/env bats
# The scripts in doc/examples, and the commands in their guide.
# shellcheck disable=SC2016,SC2154 # for the inner shells; `run` sets $stderr

load shell

EXAMPLES=$SOURCE/doc/examples
PATH=$EXAMPLES:$PATH

setup() {
	mount_pmcfs
	export PMCFS=$MNT
	cd "$WORK" || return
}

left_nothing() {
	wait_for prints clone ls "$MNT/bank"
}

@test "count-command reports a command's counts, and keeps its streams and exit status" {
	local shell
	for shell in dash bash; do
		run -3 --separate-stderr "$shell" "$EXAMPLES/count-command" -e "$CALLS,cs" \
			sh -c 'cat; workload -p 1 getpgid 617; exit 3' <<<'passed through'
		equal "$output" 'passed through'
		matches "$stderr" "^ +1,234 +$CALLS"
	done
	run -0 count-command true
	matches "$output" page-faults
	run -143 count-command -p default sh -c 'kill $$'
	matches "$output" task-clock
	left_nothing
}

@test "count-command still reports after ^C" {
	spawn env --default-signal setsid count-command sh -c ': >started; exec sleep 600' 2>said
	wait_for test -e started
	kill -INT -- "-$PID"
	exits_with 130 "$PID"
	matches "$(cat said)" task-clock
}

@test "compare-regions counts each region exactly" {
	local shell
	for shell in dash bash; do
		run -0 "$shell" "$EXAMPLES/compare-regions" "$CALLS" \
			'n=400; workload getpgid $n' 'workload getpgid $((n / 4))'
		equal "$(awk '{ print $1 }' <<<"$output" | paste -s -d ' ')" '400 100 0.250'
	done
	run -2 compare-regions cs true false
	left_nothing
}

@test "repeat-gate prints the mean and deviation, and fails over the limit" {
	local growing='n=$(($(cat n) + 100)); echo $n >n; exec workload getpgid $n'
	echo 0 >n
	run -0 repeat-gate 3 "$CALLS" 200 sh -c "$growing"
	matches "$output" 'mean 200.0, deviation 100.0, runs 3: within'
	run -1 bash "$EXAMPLES/repeat-gate" 3 "$CALLS" 499 sh -c "$growing"
	matches "$output" 'mean 500.0, deviation 100.0, runs 3: OVER'
	run -2 repeat-gate 3 "$CALLS" 200 false
	run -2 repeat-gate 0 "$CALLS" 200 true
	run -2 repeat-gate 3 "$CALLS" lots true
	left_nothing
}

@test "repeat-gate holds every event to its limit" {
	local events="syscalls:sys_enter_getsid,task switch,$CALLS"
	run -1 repeat-gate 2 "$events" 100000 workload getpgid 100001
	matches "${lines[1]}" '^task switch: .* within'
	matches "${lines[2]}" "^$CALLS: mean 100001.0, .* OVER"
	run -0 repeat-gate 1 "$events" 0,100000,50 workload getpgid 50
	run -1 repeat-gate 1 "$events" 0,100000,49 workload getpgid 50
	run -2 repeat-gate 1 "$events" 1,2 touch ran
	run -2 repeat-gate 1 cs:u 0 touch ran
	matches "$output" 'stays at zero'
	[ ! -e ran ]
}

# No event here loses its counter on demand, so the table is edited on its way to the script.
@test "repeat-gate finds columns by name, and does not pass a count that is not whole" {
	local edit
	mkdir edited
	printf '#!/bin/sh\nexec awk "$EDIT" "$@"\n' >edited/cat
	chmod +x edited/cat
	gate() {
		EDIT='NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i } NR > 1 && at["slot"] { '$1' }
			{ print (NR == 1 ? "later " : "x ") $0 }' \
			PATH=$WORK/edited:$PATH repeat-gate 1 "$CALLS" 5 workload getpgid 5
	}
	run -0 gate ''
	matches "$output" "^$CALLS: mean 5.0"
	for edit in '$at["coverage"] = "0.999"' '$at["count"] = "-"'; do
		run -2 gate "$edit"
		matches "$output" "run 1: no whole count of $CALLS"
	done
}

@test "core-top draws a bar for each online core, longest where the events are" {
	need_cpus 2
	run -0 core-top -d 0.05 -n 2 cpu-clock
	equal "$(grep -cE '^core[0-9]{4} \[#+ *\] +[0-9]+$' <<<"$output")" \
		$((2 * $(getconf _NPROCESSORS_ONLN)))

	spawn workload -c 1 getpgid 1000000000000
	run -0 core-top -d 0.3 -n 1 "$CALLS"
	matches "$output" '^core0000 \[ {50}\]'
	matches "$output" '^core0001 \[#{19,}'
	left_nothing
}

@test "each script names a bad event, a missing mount and wrong usage, and runs nothing" {
	run -125 count-command -e page-fualts touch ran
	matches "$output" 'page-faults'
	equal "${#lines[@]}" 1
	fails_with page-faults compare-regions page-fualts 'touch ran' :
	fails_with page-faults repeat-gate 1 page-fualts 1 touch ran
	fails_with page-faults core-top page-fualts
	for script in count-command compare-regions repeat-gate 'core-top -x'; do
		fails_with "^usage: ${script% *}" sh -c "$script"
	done
	for script in 'count-command touch ran' 'compare-regions cs : :' 'repeat-gate 1 cs 1 :' core-top; do
		fails_with "is pmcfs on $WORK" env "PMCFS=$WORK" sh -c "$script"
	done
	[ ! -e ran ]
	left_nothing
}

@test "no script drops an argument" {
	run -0 count-command -e "$CALLS" -e faults workload getpgid 12
	matches "$output" "^ +12 +$CALLS"
	matches "$output" ' faults'
	run -125 count-command -e cs -p default true
	fails_with 'one event' compare-regions cs,faults : :
	fails_with 'one event' core-top -n 1 cs,faults
	fails_with '^usage' core-top -n few
	run -0 compare-regions "$CALLS" 'bank=x before=9; workload getpgid 8; cd /' \
		'first=1; : $unset; workload getpgid 2'
	equal "$(awk '{ print $1 }' <<<"$output" | paste -s -d ' ')" '8 2 0.250'
}

@test "on a daemon without root, the scripts count user code and say so" {
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 2 ] || skip 'needs perf_event_paranoid 2'
	unmount_pmcfs
	mount_pmcfs -u nobody
	export PMCFS=$MNT
	cp "$EXAMPLES"/* .
	run -0 as_user nobody ./count-command workload fault 3000
	matches "$output" 'user code only'
	matches "$output" '^ +3,[0-9]{3} +page-faults'
	matches "$output" '^# context-switches: .*stays at zero'
	run -1 as_user nobody ./repeat-gate 2 page-faults 2999 workload fault 3000
	matches "$output" '^page-faults:u: mean 3[0-9]{3}\.'
	run -2 as_user nobody ./repeat-gate 2 page-faults,cs 100000 true
	run -0 as_user nobody ./compare-regions page-faults 'workload fault 3000' :
	matches "$output" '^ +3[0-9]{3}  workload'
	run -125 as_user nobody ./count-command -e page-faults:k true
	matches "$output" EACCES
	run -2 as_user nobody ./core-top -n 1
	matches "$output" EACCES
}

@test "a user who may make banks can run the first three" {
	cp "$EXAMPLES"/* .
	run -125 as_user 61001 ./count-command true
	chmod 1777 "$MNT/bank"
	run -0 as_user 61001 ./count-command -e "$CALLS" workload getpgid 321
	matches "$output" "^ +321 +$CALLS"
	run -1 as_user 61001 ./repeat-gate 2 "cs,$CALLS" 100000,320 workload getpgid 321
	run -0 as_user 61001 ./compare-regions "$CALLS" 'workload getpgid 321' :
	matches "$output" '^ +321  workload'
	run -2 as_user 61001 ./core-top -n 1
	matches "$output" 'EPERM|EACCES'
}

@test "the commands in the guide run" {
	sed -n 's/^\$ //p' "$SOURCE/doc/scripts.md" >commands
	[ "$(wc -l <commands)" -ge 4 ]
	ln -s "$SOURCE/doc" doc
	sh -e commands
	left_nothing
}
