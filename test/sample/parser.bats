# A parser has no privileges, and its failure costs one file its names and nothing more.
# shellcheck disable=SC2153 # SUBJECTS is from sampling.bash

load sampling

# Samples a subject that is slow to parse, and the impostor.
record_slow_program() {
	need_program pgrep
	enter_bank
	slow_down_parser "$SUBJECT"
	(
		echo "pid self; set $CALL; period 1; enable" >ctl
		"$SUBJECT" split 1
		"$SUBJECTS/impostor" split 1
	)
	find_parser() { PARSER=$(pgrep -P "$DAEMON" -x pmcfs-parser) && is_confined; }
	is_confined() { grep -q '^Seccomp:.2' "/proc/$PARSER/status"; }
	wait_for find_parser
}

# lost_its_names REASON
lost_its_names() {
	weighs '^impostor;wrong$' 3
	weighs '^subject;\[subject\]$' 4
	matches "$(tail -n 1 "$MNT/errors")" "read the symbols of $SUBJECT: $1"
	[ ! -e "/proc/$PARSER" ]
}

@test "a parser has no privilege, environment or other descriptor, and is killed if it hangs" {
	record_slow_program
	equal "$(awk '/^(Uid|Gid|Groups|CapPrm|CapEff|NoNewPrivs):/ { print $1 $2 }' "/proc/$PARSER/status" | xargs)" \
		'Uid:4294967294 Gid:4294967294 Groups: CapPrm:0000000000000000 CapEff:0000000000000000 NoNewPrivs:1'
	equal "$(tr '\0' '\n' <"/proc/$PARSER/environ" | grep -v ^LD_LIBRARY_PATH=)" ''
	equal "$(readlink "/proc/$PARSER"/fd/* | sed 's/:.*//' | xargs)" "socket socket pipe $SUBJECT"
	equal "$(cat "/proc/$PARSER/oom_score_adj")" 1000
	kill -STOP "$PARSER"
	count_is ctr00 8
	[ -e "/proc/$PARSER" ] # the count did not wait for it
	lost_its_names 'ETIMEDOUT: its parser did not finish within 4 s'
}

@test "a parser's crash costs its file its names" {
	record_slow_program
	kill -ABRT "$PARSER"
	lost_its_names 'ENOEXEC: its parser crashed'
}

@test "a bank that is removed has no more files read" {
	record_slow_program
	kill -STOP "$PARSER"
	cp "$SUBJECT" "$WORK/second"
	(echo 'pid self; enable' >ctl && "$WORK/second" split 1)
	equal "$(total samples)" 4
	cd "$MNT"
	rmdir bank/b # which returns before the bank is freed
	has_no_events() { ! readlink "/proc/$DAEMON"/fd/* | grep -q perf_event; }
	wait_for has_no_events
	kill -KILL "$PARSER"
	is_done() { ! pgrep -P "$DAEMON" && ! readlink "/proc/$DAEMON"/fd/* | grep "$WORK/s"; }
	wait_for is_done
	not grep second errors
}

@test "a parser ends with the daemon" {
	record_slow_program
	kill -STOP "$PARSER"
	crash_pmcfs
	wait_for has_exited "$PARSER"
}

@test "a file that needs more memory than a user's parser has loses its names" {
	need_program readelf
	! ldd "$BUILD/fs/pmcfs" | grep -q 'lib[at]san' || skip "a sanitizer aborts where malloc would fail"
	mount_pmcfs
	chmod 1777 bank
	SUBJECT=$WORK/subject
	cp "$SUBJECTS/subject" "$SUBJECT"
	sections=$(od -An -tu8 -j40 -N8 "$SUBJECT")
	index=$(readelf -SW "$SUBJECT" | sed -n 's/ *\[ *\([0-9]*\)\] \.strtab .*/\1/p')
	# sh_size becomes 256 MiB.
	printf '\0\0\0\20' | dd of="$SUBJECT" bs=1 seek=$((sections + 64 * index + 32)) conv=notrunc
	truncate -s 300M "$SUBJECT"
	# shellcheck disable=SC2016 # for the inner shell
	as_user 54321 sh -c 'mkdir bank/b && echo "pid self; set page-faults:u; period 1; enable" >bank/b/ctl &&
		exec "$0" split 1' "$SUBJECT"
	matches "$(as_user 54321 cat bank/b/profile)" ';\[subject\] '
	matches "$(as_user 54321 tail -n 1 errors)" "$SUBJECT: EFBIG: .* limit on"
}
