#!/usr/bin/env bats
# When profiles are rendered, for whom, and at whose cost.
# shellcheck disable=SC2016 # for the inner shells

load slow

ALICE=54321

# Samples a program in bank/a, and puts $STUCK where its path leads. Root reads the program through
# a descriptor that the daemon holds, so only another user's render looks there.
sample_behind_stuck_directory() {
	mount_with_stuck_directory
	mkdir "$WORK/programs" bank/a
	cp "$BUILD/test/support/workload" "$WORK/programs"
	# The program waits, since the daemon cannot hold one that has exited before it looks.
	spawn "$WORK/programs/workload" -w "$WORK/ready" fault 50
	wait_for test -e "$WORK/ready"
	echo "pid $PID; set faults:u; period 1; enable" >bank/a/ctl
	go "$PID"
	echo disable >bank/a/ctl
	chmod 644 bank/a/{profile,flame.svg,perf.data}
	mount --bind "$STUCK" "$WORK/programs"
	hold_up
}

@test "ls and stat render nothing" {
	sample_behind_stuck_directory
	matches "$(as_user $ALICE ls -l bank/a)" flame.svg
	as_user $ALICE stat bank/a/perf.data
	equal "$(held_up)" 0
	spawn exec_as_user $ALICE wc bank/a/profile
	wait_for prints 1 held_up
}

@test "stat says whether a profile has anything in it, also through a bind mount" {
	mount_pmcfs
	enter_own_bank
	touch "$WORK/bound"
	mount --bind profile "$WORK/bound"
	echo "set $CALLS; period 1; enable" >ctl
	equal "$(stat -c %s profile "$WORK/bound" | xargs)" '0 0'
	equal "$(cat profile "$WORK/bound")" ''
	calls 10
	equal "$(stat -c %s profile "$WORK/bound" | xargs)" '4096 4096'
	echo disable >ctl
	busybox cat "$WORK/bound" >"$WORK/copy"
	cmp profile "$WORK/copy"
	local size
	size=$(wc -c <"$WORK/copy")
	between "$size" 1 4095
	equal "$(stat -c %s profile "$WORK/bound" | xargs)" "$size $size"
	echo reset >ctl
	[ ! -s profile ]
	equal "$(busybox cat "$WORK/bound")" ''
}

@test "a reader of a profile's path does not hold back those of its bind mount" {
	mount_pmcfs
	enter_own_bank
	touch "$WORK/bound"
	mount --bind profile "$WORK/bound"
	echo "set $CALLS; period 1; enable" >ctl
	equal "$(cat "$WORK/bound")" ''
	exec 4<profile
	calls 10
	matches "$(cat "$WORK/bound")" ' 10$'
}

@test "two users who open an image at the same time each get their own" {
	mount_pmcfs
	make_bank a "pid $BASHPID; set cs; period 1; stack; enable"
	workload nap 10
	echo disable >bank/a/ctl
	chmod 644 bank/a/profile
	local reader='IFS= read -r first <bank/a/profile
		for _ in $(seq 1500); do IFS= read -r line <bank/a/profile; [ "$line" = "$first" ]; done'
	spawn exec_as_user $ALICE bash -ec "$reader"
	bash -ec "$reader"
	exits_with 0 "$PID"
}

@test "readers join one render, which delays nobody else and outlives one that is killed" {
	local readers=() n
	sample_behind_stuck_directory
	for n in 0 1 2; do
		spawn exec_as_user $ALICE cat bank/a/perf.data >"$WORK/read$n"
		readers+=("$PID")
		wait_for prints 1 held_up
	done
	wait_for waits_for_daemon "${readers[@]}"
	kill -KILL "${readers[0]}"
	exits_with 137 "${readers[0]}"
	matches "$(cat bank/a/profile)" '^workload;'
	matches "$(ls -l bank/a)" perf.data
	equal "$(held_up)" 1
	waits_for_daemon "${readers[@]:1}"

	release
	exits_with 0 "${readers[1]}"
	exits_with 0 "${readers[2]}"
	equal "$(head -c 8 "$WORK/read1")" PERFILE2
	cmp "$WORK/read1" "$WORK/read2"
	hold_up
	as_user $ALICE cmp bank/a/perf.data "$WORK/read1"
	equal "$(held_up)" 0
}

