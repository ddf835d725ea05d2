# Addresses get the right names, or none.

load sampling

sample_all() {
	echo "cpus all; set $CALL; period 1; enable" >ctl
}

# Samples a subject in a CPU bank, which does not hold its file open once it has exited.
record_by_path() {
	sample_all
	"$@"
	echo disable >ctl
}

# unnamed PROGRAM: prints the profile of `split 1`, run by a stripped copy of that program.
unnamed() {
	nm "$SUBJECTS/$1" | awk '$3 == "heavy" || $3 == "light" {
		sub(/^0+/, "", $1); print "subject;[subject+0x" $1 "]", $3 == "heavy" ? 3 : 1 }'
}

@test "stacks follow frame pointers, in fixed and position-independent programs" {
	enter_bank
	for program in subject subject-fixed; do
		record stack "$SUBJECTS/$program" split 10
		weighs "^$program;.*main;split;heavy\$" 30
		weighs "^$program;.*main;split;light\$" 10
	done
}

@test "a library that is loaded in mid-run has its symbols" {
	enter_bank
	record stack "$SUBJECT" -l "$SUBJECTS/libsubject.so" load 10
	weighs ';main;load;in_library$' 10
}

@test "C++ and Rust names are demangled" {
	enter_bank
	record '' "$SUBJECT" mangled 1
	equal "$(cell trace symbol)" $'shop::Basket<int>::total\nshop::till::ring\nshop::shelf::stock'
}

@test "a stripped program is named by where its functions start, or by its own debug file" {
	need_program objcopy nm
	enter_bank
	mkdir "$WORK/.debug"
	for program in subject subject-fixed; do # the second has no build id
		objcopy --only-keep-debug "$SUBJECTS/$program" "$WORK/.debug/names"
		objcopy --strip-all --add-gnu-debuglink="$WORK/.debug/names" "$SUBJECTS/$program" "$SUBJECT"
		record '' "$SUBJECT" split 1
		weighs ';heavy$' 3
		objcopy --only-keep-debug "$SUBJECTS/impostor" "$WORK/.debug/names"
		record '' "$SUBJECT" split 1
		equal "$(cat profile)" "$(unnamed "$program")"
		objcopy --remove-section=.eh_frame "$SUBJECT"
		record '' "$SUBJECT" split 1
		equal "$(cat profile)" 'subject;[subject] 4'
	done
}

@test "names come back once a debug file can be opened again" {
	need_program python3
	enter_bank
	split_off_names
	record '' "$SUBJECT" split 1
	# While there is a lease on a file, an open with O_NONBLOCK fails.
	spawn python3 -c 'import fcntl, signal, sys
signal.signal(signal.SIGIO, signal.SIG_IGN)
file = open(sys.argv[1])
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
open(sys.argv[1] + ".leased", "w")
signal.pause()' "$WORK/names"
	wait_for test -e "$WORK/names.leased"
	equal "$(cat profile)" "$(unnamed subject)"
	kill "$PID"
	wait_for weighs ';heavy$' 3
}

@test "a file system that hangs delays one read, and names come back when it answers" {
	mount_pmcfs
	stopped=$DAEMON through=$MNT
	enter_bank
	split_off_names
	mv "$WORK/names" "$WORK/moved"
	ln -s "$through/bank/../../moved" "$WORK/names"
	record '' "$SUBJECT" split 1
	kill -STOP "$stopped"
	# More reads than a user may have stuck threads.
	for _ in 1 2 3 4 5 6; do cat profile >"$WORK/seen" || break; done
	kill -CONT "$stopped"
	equal "$(<"$WORK/seen")" "$(unnamed subject)"
	matches "$(tail -n 1 "$MNT/errors")" "symbols of $SUBJECT: ETIMEDOUT"
	wait_for weighs ';heavy$' 3
}

@test "a debug file is found by build id, in the process's own root" {
	need_program objcopy readelf unshare
	enter_bank
	id=$(readelf -n "$SUBJECT" | awk '/Build ID/ { print $3 }')
	mkdir -p "$WORK/lib/debug/.build-id/${id:0:2}"
	objcopy --only-keep-debug "$SUBJECT" "$WORK/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
	objcopy --strip-all "$SUBJECT"
	# shellcheck disable=SC2016 # for the inner shell
	start unshare -m sh -c 'mount -t overlay -o "lowerdir=$0/lib:/usr/lib" lib /usr/lib && "$@"
		exec sleep 100' "$WORK" "$SUBJECT" split 1
	echo "pid $WORKLOAD; set $CALL; period 1; enable" >ctl
	pkill -USR1 -P "$WORKLOAD"
	wait_for weighs '^subject;heavy$' 3
}

