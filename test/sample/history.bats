# history, and the periods in history/.

load sampling

periods() {
	find history -mindepth 1 -maxdepth 1 | wc -l
}

has_periods() {
	[ "$(periods)" -ge "$1" ]
}

@test "each sample is in one period, and the buffer does not fill" {
	enter_bank
	local began=$EPOCHSECONDS runs=0
	sample_cgroup 'buffer 4K; history 1s 1m'
	until has_periods 2; do
		on_cpu 0 split 1000
		runs=$((runs + 1))
	done
	weighs ';heavy$' $((runs * 3000))
	stop
	equal "$(totals count)" "$((runs * 4000)) 0 $((runs * 4000))"
	cat history/*/profile >"$WORK/all"
	equal "$(weight ';main;.*heavy$' "$WORK/all") $(weight . "$WORK/all")" "$((runs * 3000)) $((runs * 4000))"
	cell_is 75.00 hot self symbol=heavy
	set -- history/*
	equal "$(cd "$1" && echo *)" 'diff.svg flame.svg hot hot.csv hot.json profile profile.pb.gz'
	between "$(date -d "$(sed -E 's/.*(.{8})T(..)(..)(..)Z/\1 \2:\3:\4Z/' <<<"$1")" +%s)" "$began" $((began + 2))
}

@test "a period has what the bank's files would, and takes in earlier samples" {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL,$CALL; period 1; stack" >ctl
	echo 'period 3' >ctr01ctl
	one_period -d 8 branch 900
	cp profile hot hot.{json,csv} "$WORK"
	echo 'history 1h 24h' >ctl
	cat history/*/profile | sort | cmp - <(sort "$WORK/profile")
	cmp hot "$WORK/hot"
	for file in hot hot.{json,csv}; do cmp history/*/"$file" "$WORK/$file"; done
	chmod 640 history/*/hot.csv
	equal "$(stat -c %a history/*/{hot*,flame.svg} | xargs)" '640 640 640 600'
	set -- history/*
	grep -q "id=\"heading\".* s from $(sed -E 's/.*(....)(..)(..)T(..)(..)(..)Z/\1-\2-\3 \4:\5:\6/' <<<"$1") UTC<" "$1/flame.svg"
	grep -q '>branch<' history/*/flame.svg
	zcat history/*/profile.pb.gz | grep -aq "$CGROUP_NAME"
	matches "$(cat perf.data trace 2>&1)" 'trace: Operation not supported'
	grep -q 'history keeps profiles' ../../errors
}

@test "periods go when they are old, or past the size, and their names mean nothing else" {
	enter_bank
	sample_cgroup 'history 1h 2h 4K'
	one_period split 1
	set -- history/*
	exec {kept}<"$1/profile" {directory}<"$1"
	not grep '# history' ctl
	for _ in {1..14}; do one_period split 2; done
	grep -q '^# history has reached its memory limit' ctl
	between "$(periods)" 2 13
	weighs . $(($(periods) * 8))
	grep -q "lack $((116 - $(periods) * 8)) samples of ctr00, whose periods have gone" report
	not test -e "$1"
	not test -e "/dev/fd/$directory/profile"
	equal "$(weight . - <&"$kept")" 4
	exec {kept}<&- {directory}<&-
	echo 'history 1s 1s' >ctl
	equal "$(periods)" 1
	not grep '# history' ctl
	echo reset >ctl
	not grep lack report
}

@test "periods that are too many for one tree lose only the middle of their rarest stacks" {
	enter_bank -o quota_profile_bytes=1M
	chmod 1777 ..
	as_user 54321 mkdir ../own
	cd ../own
	sample_cgroup
	echo 'bank/own as 54321:54321; history 1h 24h' >"$MNT/ctl"
	for name in {a..p}; do one_period -n "$name" -d 40 branch 600; done
	one_period split 100
	one_period -n q -d 40 branch 600
	weighs pruned 0
	as_user 54321 cat profile >"$WORK/pruned"
	between "$(weight ';\[pruned\];[^;]*$' "$WORK/pruned")" 1000 10200
	equal "$(weight ';main;split;heavy$' "$WORK/pruned") $(weight . "$WORK/pruned")" '300 10600'
	ends() { awk '{ n = split($1, frames, ";"); sum[frames[1] frames[n]] += $2 } END { for (key in sum) print key, sum[key] }' "$1" | sort; }
	diff <(ends profile) <(ends "$WORK/pruned")
}

@test "a reset takes its slot out of the periods, and nohistory discards them" {
	enter_bank
	sample_cgroup "set $CALL,$CALL; period 1; history 1h 24h"
	one_period split 10
	echo reset >ctr00ctl
	equal "$(weight . history/*/profile) $(weight ctr0)" '40 0'
	echo reset >ctl
	equal "$(periods) $(stat -c %s profile)" '0 0'
	one_period split 10
	echo enable >ctl
	on_cpu 0 split 10
	echo nohistory >ctl
	equal "$(periods) $(weight .)" '0 0'
	on_cpu 0 split 1
	stop
	equal "$(traced trace)" '8 0'
	grep -q 'lack 80 samples of ctr01, whose periods have gone' report
	echo 'history 1h 24h' >ctl
	grep -q 'lack 80 samples of ctr01' report
	echo reset >ctl
	not grep lack report
}