@test "rmdir does not wait for a render" {
	sample_behind_stuck_directory
	spawn exec_as_user $ALICE wc bank/a/perf.data
	wait_for prints 1 held_up
	rmdir bank/a
	equal "$(ls bank)" clone
	waits_for_daemon "$PID"
}

@test "readers of a running bank all succeed, and see every sample taken before they opened" {
	mount_pmcfs
	enter_own_bank
	echo "set $CALLS; period 1; enable" >ctl
	local readers=() reader
	for reader in 0 1 2; do
		spawn dash -ec 'for n in $(seq 20); do
				workload getpgid 1000
				total=$(busybox cat profile | awk "{ sum += \$NF } END { print sum }")
				[ "$total" -ge $((n * 1000)) ]
			done'
		readers+=("$PID")
	done
	for reader in "${readers[@]}"; do
		exits_with 0 "$reader"
	done
}

@test "perf reads perf.data while the bank is still sampling" {
	need_program perf
	mount_pmcfs
	enter_own_bank
	echo "set $CALLS,cpu-clock; period 100000; enable" >ctl
	echo 'period 1' >ctr00ctl
	calls 3000
	equal "$(perf script -i perf.data -F event | grep -c getpgid)" 3000
	matches "$(perf report -i perf.data --stdio)" 'Samples: 3K .*getpgid'
}

@test "a user never gets root's image, even through root's descriptor or bind mount" {
	mount_pmcfs
	make_bank a "pid $BASHPID; set cs; period 1; stack; enable"
	workload nap 10
	echo disable >bank/a/ctl
	chmod 644 bank/a/profile
	touch "$WORK/bound"
	mount --bind bank/a/profile "$WORK/bound"
	local roots users
	roots=$(cat bank/a/profile) users=$(as_user $ALICE cat bank/a/profile)
	not equal "$roots" "$users"
	exec 4<"$WORK/bound"
	equal "$(busybox cat "$WORK/bound")" "$roots"
	fails_with busy as_user $ALICE busybox cat "$WORK/bound"
	fails_with busy as_user $ALICE busybox cat /dev/fd/4
	equal "$(as_user $ALICE busybox cat bank/a/profile)" "$users"
	exec 4<&-
	equal "$(as_user $ALICE busybox cat "$WORK/bound")" "$users"
	equal "$(busybox cat "$WORK/bound")" "$roots"
}

@test "open images keep only so many samples through resets, until they are closed" {
	mount_pmcfs
	chmod 1777 bank
	# Each round keeps a full buffer, a quarter of the quota.
	fails_with 'quota exceeded' as_user $ALICE bash -ec 'mkdir bank/a
		echo "pid self; buffer $1; set $0; period 1; stack" >bank/a/ctl
		for round in {1..8}; do
			echo "reset; enable" >bank/a/ctl
			stored=0 before=-1
			while ((stored > before)); do
				workload -c 0 getpgid 100000
				before=$stored
				stored=$(awk "NR == 1 { while (\$++i != \"samples\"); } END { print \$i }" bank/a/stat)
			done
			exec {fd}<bank/a/perf.data
			echo $round >"$2"
		done' "$CALLS" $(($(info quota_buffer_bytes) / 4)) "$WORK/rounds"
	between "$(<"$WORK/rounds")" 4 5
	matches "$(tail -n 1 errors)" 'perf.data: open: EDQUOT.*buffer_bytes; close some'
	equal "$(as_user $ALICE head -c 8 bank/a/perf.data)" PERFILE2
}

@test "a user's open images stay within a quota, and closed ones make way" {
	mount_pmcfs
	chmod 1777 bank
	start_workload -u $ALICE -c 0 -s getpgid 3000
	as_user $ALICE mkdir bank/a
	echo "pid $WORKLOAD; set $(printf "$CALLS,%.0s" {1..15})$CALLS; period 1; enable" >bank/a/ctl
	go_and_stay
	# Any line expires the bank's snapshots.
	fails_with 'quota exceeded' as_user $ALICE bash -ec 'for _ in {1..200}; do
			echo "interval 1s" >bank/a/ctl
			exec {fd}<bank/a/perf.data
		done'
	matches "$(tail -n 1 errors)" 'perf.data: open: EDQUOT.*profile_bytes'
	wait_for prints PERFILE2 as_user $ALICE head -c 8 bank/a/perf.data
}
