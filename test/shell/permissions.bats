#!/usr/bin/env bats
# Each rule of the permissions, as real users: what it allows and what it refuses.
# shellcheck disable=SC2016 # for the inner shells

load shell

ALICE=61001 BOB=61002 STAFF=61100

teardown() {
	[ -z "${STOPPED:-}" ] || kill -CONT "$STOPPED"
	clean_up
}

# allows USER FILE LINE
allows() {
	printf '%s\n' "$3" | as_user "$1" put "$2" || fail "refused: $3: $(tail -n 1 "$MNT/errors")"
}

# denies USER FILE LINE [REGEX]: the daemon refuses, with EACCES or EPERM, and says why.
denies() {
	local before
	before=$(cat "$MNT/errors")
	matches "$(printf '%s\n' "$3" | as_user "$1" put "$2")" '^(EACCES|EPERM)$' ||
		fail "writing '$3'" || return
	not equal "$(cat "$MNT/errors")" "$before" 2>/dev/null
	matches "$(tail -n 1 "$MNT/errors")" "${4:-.}"
}

# Mounts, lets everyone make banks, and has Alice make bank/alice.
mount_for_users() {
	mount_pmcfs
	chmod 1777 bank
	as_user $ALICE mkdir bank/alice
	cp "$BUILD/test/shell/client" "$WORK/bin"
}

@test "counts, samples and controls start closed, and descriptions open" {
	mount_pmcfs
	local file
	equal "$(stat -c '%a %u' ctl stat metrics.prom bank/clone all/[^hm]* all/hot* | sort -u)" '600 0'
	equal "$(stat -c %a ctrdesc events info errors | sort -u)" 444
	as_user $ALICE cat info errors >/dev/null
	as_user $ALICE grep -qx page-faults ctrdesc
	for file in ctl stat metrics.prom bank/clone all/{ctr00,ctr00ctl,stat,report,watch,trace}; do
		fails_with 'Permission denied' as_user $ALICE head -c 1 "$file"
	done
	for file in ctl all/{ctl,ctr00,ctr00ctl} info; do
		equal "$(echo 1 | as_user $ALICE put "$file")" EACCES
	done
	fails_with 'Permission denied' as_user $ALICE mkdir bank/mine
	fails_with 'not permitted' as_user $ALICE chmod 666 all/ctr00
	fails_with 'not permitted' as_user $ALICE chown $ALICE all/ctr00
}

@test "chmod publishes one number, and takes it back" {
	mount_pmcfs
	echo 42 >core0000/ctr00
	chmod 644 core0000/ctr00
	equal "$(as_user $ALICE cat core0000/ctr00)" 0x2a
	equal "$(echo 0 | as_user $ALICE put core0000/ctr00)" EACCES
	not as_user $ALICE cat core0000/ctr01
	not as_user $ALICE cat all/ctr00
	not as_user $ALICE cat core0000/stat
	chmod 600 core0000/ctr00
	not as_user $ALICE cat core0000/ctr00
}

@test "a mode set through the root ctl takes effect at once" {
	mount_pmcfs
	not as_user $ALICE cat all/ctr00
	echo 'all/ctr00 chmod 644' >ctl
	as_user $ALICE cat all/ctr00
	echo "all/ctr00 chmod 600; chown $BOB" >ctl
	not as_user $ALICE cat all/ctr00
	as_user $BOB cat all/ctr00
	echo 'all chmod 700' >ctl
	not as_user $BOB cat all/ctr00
}

@test "-o gid lets a group read counts, but no samples, and write nothing" {
	mount_pmcfs -o gid=$STAFF
	local file
	mkdir bank/later
	for file in stat metrics.prom {all,bank/later}/{ctr00,stat,percpu,report}; do
		as_user $ALICE:$STAFF cat "$file" >/dev/null
		not as_user $ALICE cat "$file"
	done
	for file in all/{trace,profile,flame.svg,perf.data} bank/clone; do
		fails_with 'Permission denied' as_user $ALICE:$STAFF cat "$file"
	done
	for file in ctl all/{ctl,ctr00,ctr00ctl}; do
		equal "$(echo 1 | as_user $ALICE:$STAFF put "$file")" EACCES
	done
}