@test "a reset of one slot leaves the periods in which another was quiet" {
	enter_bank
	sample_cgroup "set $CALL,syscalls:sys_enter_getsid; period 1; history 1h 24h"
	one_period split 10
	echo enable >ctl
	in_cgroup "$CGROUP" workload getsid 3
	echo disable >ctl
	echo enable >ctl
	echo disable >ctl
	equal "$(periods) $(weight .)" '3 43'
	echo clear >ctr01ctl
	equal "$(periods) $(weight .)" '3 40'
	not rmdir history/*
	grep -q 'periods expire by themselves' ../../errors
}

@test "once a wait is cleared, a clock weighs samples again" {
	need_root
	enter_bank
	spawn sh -c 'while :; do sleep 0.01; done'
	echo "pid $PID; set cpu-clock; freq 999; history 1h 24h" >ctl
	echo 'set off-cpu; period 1' >ctr01ctl || skip 'needs BPF'
	echo enable >ctl
	wait_for eval 'grep -q ctr00 profile && grep -q ctr01 profile'
	echo disable >ctl
	echo clear >ctr01ctl
	weighs . "$(total samples)"
}

@test "the exit of the target closes the last period" {
	enter_bank
	start "$SUBJECT" split 10
	echo "pid $WORKLOAD; set $CALL; period 1; history 24h 24h; enable" >ctl
	go
	local began=$SECONDS
	in_periods() { [ "$(cat history/*/profile | weight 'heavy$' -)" = 30 ]; }
	wait_for in_periods
	# The next fold would have been after 5 s.
	between $((SECONDS - began)) 0 3
}

@test "names last when the record of processes is started anew" {
	enter_bank
	sample_cgroup
	# After this reader the first new record reads its programs again. The next inherits them.
	cat profile
	echo 'history 1h 24h' >ctl
	in_cgroup "$CGROUP" python3 -c 'import os, time
comm = os.open("/proc/self/comm", os.O_WRONLY)
for batch in range(300):
    for _ in range(600):
        os.write(comm, b"renamed")
    os.sched_get_priority_min(0)
    time.sleep(0.004)
    open("stat").read()'
	on_cpu 0 split 10
	stop
	weighs '^renamed;.*sched_get_priority_min$' 300
	weighs ';heavy$' 30
}

@test "a period is a baseline, for those who may read it" {
	enter_bank
	sample_cgroup 'history 1h 24h'
	one_period split 10
	set -- history/*
	one_period -d 2 branch 40
	echo "baseline $1" >ctl
	grep -qx "baseline bank/b/$1" ctl
	grep -qx "# periods are not saved: bank/b baseline bank/b/$1" ../../ctl
	equal "$(grep -ho '<title>heavy[^<]*' history/*/diff.svg)" '<title>heavy (30 samples, 75.00%; baseline 75.00%, +0.00)
<title>heavy (in stacks that only the baseline has: 75.00% of it)'
	chmod 1777 ..
	as_user 54321 mkdir ../other
	as_user 54321 sh -c "! echo baseline bank/b/$1 >../other/ctl"
	chmod 644 "$1/profile"
	as_user 54321 sh -c "echo baseline bank/b/$1 >../other/ctl"
	refuses ENOENT ctl 'baseline history/19700101T000000Z' 'ls lists the periods'
	refuses ENOENT ctl 'baseline history/19700101T000000Z/profile' 'or history/TIME'
	echo reset >ctl
	one_period -d 2 branch 40
	matches "$(grep -o '<title>heavy[^<]*' diff.svg)" '75\.00%'
}

