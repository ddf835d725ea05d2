#!/usr/bin/env bats
# Lines and writes: how text reaches a ctl, and what a line may look like.
# shellcheck disable=SC2016 # for the inner shells

load shell

setup() {
	mount_pmcfs
}

@test "text as people type and save it means what clean text does" {
	local text
	echo 'set page-faults; user; alarm 7' >all/ctr00ctl
	while IFS= read -r text; do
		echo clear >all/ctr01ctl
		printf '%b' "$text" | put all/ctr01ctl || fail "refused: $text"
		equal "$(cat all/ctr01ctl)" "$(cat all/ctr00ctl)" || fail "misread: $text"
	done <<-'END'
		set page-faults\nuser\nalarm 7\n
		set page-faults\nuser\nalarm 7
		set page-faults\r\nuser\r\nalarm 7\r\n
		\xef\xbb\xbfset page-faults\nuser\nalarm 7\n
		\xef\xbb\xbf# café; enable\r\nset page-faults;user;alarm 7\r\n
		\n\n  \t\nset page-faults\n\nuser\n  # enable\nalarm 7\n\n
		set page-faults # why; enable\nuser\nalarm 7 # seven\n
		\t set \t page-faults \t;  user ; alarm   7  \n
		SET page-faults; User; ALARM 0x7\n
		set page-faults;; user; alarm 7;\n
		set "page-faults"; user; alarm 7\n
	END
}

@test "an empty write, a blank line and a comment change nothing" {
	echo 'set cs' >all/ctr00ctl
	echo 5 >all/ctr00
	local file before
	before=$(cat ctl)
	for file in ctl all/ctl all/ctr00ctl all/ctr00; do
		: >"$file"
		echo >"$file"
		echo '# clear' >"$file"
		truncate -s 0 "$file"
	done
	equal "$(cat ctl)" "$before"
	count_is all/ctr00 5
	equal "$(cat errors)" ''
}

@test "a write stops at the first line that fails, which applies not at all" {
	refuses EINVAL all/ctl $'ctr00 set cs\nctr01 set faults; bogus\nctr02 set cs' bogus
	cell_is ctr00 all/stat slot
}

@test "offsets mean nothing, and one descriptor carries many commands, past a failure" {
	local shell
	for shell in bash dash; do
		"$shell" -c 'exec 4>all/ctr00ctl
			printf clear >&4; printf "set cs" >&4; echo bogus >&4; printf enable >&4' 2>/dev/null
		cell_is cs all/stat event state=on
		"$shell" -c 'echo disable >>all/ctr00ctl'
		cell_is off all/stat state
	done
	echo 'set faults' | dd of=all/ctr00ctl bs=1000 seek=77 conv=notrunc status=none
	cell_is faults all/stat event
}

@test "both shells see a refusal, and send several lines from one printf" {
	local shell
	for shell in bash dash; do
		not "$shell" -c 'echo bogus >all/ctl'
		"$shell" -c 'printf "clear\nctr00 set cs\nctr01 set faults\nenable\n" >all/ctl'
		cell_is $'cs\nfaults' all/stat event state=on
	done
}

# Lines of varying length, so that a writer's buffer ends at many positions within a line.
long_text() {
	awk 'BEGIN { for (n = 1; n <= 3000; n++)
		printf "all/ctr%02d set page-faults; alarm %d\n", n % 16, n * 1001 }'
}

arrived_whole() {
	equal "$(cat errors)" ''
	equal "$(grep -o 'alarm [0-9]*' all/ctl | sort)" \
		"$(long_text | tail -n 16 | grep -o 'alarm.*' | sort)"
	echo clear >all/ctl
}

@test "long writes from awk, sed, cat and dd may end in the middle of a line" {
	long_text >ctl
	arrived_whole
	long_text >"$WORK/text"
	sed 's/$/\r/' "$WORK/text" >ctl
	arrived_whole
	cat "$WORK/text" >ctl
	arrived_whole
	head -c -1 "$WORK/text" | dd of=ctl bs=1024 iflag=fullblock status=none
	arrived_whole
}

@test "a write under 1024 bytes ends its line, and a longer one waits for the rest" {
	exec 4>all/ctr00ctl
	client send "#$(repeated x 1013)"$'\nalarm 12' <&4
	matches "$(cat all/ctr00ctl)" '^alarm 12$'

	# Each process that holds the descriptor closes it, so one process must write both halves.
	printf '#%s\nalarm 3456\n' "$(repeated x 1014)" >"$WORK/text"
	dd if="$WORK/text" bs=1024 status=none >&4
	matches "$(cat all/ctr00ctl)" '^alarm 3456$'
	exec 4>&-
	equal "$(cat errors)" ''
}

@test "the unfinished tail of a long write applies by the time close returns, or is reported" {
	printf '#%s\nset cs' "$(repeated x 2000)" | put all/ctr00ctl
	cell_is cs all/stat event
	equal "$(printf '#%s\nbogus' "$(repeated x 2000)" | put all/ctr00ctl)" EINVAL
	matches "$(cat errors)" bogus
}

@test "a line may have 4096 bytes and no more, however it is cut up" {
	printf 'alarm%4091s\n' 1 | put all/ctr00ctl
	refuses E2BIG all/ctr00ctl "$(printf 'alarm%4092s' 2)" 4096
	printf 'alarm%9000s\n' 3 >"$WORK/text"
	fails_with 'too long' dd if="$WORK/text" of=all/ctr00ctl bs=1024
	fails_with 'too long' dd if=<(yes | tr -d '\n') of=all/ctr00ctl bs=4096 iflag=fullblock
	matches "$(cat all/ctr00ctl)" '^alarm 1$'
}

