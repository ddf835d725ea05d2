load ../support/pmcfs
load keyed

GETSID=syscalls:sys_enter_getsid

@test "short-lived processes keep their names, and a reused pid gets a row of its own" {
	echo "cpus all; set $GETSID; by pid; enable" >ctl
	pid=$("$SUBJECT" reuse 70)
	equal "$(head -n 1 top | tr -s ' ')" 'pid comm ctr00'
	equal "$(own_rows)" "$pid $COMM 140"$'\n'"$pid $COMM 70"
	equal "$(grep "^pmcfs_by_events_total.*pid=\"$pid\",comm=\"$COMM\",started_ns=" \
		"$MNT/metrics.prom" | cut -d '}' -f 1 | sort -u | wc -l)" 2
	echo disable >ctl
	adds_up ctr00 ctr00
}

@test "a process target counts its descendants by thread and CPU, and nothing else" {
	need_cpus 2
	start_workload -c 1 -t 2 -p 1 -l getsid 500
	echo "pid $WORKLOAD; set $GETSID; by tid,cpu; enable" >ctl
	"$SUBJECT" getsid 9
	go
	equal "$(awk 'NR > 1 { print $2, $3, $4 }' top | uniq -c | tr -s ' ')" ' 6 workload 1 500'
	count_is ctr00 3000
	cell_is 1.000 stat coverage slot=ctr00
}

@test "the last steps of an exit are not taken for descendants that ran on" {
	# The daemon then sees the exit before the task's last context switch.
	chrt -a -f -p 1 "$DAEMON" || skip 'needs real-time priority'
	for _ in 1 2 3 4 5 6; do
		start_workload -t 3 spin 1000000
		echo "clear; pid $WORKLOAD; set cpu-clock; by tid; enable" >ctl
		go
		matches "$(cat report)" 'cpu-clock .* ms/s'
	done
	mkfifo "$WORK/go"
	# shellcheck disable=SC2016 # for the inner shell
	spawn sh -c 'exec 4<>"$0/go"; read -r _ <&4; (read -r _ <&4; exec "$1" getsid 5) &' "$WORK" "$SUBJECT"
	echo "clear; pid $PID; set $GETSID; by tid; enable" >ctl
	echo >"$WORK/go"
	wait "$PID"
	cell_is ended stat state slot=ctr00
	echo >"$WORK/go"
	wait_for count_is ctr00 5
	matches "$(cat report)" 'descendants that ran on'
}

@test "a count follows a change of comm, uid or cgroup at once" {
	make_cgroup
	mkdir "$CGROUP"/{a,b}
	echo "cgroup $CGROUP_NAME; set $GETSID; by cgroup,comm,uid; enable" >ctl
	"$SUBJECT" getsid 1 cgroup "$CGROUP/a" getsid 500 cgroup "$CGROUP/b" getsid 400 \
		name other getsid 300 uid 4242 getsid 200
	equal "$(tail -n +2 top | tr -s ' ')" "$CGROUP_NAME/a $COMM 0 500
$CGROUP_NAME/b $COMM 0 400
$CGROUP_NAME/b other 0 300
$CGROUP_NAME/b other 4242 200"
	count_is ctr00 1400
}

@test "a cgroup that comes and goes between reads has its row, which a namesake shares" {
	make_cgroup
	echo "cpus all; set $GETSID; by cgroup; enable" >ctl
	mkdir ../depth
	echo "cpus all; set $GETSID; by cgroup:2; enable" >../depth/ctl
	for calls in 100 11; do
		mkdir -p "$CGROUP/x/y z"
		in_cgroup "$CGROUP/x/y z" "$SUBJECT" getsid $calls
		rmdir "$CGROUP/x/y z" "$CGROUP/x"
	done
	equal "$(grep "^$CGROUP_NAME" top | tr -s ' ')" "$CGROUP_NAME/x/y\\x20z 111"
	cell_is 111 ../depth/top ctr00 "cgroup:2=$CGROUP_NAME/x"
}

