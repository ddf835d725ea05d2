# What history and baselines keep through `restart`, and through a crash under -o keep.

load sampling

# The periods, their files and the bank's own.
everything() {
	find history -printf '%p %i %m %U:%G\n'
	cksum history/*/* profile hot flame.svg diff.svg ctl
	grep lack report || true
}

state_kb() {
	local fd
	for fd in "/proc/$(serving_pid)"/fd/*; do
		[[ $(readlink "$fd") != *pmcfs-state* ]] || echo $(($(stat -Lc %b "$fd") / 2))
	done
}

# stays_whole COMMAND...
stays_whole() {
	local command
	sample_cgroup "set $CALL,$CALL; period 1; history 1h 2h 4K"
	for _ in {1..10}; do one_period split 2; done
	echo 'history 1h 2h' >ctl
	echo reset >ctr01ctl
	one_period -d 4 branch 100
	echo "baseline $(find history -mindepth 1 -maxdepth 1 | sort | head -n 1)" >ctl
	set -- "$*" history/*
	chmod 644 "$2/hot"
	grep -q lack report
	for command in $1; do
		everything >"$WORK/before"
		$command
		everything | diff "$WORK/before" -
		one_period -n "$command" split 5
		equal "$(cat history/*/profile | weight "^$command;.ctr00.*;heavy\$" -)" 15
		echo 'baseline .' >ctl
		echo reset >ctr01ctl
	done
}

@test "periods and a baseline are the same after a restart" {
	enter_bank
	stays_whole restart_daemon
}

@test "under keep they are the same after a crash too" {
	enter_bank -o keep
	stays_whole crash_daemon restart_daemon
	everything >"$WORK/before"
	crash_daemon
	everything | diff "$WORK/before" -
}

@test "the open period goes on after a restart" {
	enter_bank
	sample_cgroup 'history 24h 24h'
	for round in 1 2 3; do
		on_cpu 0 split 10
		weighs ';main;split;heavy$' $((round * 30))
		restart_daemon
	done
	on_cpu 0 split 10
	echo disable >ctl
	equal "$(cat history/*/profile | weight ';main;split;heavy$' -)" 120
	# Midnight may have passed.
	between "$(find history -name profile | wc -l)" 1 2
}

@test "a user's periods and baseline stay theirs, and charged" {
	enter_bank -o keep,quota_baseline_bytes=64K
	chmod 1777 ..
	as_user 54321 mkdir ../own ../second
	cd ../own
	start exec_as_user 54321 "$SUBJECT" -d 9 branch 4000
	as_user 54321 put ctl <<<"pid $WORKLOAD; set $CALL; period 1; stack; history 1h 1h; enable"
	go
	as_user 54321 put ctl <<<'disable; baseline .'
	chmod 644 profile
	crash_daemon
	equal "$(as_user 54321 cat profile | weight branch -) $(as_user 54322 cat profile | weight branch -)" '4000 0'
	equal "$(as_user 54321 put ../second/ctl <<<'baseline bank/own' || true)" EDQUOT
	echo nobaseline >ctl
	as_user 54321 put ../second/ctl <<<'baseline bank/own'
}

@test "what is discarded leaves the state, and does not come back" {
	enter_bank -o keep
	sample_cgroup
	local sizes=()
	for _ in {1..8}; do
		echo 'history 1h 24h' >ctl
		one_period -d 60 branch 10000
		echo 'baseline .' >ctl
		echo 'nohistory; nobaseline' >ctl
		sizes+=("$(state_kb)")
	done
	# Each round's period and baseline take some 8 KiB.
	between "${sizes[7]}" 4 $((sizes[1] + 16))
	crash_daemon
	equal "$(ls history)" ''
	not grep baseline ctl
}