@test "the end of an oversize line is not taken for a command" {
	echo 'set cs' >all/ctr00ctl
	# bash's printf goes on writing after a failure.
	not bash -c 'printf "#%8191s enable\n" "" >all/ctr00ctl'
	cell_is off all/stat state
}

@test "two open files keep their unfinished lines apart" {
	local first
	mkfifo "$WORK/pipe"
	spawn dd if="$WORK/pipe" of=all/ctl bs=1024 iflag=fullblock status=none
	exec 4>"$WORK/pipe"
	printf -v first 'ctr00 set cs\n#%s\nctr01 set pa' "$(repeated x 997)"
	printf %s "$first" >&4
	wait_for cell_is cs all/stat event
	echo 'ctr02 set migrations' >all/ctl
	echo ge-faults >&4
	exec 4>&-
	exits_with 0 "$PID"
	cell_is $'cs\npage-faults\nmigrations' all/stat event
}

@test "an address names a bank or slot below the ctl" {
	mkdir bank/web
	echo 'ctr03 set cs; enable' >core0000/ctl
	echo 'all/ctr15 set faults' >ctl
	echo 'bank/web cpus 0; set migrations' >ctl
	echo 'bank/web/ctr00 enable' >ctl
	cell_is cs stat event bank=core0000 slot=ctr03 state=on
	cell_is faults stat event bank=all slot=ctr15 state=off
	cell_is migrations stat event bank=bank/web slot=ctr00 state=on
	equal "$(wc -l <stat)" 4
}

@test "an address that leads nowhere, or upwards, is refused" {
	local line before
	mkdir bank/web
	before=$(cat ctl)
	for line in core9999/ctr00 core0000/ctr16 bank/none bank/none/ctr00; do
		refuses ENOENT ctl "$line enable" "$line"
	done
	refuses ENOENT core0000/ctl 'ctr16 enable' ctr16
	refuses EINVAL ctl enable 'bank or slot'
	refuses EINVAL ctl core0000/ctr00
	for line in ../../core0000/ctr00 /core0000/ctr00 core0000/ctr00; do
		matches "$(echo "$line enable" | put bank/web/ctl)" '^(EINVAL|ENOENT)$'
	done
	matches "$(echo 'ctr01 enable' | put core0000/ctr00ctl)" '^(EINVAL|ENOENT)$'
	equal "$(cat ctl)" "$before"
}

@test "an address may be written as a shell completes it" {
	mkdir bank/web
	printf '%s\n' 'bank/web/ interval 2s' './bank/web buffer 1M' './all/ interval 3s' >ctl
	echo '. cpus 0' >bank/web/ctl
	equal "$(commands bank/web/ctl | xargs)" 'clear cpus 0 interval 2s buffer 1M'
	matches "$(cat all/ctl)" '^interval 3s$'
}

@test "a command in the wrong place says where it goes" {
	refuses EINVAL all/ctl 'enable; ctr01 enable' 'goes first on its line'
	refuses EINVAL all/ctl 'chmod 644' 'goes to the root ctl'
	refuses EINVAL ctl 'all mkdir' 'bank/NAME'
	refuses EINVAL ctl 'all enable; as 1:1' 'as goes first'
	refuses EINVAL ctl 'all as 1' 'USER:GROUP'
	refuses EINVAL ctl 'all chmod 999' 'chmod 644'
	refuses EINVAL ctl 'all chown root:no-such-group' 'no group'
	refuses EOPNOTSUPP all/ctl 'metricset RenderBasic' 'Intel GPU'
	refuses EINVAL all/ctl 'period 0' 'nosample'
	equal "$(commands ctl)" ''
}

@test "a list takes perf's groups, in or out of quotes" {
	local list
	for list in "'{cs,faults}','{cpu-clock,migrations}'" '"cs,faults", "cpu-clock","migrations"' \
		"a{cs,faults},b_1{ 'cpu-clock' },migrations" "'{cs,faults,cpu-clock,migrations}'"; do
		echo "clear; set $list" >"$MNT/all/ctl"
		cell_is $'cs\nfaults\ncpu-clock\nmigrations' "$MNT/all/stat" event
	done
	echo "set '{cs:k,faults:I,faults:u,software/config=2,percore/k}':u,cs" >"$MNT/all/ctl"
	cell_is $'both\nuser\nuser\nboth\nboth' "$MNT/all/stat" levels
	cell_is cs "$MNT/all/stat" event slot=ctr00
	for list in '{cs,faults' 'cs,faults}' '{cs,{faults}}' '{cs}{faults}'; do
		refuses EINVAL "$MNT/all/ctl" "set $list" 'EINVAL.*brace'
	done
	refuses EINVAL "$MNT/all/ctl" 'set {}' 'empty name'
	refuses EINVAL "$MNT/all/ctl" 'set {cs,faults}:R' 'EINVAL.*cs:R'
}

@test "a tracepoint that counts nanoseconds says so, and is not added to hits" {
	cell_is ns "$MNT/events" unit name=sched:sched_stat_runtime
	make_bank time 'pid self; set sched:sched_stat_runtime,task-clock,sched:sched_sw[a-i]*'
	(echo 'pid self; enable' >"$MNT/bank/time/ctl" && exec workload getpgid 1000000)
	cell_is $'ns\nns\n-' "$MNT/bank/time/stat" unit
	near "$(count "$MNT/bank/time/ctr00")" "$(count "$MNT/bank/time/ctr01")" 90
	matches "$(grep sched_stat_runtime "$MNT/metrics.prom")" '^pmcfs_event_seconds_total'
	refuses EINVAL "$MNT/bank/time/ctl" 'set sched:sched_s*' nanoseconds
}
