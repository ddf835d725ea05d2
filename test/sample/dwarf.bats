# `stack dwarf` finds whole stacks without frame pointers, and stores nothing else of them.

load sampling

FRAMELESS=$SUBJECTS/frameless

# unwinds ACTION STACK: each of the calls of a program without frame pointers has that stack.
unwinds() {
	record 'stack dwarf' "$FRAMELESS" "$1" 10
	weighs "^frameless;$2\$" 10
	weighs 'truncated' 0
}

# profiles COMMAND...: samples it from its exec on.
profiles() {
	# shellcheck disable=SC2016 # for the inner shell
	sh -c 'echo "clear; pid self; set cpu-clock; freq 999; stack dwarf; enable onexec" >ctl && exec "$@"' \
		sh "$@" >/dev/null
	echo disable >ctl
}

# mostly REGEX [WITHIN]: at least 95% of the stacks, or of those that match WITHIN, match.
mostly() {
	local all
	all=$(weight "${2:-.}")
	between "$all" 20 100000
	between "$(weight "$1")" $((all * 95 / 100)) "$all" || fail "$(head -n 30 profile)"
}

@test "stacks are whole in threads, signal handlers and realigned frames" {
	enter_bank
	unwinds split '_start;.*;main;split;light'
	unwinds realign '_start;.*;main;realigned;light'
	unwinds thread '.*;in_thread;light'
	unwinds signal '_start;.*;main;signalled;.*;handler;light'
	record stack "$FRAMELESS" split 10
	weighs ';main;split;light$' 0
}

@test "stacks are whole on both sides of a clone" {
	[ "$(uname -m)" = x86_64 ] || skip 'needs x86-64'
	enter_bank
	CALL=syscalls:sys_exit_clone3 record 'stack dwarf' "$FRAMELESS" thread 1
	weighs '^frameless;_start;.*;main;.*pthread_create' 1
	weighs '^frameless;[^;]*(;\[kernel\].*)?$' 1
	weighs truncated 0
}

@test "a stack goes on from a sigaltstack as far as there are frame pointers" {
	enter_bank
	record 'stack dwarf' "$SUBJECT" altstack 10
	weighs ';main;on_other_stack;[^;]*;handler;light$' 10
	record 'stack dwarf' "$FRAMELESS" altstack 10
	weighs '^frameless;\[truncated\];on_other_stack;[^;]*;handler;light$' 10
}

@test "the command reads back, and changes a running slot" {
	enter_bank
	start "$FRAMELESS" split 10
	echo "pid $WORKLOAD; set $CALL; period 1; stack; enable" >ctl
	echo 'stack dwarf' >ctl
	matches "$(cat ctr00ctl)" '^stack dwarf$'
	go
	weighs '^frameless;_start;.*;main;split;light$' 10
	refuses EINVAL ctl 'stack lbr' 'no argument but dwarf'
	echo 'cpus 0' >ctl
	saved=$(cat "$MNT/ctl")
	echo clear >ctl
	echo "$saved" >"$MNT/ctl"
	matches "$(cat ctr00ctl)" '^stack dwarf$'
	echo stack >ctl
	matches "$(cat ctr00ctl)" '^stack$'
}

@test "perf.data has the frames that perf finds by itself, and a small sample for each" {
	need_program perf
	enter_bank
	record 'stack dwarf' "$FRAMELESS" split 10
	ours=$(perf_folded)
	between "$(wc -c <perf.data)" 1000 20000
	cd "$WORK"
	HOME=$WORK perf record -qN --call-graph dwarf -c 1 -e "$CALL" -o perf.data "$FRAMELESS" split 10
	matches "$ours" ';main;split;heavy 30$'
	equal "$ours" "$(perf_folded)"
}

@test "code without tables is passed by its frame pointers, and .debug_frame serves as tables" {
	need_program cc objcopy
	enter_bank
	record 'stack dwarf' "$SUBJECT" jit 5
	# shellcheck disable=SC2034 # for teardown
	JIT_MAP=/tmp/perf-$WORKLOAD.map
	weighs '^subject;_start;.*;main;jit;JS:hot' 5
	cc -D_GNU_SOURCE -I"$SOURCE" -g -gz -fomit-frame-pointer -fno-asynchronous-unwind-tables \
		-fno-unwind-tables -o "$SUBJECT" "$SOURCE/test/sample/subject.c"
	record 'stack dwarf' "$SUBJECT" split 1
	weighs '^subject;_start;.*;main;split;heavy$' 3
}

