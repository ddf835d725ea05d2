#!/usr/bin/env bats
# Banks: making and freeing them, clones, lists of events, and CPU targets.
# shellcheck disable=SC2016 # for the inner shells

load shell

setup() {
	mount_pmcfs
}

@test "mkdir makes a bank, and rmdir frees it and its counters" {
	mkdir bank/web
	equal "$(echo bank/*)" 'bank/clone bank/web'
	fails_with 'File exists' mkdir bank/web
	echo 'set cs,faults' >bank/web/ctl
	refuses EINVAL bank/web/ctl enable 'target'
	refuses EINVAL bank/web/ctr00ctl enable 'target'
	echo 'cpus all; enable' >bank/web/ctl
	[ "$(perf_descriptors)" -ge 2 ]
	rmdir bank/web
	[ ! -e bank/web ]
	equal "$(wc -l <stat)" 1
	wait_for prints 0 perf_descriptors
}

@test "a bank's name is up to 255 letters, digits and . _ @ -" {
	local name
	for name in a 0 Az09._@- -x ... getty@tty1.service ctl ctr00 enable "$(repeated n 255)"; do
		mkdir "bank/$name"
		echo "bank/$name/ctr01 set cs" >ctl
		cell_is ctr01 "bank/$name/stat" slot "bank=bank/$name"
		rmdir "bank/$name"
	done
	for name in 'a b' 'a;b' 'a#b' 'a,b' 'a"b' 'a*' $'a\nb' café "$(repeated n 256)"; do
		fails_with 'Invalid argument|too long' mkdir "bank/$name"
		matches "$(tail -n 1 errors)" "bank's name"
	done
	not mkdir bank/clone
	equal "$(ls -A bank)" clone
}

@test "the rest of the tree cannot be made, moved or removed" {
	local before
	mkdir bank/web
	before=$(find . | sort)
	not mkdir other
	not mkdir bank/web/inner
	not rmdir core0000
	not rmdir all
	not rmdir bank
	not rm -f bank/web/ctr00
	not rm -f bank/clone
	not touch bank/file
	not mv bank/web bank/other
	not ln -s web bank/link
	equal "$(find . | sort)" "$before"
}

@test "files open in a bank that is gone give ENODEV, even once its name is used again" {
	make_bank web 'cpus all; set alignment-faults; alarm 1000000; interval 60s; enable'
	exec 4<bank/web/ctr00 5<>bank/web/ctl 6<bank/web/wait
	spawn cat bank/web/watch >/dev/null 2>"$WORK/said"
	wait_for is_blocked "$PID"
	rmdir bank/web
	exits_with 1 "$PID"
	matches "$(cat "$WORK/said")" 'No such device'
	mkdir bank/web
	equal "$(client pread 0 <&4)" ENODEV
	equal "$(client send 'set cs' <&5)" ENODEV
	fails_with 'No such device' cat <&6
	equal "$(wc -l <bank/web/stat)" 1
}