@test "context switches go to the task that leaves, as getrusage counts them" {
	start_workload -s nap 300
	echo "pid $WORKLOAD; set cs,sched:sched_switch,sched:sched_sw[i]*[h]; by pid" >ctl
	switches() { awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$WORKLOAD/status"; }
	is_asleep() { grep -q 'State:.S' "/proc/$WORKLOAD/status"; }
	wait_for is_asleep
	before=$(switches)
	echo enable >ctl
	go_and_stay
	wait_for is_asleep
	made=$(($(switches) - before))
	between "$made" 100 1000
	equal "$(tail -n +2 top | tr -s ' ')" "$WORKLOAD workload $made $made $made"
}

@test "after linger, the rows of tasks and cgroups that are gone join (other)" {
	make_cgroup
	mkdir "$CGROUP"/{gone,idle}
	echo "cgroup $CGROUP_NAME; set $GETSID; by cgroup; enable" >ctl
	mkdir ../tasks
	echo "cgroup $CGROUP_NAME; set $GETSID; by pid; linger 300ms; enable" >../tasks/ctl
	in_cgroup "$CGROUP/gone" "$SUBJECT" getsid 30
	in_cgroup "$CGROUP/idle" "$SUBJECT" getsid 20
	rmdir "$CGROUP/gone"
	sleep 0.4
	equal "$(tail -n +2 ../tasks/top | tr -s ' ')" '(other) (other) 50'
	cell_is 30 top ctr00 "cgroup=$CGROUP_NAME/gone"
	echo 'linger 300ms' >ctl
	equal "$(tail -n +2 top | tr -s ' ')" "$CGROUP_NAME/idle 20"$'\n(other) 30'
}

@test "the id that a thread gives up at an exec is gone too" {
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $GETSID; by tid; enable" >ctl
	in_cgroup "$CGROUP" "$SUBJECT" thread-exec 5
	equal "$(own_rows | cut -d ' ' -f 3)" $'5\n1'
	echo 'linger 1ms' >ctl
	sleep 0.1
	equal "$(tail -n +2 top | tr -s ' ')" '(other) (other) 6'
}

@test "keys beyond max_keys go to (other), and the column still adds up" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set syscalls:sys_enter_getpgid; by .pid; enable" >ctl
	"$SUBJECT" distinct $((max + 500))
	echo disable >ctl
	equal "$(wc -l <top)" $((max + 2))
	cell_is 1 top ctr00 ".pid=-$max"
	equal "$(tail -n 1 top | tr -s ' ')" '(other) 500'
	adds_up ctr00 ctr00
}

@test "tasks that are gone make room for new ones, even if nobody reads" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set $GETSID; by tid; enable" >ctl
	"$SUBJECT" threads $((max + 100)) sleep 200 getsid 77 >/dev/null
	echo disable >ctl
	equal "$(own_rows | head -n 1 | cut -d ' ' -f 3)" 77
	count_is ctr00 $((max + 177))
	adds_up ctr00 ctr00
}

@test "idle rows stay while there is room, and then make way for new keys" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set syscalls:sys_enter_getpgid; by comm,.pid; linger 0s; enable" >ctl
	"$SUBJECT" distinct 1 sleep 100 >/dev/null
	equal "$(own_rows)" "$COMM -1 1"
	echo nolinger >ctl
	"$SUBJECT" name old distinct $((max * 7 / 8 - 100)) sleep 100 >/dev/null
	echo 'linger 50ms' >ctl
	"$SUBJECT" name new distinct $((max / 16)) sleep 300 name newer distinct $((max / 8)) >/dev/null
	echo disable >ctl
	equal "$(grep -c '^newer ' top)" $((max / 8))
	equal "$(own_rows)" ''
	adds_up ctr00 ctr00
}

@test "a restarted cgroup keeps its count when the table is crowded" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	make_cgroup
	mkdir "$CGROUP"/{service,filler}
	echo "cgroup $CGROUP_NAME; set syscalls:sys_enter_getpgid; by cgroup,.pid; enable" >ctl
	in_cgroup "$CGROUP/service" "$SUBJECT" distinct 2
	rmdir "$CGROUP/service"
	mkdir "$CGROUP/service"
	in_cgroup "$CGROUP/service" "$SUBJECT" distinct 1 sleep 50 >/dev/null
	in_cgroup "$CGROUP/filler" "$SUBJECT" distinct $((max - 100))
	echo disable >ctl
	equal "$(grep /service top | tr -s ' ')" "$CGROUP_NAME/service -1 2"$'\n'"$CGROUP_NAME/service -2 1"
	adds_up ctr00 ctr00
}

@test "no hit is lost while idle rows are evicted and come back" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set syscalls:sys_enter_getpgid; by .pid; linger 0s; enable" >ctl
	for _ in $(seq 12); do
		"$SUBJECT" distinct $((max + 100)) sleep 25 >/dev/null
	done
	echo disable >ctl
	count_is ctr00 $((12 * (max + 100)))
	adds_up ctr00 ctr00
}

