#!/usr/bin/env bats
# `restart` and -o keep: the processes, and the files that are open meanwhile.
# shellcheck disable=SC2030,SC2031 # each test has its own $MNT

load service

# Mounts a copy of the program, $PROGRAM, which a test can replace.
mount_copy() {
	need_root
	make_work
	PROGRAM=$WORK/sbin/pmcfs
	mkdir -p "$WORK/sbin"
	install_program "$BUILD/fs/pmcfs"
	PATH=$WORK/sbin:$PATH mount_pmcfs "$@"
}

install_program() {
	rm -f "$PROGRAM"
	install "$1" "$PROGRAM"
}

# crash [SIGNAL]: returns once the next daemon serves.
crash() {
	local old
	old=$(serving_pid)
	kill -"${1:-KILL}" "$old"
	wait_for has_exited "$old"
	wait_for serving_pid >/dev/null
}

restarts() {
	daemon_metric "restarts_total{cause=\"$1\"}"
}

has_children() {
	equal "$(ps -o comm= --ppid "$DAEMON" | sed /watchdog/d | sort | xargs)" "$1"
}

runs_program() {
	local pid
	for pid in "$DAEMON" $(pgrep --parent "$DAEMON"); do
		[ "/proc/$pid/exe" -ef "$PROGRAM" ] || return
	done
}

has_descriptors() {
	equal "$(daemon_metric open_fds)" "$1"
}

has_lines() {
	[ "$(wc -l <"$1")" -ge "$2" ]
}

# A bank for this shell and what it starts from now on.
make_own() {
	mkdir bank/own
	echo "pid $BASHPID" >bank/own/ctl
}

# A count, a bind mount of it, and descriptors 5 and 6 for it and its ctl.
count_calls() {
	make_own
	echo "set $CALLS; enable" >bank/own/ctr00ctl
	touch "$WORK/bound"
	mount --bind bank/own/stat "$WORK/bound"
	exec 5<bank/own/ctr00 6>bank/own/ctl
	workload getsid 1000
}

has_counted_calls() {
	workload getsid 24
	equal "$(cat <&5)" 0x400
	cell_is 1024 "$WORK/bound" count slot=ctr00
	echo reset >&6
	count_is bank/own/ctr00 0
	exec 5<&- 6>&-
}

# Has the parent exit with this status, and leave no process.
ends_with() {
	local status=0 child
	wait_for has_exited "$DAEMON"
	wait "$DAEMON" || status=$?
	unset 'DAEMONS[$MNT]'
	equal "$status" "$1"
	for child in "${@:2}"; do wait_for has_exited "$child"; done
}

teardown() {
	exec 5<&- 6<&- 7<&- 8<&-
	clean_up
}

upgrades() {
	local old descriptors
	restart_daemon
	count_calls
	descriptors=$(daemon_metric open_fds)
	for _ in 1 2 3; do
		old=$(serving_pid)
		install_program "$BUILD/fs/pmcfs"
		restart_daemon
		not equal "$(serving_pid)" "$old" 2>/dev/null
		wait_for runs_program
	done
	wait_for has_children "$1"
	wait_for has_descriptors "$descriptors"
	equal "$(restarts command) $(restarts crash) $(restarts hang)" '4 0 0'
	has_counted_calls
}

@test "restart runs the installed program under the first process, and the counts go on" {
	mount_copy
	upgrades pmcfs
	equal "$(find "/proc/$DAEMON/fd" -lname '*fuse' -o -lname '*perf_event*')" ''
	kill -KILL "$(serving_pid)"
	ends_with 137
	matches "$(cat "$MNT/info" 2>&1)" 'not connected'
}

@test "restart under keep replaces the parent and the holder too" {
	mount_copy -o keep
	upgrades 'pmcfs pmcfs-holder'
}

# refuses_program ERRNO REGEX SCRIPT
refuses_program() {
	printf '#!/bin/bash\n%s\n' "$3" >"$WORK/script"
	install_program "$WORK/script"
	refuses "$1" ctl restart "$2"
}

