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

@test "a user who may make banks can count a command" {
	cp "$EXAMPLES/count-command" .
	run -125 as_user 61001 ./count-command true
	chmod 1777 "$MNT/bank"
	run -0 as_user 61001 ./count-command -e "$CALLS" workload getpgid 321
	matches "$output" "^ +321 +$CALLS"
}

@test "the commands in the guide run" {
	sed -n 's/^\$ //p' "$SOURCE/doc/scripts.md" >commands
	[ "$(wc -l <commands)" -ge 4 ]
	ln -s "$SOURCE/doc" doc
	sh -e commands
	left_nothing
}
