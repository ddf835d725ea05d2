#!/usr/bin/env bats
# Exact counts for process trees and cgroups, and agreement with perf stat.
# shellcheck disable=SC2016 # for the inner shells

load shell

setup() {
	mount_pmcfs
}

@test "threads and children that existed before the attach are counted, alive or exited" {
	start_workload -s -t 3 -p 4 getpgid 100
	make_bank tree "pid $WORKLOAD; set $CALLS; enable"
	calls 1
	go_and_stay
	cell_is 2000 bank/tree/stat count state=on
	go
	wait_for cell_is ended bank/tree/stat state
	count_is bank/tree/ctr00 2000
}

@test "threads and children that start after the attach are counted" {
	start_workload -l -t 3 -p 4 getpgid 100
	make_bank tree "pid $WORKLOAD; set $CALLS; enable"
	go
	count_is bank/tree/ctr00 2000
}

@test "commands reach the children of a tree that grew after the attach" {
	enter_own_bank
	echo "set $CALLS; enable" >ctl
	calls 1
	start_workload -t 1 -p 1 getpgid 10
	echo disable >ctl
	go
	count_is ctr00 1

	start_workload -t 1 -p 1 getpgid 10
	echo enable >ctl
	go
	count_is ctr00 41

	# The kernel's own reset would leave what exited children counted.
	echo reset >ctl
	count_is ctr00 0

	# These commands reopen the events, and so must scan the process tree again.
	start_workload -t 1 -p 1 getpgid 10
	printf '%s\n' 'ctr00 filter pid == 0' "ctr01 set $CALLS; enable" >ctl
	go
	cell_is $'40\n40' stat count
}

@test "pid self is the writer, armed by the time the write returns" {
	local shell
	mkdir bank/make
	for shell in bash dash; do
		"$shell" -c '(echo "pid self; set $0; enable" >bank/make/ctl && exec workload getpgid 30)
			workload getpgid 400' "$CALLS"
		count_is bank/make/ctr00 30
	done
}

@test "pid self from a thread is its whole process" {
	mkdir bank/threaded
	client thread "pid self; set $CALLS; enable" <>bank/threaded/ctl
	count_is bank/threaded/ctr00 1
}

@test "descendants that outlive the process still add to its ended count" {
	spawn dash -c 'workload -w "$0/ready" getpgid 60 & echo $! >"$0/orphan"; wait' "$WORK"
	wait_for test -e "$WORK/ready" -a -s "$WORK/orphan"
	make_bank tree "pid $PID; set $CALLS; enable"
	kill "$PID"
	local state=0
	wait_for cell_is ended bank/tree/stat state || state=$?
	kill -USR1 "$(cat "$WORK/orphan")"
	equal "$state" 0
	wait_for count_is bank/tree/ctr00 60
}

@test "a tree that forks all through the attach is never counted twice" {
	local bank least
	spawn client swarm "$WORK/ready" >"$WORK/members"
	wait_for test -e "$WORK/ready"
	for bank in {1..5}; do
		make_bank "$bank" "pid $PID; set $CALLS; enable"
	done
	go "$PID"
	for bank in {1..5}; do
		least=$(cat "$WORK/members")
		if [ "$(cell "bank/$bank/stat" doubt)" = missed ]; then
			matches "$(cat "bank/$bank/ctl")" 'may be missed'
			least=5
		fi
		between "$(count "bank/$bank/ctr00")" "$least" "$(cat "$WORK/members")"
	done
}

@test "pid N and pid self mean what they do in the writer's PID namespace" {
	mkdir bank/first bank/self
	unshare --pid --fork dash -ec '
		echo "pid 1; set $0; enable" >bank/first/ctl
		(echo "pid self; set $0; enable" >bank/self/ctl && exec workload getpgid 5)
		workload getpgid 60' "$CALLS"
	calls 700
	count_is bank/self/ctr00 5
	count_is bank/first/ctr00 65
	equal "$(echo "pid $DAEMON" | unshare --pid --fork put bank/first/ctl)" ESRCH
}