goes_on() {
	local old descriptors
	old=$(serving_pid)
	count_calls
	spawn cat bank/own/wait >"$WORK/waited"
	wait_for is_blocked "$PID"
	descriptors=$(daemon_metric open_fds)
	rm "$PROGRAM"
	refuses ENOENT ctl restart "$PROGRAM: it cannot be executed"
	refuses_program ENOEXEC 'ended without taking over' 'exit 0'
	refuses_program ENOEXEC 'ended without taking over' 'kill -KILL $$'
	# The eighth field is the state's descriptor.
	refuses_program EBADMSG 'not a pmcfs state' \
		"exec $BUILD/fs/pmcfs \"\$(awk -F, -v OFS=, '{ \$8 = 0 } 1' <<<\"\$1\")\" <&-"
	equal "$(serving_pid) $(restarts command)" "$old 0"
	has_descriptors "$descriptors"
	wait_for has_children "$1"
	has_counted_calls
	echo 'alarm 1' >bank/own/ctr00ctl
	workload getsid 1
	wait "$PID"
	cell_is 1 "$WORK/waited" count slot=ctr00
	install_program "$BUILD/fs/pmcfs"
	restart_daemon
}

@test "if the new program cannot take over, the old one goes on" {
	mount_copy
	goes_on ''
	# shellcheck disable=SC2016 # for the script
	refuses_program EPROTO 'state has version 255' 'IFS=, read -ra fields <<<"$1"
		printf "\377" | dd of=/dev/fd/${fields[7]} bs=1 seek=154 conv=notrunc status=none
		exec '"$BUILD"'/fs/pmcfs "$@"'
}

@test "the same under keep, where a crash then starts the old program" {
	mount_copy -o keep
	goes_on 'pmcfs pmcfs-holder'
	refuses_program ENOEXEC 'ended without' 'exit 1'
	crash
	count_is bank/own/ctr00 1
}

@test "restart is root's, on a line of its own" {
	mount_pmcfs
	chmod 666 ctl
	refuses -u 4001 EPERM ctl restart "root's alone"
	refuses EINVAL ctl 'restart; debug' 'line of its own'
	refuses EINVAL all/ctl restart 'root ctl'
	echo restart >"$WORK/conf"
	not pmcfs --check -o config="$WORK/conf"
	equal "$(serving_pid)" "$DAEMON"
}

@test "a user's endless write does not prevent a restart" {
	mount_pmcfs
	chmod 1777 bank
	as_user 4001 mkdir bank/b
	{ echo 'pid self' && yes $'set '"$CALLS"$'\nclear' | head -n 50000; } >"$WORK/lines"
	spawn exec_as_user 4001 dd if="$WORK/lines" of=bank/b/ctl bs=1M status=none
	wait_for grep -q pid bank/b/ctl
	restart_daemon
	not wait "$PID"
	matches "$(tail -n 1 errors)" 'ECONNABORTED: .*cannot wait for the rest'
}

@test "nor does it keep every worker from other users, which would look like a hang" {
	mount_pmcfs -o keep
	chmod 1777 bank
	as_user 4001 mkdir bank/b
	start_workload -u 4001 getsid 1
	spawn python3 -ISc 'import os, sys, threading, time
os.setgid(4001)
os.setuid(4001)
ctl = os.open("bank/b/ctl", os.O_RDWR)
slow = (f"pid {sys.argv[2]}\n" + f"set {sys.argv[1]}\nclear\n" * 20000).encode()
threading.Thread(target=os.write, args=(ctl, slow)).start()
while "pid" not in open("bank/b/ctl").read():
    time.sleep(0.01)
for _ in range(1100):
    threading.Thread(target=os.pread, args=(ctl, 1, 0)).start()' "$CALLS" "$WORKLOAD" 2>/dev/null
	wait_for timeout -s KILL 5 grep -q 'cannot wait for the rest' errors
	equal "$(restarts hang)" 0
}