@test "the host owner owns the files and may do what root may" {
	mount_pmcfs -o uid=$ALICE
	equal "$(stat -c %u . ctl bank bank/clone all/ctr00 | sort -u)" $ALICE
	as_user $ALICE mkdir $(seq -f bank/b%g 0 "$(info quota_banks)")
	start_workload getpgid 5
	allows $ALICE bank/b0/ctl "pid $WORKLOAD; set $CALLS; filter pid == 0; enable"
	allows $ALICE bank/b1/ctl 'cpus all; set cpu-clock; freq 10; enable'
	allows $ALICE ctl "bank/made mkdir"$'\n'"bank/made/ctr00 chown $BOB"
	go
	equal "$(as_user $ALICE cat bank/b0/ctr00)" 0x5
	as_user $BOB cat bank/made/ctr00
	not as_user $BOB cat bank/b0/ctr00
	not put all/ctl <<<'roots-mistake'
	matches "$(as_user $ALICE cat errors)" roots-mistake
}

@test "the host owner's paths are opened with the host owner's credentials" {
	mount_pmcfs -o uid=$ALICE
	mkdir -m 700 "$WORK/private"
	cp "$BUILD/test/support/workload" "$WORK/private"
	denies $ALICE all/ctr00ctl "set uprobe:$WORK/private/workload:main" private
	chmod 755 "$WORK/private"
	allows $ALICE all/ctr00ctl "set uprobe:$WORK/private/workload:main"
}

@test "chmod 1777 bank lets everyone make banks and clones, which are their own" {
	mount_for_users
	equal "$(stat -c %u bank/alice bank/alice/* | sort -u)" $ALICE
	not as_user $BOB cat bank/alice/ctr00
	equal "$(echo clear | as_user $BOB put bank/alice/ctl)" EACCES
	not as_user $BOB rmdir bank/alice
	as_user $ALICE chmod 644 bank/alice/ctr00
	as_user $BOB cat bank/alice/ctr00
	not as_user $ALICE chown $BOB bank/alice/ctr00
	as_user $ALICE rmdir bank/alice

	equal "$(as_user $BOB dash -ec 'exec 4<>bank/clone; read -r id <&4; cd "bank/$id"
		echo "pid self; set $0; enable" >ctl; workload getpgid 8; cat ctr00' "$CALLS")" 0x8
	chmod 755 bank
	not as_user $BOB cat bank/clone
	not as_user $BOB mkdir bank/bob
}

@test "write access to a slot allows plain counting on that target, and no more" {
	mount_pmcfs
	local line
	start_workload getpgid 6
	make_bank lent "pid $WORKLOAD"
	chown $ALICE {all,bank/lent}/ctr00{,ctl}
	allows $ALICE bank/lent/ctr00ctl "set $CALLS; user; os; enable; reset; alarm 9"
	allows $ALICE bank/lent/ctr00 100
	allows $ALICE all/ctr00ctl 'set page-faults; enable'
	for line in 'period 1' 'freq 99' 'filter pid == 0' 'set mem:0x1000:w' debug \
		"set uprobe:$WORK/bin/workload:main"; do
		denies $ALICE bank/lent/ctr00ctl "$line"
		denies $ALICE all/ctr00ctl "set $CALLS; $line"
	done
	not allows $ALICE bank/lent/ctr00ctl 'pid self'
	not allows $ALICE bank/lent/ctr00ctl 'ctr01 enable'
	go
	equal "$(as_user $ALICE cat bank/lent/ctr00)" 0x6a
}

@test "a lent slot does not pass on the filter or the sampling that root gave it" {
	mount_pmcfs
	echo 'set page-faults; period 100000' >all/ctr00ctl
	echo "set $CALLS; filter common_pid == 1" >all/ctr01ctl
	chown $ALICE all/ctr0[01]ctl
	denies $ALICE all/ctr00ctl 'set cs'
	denies $ALICE all/ctr00ctl stack
	denies $ALICE all/ctr01ctl 'set syscalls:sys_enter_getsid'
	allows $ALICE all/ctr00ctl 'clear; set cs; enable'
}