@test "an idle cgroup counts 0, and a busy one what happens in and under it" {
	make_cgroup
	mkdir "$CGROUP"/{idle,busy,busy/old}
	make_bank idle "cgroup $CGROUP_NAME/idle; set $CALLS,cpu-clock,page-faults; enable"
	make_bank busy "cgroup $CGROUP/busy; set $CALLS; enable"
	make_bank top "cgroup $CGROUP_NAME; set $CALLS; enable"
	mkdir -p "$CGROUP/busy/new/deep"
	in_cgroup "$CGROUP/busy" workload getpgid 1
	in_cgroup "$CGROUP/busy/old" workload -t 1 getpgid 10
	in_cgroup "$CGROUP/busy/new/deep" workload -p 2 getpgid 100
	in_cgroup "$CGROUP" workload getpgid 4000
	calls 50000
	cell_is $'0\n0\n0' bank/idle/stat count state=on coverage=1.000
	count_is bank/busy/ctr00 321
	count_is bank/top/ctr00 4321
}

@test "a cgroup is followed when it is yet to come, removed, and made again" {
	local round
	make_cgroup
	make_bank web "cgroup $CGROUP_NAME/slice/web; set $CALLS; enable"
	for round in 0 1 2; do
		wait_for cell_is offline bank/web/stat state
		count_is bank/web/ctr00 $((round * 25))
		mkdir -p "$CGROUP/slice/web"
		wait_for cell_is on bank/web/stat state
		in_cgroup "$CGROUP/slice/web" workload getpgid 25
		rmdir "$CGROUP/slice/web" "$CGROUP/slice"
	done
	count_is bank/web/ctr00 75
}

@test "a cgroup that is replaced at once is followed with nobody reading" {
	make_cgroup
	mkdir "$CGROUP/web"
	make_bank web "cgroup $CGROUP_NAME/web; set $CALLS; enable"
	in_cgroup "$CGROUP/web" workload getpgid 1
	rmdir "$CGROUP/web"
	mkdir "$CGROUP/web"
	start_workload getpgid 20
	echo "$WORKLOAD" >"$CGROUP/web/cgroup.procs"
	# Sleep rather than poll: a read of the bank could itself trigger the reattach.
	sleep 0.5
	go
	count_is bank/web/ctr00 21
}

@test "a v1 cgroup is refused" {
	local old
	old=$(awk '$3 == "cgroup" { print $2; exit }' /proc/mounts)
	[ -n "$old" ] || skip 'needs a mounted cgroup v1'
	make_bank web 'cpus 0'
	refuses EINVAL bank/web/ctl "cgroup $old" 'v1|v2'
	matches "$(cat bank/web/ctl)" '^cpus 0$'
}

# perf_count EVENT: what `perf stat -x, -o $WORK/perf` found.
perf_count() {
	awk -F, -v event="$1" '$3 == event { printf "%.0f\n", $2 == "msec" ? $1 * 1e6 : $1 }' "$WORK/perf"
}

@test "one run of a process tree gives the same counts here and in perf stat" {
	need_program perf
	local action events=$CALLS,page-faults,task-clock
	mkdir bank/same
	for action in 'getpgid 100000' 'fault 10000'; do
		perf stat -x, -o "$WORK/perf" -e "$events" dash -c \
			"echo 'pid self; set $events; enable' >bank/same/ctl; exec workload -t 1 -p 1 $action"
		count_is bank/same/ctr00 "$(perf_count "$CALLS")"
		# perf also counts the shell as it starts.
		between $(($(perf_count page-faults) - $(count bank/same/ctr01))) 0 300
		near "$(count bank/same/ctr02)" "$(perf_count task-clock)" 20
	done
}