@test "a column follows its slot through disable, reset and a written count" {
	echo "pid $BASHPID; set $GETSID,$GETSID; by comm; enable" >ctl
	"$SUBJECT" getsid 10
	echo disable >ctl
	"$SUBJECT" getsid 1000
	echo enable >ctl
	"$SUBJECT" getsid 5
	equal "$(own_rows)" "$COMM 15 15"
	echo reset >ctr00ctl
	echo 7 >ctr00
	"$SUBJECT" getsid 1
	equal "$(tail -n +2 top | tr -s ' ')" "$COMM 1 16"$'\n(other) 7 0'
	equal "$(cat counts)" '8 16'
	echo reset >ctl
	equal "$(wc -l <top)" 1
	"$SUBJECT" getsid 2
	refuses EINVAL ctl 'by .nothing' 'no field'
	equal "$(own_rows)" "$COMM 2 2"
}

@test "enable onexec leaves out what comes before the exec" {
	sh -c 'echo "pid $$; set $0; by comm; enable onexec" >ctl; echo >/dev/null; exec "$@"' \
		syscalls:sys_enter_write,$GETSID "$SUBJECT" getsid 12
	equal "$(tail -n +2 top | tr -s ' ')" "$COMM 0 12"
}

@test "metrics are evaluated for each row" {
	echo "pid $BASHPID; set $GETSID,syscalls:sys_enter_getpgid; by comm; enable" >ctl
	echo 'name calls' >ctr00ctl
	echo 'metric ratio = calls / ctr01' >ctl
	"$SUBJECT" getsid 30 distinct 4 name idle getsid 1
	equal "$(tr -s ' ' <top)" "comm calls ctr01 ratio"$'\n'"$COMM 30 4 7.5"$'\nidle 1 0 -'
	matches "$(cat "$MNT/metrics.prom")" "^pmcfs_by_metric\{.*metric=\"ratio\".*comm=\"$COMM\"} 7.5$"
	matches "$(cat report)" "^ +30 +96.8% \|#{30}\| $COMM$"
}

@test "keys stay text in top, JSON, CSV and Prometheus" {
	need_program jq promtool
	echo "pid $BASHPID; set $GETSID; by comm; label comm=mine; name a\"b; enable" >ctl
	"$SUBJECT" name $'a b\n"\e\xff' getsid 6 name '=1+1' getsid 5 name '(other)' getsid 4 \
		name $'\x01' getsid 3 name '\x01' getsid 2 name '' getsid 1
	equal "$(tr -s ' ' <top)" 'comm a"b
a\x20b\x0a"\x1b\xff 6
=1+1 5
\x28other) 4
\x01 3
\x5cx01 2
- 1'
	equal "$(jq -r '"\(.comm) \(."a\"b")"' top.json | head -n 1)" 'a b\x0a"\x1b\xff 6'
	equal "$(head -n 3 top.csv | tr -d '\r')" 'comm,"a""b"
"a b\x0a""\x1b\xff",6'$'\n'"'=1+1,5"
	promtool check metrics <"$MNT/metrics.prom"
	equal "$(grep '^pmcfs_by_' "$MNT/metrics.prom" | cut -d '}' -f 1 | sort -u | wc -l)" 6
	matches "$(cat "$MNT/metrics.prom")" 'comm="mine",comm_="=1\+1"} 5$'
}

@test "a key shows its invisible characters, and keeps other text" {
	echo "pid $BASHPID; set tracepoint:$GETSID; by comm; enable" >ctl
	"$SUBJECT" name $'\xc3\xa9\xe2\x80\xae\xc2\xa0' getsid 1
	equal "$(tail -n 1 top | tr -s ' ')" $'\xc3\xa9''\xe2\x80\xae\xc2\xa0 1'
}

@test "by, sum and linger read back, are saved, and go with their no forms" {
	echo 'cpus all; set syscalls:sys_enter_write; sum .count; by comm,log2(.count); linger 1m' >ctl
	saved=$(cat "$MNT/ctl")
	own=$(cat ctl)
	matches "$own" '^by comm,log2\(\.count\)$'
	matches "$own" '^linger 60s$'
	matches "$own" '; sum \.count;'
	echo 'noby; nosum; nolinger' >ctl
	not grep -E 'by|sum|linger' ctl
	has_none() { [ "$(programs)" = 0 ]; }
	wait_for has_none
	echo "$saved" >"$MNT/ctl"
	equal "$(cat ctl)" "$own"
	between "$(programs)" 1 9
	echo clear >ctl
	wait_for has_none
}