@test "other readers of a period get neither functions nor the kernel's names" {
	enter_bank
	start_workload fault 20
	echo "pid $WORKLOAD; set kmem:mm_page_alloc; period 1; stack; history 1h 1h; enable" >ctl
	go
	echo disable >ctl
	grep -q 'handle_mm_fault' history/*/profile
	not as_user 54321 cat history/*/profile
	chmod 644 profile profile.pb.gz
	as_user 54321 cat history/*/profile >"$WORK/seen"
	equal "$(weight . "$WORK/seen")" "$(total samples)"
	grep -q '\[workload\];.*\[kernel\] ' "$WORK/seen"
	as_user 54321 cat profile.pb.gz | zcat >>"$WORK/seen"
	not grep -aE 'handle_mm_fault' "$WORK/seen"
	not grep -a '^workload.*;[^[]' "$WORK/seen"
}

@test "periods are named with the groups of a writer that has exited" {
	need_program setpriv
	enter_bank
	split_off_names
	chgrp 54322 "$WORK/names"
	chmod 640 "$WORK/names"
	chmod 1777 ..
	as_user 54321 mkdir ../own
	cd ../own
	for groups in 54322/30 54323/0; do
		start exec_as_user 54321 "$SUBJECT" split 10
		setpriv --reuid 54321 --regid 54321 --groups "${groups%/*}" \
			sh -c "echo 'pid $WORKLOAD; set $CALL; period 1; history 1h 1h; enable' >ctl"
		go
		weighs ';heavy$' "${groups#*/}"
	done
}

@test "history reads back, is saved, and explains its refusals" {
	enter_bank
	echo 'history 60s 1d' >ctl
	grep -qx 'history 1m 24h' ctl
	echo "set $CALL; period 1" >ctl
	not grep '^# history' ctl
	echo clear >ctl
	grep -qx 'history 1m 24h' ctl
	grep -q '^# history takes no samples until' ctl
	not cat perf.data
	grep -q 'perf.data.*nohistory' ../../errors
	echo 'bank/b as 54321:54321; history 90s 1h 1M' >../../ctl
	grep -qx 'bank/b as 54321:54321; history 90s 1h 1M' ../../ctl
	refuses EINVAL ctl 'history 1m' 'try history 1m 24h'
	refuses EINVAL ctl 'history 500ms 1h' 'whole seconds'
	refuses EINVAL ctl 'history 24h 1m' 'at least one period'
	refuses E2BIG ctl 'history 1s 7d' 'at most 100000 periods'
	refuses EINVAL ctl 'history 1m 1h 1' 'at least 4K'
	refuses EINVAL ctl 'history/ enable' 'path of a bank or slot'
	refuses EINVAL ctl 'nohistory; enabel' 'unknown command'
	grep -q '^history' ctl
	echo nohistory >ctl
	not grep history ctl
}

@test "reload keeps the periods of a user's cgroup, and follows the file's history" {
	local line
	need_root
	make_work
	make_cgroup
	chown 54321 "$CGROUP/cgroup.procs"
	line="bank/b as 54321:54321; cgroup $CGROUP_NAME; set $CALL; period 1; enable"
	configure() {
		printf '%s\n' 'bank/b mkdir' "$line" ${1:+"bank/b $1"} >"$WORK/conf"
	}
	configure
	mount_pmcfs -o "config=$WORK/conf"
	# shellcheck disable=SC2153 # from sampling.bash
	SUBJECT=$SUBJECTS/subject
	configure 'history 1h 24h'
	echo reload >ctl
	on_cpu 0 split 10
	echo disable >bank/b/ctl
	set -- bank/b/history/*
	configure 'history 1h 2h; baseline all'
	echo "baseline $1" >bank/b/ctl
	echo reload >ctl
	grep -qx "baseline $1" bank/b/ctl
	echo nobaseline >bank/b/ctl
	grep -qx 'history 1h 2h' bank/b/ctl
	# The calls were root's.
	equal "$(grep -v '^#' "$1/profile")" '[lost] 40'
	cp ctl "$WORK/saved"
	configure
	echo reload >ctl
	not test -e "$1"
	mount_pmcfs -o "config=$WORK/saved"
	diff "$WORK/saved" ctl
	on_cpu 0 split 10
	equal "$(grep -v '^#' bank/b/profile)" '[lost] 40'
}