@test "a cgroup gives the same count here and in perf stat" {
	need_program perf
	make_cgroup
	make_bank same "cgroup $CGROUP_NAME; set $CALLS; enable"
	perf stat -x, -o "$WORK/perf" -a -e "$CALLS" -G "$CGROUP_NAME" \
		dash -c 'echo $$ >"$0/cgroup.procs"; exec workload -p 2 getpgid 1111' "$CGROUP"
	count_is bank/same/ctr00 "$(perf_count "$CALLS")"
	count_is bank/same/ctr00 3333
}

@test "a bank's ctl says that its cgroup does not exist, until it does" {
	make_cgroup
	make_bank web "cgroup $CGROUP_NAME/web; set cs; enable"
	matches "$(cat bank/web/ctl)" '^#.*does not exist'
	mkdir "$CGROUP/web"
	wait_for not grep -q 'does not exist' bank/web/ctl
}

@test "a cgroup bank counts on after a brief shortage of descriptors" {
	make_cgroup
	make_bank web "cgroup $CGROUP_NAME; set $CALLS; enable"
	in_cgroup "$CGROUP" workload getpgid 1
	prlimit --pid "$DAEMON" --nofile=3:
	mkdir "$CGROUP/stir"
	run cat bank/web/stat
	prlimit --pid "$DAEMON" "--nofile=$(ulimit -Hn):"
	wait_for cell_is on bank/web/stat state
	in_cgroup "$CGROUP" workload getpgid 20
	count_is bank/web/ctr00 21
}

@test "a cgroup that comes several levels at once is followed with nobody reading" {
	make_cgroup
	make_bank other "cgroup $CGROUP_NAME/other; set $CALLS; enable"
	make_bank web "cgroup $CGROUP_NAME/a/b/web; set $CALLS,cs; enable"
	local before
	before=$(perf_descriptors)
	mkdir -p "$CGROUP/a/b/web"
	wait_for not prints "$before" perf_descriptors
	# This waits for the other CPUs' descriptors.
	cell_is on bank/web/stat state slot=ctr00
	in_cgroup "$CGROUP/a/b/web" workload getpgid 20
	count_is bank/web/ctr00 20
	cell_is offline stat state bank=bank/other
}

@test "once no bank has a cgroup, a directory that changes is watched no more" {
	make_cgroup
	make_bank web "cgroup $CGROUP_NAME/web"
	equal "$(watched_directories)" 2
	rmdir bank/web
	mkdir "$CGROUP/web"
	wait_for prints 1 watched_directories
}

@test "each of a burst of cgroups is followed with nobody reading" {
	local n each
	make_cgroup
	make_bank here "cgroup $CGROUP_NAME; set cs; enable"
	each=$(perf_descriptors)
	for n in {1..20}; do make_bank "b$n" "cgroup $CGROUP_NAME/$n/web; set cs; enable"; done
	kill -STOP "$DAEMON"
	mkdir -p "$CGROUP"/{1..20}/web
	kill -CONT "$DAEMON"
	wait_for prints $((21 * each)) perf_descriptors
}