@test "a command needs the rights of both the opener and the writer" {
	mount_for_users
	exec 4<>bank/alice/ctl
	matches "$(as_user $ALICE client send 'cpus all' <&4)" '^(EACCES|EPERM)$'
	as_user $ALICE client send 'pid self' <&4
	client send 'cpus all' <&4

	# Alice opens the file, and root writes to it: as a set-id program's output could.
	exec 5< <(setpriv --euid $ALICE dash -pc 'exec 4<>bank/alice/ctl
		for line in "cpus 0" "pid 1" "interval 2s"; do
			setpriv --euid 0 client send "$line" <&4 && echo done
		done')
	matches "$(paste -s <&5)" '^(EACCES|EPERM).(EACCES|EPERM).done$'
	matches "$(cat bank/alice/ctl)" '^cpus all$'
}

@test "mkdir, chmod and chown in the root ctl are root's alone" {
	mount_for_users
	chmod 666 ctl
	denies $ALICE ctl 'bank/other mkdir'
	denies $ALICE ctl 'all/ctr00 chmod 666'
	denies $ALICE ctl "all/ctr00 chown $ALICE"
	equal "$(stat -c '%a %u' all/ctr00)" '600 0'
	[ ! -e bank/other ]
}

@test "users can target their own processes, and no other, nor CPUs" {
	mount_for_users
	start_workload -u $BOB getpgid 1
	denies $ALICE bank/alice/ctl "pid $WORKLOAD" "$WORKLOAD"
	denies $ALICE bank/alice/ctl 'pid 1'
	denies $ALICE bank/alice/ctl "pid $DAEMON"
	denies $ALICE bank/alice/ctl 'cpus 0'
	denies $ALICE bank/alice/ctl 'cpus all'
	start_workload -u $ALICE -t 1 -p 1 getpgid 10
	allows $ALICE bank/alice/ctl "pid $WORKLOAD; set $CALLS; enable"
	go
	equal "$(as_user $ALICE cat bank/alice/ctr00)" 0x28
}

@test "a process is not a user's own unless all its ids are, and it is dumpable" {
	mount_for_users
	local ids
	spawn exec_as_user $ALICE client undumpable "$WORK/undumpable"
	wait_for test -e "$WORK/undumpable"
	denies $ALICE bank/alice/ctl "pid $PID"
	for ids in "--ruid $ALICE --regid $ALICE" "--euid $ALICE --regid $ALICE" \
		"--reuid $ALICE --regid $STAFF"; do
		rm -f "$WORK/ready"
		# shellcheck disable=SC2086 # several options
		spawn setpriv $ids --clear-groups "$WORK/bin/workload" -w "$WORK/ready" getpgid 1
		wait_for test -e "$WORK/ready"
		denies $ALICE bank/alice/ctl "pid $PID"
	done
}

@test "each task of a tree is checked: another user's child is not counted" {
	mount_for_users
	# The shell starts root's child, and then becomes Alice's.
	spawn dash -c 'setpriv --pdeathsig KILL workload -s -w "$0/child" getpgid 1000 &
		echo $! >"$0/pid"
		exec setpriv --reuid "$1" --regid "$1" --clear-groups \
			"$0/bin/workload" -w "$0/parent" getpgid 1' "$WORK" $ALICE
	wait_for test -e "$WORK/child" -a -e "$WORK/parent"
	run allows $ALICE bank/alice/ctl "pid $PID; set $CALLS; enable"
	kill -USR1 "$(cat "$WORK/pid")"
	wait_for test ! -e "$WORK/child"
	kill -USR1 "$(cat "$WORK/pid")"
	go "$PID"
	count_is bank/alice/ctr00 $((status == 0))
}

@test "tasks are checked at every attach, not only when the target is named" {
	mount_for_users
	mkfifo -m 666 "$WORK/proceed"
	spawn exec_as_user $ALICE dash -c ': >"$0/ready"; read -r _ <"$0/proceed"
		exec client undumpable "$0/undumpable"' "$WORK"
	wait_for test -e "$WORK/ready"
	allows $ALICE bank/alice/ctl "pid $PID; set cs; enable"
	echo >"$WORK/proceed"
	wait_for test -e "$WORK/undumpable"
	refuses -u $ALICE ESRCH bank/alice/ctr01ctl 'set faults; enable' 'no longer yours'
}

@test "users can target a cgroup whose cgroup.procs they own, for as long as they do" {
	mount_for_users
	make_cgroup
	mkdir "$CGROUP/web"
	denies $ALICE bank/alice/ctl "cgroup $CGROUP_NAME/web" cgroup.procs
	chown $ALICE "$CGROUP/web/cgroup.procs"
	denies $ALICE bank/alice/ctl "cgroup $CGROUP_NAME"
	not allows $ALICE bank/alice/ctl "cgroup $CGROUP_NAME/web/.."
	allows $ALICE bank/alice/ctl "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	in_cgroup "$CGROUP/web" workload getpgid 9
	denies $ALICE bank/alice/ctl 'filter pid == 0'

	rmdir "$CGROUP/web"
	mkdir "$CGROUP/web"
	wait_for cell_is offline bank/alice/stat state
	in_cgroup "$CGROUP/web" workload getpgid 100
	count_is bank/alice/ctr00 9
}

@test "samples, filters, uprobes and breakpoints work on a user's own process" {
	mount_for_users
	start_workload -u $ALICE -l -t 2 getpgid 10
	allows $ALICE bank/alice/ctl "pid $WORKLOAD
		ctr00 set $CALLS; filter pid == 0
		ctr01 set $CALLS; period 1
		ctr02 set uprobe:$WORK/bin/workload:run_thread
		ctr03 set mem:0x1000:w
		enable"
	go
	cell_is $'30\n30\n2\n0' bank/alice/stat count
	cell_is 30 bank/alice/stat samples slot=ctr01
}

@test "kernel addresses, pointer filters and uprobe offsets are root's alone" {
	mount_for_users
	local line
	start_workload -u $ALICE getpgid 1
	allows $ALICE bank/alice/ctl "pid $WORKLOAD"
	for line in 'set mem:0xffffffff81000000:w' 'set kmem:kmalloc; filter ptr == 4096' \
		"set uprobe:$WORK/bin/workload:main+0x1"; do
		denies $ALICE bank/alice/ctr00ctl "$line" root
		echo "$line; clear" >bank/alice/ctr00ctl
	done
}

@test "a user's paths are opened with that user's credentials" {
	mount_for_users
	start_workload -u $ALICE getpgid 1
	allows $ALICE bank/alice/ctl "pid $WORKLOAD"
	install -m 750 -g $STAFF "$BUILD/test/support/workload" "$WORK/secret"
	denies $ALICE bank/alice/ctl "set uprobe:$WORK/secret:main" secret
	chown $ALICE "$WORK/secret"
	allows $ALICE bank/alice/ctl "set uprobe:$WORK/secret:main"

	# The answer does not tell what is inside a closed directory.
	mkdir -m 700 "$WORK/private"
	touch "$WORK/private/there"
	denies $ALICE bank/alice/ctl "set uprobe:$WORK/private/there:main"
	denies $ALICE bank/alice/ctl "set uprobe:$WORK/private/absent:main"
}

@test "a path into pmcfs itself is EINVAL, for root too" {
	mount_for_users
	local user path
	ln -s "$MNT" "$WORK/link"
	allows $ALICE bank/alice/ctl 'pid self'
	for user in 0 $ALICE; do
		for path in "$MNT" "$WORK/link"; do
			refuses -u "$user" EINVAL bank/alice/ctl "cgroup $path/bank/alice" pmcfs
			refuses -u "$user" EINVAL bank/alice/ctl "pid self; set uprobe:$path/info:main" pmcfs
		done
	done
}

daemon_is_opening() {
	grep -qE "$IN_FUSE" "/proc/$DAEMON"/task/*/wchan
}

@test "a path that hangs holds no lock, and is given up on" {
	mount_pmcfs
	local stuck=$MNT writer
	STOPPED=$DAEMON
	mount_for_users
	start_workload -u $ALICE getpgid 3
	allows $ALICE bank/alice/ctl "pid $WORKLOAD"
	kill -STOP "$STOPPED"
	spawn exec_as_user $ALICE dash -c 'echo "set uprobe:$0/x:main" | put bank/alice/ctr01ctl' \
		"$stuck" >"$WORK/answer"
	writer=$PID
	wait_for daemon_is_opening

	echo "set $CALLS; enable" >bank/alice/ctr00ctl
	go
	cell_is 3 stat count
	mkdir bank/other
	not has_exited "$writer"
	exits_with 1 "$writer"
	equal "$(cat "$WORK/answer")" ETIMEDOUT
	matches "$(tail -n 1 errors)" "$stuck/x"
}

@test "the quota of banks counts clones too, is each user's own, and is given back" {
	mount_for_users
	as_user $ALICE mkdir $(seq -f bank/b%g 2 "$(info quota_banks)")
	fails_with 'quota exceeded' as_user $ALICE mkdir bank/more
	matches "$(as_user $ALICE tail -n 1 errors)" "EDQUOT.*$(info quota_banks)"
	fails_with 'quota exceeded' as_user $ALICE cat bank/clone
	as_user $BOB mkdir bank/bob
	as_user $ALICE rmdir bank/b2
	as_user $ALICE mkdir bank/more
}

@test "the quota of descriptors refuses a line whole, and is given back" {
	mount_for_users
	local before list threads=$(($(info quota_descriptors) / 10))
	list=cs$(repeated , 9 | sed 's/,/,cs/g')
	start_workload -u $ALICE -t $((threads - 1)) getpgid 1
	allows $ALICE bank/alice/ctl "pid $WORKLOAD; set $CALLS; enable"
	before=$(cat bank/alice/ctl)
	as_user $ALICE mkdir bank/second
	refuses -u $ALICE EDQUOT bank/second/ctl "pid $WORKLOAD; set $list; enable" descriptors
	refuses -u $ALICE EDQUOT bank/alice/ctl "set $list,cs; enable" descriptors
	equal "$(cat bank/alice/ctl)" "$before"
	as_user $ALICE rmdir bank/alice
	allows $ALICE bank/second/ctl "pid $WORKLOAD; set $list; enable"
}

@test "the quota of sample memory spans a user's banks" {
	mount_for_users
	local each
	each=$(info quota_buffer_bytes)
	start_workload -u $ALICE getpgid 1
	local sampling="pid $WORKLOAD; set cpu-clock; freq 10; enable"
	as_user $ALICE mkdir bank/second
	refuses -u $ALICE EDQUOT bank/alice/ctl "buffer $((each * 2)); $sampling" 'buffer|memory'
	allows $ALICE bank/alice/ctl "buffer $each; $sampling"
	refuses -u $ALICE EDQUOT bank/second/ctl "buffer $each; $sampling" 'buffer|memory'
	as_user $ALICE rmdir bank/alice
	allows $ALICE bank/second/ctl "buffer $each; $sampling"
}

@test "the quota of snapshot bytes is given back at the close" {
	mount_pmcfs
	local enough=$(($(info quota_snapshot_bytes) / $(wc -c <events) + 1))
	[ "$enough" -lt "$(info quota_open_files)" ] || skip 'events is too short here'
	fails_with 'quota exceeded' as_user $ALICE bash -ec \
		'for _ in $(seq "$0"); do exec {fd}<events; read -r _ <&"$fd"; done' "$enough"
	matches "$(tail -n 1 errors)" snapshot_bytes
	wait_for as_user $ALICE grep -q '^page-faults' events
}

@test "a user's sampling slot is still hers after it is saved and loaded" {
	mount_for_users
	allows $ALICE bank/alice/ctl 'set cpu-clock; freq 99'
	cat ctl >"$WORK/saved"
	mount_pmcfs -o "config=$WORK/saved"
	equal "$(cat ctl)" "$(cat "$WORK/saved")"
	refuses EPERM bank/alice/ctl 'cpus all' "user $ALICE"
	echo 'nosample; cpus all' >bank/alice/ctl
}

@test "the quota of open files stops one user alone" {
	mount_pmcfs
	fails_with 'quota exceeded|Too many open' as_user $ALICE bash -ec \
		'for _ in $(seq "$0"); do exec {fd}<info; done; echo >"$1"; exec {fd}<info' \
		"$(info quota_open_files)" "$WORK/reached"
	[ -e "$WORK/reached" ]
	wait_for as_user $ALICE cat info
}

@test "users see their own lines in errors, and root sees all" {
	mount_for_users
	chmod 666 bank/alice/ctl
	not allows $ALICE bank/alice/ctl alices-mistake
	not allows $BOB bank/alice/ctl bobs-mistake
	not allows 0 bank/alice/ctl roots-mistake
	equal "$(as_user $ALICE cat errors | grep -oE '[a-z]+-mistake' | uniq)" alices-mistake
	equal "$(as_user $BOB cat errors | grep -oE '[a-z]+-mistake' | uniq)" bobs-mistake
	equal "$(wc -l <errors)" 3
}

@test "without root, it serves what the kernel allows that user, and explains the rest" {
	local paranoid
	paranoid=$(cat /proc/sys/kernel/perf_event_paranoid)
	[ "$paranoid" = 2 ] || skip 'needs kernel.perf_event_paranoid = 2'
	need_program fusermount3
	mount_pmcfs -u nobody
	between "$(as_user nobody dash -ec 'mkdir "$0/bank/mine"; cd "$0/bank/mine"
		echo "pid self; set page-faults:u; enable" >ctl
		workload fault 5000; cat ctr00' "$MNT")" 5000 5500
	local line
	for line in 'core0000/ctr00 set page-faults:u; enable' 'bank/mine pid self; set page-faults:k; enable'; do
		matches "$(echo "$line" | as_user nobody put "$MNT/ctl")" '^(EACCES|EPERM)$'
		matches "$(as_user nobody tail -n 1 "$MNT/errors")" 'perf_event_paranoid'
	done
	not as_user $BOB cat "$MNT/info"
	equal "$(cat /proc/sys/kernel/perf_event_paranoid)" "$paranoid"
}

@test "root's new target does not widen the sampling that a user asked for" {
	mount_for_users
	start_workload -u $ALICE getpgid 1
	allows $ALICE bank/alice/ctl "pid $WORKLOAD; set cpu-clock; freq 10; enable"
	refuses EPERM bank/alice/ctl 'cpus all'
	matches "$(cat bank/alice/ctl)" "^pid $WORKLOAD\$"
}

@test "mkdir in the root ctl does not adopt another user's bank" {
	mount_for_users
	refuses EEXIST ctl 'bank/alice mkdir'
	refuses EEXIST ctl "bank/alice mkdir $BOB:$BOB"
	echo "bank/alice mkdir $ALICE:$ALICE" >ctl
}

@test "a descriptor that is passed on serves only a writer whom the mode allows" {
	mount_for_users
	exec 4<>all/ctl
	equal "$(as_user $BOB client send 'interval 2s' <&4)" EACCES
	chown 0:$STAFF all/ctl
	chmod 660 all/ctl
	equal "$(as_user $BOB client send 'interval 2s' <&4)" EACCES
	matches "$(tail -n 1 errors)" 'somebody else opened'
	as_user $BOB:$STAFF client send 'interval 3s' <&4
	setpriv --reuid $BOB --regid $BOB --groups $STAFF "$WORK/bin/client" send 'interval 4s' <&4
	matches "$(cat all/ctl)" '^interval 4s$'
}

@test "two users who share a descriptor have only what everybody has" {
	mount_for_users
	chmod 666 bank/alice/ctl
	start_workload -u $ALICE getpgid 1
	local alices=$WORKLOAD
	start_workload -u $BOB getpgid 1
	run setpriv --euid $ALICE dash -pc 'exec 4<>bank/alice/ctl
		for line in "pid $1" "pid $2" "interval 2s"; do
			setpriv --euid 0 setpriv --reuid "$0" --regid "$0" --clear-groups \
				"$3" send "$line" <&4 && echo done
		done' $BOB "$alices" "$WORKLOAD" "$WORK/bin/client"
	equal "${lines[*]}" 'EPERM EPERM done'
}

@test "one user's refusals do not push another's out of errors" {
	mount_for_users
	chmod 666 all/ctl
	refuses -u $BOB EINVAL all/ctl 'bobs-mistake'
	as_user $ALICE dash -c 'for n in $(seq "$0"); do echo "wrong$n" >all/ctl; done' \
		$(($(info max_errors) + 5)) 2>/dev/null || true
	equal "$(wc -l <errors)" "$(info max_errors)"
	matches "$(as_user $BOB cat errors)" bobs-mistake
}

@test "a user cannot start a probe that is root's alone" {
	mount_for_users
	start_workload -u $ALICE getpgid 1
	echo "pid $WORKLOAD; set uprobe:$WORK/bin/workload:main+0x1" >bank/alice/ctl
	denies $ALICE bank/alice/ctl enable 'only root may count'
	cell_is off bank/alice/stat state
}

@test "a user's cgroup is followed once it is hers again, with nobody reading" {
	mount_for_users
	make_cgroup
	mkdir "$CGROUP/web"
	chown $ALICE "$CGROUP/web/cgroup.procs"
	allows $ALICE bank/alice/ctl "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	rmdir "$CGROUP/web"
	wait_for prints 0 perf_descriptors
	mkdir "$CGROUP/web"
	# So that the chown arrives as a separate inotify event.
	wait_for prints 3 watched_directories
	chown $ALICE "$CGROUP/web/cgroup.procs"
	wait_for not prints 0 perf_descriptors
	# This waits for the other CPUs' descriptors.
	cell_is on bank/alice/stat state
	in_cgroup "$CGROUP/web" workload getpgid 9
	count_is bank/alice/ctr00 9
}

@test "a user's cgroup bank keeps counting if a cgroup appears while descriptors are short" {
	mount_for_users
	make_cgroup
	mkdir "$CGROUP/web"
	chown $ALICE "$CGROUP/web/cgroup.procs"
	allows $ALICE bank/alice/ctl "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	# The daemon's watch on the new cgroup shows that it has seen the inotify event.
	make_bank witness "cgroup $CGROUP_NAME/web/web/later"
	in_cgroup "$CGROUP/web" workload getpgid 1
	prlimit --pid "$DAEMON" --nofile=3:
	mkdir "$CGROUP/web/web"
	wait_for prints 4 watched_directories
	prlimit --pid "$DAEMON" "--nofile=$(ulimit -Hn):"
	in_cgroup "$CGROUP/web" workload getpgid 20
	count_is bank/alice/ctr00 21
}

@test "root without CAP_PERFMON, or in another user namespace, reads what a user would" {
	mount_pmcfs
	chmod 666 all/ctl
	not as_user 54321 dash -c 'echo secret >all/ctl'
	refuses EINVAL all/ctl mine
	make_bank a "pid $BASHPID; set cs; period 1; stack; enable"
	workload nap 10
	echo disable >bank/a/ctl
	matches "$(cat errors)" secret
	local confine file
	for confine in 'setpriv --bounding-set -perfmon,-sys_admin' 'unshare --map-root-user'; do
		matches "$($confine cat errors)" mine
		not matches "$($confine cat errors)" secret
		for file in trace profile; do
			matches "$(cat bank/a/$file)" schedule
			matches "$($confine cat bank/a/$file)" workload
			not matches "$($confine cat bank/a/$file)" schedule
		done
	done
}

@test "a chmod takes effect on a file that others keep opening" {
	mount_pmcfs
	python3 - <<-'EOF'
		import os, signal, time

		def as_alice(work):
		    if pid := os.fork():
		        return pid
		    try:
		        os.setresgid(61001, 61001, 61001)
		        os.setresuid(61001, 61001, 61001)
		        work()
		        os._exit(0)
		    finally:
		        os._exit(1)

		def keep_opening():
		    signal.alarm(10)
		    os.open(path, os.O_RDONLY)
		    while True:
		        try:
		            os.close(os.open(path, os.O_RDONLY))
		        except OSError:
		            pass

		def alice_opens():
		    return os.waitpid(as_alice(lambda: os.open(path, os.O_RDONLY)), 0)[1] == 0

		# The change goes through another node, so no FUSE_SETATTR reply corrects the kernel.
		path = "all/stat.json"
		for _ in range(30):
		    os.chmod("all/stat", 0o644)
		    assert alice_opens()
		    openers = [as_alice(keep_opening) for _ in range(3)]
		    try:
		        time.sleep(0.02)
		        os.chmod("all/stat", 0o600)
		        time.sleep(0.005)
		        assert not alice_opens()
		    finally:
		        for pid in openers:
		            os.kill(pid, signal.SIGKILL)
		            os.waitpid(pid, 0)
	EOF
}

@test "a group or a capability still opens a file after a chmod" {
	local alice=(setpriv --reuid "$ALICE" --regid "$ALICE")
	mount_pmcfs
	exec 4<all/stat
	echo "all/stat chown $BOB:$STAFF; chmod 640" >ctl
	"${alice[@]}" --groups "$STAFF" cat all/stat
	not "${alice[@]}" --clear-groups cat all/stat
	"${alice[@]}" --clear-groups --inh-caps +dac_override --ambient-caps +dac_override cat all/stat
	echo "all/stat chown $ALICE:$ALICE; chmod 0" >ctl
	"${alice[@]}" --clear-groups unshare --map-root-user cat all/stat
	exec 4<&-
}