@test "options, failed lines and refusals carry on, and reload finds a relative path" {
	local event
	need_root
	make_work
	cd "$WORK"
	printf '%s\n' 'bank/a mkdir' 'all enabel' >conf
	mount_pmcfs -o keep,config=conf,counters=3,uid=4002,quota_banks=1
	grep -v '^pid ' info >"$WORK/info"
	for event in restart_daemon crash; do
		$event
		grep -v '^pid ' info | diff "$WORK/info" -
		equal "$(daemon_metric config_failed_lines) $(daemon_metric refusals_total)" '1 1'
	done
	echo 'bank/b mkdir' >"$WORK/conf"
	as_user 4002 sh -c 'echo reload >ctl'
	equal "$(stat -c %u bank/b)" 4002
	not test -e bank/a
}

@test "at a restart, half-read texts, listings and images continue" {
	mount_pmcfs
	mkdir bank/b
	start_workload -s spin 200000000
	echo "pid $WORKLOAD; set cpu-clock; freq 5000; enable" >bank/b/ctl
	go_and_stay
	echo disable >bank/b/ctl
	for name in bank/b/ctl bank/b/perf.data; do cat "$name" >"$WORK/${name##*/}"; done
	(cd bank && mkdir {1..300} && ls -f >"$WORK/listing")
	python3 -ISc 'import os, sys
text, image, listing = os.open("bank/b/ctl", 0), os.open("bank/b/perf.data", 0), os.scandir("bank")
start, names = os.read(text, 5), [next(listing).name]
for line in "bank/b reset; set cs", "bank/new mkdir", "restart":
    with open("ctl", "w") as ctl:
        print(line, file=ctl)
def saved(name):
    return open(sys.argv[1] + "/" + name, "rb").read()
assert start + os.read(text, 9999) == saved("ctl")
assert os.fdopen(image, "rb").read() == saved("perf.data")
assert names + [entry.name for entry in listing] == saved("listing").decode().split()[2:]' "$WORK"
}

@test "a user's images and locks cannot fill the state" {
	mount_pmcfs -o quota_profile_bytes=500000
	chmod 1777 bank
	as_user 4001 sh -ec "mkdir bank/b; echo 'pid self; set $CALLS; period 1; enable' >bank/b/ctl
		workload getsid 30000; echo disable >bank/b/ctl"
	# shellcheck disable=SC2016 # for the inner shell
	spawn exec_as_user 4001 sh -c 'exec 5<bank/b/perf.data; echo >"$0"
		while [ -e "$0" ]; do sleep 0.02; done; cat <&5 2>"$0.out" >/dev/null' "$WORK/open"
	wait_for test -e "$WORK/open"
	restart_daemon
	rm "$WORK/open"
	not wait "$PID"
	matches "$(<"$WORK/open.out")" 'connection abort'

	run ! as_user 4001 /usr/bin/python3 -ISc 'import fcntl, os
fd = os.open("info", os.O_RDONLY)
end, held = os.pipe(), os.pipe()
for count in range(300):
    if not os.fork():
        os.close(end[1])
        try:
            fcntl.lockf(fd, fcntl.LOCK_SH)
            os.write(held[1], b"y")
        except OSError as error:
            os.write(held[1], b"%d" % error.errno)
        os._exit(len(os.read(end[0], 1)))
    if (answer := os.read(held[0], 9)) != b"y":
        raise SystemExit(f"{count} {answer.decode()}")'
	equal "$output" '256 37' # ENOLCK
}