@test "a process's exit stops its bank's clock, with nobody reading" {
	local start
	start=${EPOCHREALTIME//[.,]/}
	start_workload getpgid 1
	make_bank job "pid $WORKLOAD; set $CALLS; enable"
	go
	# Sleep rather than poll: a read of the bank would also stop the clock.
	local lived=$((${EPOCHREALTIME//[.,]/} - start))
	sleep 1
	between "$(cell bank/job/stat enabled_ns)" 1 $((lived * 1000 + 900000000))
}

@test "a cgroup's path is refused past its limits, or with .. after what does not exist" {
	local name
	make_cgroup
	make_bank web 'cpus 0'
	name=$(repeated a 255)
	refuses E2BIG bank/web/ctl "cgroup $CGROUP_NAME/${name}a" 'at most 255|too long'
	refuses E2BIG bank/web/ctl "cgroup $CGROUP_NAME/soon/${name}a" 'at most 255'
	refuses E2BIG bank/web/ctl "cgroup $name/$name/$name/$name/a" 'at most 1024'
	refuses EINVAL bank/web/ctl "cgroup $CGROUP_NAME/soon/../web" 'cannot follow'
	echo "cgroup $CGROUP_NAME/soon/./web/" >bank/web/ctl
	matches "$(cat bank/web/ctl)" "^cgroup $CGROUP_NAME/soon/web\$"
}

@test "a cgroup that comes after the inotify queue has overflowed is followed" {
	local limit
	limit=$(</proc/sys/fs/inotify/max_queued_events)
	[ "$limit" -le 100000 ] || skip 'needs a short inotify queue'
	make_cgroup
	mkdir "$CGROUP"/{a,b}
	make_bank web "cgroup $CGROUP_NAME/web; set cs; enable"
	kill -STOP "$DAEMON"
	(cd "$CGROUP" && yes $'a\nb' | head -n $((limit + 2)) | xargs touch -c)
	mkdir "$CGROUP/web"
	kill -CONT "$DAEMON"
	wait_for not prints 0 perf_descriptors
}

# cgroup_is TYPED PATH: bank/web takes the first, and reads back the second.
cgroup_is() {
	printf 'cpus 0; cgroup %s\n' "$1" >bank/web/ctl
	equal "$(sed -n 's/^cgroup //p' bank/web/ctl)" "$2"
}

@test "a cgroup's pattern stands for its one match, unless a cgroup has that very name" {
	make_cgroup
	mkdir -p bank/web "$CGROUP"/{docker-1f.scope/init,'a*',ab,ac}
	cgroup_is "$CGROUP_NAME/docker-*.scope" "$CGROUP_NAME/docker-1f.scope"
	cgroup_is "$CGROUP/*/in?t/" "$CGROUP_NAME/docker-1f.scope/init"
	cgroup_is "0::/$CGROUP_NAME/ab" "$CGROUP_NAME/ab"
	cgroup_is "$CGROUP_NAME/a*" "$CGROUP_NAME/a*"
	refuses EINVAL bank/web/ctl "cgroup $CGROUP_NAME/a[bc]" 'matches both a[bc] and a[bc]'
	refuses ENOENT bank/web/ctl "cgroup $CGROUP_NAME/z*" 'no cgroup matches'
	refuses ENOENT bank/web/ctl "cgroup $CGROUP_NAME/{ab,ac}" 'no cgroup matches'

	# A saved name is literal, even when that cgroup is gone and others match it as a pattern.
	cat ctl >"$WORK/saved"
	rmdir "$CGROUP"/{'a*',ac} bank/web
	cat "$WORK/saved" >ctl
	diff "$WORK/saved" ctl
	mount_pmcfs -o "config=$WORK/saved"
	diff "$WORK/saved" ctl
}

@test "a target or owner that is mistyped is refused with the remedy, and changes nothing" {
	local errno line reason before
	make_cgroup
	mkdir "$CGROUP"/{a,b,web.service,"$CGROUP_NAME.scope"}
	make_bank web 'cpus 0'
	before=$(cat ctl)
	while IFS='|' read -r errno line reason; do
		refuses "$errno" ctl "bank/web $line" "$reason"
	done <<-END
		EINVAL|pid $$ $PPID|one process
		EINVAL|pid $$,$PPID|one process
		EINVAL|cgroup $CGROUP/a $CGROUP/b|one path
		EINVAL|cgroup $CGROUP_NAME/a enable|put a ;
		EINVAL|cgroup 4:memory:/$CGROUP_NAME|starts with 0::
		EINVAL|cgroup $CGROUP/a/cgroup.procs|not a directory
		ENOENT|cgroup $CGROUP_NAME/web|did you mean web.service
		ENOENT|cgroup $CGROUP_NAME.scope|did you mean $CGROUP_NAME/$CGROUP_NAME.scope
		EINVAL|chown root:|after the colon
		EINVAL|chown root bank/web/stat|goes first
	END
	equal "$(cat ctl)" "$before"
}
