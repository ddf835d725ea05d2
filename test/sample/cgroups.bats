# What a cgroup's bank keeps of other processes, and what a user gets from their own cgroup.

load sampling

USER_ID=54321

# Enters a user's bank, which samples that user's cgroup from the next `enable`.
enter_own_bank() {
	enter_bank
	make_cgroup
	chown "$USER_ID" "$CGROUP/cgroup.procs"
	chmod 1777 .. "$WORK"
	as_user "$USER_ID" mkdir ../own
	cd ../own || return
	user_writes "cgroup $CGROUP_NAME; set $CALL; period 1"
}

user_writes() {
	# shellcheck disable=SC2016 # for the inner shell
	as_user "$USER_ID" sh -c 'echo "$0" >ctl' "$1"
}

# start_script TEXT: a shell of the user's in the cgroup, which runs the text at `run_script`.
start_script() {
	mkfifo -m 666 "$WORK/go"
	spawn exec_as_user "$USER_ID" sh -c "touch $WORK/started; read -r _ <$WORK/go; $1"
	wait_for test -e "$WORK/started"
	echo "$PID" >"$CGROUP/cgroup.procs"
}

run_script() {
	echo >"$WORK/go"
	wait "$PID"
}

@test "a cgroup's bank holds no file of a process outside, until that enters" {
	enter_bank
	make_cgroup
	cp "$SUBJECT" "$WORK/outside"
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	start "$WORK/outside" split 100
	cat stat >/dev/null
	not eval "ls -l /proc/$DAEMON/fd | grep $WORK/outside"
	kill -STOP "$DAEMON"
	echo "$WORKLOAD" >"$CGROUP/cgroup.procs"
	go || true
	kill -CONT "$DAEMON"
	stop
	weighs '^outside;heavy$' 300
}

@test "a user samples their own cgroup, and its short commands, with any number of threads" {
	enter_own_bank
	start_script "$SUBJECT split 100; $SUBJECT split 10
		/usr/bin/python3 -c 'import os, threading
barrier = threading.Barrier(1100)
def call(): barrier.wait(); os.sched_get_priority_min(0)
for _ in range(1100): threading.Thread(target=call).start()'"
	user_writes enable
	run_script
	stop
	as_user "$USER_ID" cat profile >"$WORK/seen"
	equal "$(weight '^subject;heavy$' "$WORK/seen") $(weight ^python3 "$WORK/seen")" '330 1100'
	accounts_for 1540
}

@test "a user gets no sample of root's process or of a set-id program in their cgroup" {
	enter_own_bank
	! findmnt -n -o OPTIONS -T "$WORK" | grep -q nosuid || skip 'needs set-id programs in /tmp'
	install -m 4755 "$SUBJECT" "$WORK/set-id"
	start_script "$WORK/set-id split 100; $SUBJECT split 1; exec $WORK/set-id split 100"
	user_writes enable
	in_cgroup "$CGROUP" "$SUBJECT" -n roots split 10
	run_script
	stop
	equal "$(totals count)" '4 840 844'
	not grep -aE 'set-id|roots' profile trace perf.data
}

@test "a user's cgroup takes no filter, and no samples that root set up or widened" {
	enter_own_bank
	not user_writes 'filter "policy == 0"'
	grep -q 'EPERM.*only on your own processes' ../../errors
	refuses EPERM ctl 'cgroup /' 'clear the slot first'
	printf '%s\n' clear "set $CALL; period 1" >ctl
	not user_writes enable
	grep -q 'EPERM.*another user set up' ../../errors
}

@test "a user's cgroup is sampled with the rights of who enables it, not just that uid's" {
	enter_own_bank
	start_script "$SUBJECT split 10"
	setpriv --reuid "$USER_ID" --regid 54322 --clear-groups put ctl <<<enable
	run_script
	stop
	equal "$(totals count)" '0 40 40'
}

@test "a daemon that may lock little memory takes small rings" {
	need_root
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(prlimit --memlock=$((2 << 20)) setpriv --bounding-set -ipc_lock)
	enter_bank
	record '' "$SUBJECT" split 10
	accounts_for 40
	# Other processes of root's may have used up kernel.perf_event_mlock_kb, or not.
	between "$(awk '/perf_event/ { getline; kb += $2 } END { print kb }' "/proc/$DAEMON/smaps")" \
		1 $(($(nproc --all) * (512 + 256 + 128 + 3 * $(getconf PAGESIZE) / 1024)))
}