# Descriptors keep their opener's rights, their bank, their lock and their unfinished line.
keeps_descriptors() {
	local name
	mkdir bank/gone bank/own
	chmod 666 all/ctl
	exec 5<>bank/clone 6>all/ctl 7<bank/gone/stat 8>bank/own/ctl
	read -r name <&5
	rmdir bank/gone
	flock 6
	# shellcheck disable=SC2016 # for the inner shell
	spawn exec_as_user 4001 sh -c 'exec 5<errors; echo >"$0"; while [ -e "$0" ]; do sleep 0.02; done
		cat <&5' "$WORK/opened" >"$WORK/seen"
	wait_for test -e "$WORK/opened"
	refuses EINVAL ctl secret
	python3 -ISc 'import fcntl, os, sys, time
fcntl.lockf(8, fcntl.LOCK_EX)
os.write(8, b"set page-".rjust(1100))
open(sys.argv[1], "w")
while os.path.exists(sys.argv[1]):
    time.sleep(0.02)
os.write(8, b"faults\n")' "$WORK/cut" 3>&- &
	wait_for test -e "$WORK/cut"
	"$1"
	matches "$(python3 -ISc 'import fcntl; fcntl.lockf(8, fcntl.LOCK_EX | fcntl.LOCK_NB)' 2>&1)" BlockingIOError
	rm "$WORK/opened" "$WORK/cut"
	wait "$!"
	wait "$PID"
	equal "$(cat "$WORK/seen")" ''
	cell_is page-faults bank/own/stat event slot=ctr00
	echo 'cpus 0; set cs' >&5
	cell_is cs "bank/$name/stat" event slot=ctr00
	matches "$(cat <&7 2>&1)" 'No such device'
	not flock -n all/ctl true
	exec 5<&- 6>&-
	wait_for flock -n all/ctl true
	wait_for test ! -e "bank/$name"
}

@test "descriptors outlast a restart" {
	mount_pmcfs
	keeps_descriptors restart_daemon
}

@test "descriptors outlast a crash" {
	mount_pmcfs -o keep
	keeps_descriptors crash
}

@test "blocked readers and lockers wait on through a restart, and can still be interrupted" {
	local watcher tracer locker sleeper
	mount_pmcfs
	start_workload -s getsid 300
	make_own
	echo "set $CALLS; interval 20ms; enable" >bank/own/ctl
	mkdir bank/b
	echo "pid $WORKLOAD; set $CALLS; period 1; enable" >bank/b/ctl
	exec 5<all/stat
	flock 5
	spawn flock all/stat true 5<&-
	locker=$PID
	spawn cat bank/own/watch >"$WORK/watched" 5<&-
	watcher=$PID
	spawn cat bank/b/trace >"$WORK/traced" 5<&-
	tracer=$PID
	spawn cat all/wait 5<&-
	sleeper=$PID
	wait_for is_blocked "$tracer" "$sleeper"
	go_and_stay
	wait_for has_lines "$WORK/traced" 301
	for _ in 1 2 3; do
		restart_daemon
		workload getsid 100
	done
	wait_for has_lines "$WORK/watched" $(($(wc -l <"$WORK/watched") + 2))
	kill "$watcher" "$sleeper"
	wait_for has_exited "$sleeper"
	equal "$(cell "$WORK/watched" delta | awk '{ sum += $1 } END { print sum }')" 600
	equal "$(grep -c delta "$WORK/watched")" 1
	echo disable >bank/b/ctl
	wait "$tracer"
	equal "$(wc -l <"$WORK/traced")" 301
	not has_exited "$locker"
	exec 5<&-
	wait "$locker"
}

@test "a poll is woken after a restart, and after a crash" {
	local event
	mount_pmcfs -o keep
	make_own
	for event in restart_daemon crash; do
		echo "set $CALLS; reset; alarm 5; enable" >bank/own/ctl
		spawn python3 -ISc 'import select, sys
wait, poll = open("bank/own/wait"), select.epoll()
poll.register(wait, select.EPOLLIN)
assert not poll.poll(0)
open(sys.argv[1], "w")
assert poll.poll(20) == [(wait.fileno(), select.EPOLLIN)] and "ctr00" in wait.read()' "$WORK/$event"
		wait_for test -e "$WORK/$event"
		$event
		workload getsid 5
		wait "$PID"
	done
}

