# A reader gets only the addresses and symbols that their own credentials give access to.

load sampling

@test "a clock samples at a frequency, and only root sees the kernel's addresses and names" {
	need_program perf
	enter_bank
	spawn "$SUBJECT" split 1000000000
	echo "pid $PID; set cpu-clock; freq 999; stack; enable" >ctl
	# Reading /proc/kallsyms is slow, so wait for samples before reading profile.
	in_kernel() {
		[ "$(total samples)" -ge 100 ] &&
			[ "$(weight '^subject;.*heavy;.*(do_syscall_64|el0_svc)')" -ge 10 ]
	}
	wait_for in_kernel
	echo disable >ctl
	kill "$PID"
	between "$(total samples)" 10 $(($(total count) / 1000000 + $(nproc)))
	chmod 644 trace profile hot flame.svg perf.data
	for file in trace profile hot flame.svg perf.data; do
		as_user 54321 cat "$file" >"$WORK/$file"
	done
	equal "$(weight ^subject "$WORK/profile")" "$(total samples)"
	matches "$(cat "$WORK/profile")" ';heavy;\[kernel\] [0-9]+$'
	matches "$(cat "$WORK/trace")" ' ctr00 - subject 1001001 \[kernel\]$'
	not grep -E 'do_syscall_64|el0_svc|0xffff' "$WORK"/{trace,profile,hot,flame.svg}
	# PERF_CONTEXT_* markers are not addresses.
	kernel_words() { od -An -v -tx8 -w8 "$1" | grep '^ ffff' | grep -vc '^ fffffffffffff'; }
	between "$(kernel_words perf.data)" 1 1000000
	equal "$(kernel_words "$WORK/perf.data")" 0
	cd "$WORK"
	equal "$(perf_reads script -G -F comm | wc -l)" "$(weight ^subject)"
}

# is_private NAME: root sees the function NAME, and another user who may read the files does not.
is_private() {
	local file
	for file in trace profile hot flame.svg profile.pb.gz; do
		chmod 644 "$file"
		as_user 54321 cat "$file" >"$WORK/seen"
		cat "$file" >"$WORK/whole"
		not zgrep -a "$1" "$WORK/seen" || fail "$file gave the name away" || return
		zgrep -qE 'subject|anon' "$WORK/seen" || fail "the user's $file has no sample: $(cat stat)" || return
		zgrep -q "$1" "$WORK/whole" || fail "root's $file lacks $1: $(cat stat trace)" || return
	done
}

@test "a reader gets no names from a file or directory that is closed to them" {
	enter_bank
	mkdir "$WORK/dir"
	cp "$SUBJECT" "$WORK/dir"
	record '' "$WORK/dir/subject" split 1
	chmod 644 trace
	matches "$(as_user 54321 cat trace)" ' heavy$'
	for closed in "$WORK/dir/subject" "$WORK/dir"; do
		chmod 700 "$closed"
		record '' "$WORK/dir/subject" split 1
		is_private heavy
		chmod 755 "$closed"
	done
	record_jit 1
	chmod 600 "$JIT_MAP"
	is_private JS:hot
}

@test "a reader gets no names from another user's container" {
	need_program unshare
	enter_bank
	for action in split/heavy jit/JS:hot; do
		# shellcheck disable=SC2016 # for the inner shell
		spawn unshare -m sh -c 'cd "$0" && mount -t tmpfs none /tmp && cp subject /tmp &&
			exec /tmp/subject -w ready "$1" 1' "$WORK" "${action%/*}"
		wait_for rm "$WORK/ready"
		echo "pid $PID; set $CALL; period 1; enable" >ctl
		go "$PID"
		stop
		is_private "${action#*/}"
	done
}

@test "a user samples a process of their own" {
	enter_bank
	chmod 1777 ..
	as_user 54321 mkdir ../own
	cd ../own
	start exec_as_user 54321 "$SUBJECT" split 10
	equal "$(as_user 54321 put ctl <<<"pid $WORKLOAD; set $CALL; period 1; stack; enable")" ''
	go
	rm "$SUBJECT"
	equal "$(as_user 54321 cat profile | weight ';main;split;heavy$' -)" 30
}

@test "a daemon without root samples its user's process" {
	mount_pmcfs -u nobody
	cp "$SUBJECTS/subject" "$WORK"
	spawn exec_as_user nobody "$WORK/subject" spin 100000000000
	wait_for grep -qx subject "/proc/$PID/comm"
	as_user nobody mkdir "$MNT/bank/b"
	equal "$(as_user nobody put "$MNT/bank/b/ctl" <<<"pid $PID; set cpu-clock:u; freq 499; enable")" ''
	wait_for as_user nobody grep -q '^subject;spin_heavy ' "$MNT/bank/b/profile"
}
