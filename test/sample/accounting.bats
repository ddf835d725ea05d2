# Every event is a sample or a loss, on every kind of bank, through any number of runs.

load sampling

# totals_are TEXT: flame.svg's line of totals, with its markup.
totals_are() {
	equal "$(sed -n 's|^<text id="totals"[^>]*>\(.*\)</text>$|\1|p' flame.svg)" "$1"
}

@test "a process's events split exactly 3:1, and none is lost" {
	enter_bank
	record '' "$SUBJECT" split 5000
	accounts_for 20000
	equal "$(total lost)" 0
	equal "$(cat profile)" $'subject;heavy 15000\nsubject;light 5000'
}

@test "each of a software event's occurrences is a sample" {
	enter_bank
	start_workload fault 1000
	echo "pid $WORKLOAD; set page-faults; period 1; enable" >ctl
	go
	stop
	between "$(total count)" 1000 1200
	equal "$(total samples) $(total lost)" "$(total count) 0"
}

@test "a buffer that is far too small keeps the oldest samples, and the picture shows the loss" {
	enter_bank
	record 'buffer 4K' taskset -c 0 "$SUBJECT" split 25000
	accounts_for 100000
	equal "$(cat profile)" "subject;heavy $((4096 / 32))"$'\n[lost] 99872'
	equal "$(tail -n 1 trace | cut -d ' ' -f 2-)" '0 - - ctr00 - - - lost 99872'
	matches "$(cat flame.svg)" ', 99872 lost'
	matches "$(cat flame.svg)" '>all \(100000 samples, 100.00%\)<'
	matches "$(cat flame.svg)" 'data-start="128" data-samples="99872"><title>\[lost\] \('
}

# Some kernels drop a few of a fast clock's samples, and report that only through PERF_FORMAT_LOST.
@test "losses show while sampling goes on, even if no ring was full" {
	enter_bank
	start_workload getsid 300000
	echo "pid $WORKLOAD; set cpu-clock; period 20000; enable" >ctl
	go
	stop
}

@test "what the kernel drops while the daemon is stopped is counted, and shown in place" {
	enter_bank
	# Four times this is more than one CPU's share of the kernel's rings holds.
	rounds=$(((16 << 20) / $(nproc) / 32 / 4 + 5000))
	echo "cpus all; set $CALL; period 1; buffer 4K; enable" >ctl
	cd /
	kill -STOP "$DAEMON"
	taskset -c 0 "$SUBJECT" split "$rounds" || true
	kill -CONT "$DAEMON"
	cd "$MNT/bank/b"
	equal $(($(total samples) + $(total lost))) $((4 * rounds))
	echo 'buffer 1M' >ctl
	taskset -c 0 "$SUBJECT" -n later split 1
	stop
	accounts_for $((4 * rounds + 4))
	equal "$(tail -n 5 trace | awk '{ print $7 }' | xargs)" '- later later later later'
}

@test "samples go on after a full buffer is enlarged" {
	enter_bank
	echo "cpus all; set $CALL; period 1; buffer 4K; enable" >ctl
	"$SUBJECT" split 1000
	echo 'buffer 1M' >ctl
	"$SUBJECT" -n later split 1000
	stop
	accounts_for 8000
	weighs ^later 4000
}

@test "a core names a process that started on another core" {
	need_cpus 2
	enter_bank
	cd "$MNT/core0001"
	echo "set $CALL; period 1; enable" >ctr00ctl
	start taskset -c 0 "$SUBJECT" split 100
	taskset -pc 1 "$WORKLOAD"
	go
	stop
	accounts_for 400
	weighs '^subject;heavy$' 300
}

@test "a cgroup samples its own processes alone" {
	enter_bank
	make_cgroup
	start "$SUBJECT" -n moved split 100
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	in_cgroup "$CGROUP" "$SUBJECT" split 100
	"$SUBJECT" -n outsider split 100
	echo "$WORKLOAD" >"$CGROUP/cgroup.procs"
	go
	stop
	accounts_for 800
	weighs '^subject;heavy$' 300
	weighs '^moved;heavy$' 300
	not grep -q outsider perf.data
}

@test "threads and children are sampled, old and new, in time order" {
	enter_bank
	for late in '' -l; do
		start_workload -t 2 -p 2 $late getpgid 500
		echo "pid $WORKLOAD; set syscalls:sys_enter_getpgid; period 1; enable" >ctl
		go
		stop
		accounts_for 4500
		weighs '^workload;syscall$' 4500
		equal "$(cell trace tid | sort -u | wc -l)" 9
		equal "$(cell trace pid | sort -u | wc -l)" 3
		cell trace time | sort -cn
	done
}

@test "a period of N takes every Nth event" {
	enter_bank
	record 'period 100' taskset -c 0 "$SUBJECT" split 1000
	equal "$(cat profile)" $'subject;heavy 30\nsubject;light 10'
}