@test "after a crash the counts go on, a call fails once, and no two texts are joined" {
	local descriptors
	mount_copy -o keep
	count_calls
	echo 'set cpu-clock; freq 1000; enable; interval 20ms' >all/ctl
	descriptors=$(daemon_metric open_fds)
	exec 7<all/stat 8<all/perf.data
	dd bs=5 count=1 status=none <&7 >/dev/null
	spawn cat bank/own/wait 2>"$WORK/complaint"
	wait_for is_blocked "$PID"
	install_program /bin/false
	crash
	not wait "$PID"
	matches "$(cat "$WORK/complaint")" 'connection abort'
	not cat <&7
	not cat <&7
	matches "$(tail -n 1 errors)" 'ECONNABORTED: pmcfs crashed'
	python3 -ISc 'import os; assert os.pread(7, 4, 0) == b"bank"'
	not cat <&8 >/dev/null
	equal "$(head -c 8 all/perf.data)" PERFILE2
	has_counted_calls
	equal "$(restarts command) $(restarts crash) $(restarts hang)" '0 1 0'
	wait_for has_children 'pmcfs pmcfs-holder'
	echo clear >all/ctl
	between "$(daemon_metric open_fds)" 1 "$descriptors"
}

@test "a watch that is not being read goes on after a crash where it was" {
	mount_pmcfs -o keep
	make_own
	echo "set $CALLS; interval 10ms; enable" >bank/own/ctl
	exec 5<bank/own/watch
	workload getsid 7
	head -n 2 <&5 >"$WORK/watched"
	crash
	workload getsid 4
	head -n 1 <&5 >>"$WORK/watched"
	equal "$(cell "$WORK/watched" delta | xargs)" '7 4'
}

@test "a write that a crash cuts short is not repeated, and the rest of its line does not run" {
	mount_pmcfs -o keep
	spawn python3 -ISc 'import errno, os
ctl = os.open("ctl", os.O_WRONLY)
slow = b"bank/first mkdir\n" + b"all set cs,page-faults; enable\nall clear\n" * 20000
for text in slow + b"# bank/", b"bank/rest mkdir\n", b"bank/next mkdir\n":
    try:
        print(os.write(ctl, text))
    except OSError as error:
        print(errno.errorcode[error.errno])' >"$WORK/results"
	wait_for rmdir bank/first
	crash
	wait "$PID"
	equal "$(xargs <"$WORK/results")" 'ECONNABORTED ECONNABORTED 16'
	equal "$(echo bank/*)" 'bank/clone bank/next'
}

has_no_clones() {
	equal "$(ls bank)" clone
}

@test "opens and closes that a crash cuts short leave no bank and no lock" {
	mount_pmcfs -o keep
	spawn python3 -ISc 'import fcntl, os
while True:
    try:
        with open("bank/clone") as clone:
            fcntl.flock(clone, fcntl.LOCK_SH)
    except ConnectionAbortedError:
        pass'
	wait_for grep -qs fuse "/proc/$PID/wchan" "/proc/$PID/stack"
	for _ in {1..15}; do crash; done
	not has_exited "$PID"
	end_spawned
	wait_for has_no_clones
	flock -n bank/clone true
}

@test "a release that comes between a SIGKILL and the daemon's death is not lost" {
	chrt --fifo 1 true || skip "needs SCHED_FIFO"
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(taskset -c 0)
	mount_pmcfs -o keep
	# A socket holds the file, so that its last close sends no FLUSH. The second daemon has read
	# nothing yet, and cannot run between the kill and the close.
	taskset -c 0 chrt --fifo 1 python3 -ISc 'import glob, os, socket, sys, time
parent, first = sys.argv[1:]
sender, holder = socket.socketpair()
with open("bank/clone") as clone:
    socket.send_fds(sender, [b"x"], [clone.fileno()])
os.chdir("/")
time.sleep(0.1)
os.kill(int(first), 9)
for _ in range(1000):
    time.sleep(0.02)
    try:
        for pid in set(open(f"/proc/{parent}/task/{parent}/children").read().split()) - {first}:
            if any("fuse_dev" in open(path).read() for path in glob.glob(f"/proc/{pid}/task/*/wchan")):
                os.kill(int(pid), 9)
                holder.close()
                sys.exit()
    except (FileNotFoundError, ProcessLookupError):
        pass
sys.exit("no second daemon")' "$DAEMON" "$(serving_pid)"
	wait_for serving_pid
	equal "$(restarts crash)" 2
	wait_for has_no_clones
}