@test "a clone reads as its name, counts, and goes with its last close" {
	local shell name names=()
	for shell in bash dash bash dash; do
		read -r name total < <("$shell" -ec 'exec 4<>bank/clone; read -r id <&4
			echo "pid self; set $0; enable" >"bank/$id/ctl"
			workload getpgid 9
			read -r n <"bank/$id/ctr00"; echo "$id $((n))"' "$CALLS")
		equal "$total" 9
		names+=("$name")
		wait_for test ! -e "bank/$name"
	done
	equal "$(printf '%s\n' "${names[@]}" | sort -u | wc -l)" 4
	equal "$(ls bank)" clone
	not mkdir "bank/$name"
}

@test "an inherited copy keeps a clone alive" {
	local name
	exec 4<>bank/clone
	read -r name <&4
	spawn sleep 600
	exec 4>&-
	echo 'cpus all' >"bank/$name/ctl"
	echo 'ctr00 enable' >"bank/$name/ctl"
	wait_for not count_is "bank/$name/ctr00" 0
	kill "$PID"
	wait_for test ! -e "bank/$name"
}

@test "killed clients leave no clone and no descriptor behind" {
	local before clients=()
	echo 'set cs; enable; clear' >all/ctr00ctl
	before=$(find "/proc/$DAEMON/fd" | wc -l)
	for _ in {1..10}; do
		spawn dash -c 'exec 4<>bank/clone; read -r id <&4
			echo "pid self; set cs,faults; alarm 1000000; enable" >"bank/$id/ctl"
			exec cat "bank/$id/wait"'
		clients+=("$PID")
	done
	wait_for prints 21 grep -c . stat
	wait_for is_blocked "${clients[@]}"
	kill -KILL "${clients[@]}"
	wait_for prints clone ls bank
	wait_for prints 0 perf_descriptors
	# One for the daemon to notice exits by, which it may keep.
	wait_for eval '[ "$(find "/proc/$DAEMON/fd" | wc -l)" -le $((before + 1)) ]'
}

@test "set A,B,C fills the slots from ctr00 and clears the rest" {
	echo 'ctr09 set migrations' >all/ctl
	echo 'set cs,page-faults:u, task switch ,software/config=0,config1=0/' >all/ctl
	cell_is $'ctr00\nctr01\nctr02\nctr03' all/stat slot
	cell_is user all/stat levels slot=ctr01
	cell_is 'task switch' all/stat event slot=ctr02
	echo 'set faults' >all/ctl
	cell_is faults all/stat event
}

@test "a list with a bad event, or too many, leaves the bank as it was" {
	local before
	enter_own_bank
	echo "set $CALLS,cs; enable" >ctl
	calls 5
	before=$(cat ctl)
	refuses EINVAL ctl 'set faults,nonesuch,cs' nonesuch
	refuses EINVAL ctl 'set faults,,cs'
	refuses E2BIG ctl "set cs$(repeated , 16 | sed 's/,/,cs/g')" 16
	refuses EINVAL ctl 'preset nonesuch' nonesuch
	equal "$(cat ctl)" "$before"
	calls 5
	count_is ctr00 10
}

@test "a bank's ctl applies slot commands to every slot in use, and to no other" {
	enter_own_bank
	printf '%s\n' "ctr02 set $CALLS" "ctr11 set $CALLS" enable >ctl
	calls 10
	echo disable >ctl
	calls 5
	cell_is $'ctr02\nctr11' stat slot state=off count=10
	equal "$(wc -l <stat)" 3
	echo reset >ctl
	cell_is $'0\n0' stat count
	echo clear >ctl
	equal "$(wc -l <stat)" 1
}

@test "a bank's ctl copies to another bank" {
	make_bank from 'cpus 0; interval 250ms; buffer 1M; set cs,faults:u; enable'
	echo 'ctr07 set migrations; alarm 3' >bank/from/ctl
	make_bank to 'cpus all'
	echo 'ctr12 set cs' >bank/to/ctl
	cat bank/from/ctl >bank/to/ctl
	equal "$(cat bank/to/ctl)" "$(cat bank/from/ctl)"
	cell_is $'on\non\noff' bank/to/stat state
}

@test "preset default counts on this machine" {
	enter_own_bank
	echo 'preset default; enable' >ctl
	workload fault 5000
	between "$(cell stat count event=page-faults)" 5000 7000
}

@test "cpus picks the CPUs that count, and a new target zeroes the counts" {
	need_cpus 2
	start_workload -s -c 1 getpgid 500
	local list
	for list in 0 1 0-1 1,0 all; do
		make_bank "on${list/,/_}" "cpus $list; set $CALLS; filter common_pid == $WORKLOAD; enable"
	done
	go_and_stay
	cell_is bank/on0 stat bank count=0
	equal "$(cell stat bank count=500 | wc -l)" 4
	echo 'cpus 0' >bank/on1/ctl
	cell_is 0 bank/on1/stat count state=on
}

@test "bad targets and amounts are refused with their reason, and the bank stays as it was" {
	local errno line reason before dead
	enter_own_bank
	echo "set $CALLS; enable" >ctl
	calls 5
	before=$(cat ctl)
	dead=$(sh -c 'echo $$')
	while IFS='|' read -r errno line reason; do
		refuses "$errno" ctl "$line" "$reason"
	done <<-END
		ESRCH|pid $dead|$dead
		EINVAL|pid 0|pid
		EINVAL|pid -1|pid
		EINVAL|pid me|pid
		EINVAL|pid|pid
		EINVAL|cpus 0-4000|CPU
		EINVAL|cpus 0-99999999999|CPU
		EINVAL|cpus 1-0|1-0
		EINVAL|cpus zero|zero
		EINVAL|cpus|cpus
		EINVAL|cgroup /etc|cgroup
		EINVAL|cgroup $MNT/all|pmcfs
		EINVAL|interval 0s|interval
		EINVAL|interval soon|soon
		E2BIG|buffer 257M|256
		EINVAL|cpus all; bogus|bogus
	END
	equal "$(cat ctl)" "$before"
	calls 5
	count_is ctr00 10
}

@test "fixed banks refuse a target" {
	local bank target
	for bank in core0000 all; do
		for target in 'cpus 0' 'pid self' 'cgroup .'; do
			refuses EINVAL "$bank/ctl" "$target" 'mkdir|bank/'
		done
	done
}

@test "slot commands may come before a list, in a bank that is in use" {
	echo 'set migrations' >all/ctl
	echo 'user; alarm 5; set faults,minor-faults' >all/ctl
	cell_is $'faults\nminor-faults' all/stat event levels=user
	equal "$(grep -c 'alarm 5' all/ctl)" 2
}

@test "a list with one new event restarts every count" {
	enter_own_bank
	echo "set $CALLS,cs; enable" >ctl
	calls 5
	echo "set $CALLS,faults" >ctl
	calls 20
	count_is ctr00 20
}