@test "each LiteOS event samples, under a frame of its own" {
	enter_bank
	echo 'cpus all; set task switch,irq response,mem alloc,mux pend; period 1; enable' >ctl
	all_sample() {
		echo reset >ctl # on a busy machine, the commoner events fill the buffers
		"$SUBJECT" contend 500
		dd if=/dev/zero of="$WORK/disk" bs=4k count=1 conv=fsync
		not grep -qx 0 <(cell stat samples)
	}
	wait_for all_sample
	echo disable >ctl
	for slot in ctr00 ctr01 ctr02 ctr03; do
		equal $(($(total samples $slot) + $(total lost $slot))) "$(total count $slot)"
		weighs "^[^;]*;\\[$slot " "$(total samples $slot)"
	done
}

@test "runs add up until a reset, and leave nothing behind" {
	enter_bank
	echo 'cgroup /' >ctl # the daemon opens cgroupfs once, and keeps it
	before=$(descriptors)
	echo "cpus all; set $CALL; period 1" >ctl
	for run in 1 2 3; do
		for part in 1 2; do
			echo enable >ctl
			"$SUBJECT" split "$run"
			stop
			"$SUBJECT" split 10
			accounts_for $((4 * run * part))
		done
		echo reset >ctl
		accounts_for 0
	done
	echo clear >ctl
	are_closed() { [ "$(descriptors)" -le "$before" ]; }
	wait_for are_closed
}

@test "changing a slot in mid-run keeps its samples, and resetting it keeps another's" {
	enter_bank
	echo "cpus all; set $CALL,$CALL; period 1; enable" >ctl
	"$SUBJECT" split 1
	echo stack >ctr00ctl
	echo reset >ctr01ctl
	"$SUBJECT" split 10
	echo nosample >ctr00ctl
	"$SUBJECT" split 100
	equal "$(cell stat samples | xargs)" '44 440'
	weighs 'ctr00[^;]*;heavy$' 3
	weighs 'ctr00.*;main;split;heavy$' 30
	weighs 'ctr01[^;]*;heavy$' 330
}

@test "a refused line keeps the samples" {
	enter_bank
	echo "cpus all; set $CALL; period 1; enable" >ctl
	"$SUBJECT" split 10
	refuses EINVAL ctl 'period 0' 'a period is from 1'
	refuses EINVAL ctl 'freq 0' 'at least 1'
	fastest=$(</proc/sys/kernel/perf_event_max_sample_rate)
	refuses E2BIG ctl "freq $((fastest + 1))" 'freq is at most'
	refuses E2BIG ctl 'buffer 257M' 'at most 256M'
	if [ -e /sys/bus/event_source/devices/msr/events/tsc ]; then
		refuses EOPNOTSUPP ctr00ctl 'set msr/tsc/' 'cannot sample'
	fi
	"$SUBJECT" split 10
	stop
	accounts_for 80
}

@test "readers of a live trace each get every sample, whatever the others do" {
	enter_bank
	echo "cpus all; set $CALL; period 1; enable" >ctl
	exec 5<trace 6<trace 7<trace
	read -r _ <&5
	spawn cat /dev/stdin 5<&- <&6 >/dev/null
	spawn sh -c 'exec cat trace' >"$WORK/doomed" 5<&-
	doomed=$PID
	spawn sh -c 'exec cat trace' >"$WORK/live" 5<&-
	"$SUBJECT" split 2000
	has_all() { [ "$(traced "$WORK/live")" = '8000 0' ]; }
	wait_for has_all
	kill -KILL "$doomed"
	echo 'stack; period 1' >ctl
	"$SUBJECT" split 1
	echo disable >ctl
	wait "$PID"
	equal "$(traced "$WORK/live")" '8004 0'
	equal "$(wc -l <&5)" 8004
	cmp - "$WORK/live" <&7
	exec 5<&- 6<&- 7<&-
}

@test "a live trace goes on through a reset" {
	enter_bank
	echo "cpus all; set $CALL; period 1; enable" >ctl
	spawn cat trace >"$WORK/live"
	"$SUBJECT" split 1
	wait_for grep -q light "$WORK/live"
	echo reset >ctl
	"$SUBJECT" -n later split 2
	echo disable >ctl
	wait "$PID"
	equal "$(cell "$WORK/live" comm | uniq -c | xargs)" '4 subject 8 later'
}

@test "a trace that nobody reads releases the old history after a reset, and can still be read" {
	enter_bank
	record '' "$SUBJECT" split 1000
	exec 5<trace
	read -r _ <&5
	is_held() { [ -n "$(find "/proc/$DAEMON/fd" -lname "$SUBJECT")" ]; }
	is_held
	record '' "$SUBJECTS/impostor" split 1000
	wait_for not is_held
	equal "$(awk '{ print $NF }' <&5 | uniq -c | tail -n 2 | xargs)" '3000 wrong 1000 wrong_too'
	exec 5<&-
}