@test "stacks are whole through the vDSO" {
	enter_bank
	profiles "$FRAMELESS" clock 200
	mostly '^frameless;_start;.*;main;read_clock;.*(vdso|__kernel_)' 'vdso|__kernel_'
}

@test "stacks are whole in stock programs" {
	need_program /usr/bin/python3 xz
	enter_bank
	profiles /usr/bin/python3 -c 'import json
for i in range(20000): json.loads(json.dumps(list(range(30))))'
	mostly '^python3;(_start|\[ld-|_dl_start_user)'
	profiles xz -T2 -1 -c "$BUILD/fs/pmcfs"
	mostly '^xz;(\[[^t]|[^[])'
}

@test "a bank of CPUs unwinds a program in a container that has gone" {
	need_program unshare
	enter_bank
	mkdir "$WORK/private"
	echo "cpus all; set $CALL; period 1; stack dwarf; enable" >ctl
	# shellcheck disable=SC2016 # for the inner shell
	start unshare -m sh -c 'mount -t tmpfs none "$0/private" && cp "$1" "$0/private/app" && shift &&
		exec "$0/private/app" "$@"' "$WORK" "$FRAMELESS" split 1
	total samples # reading stat drains the sideband records
	go
	weighs '^app;_start;.*;main;split;heavy$' 3
}

@test "a user unwinds their own process" {
	enter_bank
	cp "$FRAMELESS" "$WORK"
	chmod 1777 "$MNT/bank"
	cd "$MNT"
	# shellcheck disable=SC2016 # for the inner shell
	as_user 54321 sh -c 'mkdir bank/u && cd bank/u &&
		echo "pid self; set cpu-clock:u; freq 499; stack dwarf; enable" >ctl && exec "$0" clock 300' \
		"$WORK/frameless"
	as_user 54321 cat bank/u/profile >"$WORK/profile"
	cd "$WORK"
	mostly '^frameless;_start;.*;main;read_clock'
}

@test "a stack that is deeper than its copy starts with [truncated], and keeps its inner frames" {
	need_program perf
	enter_bank
	record 'stack dwarf' "$FRAMELESS" -d 200 branch 1
	weighs '^frameless;_start;.*;main;branch(;zero){201};light$' 1
	record 'stack dwarf' "$FRAMELESS" -d 5000 branch 1
	weighs '^frameless;\[truncated\](;zero){200}(;zero)+;light$' 1
	matches "$(perf_folded)" '^frameless(;zero)+;light 1$'
}

@test "report says how many stacks are whole, with the remedy when few are" {
	enter_bank
	record 'stack dwarf' "$FRAMELESS" split 10
	weighs '^frameless;_start;' 40
	matches "$(cat report)" '^The stacks of ctr00 are whole in 40 of 40 samples\.$'
	record 'stack dwarf' "$FRAMELESS" -d 5000 branch 3
	weighs 'truncated' 3
	matches "$(cat report)" 'whole in 0 of 3 samples: .*unwind tables.*max_stack_bytes'
	record stack "$FRAMELESS" split 1
	not grep whole report
}

@test "no word of a stack is stored unless it is an address in code" {
	enter_bank
	record stack "$SUBJECT" secret 1
	grep -q TOPSECRT perf.data
	record 'stack dwarf' "$SUBJECT" secret 1
	not grep -q TOPSECRT perf.data
	equal "$(cat profile)" 'subject;[truncated];secretive;light 1'
}

@test "damaged tables cut a stack short, and no more" {
	need_program readelf
	enter_bank
	cp "$FRAMELESS" "$SUBJECT"
	offset=0x$(readelf -SW "$SUBJECT" | sed -n 's/.* \.eh_frame  *[A-Z0-9_]*  *[0-9a-f]* \([0-9a-f]*\).*/\1/p')
	head -c 1000 /dev/zero | tr '\0' '\20' | dd of="$SUBJECT" bs=1 seek=$((offset)) conv=notrunc
	record 'stack dwarf' "$SUBJECT" split 1
	weighs '^subject;\[truncated\];(.*;)?heavy$' 3
}

# stop_parser [COMMAND]: samples a split, and stops the bank's parser of rules. Once continued, the
# workload runs a command that needs that parser, by default 4 calls in a library, and another split.
stop_parser() {
	need_program pgrep
	# shellcheck disable=SC2016 # for the inner shell
	start sh -c '"$0" split 1 "$2" "$3"; kill -STOP $$; $1; "$0" split 1' \
		"$FRAMELESS" "${1:-$FRAMELESS -l $SUBJECTS/libsubject.so load 4}"
	echo "pid $WORKLOAD; set $CALL; period 1; stack dwarf; enable" >ctl
	pkill -USR1 -P "$WORKLOAD"
	wait_for is_stopped "$WORKLOAD"
	weighs ';main;split;' 4
	PARSER=$(pgrep -n -P "$DAEMON" -x pmcfs-parser)
	kill -STOP "$PARSER"
}