activity() {
	local pid
	for pid in "$DAEMON" $(pgrep --parent "$DAEMON"); do
		grep -h ctxt_switches "/proc/$pid"/task/*/status
	done
}

is_quiet() {
	local before
	before=$(activity)
	sleep 1.1
	[ "$(activity)" = "$before" ]
}

@test "a stopped daemon is replaced once somebody waits for it, and an idle mount wakes nobody" {
	local old
	mount_pmcfs -o keep
	mkdir bank/b
	old=$(serving_pid)
	wait_for is_quiet
	kill -STOP "$old"
	wait_for not grep -q '^State:.[^T]' "/proc/$old"/task/*/status
	rmdir bank/b
	has_exited "$old"
	equal "$(restarts crash) $(restarts hang)" '0 1'
}

# throttle PID: to 1 ms each second, in a cgroup of either version. $UNTHROTTLE is a file and a word.
throttle() {
	if [ -e /sys/fs/cgroup/cpu/cpu.cfs_quota_us ]; then
		CGROUP=/sys/fs/cgroup/cpu/${WORK##*/}
		mkdir "$CGROUP"
		UNTHROTTLE=("$CGROUP/cpu.cfs_quota_us" -1)
		echo 1000000 >"$CGROUP/cpu.cfs_period_us"
		echo 1000 >"$CGROUP/cpu.cfs_quota_us"
	else
		make_cgroup
		[ -e "$CGROUP/cpu.max" ] || skip "needs the cpu controller"
		UNTHROTTLE=("$CGROUP/cpu.max" max)
		echo '1000 1000000' >"$CGROUP/cpu.max"
	fi
	echo "$1" >"$CGROUP/cgroup.procs"
}

@test "a daemon that only waits for a CPU is not replaced" {
	local old
	mount_pmcfs -o keep
	old=$(serving_pid)
	throttle "$old"
	for _ in 1 2 3; do spawn sh -c 'while cat events; do :; done' >/dev/null; done
	sleep 3
	echo "${UNTHROTTLE[1]}" >"${UNTHROTTLE[0]}"
	not has_exited "$PID"
	equal "$(serving_pid)" "$old"
}

# Has $WRITER make the daemon look up a path in a file system, $SILENT, that reads the request and
# never answers. That thread then outlives SIGKILL.
stick_thread() {
	mkdir "$WORK/silent"
	spawn python3 -ISc 'import os, struct, subprocess, sys
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
subprocess.run(["mount", "-cit", "fuse", "-o", options, "silent", sys.argv[1]], pass_fds=[device], check=True)
init = os.read(device, 1 << 21)
os.write(device, struct.pack("Ii8sII56x", 80, 0, init[8:16], 7, 31))
open(sys.argv[1] + ".mounted", "w")
while os.read(device, 1 << 21):
    open(sys.argv[1] + ".asked", "w")' "$WORK/silent"
	SILENT=$PID
	wait_for test -e "$WORK/silent.mounted"
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'echo "set uprobe:$0/silent/x:main" | put all/ctl' "$WORK" >"$WORK/answer"
	WRITER=$PID
	wait_for test -e "$WORK/silent.asked"
}

@test "a daemon that dies with a thread stuck in the kernel is replaced at once, and its calls fail" {
	mount_pmcfs -o keep
	count_calls
	stick_thread
	SECONDS=0
	crash
	between "$SECONDS" 0 8 # a hang takes 25 s
	wait_for has_exited "$WRITER"
	equal "$(<"$WORK/answer") $(restarts crash) $(restarts hang)" 'ECONNABORTED 1 0'
	has_counted_calls
}

@test "without a parent, a restart is refused while a path does not answer" {
	mount_pmcfs
	stick_thread
	not wait "$WRITER"
	equal "$(timeout -s KILL 10 put ctl <<<restart)" EBUSY
	kill "$SILENT"
	wait_for restart_daemon
}

@test "a holder that is killed is replaced" {
	local holder
	mount_pmcfs -o keep
	count_calls
	holder=$(pgrep --parent "$DAEMON" --exact pmcfs-holder)
	kill -KILL "$holder"
	wait_for test ! -e "/proc/$holder"
	wait_for has_children 'pmcfs pmcfs-holder'
	crash
	has_counted_calls
}

@test "a crash loop ends the parent with 3, and fails every call" {
	local children
	mount_pmcfs -o keep
	cd "$WORK"
	for _ in 1 2 3 4; do crash USR2; done
	children=$(pgrep --parent "$DAEMON")
	spawn cat "$MNT/all/wait"
	wait_for is_blocked "$PID"
	kill -USR2 "$(serving_pid)"
	# shellcheck disable=SC2086 # a list
	ends_with 3 $children
	not wait "$PID"
	matches "$(cat "$MNT/info" 2>&1)" 'not connected'
	matches "$(cat "$MNT.log")" 'giving up'
}

@test "signals and umount end every process, also after a restart or a crash" {
	local options event end children
	while read -r options event end; do
		mount_pmcfs -o "$options"
		cd "$WORK"
		$event
		children=$(pgrep --parent "$DAEMON")
		eval "$end"
		# shellcheck disable=SC2086 # a list
		ends_with 0 $children
		not is_mounted "$MNT"
	done <<-'EOF'
		keep true umount "$MNT"
		keep true kill -INT "$(serving_pid)"
		keep crash umount "$MNT"
		keep crash kill -STOP "$(serving_pid)"; kill -HUP "$DAEMON"
		keep restart_daemon kill -TERM "$DAEMON"
		rw restart_daemon umount "$MNT"
		rw restart_daemon kill -TERM "$DAEMON"
	EOF
	mount_pmcfs -o keep
	children="$(serving_pid) $(pgrep --parent "$DAEMON")"
	kill -KILL "$DAEMON"
	# shellcheck disable=SC2086 # a list
	ends_with 137 $children
}

@test "in the background, keep returns once mounted or fails, and holds no pipe" {
	local parent
	need_root
	make_work
	MNT=$WORK/mnt
	matches "$(not pmcfs -o keep "$MNT" 2>&1 3>&-)" 'does not exist'
	mkdir "$MNT"
	pmcfs -o keep "$MNT" 2>&1 3>&- | cat
	restart_daemon
	crash
	parent=$(ps -o ppid= -p "$(serving_pid)" | xargs)
	umount "$MNT"
	wait_for has_exited "$parent"
}

@test "a user's own daemon restarts and is kept too" {
	mount_pmcfs -u nobody -o keep
	# shellcheck disable=SC2016 # for the inner shell
	as_user nobody timeout 20 sh -ec 'cd "$0"; mkdir bank/b; echo restart >ctl
		kill -KILL "$(sed -n "s/^pid //p" info)"
		until grep -q "crash.. 1" metrics.prom; do sleep 0.02; done
		cat bank/b/stat' "$MNT"
}

has_fed() {
	[ "$(grep -cx WATCHDOG=1 "$WORK/notified")" -ge "$1" ]
}

@test "the watchdog is fed through restarts and crashes" {
	local options event
	listen_for_notifications WATCHDOG_USEC=60000
	for options in 'rw true restart_daemon restart_daemon' 'keep true restart_daemon crash'; do
		mount_pmcfs -o "${options%% *}"
		for event in ${options#* }; do
			$event
			wait_for has_fed $(($(grep -cx WATCHDOG=1 "$WORK/notified") + 3))
		done
		unmount_pmcfs
	done
}