@test "a trace that has been idle resumes at its position, with the same names" {
	enter_bank
	record '' "$SUBJECT" split 1000
	cat trace >"$WORK/whole"
	{ head -c 100 && sleep 2.5 && cat; } <trace | cmp - "$WORK/whole"
}

@test "a trace ends when the last sampled process does, and not with its parent" {
	enter_bank
	# shellcheck disable=SC2016 # for the inner shell
	start sh -c '"$@" & echo $! >"$0/child"; wait' "$WORK" "$SUBJECT" split 5
	echo "pid $WORKLOAD; set $CALL; period 1; enable" >ctl
	wait_for test -s "$WORK/child"
	kill "$WORKLOAD"
	wait "$WORKLOAD" || true
	spawn cat trace >"$WORK/live"
	wait_for test -s "$WORK/live"
	kill -USR1 "$(<"$WORK/child")"
	wait_for has_exited "$PID"
	equal "$(traced "$WORK/live")" '20 0'
}

@test "stack without period or freq has a warning" {
	enter_bank
	echo "pid $BASHPID; set $CALL; stack; enable" >ctl
	equal "$(grep -l 'no samples without period or freq' ctl ctr00ctl report | xargs)" 'ctl ctr00ctl report'
	echo 'period 1' >ctl
	not grep 'no samples' ctl ctr00ctl report
}

@test "a bank that never sampled has empty files" {
	enter_bank
	equal "$(cat trace)" 'time cpu pid tid slot address comm period symbol'
	equal "$(cat profile)" ''
	matches "$(cat flame.svg)" '>0 samples<'
}

@test "throttling is counted, and a tracepoint's unsampled events count as lost" {
	enter_bank
	start_workload nap 3
	# The event counts nanoseconds, so the kernel would take millions of samples at a time.
	echo "pid $WORKLOAD; set sched:sched_stat_runtime; period 1; buffer 64K; enable" >ctl
	go
	echo disable >ctl
	between "$(total throttled)" 1 100000
	accounts_for "$(total count)"
	matches "$(cat flame.svg)" "throttled $(total throttled) times"
}

@test "the picture says when a set-id program escaped a sampling slot, and not another slot" {
	enter_bank
	! findmnt -n -o OPTIONS -T "$WORK" | grep -q nosuid || skip 'needs set-id programs in /tmp'
	install -m 4755 -o 4002 "$SUBJECT" "$WORK/set-id"
	mkfifo "$WORK"/{subject,set-id}.gate
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'for run in "$@"; do read -r _ <"$run.gate"; "$run" split 1; done; exec sleep 1000' \
		sh "$WORK"/{subject,set-id}
	printf '%s\n' "pid $PID; set $CALL,$CALL" 'ctr00 period 1' enable >ctl
	echo >"$WORK/subject.gate"
	wait_for totals_are '4 samples'
	# Neither a new sample nor a write to ctl outdates the cached picture.
	echo >"$WORK/set-id.gate"
	wait_for grep -qx sleep "/proc/$PID/comm"
	totals_are '4 samples<tspan class="loss">, in doubt: missed</tspan>'
	echo nosample >ctr00ctl
	totals_are '4 samples<tspan class="loss">, in doubt: missed</tspan>'
	echo 'period 1; reset' >ctr00ctl
	equal "$(cell stat doubt | xargs)" '- missed'
	totals_are '0 samples'
}

@test "the picture lists a late cgroup and a gap" {
	enter_bank
	make_cgroup
	echo "cgroup $CGROUP_NAME/web; set $CALL; period 1; enable" >ctl
	totals_are '0 samples<tspan class="loss">, in doubt: gap</tspan>'
	cd /
	kill -STOP "$DAEMON"
	{ mkdir "$CGROUP/web" && in_cgroup "$CGROUP/web" "$SUBJECT" split 1; } || true
	kill -CONT "$DAEMON"
	cd "$MNT/bank/b"
	wait_for totals_are '0 samples<tspan class="loss">, in doubt: late</tspan>'
	echo reset >ctl
	totals_are '0 samples'
}

@test "the daemon sleeps once sampling stops" {
	if ldd "$BUILD/fs/pmcfs" | grep -q libtsan; then skip "ThreadSanitizer's own thread never sleeps"; fi
	enter_bank
	record '' "$SUBJECT" split 10
	switches() { cat "/proc/$DAEMON"/task/*/status | grep ctxt_switches | cksum; }
	sleeps() {
		before=$(switches)
		sleep 0.3
		"$SUBJECT" split 10
		[ "$(switches)" = "$before" ]
	}
	wait_for sleeps
}