@test "a process that started before sampling and has exited keeps its names" {
	enter_bank
	start "$SUBJECT" split 1
	sample_all
	go
	weighs '^subject;heavy$' 3
}

@test "a process that was orphaned while its bank was off gets its names" {
	enter_bank
	mkfifo "$WORK/gate"
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'read -r _ <"$0/gate"; "$0/subject" spin 100000000000 & echo $! >"$0/orphan"' "$WORK"
	echo "pid $PID; set cpu-clock; freq 499" >ctl
	echo >"$WORK/gate"
	wait "$PID"
	status=0
	{ echo enable >ctl && wait_for grep -q '^subject;spin_heavy ' profile; } || status=1
	kill "$(cat "$WORK/orphan")"
	equal "$status" 0
	weighs '^:' 0
}

@test "an exec changes the names from that moment" {
	enter_bank
	# shellcheck disable=SC2016 # for the inner shell
	record_by_path sh -c '"$0" split 1; exec "$1" split 2' "$SUBJECT" "$SUBJECTS/impostor"
	equal "$(xargs <profile)" 'impostor;wrong 6 impostor;wrong_too 2 subject;heavy 3 subject;light 1'
}

@test "a process's program keeps its names after it is replaced" {
	enter_bank
	record '' "$SUBJECT" split 1
	rm "$SUBJECT"
	cp "$SUBJECTS/impostor" "$SUBJECT"
	weighs ';heavy$' 3
}

@test "a program that was deleted before sampling keeps its names" {
	enter_bank
	start "$SUBJECT" split 1
	rm "$SUBJECT"
	cp "$SUBJECTS/impostor" "$SUBJECT"
	sample_all
	go
	weighs ';heavy$' 3
}

@test "a bank holds at most 256 programs open, until it is reset" {
	enter_bank
	held() { find "/proc/$DAEMON/fd" -lname '/tmp/#*' -o -lname "$SUBJECT" | wc -l; }
	record '' "$SUBJECT" -m 300 split 1
	# The file that is being parsed has a second descriptor meanwhile.
	holds_the_most() { between "$(held)" 250 256; }
	wait_for holds_the_most
	echo reset >ctl
	equal "$(held)" 0
}

@test "a program keeps its names whatever happens to its file, and each version has its own" {
	enter_bank
	for how in --remove-destination --force --preserve=timestamps; do
		for commands in 'cpus all' 'pid self'; do
			cp "$SUBJECTS/subject" "$SUBJECT"
			(
				echo "clear; $commands; set $CALL; period 1; enable" >ctl
				"$SUBJECT" split 1
				weighs '^subject;heavy$' 3
				cp "$how" "$SUBJECTS/impostor" "$SUBJECT"
				"$SUBJECT" split 2
			)
			equal "$(xargs <profile)" \
				'subject;heavy 3 subject;light 1 subject;wrong 6 subject;wrong_too 2'
		done
	done
}

@test "a program that changes before its first sample keeps its names" {
	enter_bank
	for change in 'chmod 700' touch rm; do
		cp "$SUBJECTS/subject" "$SUBJECT"
		start "$SUBJECT" split 1
		echo clear >ctl
		sample_all
		$change "$SUBJECT"
		sleep 0.03 # a few ticks of the file system's clock
		go
		weighs '^subject;heavy$' 3
	done
}

