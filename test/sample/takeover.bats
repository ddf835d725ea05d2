# What sampling keeps through `restart`, and through a crash under -o keep.

load sampling

USER_ID=54321

exec_in_cgroup() {
	echo "$BASHPID" >"$CGROUP/cgroup.procs"
	exec "$@"
}

everything() {
	cksum profile hot flame.svg profile.pb.gz "$@"
	totals count
	grep -o 'whole in.*' report
}

# start_slowly [RUNNER]...: a process of 40 threads, which makes 4 calls in each of 60 commands.
start_slowly() {
	mkfifo -m 666 "$WORK/go"
	spawn "$@" sh -c "exec 3<>$WORK/go; setpriv --pdeathsig KILL workload -t 39 -w $WORK/idle getsid 1 &
		read -r _ <&3; for _ in \$(seq 60); do ${COMMAND:-$SUBJECT split 1}; sleep 0.01; done; kill \$!"
	wait_for test -e "$WORK/idle"
}

# during COMMAND: repeats it while that process makes its calls.
during() {
	echo >"$WORK/go"
	"$1"
	until has_exited "$PID"; do "$1"; done
}

@test "the files are the same after a restart, with the names of programs that have gone" {
	need_program unshare
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL,$CALL; period 1; stack dwarf; enable" >ctl
	echo 'stack; period 2' >ctr01ctl
	cp "$SUBJECTS/frameless" "$WORK/replaced"
	in_cgroup "$CGROUP" "$WORK/replaced" split 10
	weighs '^replaced;.ctr00.*;main;split;heavy$' 30
	cp "$SUBJECTS/impostor" "$WORK/replaced"
	in_cgroup "$CGROUP" "$WORK/replaced" split 1
	start exec_in_cgroup unshare -m sh -c \
		"mount -t tmpfs none /mnt && cp $SUBJECT /mnt && exec /mnt/subject \"\$@\"" sh split 2
	everything >"$WORK/before"
	rm "$WORK/replaced"
	restart_daemon
	restart_daemon
	everything | diff "$WORK/before" -
	go
	weighs '^subject;.ctr00.*;main;split;heavy$' 6
	echo 'disable' >ctl
	before=$(everything trace)
	restart_daemon
	equal "$(everything trace)" "$before"
	equal "$(<"$MNT/errors")" ''
}

@test "a deleted program keeps its names through a restart that comes while it is being read" {
	need_program pgrep
	enter_bank
	sample_cgroup
	in_cgroup "$CGROUP" "$SUBJECTS/impostor" split 1
	weighs '^impostor;.*;wrong$' 3
	start exec_in_cgroup "$SUBJECT" split 1
	equal "$(total samples)" 4
	rm "$SUBJECT"
	forker=$(pgrep -P "$DAEMON" -x pmcfs-forker)
	kill -STOP "$forker"
	go
	restart_daemon
	kill -CONT "$forker" || true # it may have gone with the old daemon
	weighs '^subject;.*;main;split;heavy$' 3
}

@test "restarts among samples lose and double none, in an open trace too" {
	enter_bank
	start_slowly
	echo "pid $PID; set $CALL; period 1; stack dwarf; enable" >ctl
	cat trace >"$WORK/trace" &
	during restart_daemon
	wait $!
	stop
	equal "$(totals count)" '240 0 240'
	weighs '^subject;_start;.*;main;split;heavy$' 180
	diff trace "$WORK/trace"
}

@test "sampling goes on after a restart that fails, and the state has no bytes of a stack" {
	make_work
	cp "$BUILD/fs/pmcfs" "$WORK/pmcfs"
	PATH=$WORK:$PATH enter_bank
	start_slowly
	echo "pid $PID; set $CALL; period 1; stack dwarf; enable" >ctl
	rm "$WORK/pmcfs"
	cat >"$WORK/pmcfs" <<-EOF
		#!/bin/sh
		cat \$(find /proc/\$\$/fd -lname '*pmcfs-state*') >$WORK/state
	EOF
	chmod +x "$WORK/pmcfs"
	fail_to_restart() { not restart_daemon; }
	during fail_to_restart
	equal "$(totals count)" '240 0 240'
	weighs '^subject;_start;.*;main;split;heavy$' 180
	record 'stack dwarf' "$SUBJECT" secret 1
	fail_to_restart
	grep -q secretive "$WORK/state"
	not grep -q TOPSECRT "$WORK/state"
}

@test "a crash loses what was in memory, and keeps what came while there was no daemon" {
	enter_bank -o keep
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; stack; enable" >ctl
	start exec_in_cgroup "$SUBJECT" -n older split 100
	on_cpu 0 split 1
	equal "$(totals)" '4 0 '
	crash_daemon on_cpu 0 split 10
	go
	equal "$(totals)" '440 4 '
	weighs '^subject;.*;main;split;heavy$' 30
	weighs '^older;.*;main;split;heavy$' 300
	crash_daemon on_cpu 0 split 50000
	stop
	accounts_for 200444
	echo 'reset; enable' >ctl
	crash_daemon
	stop
	accounts_for 0
}

@test "crashes among samples leave each one kept or lost, also under history" {
	enter_bank -o keep
	start_slowly
	echo "pid $PID; set $CALL; period 1; history 1h 2h; enable" >ctl
	close_and_crash() {
		echo "history $((3600 + SRANDOM % 2))s 2h" >ctl
		crash_daemon
	}
	during close_and_crash
	stop
	equal $(($(total samples) + $(total lost))) 240
	# A sample can outlive the daemon that had taken its process's name from the other ring.
	weighs '^(subject|:[0-9]+);' "$(total samples)"
	weighs '^\[lost\]$' "$(total lost)"
}

@test "a user's large process is still told from others after a restart or a crash" {
	enter_bank -o "keep,quota_descriptors=$((60 + 4 * $(getconf _NPROCESSORS_CONF)))"
	chmod 1777 .. "$WORK"
	as_user "$USER_ID" mkdir ../own
	cd ../own
	cp "$(command -v workload)" "$WORK/own"
	COMMAND="$WORK/own getpriority 4" start_slowly exec_as_user "$USER_ID"
	as_user "$USER_ID" put ctl <<<"pid $PID; set syscalls:sys_enter_getpriority; period 1; enable"
	crash_daemon workload getpriority 10
	beside_another() {
		restart_daemon
		workload getpriority 1
	}
	during beside_another
	equal "$(totals count)" '240 0 240'
	weighs '^own;syscall$' 240
	crash_daemon
	echo disable >ctl
	accounts_for 240
}

@test "a wait that spans a restart keeps its stack" {
	[ -r /sys/kernel/btf/vmlinux ] || skip "needs a kernel with BTF"
	enter_bank
	start "$SUBJECTS/frameless" split 1
	echo "pid $WORKLOAD; set off-cpu; period 1; stack dwarf; enable" >ctl
	wait_again() {
		kill -STOP "$WORKLOAD" && wait_for is_stopped "$WORKLOAD" &&
			kill -CONT "$WORKLOAD" && wait_for grep -q '^State:.S' "/proc/$WORKLOAD/status"
	}
	wait_again
	wait_again
	local before
	before=$(weight '^frameless;_start;.*;await_signal;')
	restart_daemon
	sleep 0.2
	go
	between $(($(weight '^frameless;_start;.*;await_signal;') - before)) 200000000 60000000000
}
