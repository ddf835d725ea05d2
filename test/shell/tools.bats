#!/usr/bin/env bats
# Every common way of reading gets the same bytes from every kind of file.
# shellcheck disable=SC2016 # for the inner shells

load shell

# Each takes the path as $0. They differ in their use of st_size, SEEK_END, sendfile and splice.
WAYS=(
	{,'busybox '}{cat,'wc -c','wc -l','head -n 2','head -c 5000','head -n -1'}' "$0"'
	{,'busybox '}'tail '{'-n 1','-n 9999','-n +2','-c 3','-c 100','-c 5000'}' "$0"'
	{,'busybox '}'cp "$0" "$1" && cat "$1"'
	'busybox cat "$0" | cat'
	'{ dd bs=4500 count=1 status=none; busybox cat; } <"$0"'
	{bash,dash}' -c '\''read -r a; read -r b; printf "%s\n" "$a" "$b"'\'' <"$0"'
	'python3 -ISc "import shutil, sys; shutil.copyfile(*sys.argv[1:]); sys.stdout.buffer.write(
		open(sys.argv[1], \"rb\").read())" "$0" "$1" && cat "$1"'
)

setup() {
	need_program busybox python3
	mount_pmcfs
}

# read_each_way FILE SCRATCH
read_each_way() {
	local way
	for way in "${WAYS[@]}"; do
		rm -f "$2"
		echo "$way"
		dash -c "$way" "$1" "$2" 2>&1 || echo failed
	done | sed "s| $1\$||"
}

# same_as_copy FILE...: two readers of each at once get what they would from a copy on disk.
same_as_copy() {
	local file
	for file; do
		dd if="$file" of="$WORK/copy" status=none
		read_each_way "$WORK/copy" "$WORK/scratch" >"$WORK/expected"
		spawn read_each_way "$file" "$WORK/scratch1" >"$WORK/got1"
		read_each_way "$file" "$WORK/scratch2" >"$WORK/got2"
		wait "$PID"
		diff -a "$WORK/expected" "$WORK/got1" | head -n 20 | not grep -a . || fail "in $file"
		diff -a "$WORK/expected" "$WORK/got2" | head -n 20 | not grep -a . || fail "in $file"
	done
}

@test "counts, tables and descriptions read as their copies do" {
	seq -f 'bank/b%g mkdir; cpus 0; set cs,faults' 100 >ctl
	echo 0x3039 >bank/b1/ctr00
	equal "$(busybox cat bank/b1/ctr00)" 0x3039
	same_as_copy errors bank/b1/{ctr00,ctr00ctl,ctl} stat
}

@test "streams and images read as their copies do" {
	enter_own_bank
	echo "set $CALLS; period 1; stack; alarm 1; enable" >ctl
	calls 200
	echo disable >ctl
	same_as_copy ./{wait,trace,profile,flame.svg,perf.data}
}

@test "an open file claims no size but its true one, or a page for a slot's" {
	enter_own_bank
	echo "set $CALLS; period 1; enable" >ctl
	calls 200
	equal "$(stat -c %s - <"$MNT/events")" 0
	equal "$(stat -c %s - <ctr00)" 4096
	equal "$(stat -c %s - <perf.data)" "$(dd if=perf.data status=none | wc -c)"
}

@test "a reader that insists on all of a count's st_size gets an error, not an endless loop" {
	fails_with 'No data available' python3 -ISc 'if True:
		import os
		text = b""
		for _ in range(100):
			text += os.pread(0, os.fstat(0).st_size - len(text), len(text))' <all/ctr00
	matches "$(tail -n 1 errors)" 'shorter than stat says'
}

@test "a read of a count that happens to end at its st_size gets the bytes at its offset" {
	echo 0x3039 >all/ctr00
	equal "$(python3 -ISc 'import os; print(os.pread(0, 4094, 2))' <all/ctr00)" "b'3039\n'"
	equal "$(dd if=all/ctr00 bs=2048 skip=1 status=none)" ''
	equal "$(busybox tail -c 3 all/ctr00)" 39
}

@test "a truncation or a refused write leaves a count readable by sendfile" {
	echo 5 >all/ctr00
	: >all/ctr00
	equal "$(busybox cat all/ctr00)" 0x5
	not dash -c 'echo five >all/ctr00'
	equal "$(busybox cat all/ctr00)" 0x5
}

@test "sendfile gives each clone its own name, and each user their own errors" {
	exec 4<bank/clone 5<bank/clone
	equal "$(busybox cat <&4) $(busybox cat <&5)" 'clone.1 clone.2'
	refuses EINVAL all/ctl secret
	exec 4<errors
	matches "$(busybox cat errors)" secret
	matches "$(busybox cat <&4)" secret
	equal "$(as_user 54321 busybox cat errors)" ''
}

@test "a file that is bind-mounted stays live, and follows chmod" {
	touch "$WORK/bound"
	mount --bind all/ctl "$WORK/bound"
	echo 'set cs' >all/ctl
	matches "$(busybox cat "$WORK/bound")" 'set cs'
	echo 'all/ctl chmod 644' >ctl
	matches "$(as_user 54321 busybox cat "$WORK/bound")" 'set cs'
	echo 'all/ctl chmod 600' >ctl
	fails_with 'Permission denied' as_user 54321 cat "$WORK/bound"
}

@test "a bind-mounted file keeps size 0 after a chmod, whether or not it is open" {
	touch "$WORK/bound"
	mount --bind ctrdesc "$WORK/bound"
	cat ctrdesc >"$WORK/copy"
	local change
	for change in 'chmod 440 ctrdesc' 'echo ctrdesc chmod 444 >ctl' 'exec 4<ctrdesc; chmod 440 ctrdesc' \
		'echo ctrdesc chmod 444 >ctl'; do
		eval "$change"
		equal "$(stat -c %s - <"$WORK/bound") $(stat -c %s "$WORK/bound")" '0 0'
		{ dd bs=4500 count=1 status=none && busybox cat; } <"$WORK/bound" | cmp - "$WORK/copy"
	done
	as_user 54321 cmp "$WORK/bound" "$WORK/copy"
	echo 'ctrdesc chmod 400' >ctl
	fails_with 'Permission denied' as_user 54321 cat "$WORK/bound"
	fails_with 'Permission denied' as_user 54321 cat ctrdesc
}

@test "a file can be bound through a bind mount or O_PATH after others have used its path" {
	touch "$WORK"/{first,second,third}
	local file
	for file in all/{stat,ctl,profile,ctr00}; do
		mount --bind "$file" "$WORK/first"
		cat "$file" >"$WORK/copy"
		mount --bind "$WORK/first" "$WORK/second"
		python3 -ISc 'if True:
			import os, sys
			os.dup2(os.open(sys.argv[1], os.O_PATH), 9)
			os.stat(sys.argv[1])
			os.execvp("mount", ["mount", "-c", "--bind", "/proc/self/fd/9", sys.argv[2]])' \
			"$file" "$WORK/third"
		cmp "$WORK/second" "$WORK/copy"
		cmp "$WORK/third" "$WORK/copy"
		umount "$WORK"/{third,second,first}
	done
}

@test "a writer with a file size limit can append to a ctl" {
	exec 4<all/ctl
	prlimit --fsize=1000 dash -c 'echo "set page-faults" >>all/ctl; echo "all interval 7s" >>ctl'
	matches "$(cat all/ctl)" 'set page-faults'
	matches "$(cat all/ctl)" 'interval 7s'
}

@test "flock excludes other openers of a file, and waits for them" {
	exec 4<all/ctl
	flock 4
	not flock -n all/ctl true
	not flock -s -w 0.05 all/ctl true
	flock -n all/stat true
	flock -s 4
	flock -n -s all/ctl true
	spawn flock all/ctl touch "$WORK/locked" 4<&-
	wait_for grep -qE "$IN_FUSE" "/proc/$PID/wchan"
	[ ! -e "$WORK/locked" ]
	exec 4<&-
	exits_with 0 "$PID"
}

@test "fcntl locks exclude other processes, name their holder, and end at close" {
	local file
	for file in all/ctl all/ctr00; do
		python3 -ISc 'if True:
			import contextlib, fcntl, os, signal, struct, sys
			def in_child(job):
				child = os.fork()
				if child == 0:
					try:
						job(os.open(sys.argv[1], os.O_RDWR))
					except BlockingIOError:
						os._exit(11)
					os._exit(0)
				return child
			def status(child):
				return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
			def attempt(kind):
				return status(in_child(lambda fd: fcntl.lockf(fd, kind | fcntl.LOCK_NB)))
			def check_holder(fd):
				asked = struct.pack("hhqqi", fcntl.F_RDLCK, 0, 0, 0, 0)
				kind, *_, pid = struct.unpack("hhqqi", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
				os._exit((kind, pid) != (fcntl.F_WRLCK, os.getppid()))
			held = os.open(sys.argv[1], os.O_RDWR)
			fcntl.lockf(held, fcntl.LOCK_EX)
			assert (attempt(fcntl.LOCK_EX), attempt(fcntl.LOCK_SH)) == (11, 11)
			assert status(in_child(check_holder)) == 0
			assert status(in_child(lambda fd: fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB))) == 0
			fcntl.lockf(held, fcntl.LOCK_SH)
			assert (attempt(fcntl.LOCK_EX), attempt(fcntl.LOCK_SH)) == (11, 0)
			def share_and_convert(fd):
				fcntl.lockf(fd, fcntl.LOCK_SH)
				signal.raise_signal(signal.SIGSTOP)
				fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
			reader, converted = in_child(share_and_convert), False
			os.waitpid(reader, os.WUNTRACED)
			with contextlib.suppress(BlockingIOError):
				fcntl.lockf(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
				converted = True
			os.kill(reader, signal.SIGCONT)
			assert (converted, status(reader)) == (False, 11)
			waiter = in_child(lambda fd: fcntl.lockf(fd, fcntl.LOCK_EX))
			while "request" not in open(f"/proc/{waiter}/wchan").read():
				assert os.waitpid(waiter, os.WNOHANG)[0] == 0
			os.close(held) # which the waiter has too
			assert status(waiter) == 0' "$file"
	done
}