@test "a file that was replaced before the daemon saw it supplies no names" {
	enter_bank
	sample_all
	cd /
	for how in --remove-destination --force --preserve=timestamps; do
		cp "$SUBJECTS/subject" "$SUBJECT"
		kill -STOP "$DAEMON"
		wait_for not grep -q '^State:.[^T]' "/proc/$DAEMON"/task/*/status
		"$SUBJECT" split 1 && sleep 0.02 && cp "$how" "$SUBJECTS/impostor" "$SUBJECT"
		kill -CONT "$DAEMON"
		matches "$(cat "$MNT/bank/b/profile")" '^subject;\[subject\] (4|8|12)$'
	done
}

@test "another user has names only from a file with the same contents that they can read" {
	enter_bank
	record_by_path "$SUBJECT" split 1
	weighs ';heavy$' 3
	chmod a+r profile
	for source in subject:644:heavy subject:600:'[subject]' impostor:644:'[subject]'; do
		IFS=: read -r program mode name <<<"$source"
		install -m "$mode" "$SUBJECTS/$program" "$SUBJECT"
		user=$((${user:-54000} + 1)) # who has no snapshot yet
		equal "$(as_user "$user" head -n 1 profile | cut -d ' ' -f 1)" "subject;$name"
	done
}

@test "a bank of CPUs keeps a file system busy no longer than the program does" {
	enter_bank
	mkdir "$WORK/disk"
	mount -t tmpfs none "$WORK/disk"
	cp "$SUBJECT" "$WORK/disk"
	start "$WORK/disk/subject" split 0
	sample_all
	go
	wait_for umount "$WORK/disk"
}

@test "a process in another mount namespace keeps its names after that is gone" {
	need_program unshare
	enter_bank
	mkdir "$WORK/private"
	cp "$SUBJECTS/impostor" "$WORK/private/subject"
	sample_all
	# shellcheck disable=SC2016 # for the inner shell
	start unshare -m sh -c 'mount -t tmpfs none "$0/private" && cp "$0/subject" "$0/private" &&
		exec "$0/private/subject" "$@"' "$WORK" split 1
	total samples # reading stat drains the sideband records
	go
	equal "$(xargs <profile)" 'subject;heavy 3 subject;light 1'
}

@test "a program on an overlay is found by its path" {
	enter_bank
	mkdir "$WORK"/{lower,upper,merged}
	mount -t tmpfs none "$WORK/upper"
	cp "$SUBJECT" "$WORK/lower"
	mount -t overlay -o "lowerdir=$WORK/upper:$WORK/lower" none "$WORK/merged" || skip "needs overlayfs"
	record_by_path "$WORK/merged/subject" split 1
	weighs '^subject;heavy$' 3
	umount "$WORK/merged" # the daemon does not keep it busy
}

@test "names are right again after a flood of mappings that the daemon missed" {
	enter_bank
	start "$SUBJECT" split 1
	sample_all
	cd /
	kill -STOP "$DAEMON"
	"$SUBJECT" flood $(($(nproc) * 2000)) || true
	kill -CONT "$DAEMON"
	cd "$MNT/bank/b"
	total samples
	"$SUBJECTS/impostor" split 1
	wait_for weighs '^impostor;wrong$' 3
	go
	weighs '^subject;heavy$' 3
}

@test "mappings that are long gone do not hide the program" {
	enter_bank
	start "$SUBJECT" churn 17000
	echo "pid $WORKLOAD; set $CALL; period 1; enable" >ctl
	go
	weighs '^subject;light$' 1
}

@test "a program in a memfd has its names" {
	need_program python3
	enter_bank
	start python3 -c 'import os, sys
fd = os.memfd_create("app")
os.write(fd, open(sys.argv[1], "rb").read())
os.execve(fd, sys.argv[1:], {})' "$SUBJECT" split 1
	sample_all
	go
	weighs ';heavy$' 3
}

@test "names come from MiniDebugInfo, and from a debug file for what a partial table lacks" {
	need_program objcopy xz
	enter_bank
	objcopy --only-keep-debug "$SUBJECT" "$WORK/names"
	xz -k "$WORK/names"
	for options in "--add-section=.gnu_debugdata=$WORK/names.xz" \
		"--keep-symbol=main --add-gnu-debuglink=$WORK/names"; do
		# shellcheck disable=SC2086 # several options
		objcopy --strip-all $options "$SUBJECTS/subject" "$SUBJECT"
		record '' "$SUBJECT" split 1
		weighs ';heavy$' 3
	done
}

@test "exported functions have names beside a partial table, and without section headers" {
	need_program objcopy
	enter_bank
	objcopy --strip-all --keep-symbol=frame_dummy "$SUBJECTS/libsubject.so" "$WORK/partial.so"
	cp "$SUBJECTS/libsubject.so" "$WORK/headless.so"
	# From e_shoff, and from e_shnum.
	for field in 40:8 60:4; do
		dd if=/dev/zero of="$WORK/headless.so" bs=1 seek="${field%:*}" count="${field#*:}" conv=notrunc
	done
	for library in partial headless; do
		record '' "$SUBJECT" -l "$WORK/$library.so" load 1
		weighs ';in_library$' 1
	done
}

@test "a label names code up to the end of its function, and no further" {
	need_program objcopy nm readelf
	enter_bank
	text=0x$(readelf -SW "$SUBJECT" | sed -n 's/.* \.text  *PROGBITS  *\([0-9a-f]*\).*/\1/p')
	heavy=0x$(nm "$SUBJECT" | awk '$3 == "heavy" { print $1 }')
	objcopy --strip-all --add-symbol "label=.text:$((heavy - text)),global" "$SUBJECT"
	record '' "$SUBJECT" split 1
	weighs ';label$' 3
	weighs ';\[subject\+0x[0-9a-f]+\]$' 1
}