@test "what cannot work is refused, with the choices" {
	echo 'cpus all; set syscalls:sys_enter_openat' >ctl
	refuses EINVAL ctl 'by user' 'unknown key "user"; the keys are pid tid .* \.dfd \.filename'
	refuses EINVAL ctl 'by .path' 'no field \.path; it has .*\.dfd \.filename \.flags \.mode'
	refuses EINVAL ctl 'by comm,' 'unknown key ""'
	refuses EINVAL ctl 'by cgroup:0' 'depth from 1 to [0-9]'
	refuses EINVAL ctl 'by cgroup:99' 'depth from 1 to [0-9]'
	refuses EINVAL ctl 'by pid comm' 'commas'
	refuses EINVAL ctl 'set off-cpu; filter ns > 5' 'split it with by'
	refuses EINVAL ctl 'by pid,pid' 'each key once'
	refuses EINVAL ctl 'by log2(.filename)' 'log2 needs a number'
	refuses EINVAL ctl 'sum .filename' 'sum needs a number'
	refuses EINVAL ctl 'sum flags' 'try sum \.count'
	refuses EINVAL ctl 'set faults; sum .address' 'only a wait or a single tracepoint'
	refuses EINVAL ctl 'sum .flags; period 1' 'cannot take samples'
	refuses EINVAL ctr00ctl 'by pid' 'whole bank'
}

@test "only root sets keys up, and may publish top" {
	echo "cpus all; set $GETSID; by comm; enable" >ctl
	not as_user 4242 cat top
	chmod 644 top
	chmod 666 ctl
	"$SUBJECT" getsid 3
	matches "$(as_user 4242 cat top.json)" "\"$COMM\",\"ctr00\":3}"
	for line in 'by pid' 'sum .pid' 'set off-cpu' 'set faults'; do
		equal "$(as_user 4242 put ctl <<<"$line" 2>&1 || true)" EPERM
	done
}

@test "without the right to use BPF, by says so and all else works" {
	cd /
	unmount_pmcfs
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(strace -D -f -qq -o /dev/null -e trace=bpf -e inject=bpf:error=EPERM)
	need_program strace
	ASAN_OPTIONS=detect_leaks=0 mount_pmcfs
	refuses EPERM all/ctl 'set faults; by pid' 'run it as root'
	refuses EPERM all/ctl 'set off-cpu' 'need BPF'
	echo 'set faults; enable' >all/ctl
	cell_is on all/stat state slot=ctr00
}

@test "a running task that another moves is counted in each cgroup for its time there" {
	make_cgroup
	mkdir "$CGROUP"/{a,b}
	echo "cgroup $CGROUP_NAME; set task-clock; by cgroup; enable" >ctl
	spawn workload spin 100000000000
	for part in a b; do
		echo "$PID" >"$CGROUP/$part/cgroup.procs"
		sleep 0.4
	done
	kill -STOP "$PID"
	wait_for is_stopped "$PID"
	for part in a b; do
		near "$(cell top ctr00 "cgroup=$CGROUP_NAME/$part")" \
			"$(awk '$1 == "usage_usec" { print $2 "000" }' "$CGROUP/$part/cpu.stat")" 20
	done
	kill -CONT "$PID"
}

@test "a cgroup that the bank waits for is counted once it exists" {
	make_cgroup
	echo "cgroup $CGROUP_NAME/later; set $GETSID; by comm; enable" >ctl
	cell_is offline stat state slot=ctr00
	mkdir "$CGROUP/later"
	cell_is on stat state slot=ctr00
	in_cgroup "$CGROUP/later" "$SUBJECT" getsid 8
	equal "$(own_rows)" "$COMM 8"
}

@test "a slot that samples is split too, and keeps its samples" {
	echo "pid $BASHPID; set $GETSID; period 1; by comm; enable" >ctl
	"$SUBJECT" getsid 40
	echo reset >ctl
	"$SUBJECT" getsid 30 name other getsid 20
	echo disable >ctl
	equal "$(tail -n +2 top | tr -s ' ')" "$COMM 30"$'\nother 20'
	cell_is 50 stat samples slot=ctr00
	matches "$(cat profile)" '^other;syscall 20$'
}