finish() {
	kill -CONT "$1"
	wait "$1"
}

# stall_parser [COMMAND]: leaves the command's samples waiting in a new bank.
stall_parser() {
	enter_bank
	stop_parser "$@"
	finish "$WORKLOAD"
}

has_no_parser() {
	! pgrep -P "$DAEMON"
}

@test "samples that wait for a parser are counted at once, and whole and in order after its crash" {
	stall_parser
	echo disable >ctl
	equal "$(total samples)" 12
	matches "$(cat report)" 'whole in 4 of 4 samples, and 8 more wait to be unwound\.$'
	between "$(command stat -c %s profile)" 1 1000000
	matches "$(cat report)" '8 more wait' # so stat(2) did not wait for the parser
	kill -KILL "$PARSER"
	accounts_for 12
	matches "$(cat report)" 'whole in 12 of 12 samples\.$'
	weighs '^frameless;_start;.*;main;load;in_library$' 4
	equal "$(cell trace symbol | uniq | xargs)" 'heavy light in_library heavy light'
	wait_for has_no_parser
}

@test "a reset drops the samples that wait" {
	stall_parser
	echo 'reset; disable' >ctl
	kill -CONT "$PARSER" || true # it is gone if it had not been asked yet
	equal "$(total samples) $(cat profile)" '0 '
	wait_for has_no_parser
}

@test "a restart waits for the stacks that arrive while it waits, and goes on finding programs" {
	enter_bank
	stop_parser
	local late=$WORKLOAD late_parser=$PARSER first began restart
	mkdir ../first ../idle && cd ../first
	stop_parser
	first=$WORKLOAD
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'kill -STOP $$; exec "$@"' sh "$SUBJECT" split 1 -w "$WORK/ready"
	WORKLOAD=$PID
	wait_for is_stopped "$WORKLOAD"
	echo "pid $WORKLOAD; set $CALL; period 1; enable" >../idle/ctl
	began=$SECONDS
	finish "$first"
	restart_daemon &
	restart=$!
	sleep 0.2
	finish "$late"
	kill -CONT "$PARSER" || true # a parser is gone once the restart has ended
	sleep 0.2
	kill -CONT "$WORKLOAD"
	wait_for test -e "$WORK/ready"
	rm "$SUBJECT"
	sleep 0.4
	go
	kill -CONT "$late_parser" || true
	wait "$restart"
	((SECONDS - began < 3)) || skip "the machine is so slow that the restart may have run out of time"
	weighs '^frameless;_start;.*;main;load;in_library$' 4
	cd ../b
	weighs '^frameless;_start;.*;main;load;in_library$' 4
	cd ../idle
	weighs '^subject;heavy$' 3
}

@test "each hung parser costs one file its callers, and no sample or other stack" {
	make_work
	cp "$FRAMELESS" "$WORK/slow"
	slow_down_parser "$WORK/slow"
	echo "$FRAMELESS -l $SUBJECTS/libsubject.so load 4; $WORK/slow split 1; $SUBJECTS/impostor split 1" \
		>"$WORK/three"
	stall_parser "/bin/sh $WORK/three"
	echo disable >ctl
	accounts_for 20
	weighs '^slow;\[truncated\];\[slow\]$' 4
	weighs '^impostor;_start;.*;main;split;' 4
	weighs '^frameless;\[truncated\];in_library$' 4
	weighs '^frameless;_start;.*;main;split;' 8
	matches "$(cat "$MNT/errors")" 'read the unwind tables of .*/libsubject.so: ETIMEDOUT'
}

@test "when too many samples wait, the oldest are truncated" {
	make_work
	# Each run fits in a ring, and reading stat empties that.
	echo "for _ in \$(seq 25); do $SUBJECTS/subject bulky 200; cat stat >/dev/null; done" \
		>"$WORK/deep"
	stall_parser "/bin/sh $WORK/deep"
	echo disable >ctl
	equal "$(totals)" '5008 0 '
	kill -CONT "$PARSER" || skip "the machine is so slow that the parser ran out of time"
	between "$(weight '^subject;\[truncated\];light$')" 800 1400
	between "$(weight '^subject;_start;.*;main;bulky;light$')" 3600 4200
}