@test "the default version names a function that has several" {
	need_program objcopy nm readelf
	enter_bank
	text=0x$(readelf -SW "$SUBJECT" | sed -n 's/.* \.text  *PROGBITS  *\([0-9a-f]*\).*/\1/p')
	at=.text:$((0x$(nm "$SUBJECT" | awk '$3 == "heavy" { print $1 }') - text)),global,function
	objcopy --strip-all --add-symbol "f@@V_2=$at" --add-symbol "f@V_1.2.3=$at" "$SUBJECT"
	record '' "$SUBJECT" split 1
	weighs ';f@@V_2$' 3
}

@test "a PLT stub has the name that objdump gives it" {
	need_program objdump
	enter_bank
	offset=$(objdump -dF "$SUBJECT" | sed -n 's/^[0-9a-f]* <getpid@plt> (File Offset: \(.*\)):/\1/p')
	start "$SUBJECT" spin 1
	echo "pid $WORKLOAD; set uprobe:$SUBJECT:$offset; period 1; enable" >ctl || skip "needs uprobes"
	go
	equal "$(cat profile)" 'subject;getpid@plt 2'
}

@test "the vDSO has names" {
	enter_bank
	start "$SUBJECT" clock 100
	echo "pid $WORKLOAD; set cpu-clock:u; period 100000; enable" >ctl
	go
	between "$(weight ';__(vdso|kernel)_')" 1 100000
}

@test "a forked process's own JIT map comes before its parent's, which names what it inherited" {
	enter_bank
	record '' "$SUBJECT" jit-fork 1
	names=$(cell trace symbol | xargs)
	rm "/tmp/perf-$WORKLOAD.map" "/tmp/perf-$(cell trace pid | uniq).map"
	equal "$names" 'inherited childs'
}

@test "a JIT map is found after its process has mounted another /tmp and become another user" {
	enter_bank
	spawn "$SUBJECT" -w "$WORK/ready" jit-moved 1
	wait_for test -e "$WORK/ready"
	echo "pid $PID; set $CALL; period 1; enable" >ctl
	kill -USR1 "$PID"
	wait_for is_stopped "$PID"
	total samples
	kill -CONT "$PID"
	wait_for is_stopped "$PID"
	weighs ';moved$' 1
	kill -KILL "$PID"
	wait "$PID" || true
	equal "$(cell trace symbol)" moved
}

@test "a JIT map names generated code, unless another user owns it" {
	enter_bank
	record_jit 5
	weighs ';main;jit;JS:hot <loop>\\x3b app.js:1$' 5
	equal "$(cell trace symbol | uniq)" 'JS:hot <loop>; app.js:1'
	chown 54321 "$JIT_MAP"
	equal "$(cell trace symbol | uniq)" '[anon]'
}

@test "a JIT map is found in a container, under the PID of its namespace" {
	need_program unshare
	enter_bank
	# shellcheck disable=SC2016 # for the inner shell
	spawn unshare -m -p -f --kill-child sh -c 'cd "$0" && mount -t tmpfs none /tmp &&
		exec ./subject jit 1000000000' "$WORK"
	echo "pid $PID; set $CALL; period 1000; enable" >ctl
	has_samples() { [ "$(total samples)" -gt 0 ]; }
	wait_for has_samples
	kill -KILL "$PID"
	matches "$(timeout 20 cat trace | cell - symbol | uniq)" '^JS:hot'
}

@test "a damaged program does not hurt the daemon" {
	enter_bank
	sections=$(od -An -tu8 -j40 -N8 "$SUBJECT")
	# The kernel runs a program without looking at its sections.
	head -c 4000 /dev/zero | tr '\0' '\377' |
		dd of="$SUBJECT" iflag=fullblock bs=4000 seek=$((sections)) oflag=seek_bytes conv=notrunc
	record '' "$SUBJECT" split 1
	equal "$(cat profile)" 'subject;[subject] 4'
	cp "$SUBJECTS/subject" "$SUBJECT"
	truncate -s $((sections + 100)) "$SUBJECT"
	record '' "$SUBJECT" split 1
	equal "$(cat profile)" 'subject;[subject] 4'
}

@test "a debug link into pmcfs or to a pipe is ignored" {
	enter_bank
	split_off_names
	ln -sf "$PWD/profile" "$WORK/names"
	mkdir "$WORK/.debug"
	mkfifo "$WORK/.debug/names"
	record '' "$SUBJECT" split 1
	equal "$(cat profile)" "$(unnamed subject)"
}
