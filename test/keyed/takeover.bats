# shellcheck disable=SC2016 # for the inner shells
load ../support/pmcfs
load keyed

GETSID=syscalls:sys_enter_getsid
# shellcheck disable=SC2034 # for setup
KEYED_OPTIONS=(-o keep)

bpf_descriptors() {
	find "/proc/$(serving_pid)/fd" -lname 'anon_inode:bpf*' | wc -l
}

has_descriptors() {
	equal "$(bpf_descriptors)" "$1"
}

visit_cgroup() {
	mkdir "$CGROUP/$1"
	in_cgroup "$CGROUP/$1" "$SUBJECT" name "$1" getsid "$2"
	rmdir "$CGROUP/$1"
}

@test "rows, names, (other) and written counts carry on, and count while there is no daemon" {
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $GETSID; by pid,cgroup; linger 0s; enable" >ctl
	echo 1000 >ctr00
	visit_cgroup evicted 5
	wait_for cell_is 1005 top ctr00 'cgroup=(other)'
	echo nolinger >ctl
	replace_daemon restart visit_cgroup first 30
	replace_daemon crash visit_cgroup second 20
	visit_cgroup third 10
	equal "$(awk 'NR > 1 { print $2, $3, $4 }' top)" "first $CGROUP_NAME/first 30
second $CGROUP_NAME/second 20
third $CGROUP_NAME/third 10
(other) (other) 1005"
	count_is ctr00 1065
	cell_is - stat doubt slot=ctr00
}

@test "a sum, a filter, a string and a wait that is under way carry on" {
	start_workload getsid 1
	mkdir ../{wait,files}
	echo "pid $WORKLOAD; set off-cpu; enable" >../wait/ctl
	echo "pid $BASHPID; set syscalls:sys_enter_pwrite64; filter count > 1; sum .count; enable" >ctl
	echo "pid $BASHPID; set syscalls:sys_enter_openat; by .filename,.dfd; enable" >../files/ctl
	sleep 0.3
	for way in restart crash; do
		replace_daemon $way "$SUBJECT" pwrite 1 pwrite 100 open /no/such
	done
	go
	count_is ctr00 200
	cell_is 2 ../files/top ctr00 .filename=/no/such .dfd=-100
	between "$(count ../wait/ctr00)" 300000000 "$(($(cell ../wait/stat enabled_ns) + 1000000))"
	equal "$(cell "$MNT/stat" doubt | sort -u)" -
}

@test "so do slots that also take samples, and the rest of their bank" {
	echo "pid $BASHPID; set $GETSID,$GETSID,syscall-time; by comm" >ctl
	echo 'period 1' | tee ctr01ctl >ctr02ctl
	echo enable >ctl
	"$SUBJECT" getsid 10
	replace_daemon restart
	"$SUBJECT" getsid 20
	echo disable >ctl
	cell_is 30 stat samples slot=ctr01
	cell_is 0 stat lost slot=ctr02
	echo enable >ctl
	replace_daemon crash "$SUBJECT" getsid 40
	"$SUBJECT" getsid 30
	echo disable >ctl
	equal "$(own_rows | cut -d ' ' -f 2,3)" '100 100'
	between "$(cell top ctr02_hits "comm=$COMM")" 100 400
	equal "$(($(cell stat samples slot=ctr01) + $(cell stat lost slot=ctr01)))" 100
	equal "$(cell stat doubt | sort -u)" -
	adds_up ctr02 ctr02
}

@test "the next daemon makes room for new keys, and unloads the programs" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set $GETSID; by tid; enable" >ctl
	replace_daemon crash "$SUBJECT" threads $((max + 100)) sleep 50 >/dev/null
	"$SUBJECT" sleep 300 getsid 77 >/dev/null
	equal "$(own_rows | head -n 1 | cut -d ' ' -f 3)" 77
	echo clear >ctl
	wait_for has_descriptors 0
}

# Threads come and go until finish_calls. Each makes one call, and loses its row at the next read.
start_calls() {
	mkdir ../fields
	echo "pid $BASHPID; set $GETSID,$GETSID; by tid; linger 0s; enable" >ctl
	echo "pid $BASHPID; set $GETSID,$GETSID; by pid,.pid; linger 0s; enable" >../fields/ctl
	BEFORE=$(bpf_descriptors)
	touch "$WORK/run"
	spawn sh -c 'n=0; while [ -e "$0/run" ]; do "$1" threads 20; n=$((n + 20)); done
		echo $n >"$0/calls"' "$WORK" "$SUBJECT"
	CALLERS=$PID
}

# finish_calls [PID]...: the first slots have every call, and nothing has leaked.
finish_calls() {
	local bank
	rm "$WORK/run"
	wait "$CALLERS" "$@" || true
	for bank in b fields; do
		cd "../$bank" || return
		echo disable >ctl
		count_is ctr00 "$(<"$WORK/calls")"
		equal "$(cell stat doubt | sort -u)" -
		adds_up ctr00 ctr00
		adds_up ctr01 ctr01
	done
	wait_for has_descriptors "$BEFORE"
}

@test "restarts and SIGKILLs among evictions and edits lose no event" {
	start_calls
	spawn sh -c 'while [ -e "$0/run" ]; do cat top ../fields/top; done >/dev/null 2>&1' "$WORK"
	reader=$PID
	spawn sh -c 'while [ -e "$0/run" ]; do
		for line in disable enable reset; do
			for bank in b fields; do echo $line >../$bank/ctr01ctl; done
		done
	done 2>/dev/null' "$WORK"
	for _ in $(seq "${ROUNDS:-3}"); do
		for way in restart crash crash; do
			sleep "0.0$((RANDOM % 3))$((RANDOM % 10))"
			replace_daemon $way
		done
	done
	finish_calls "$reader" "$PID"
}

# kill_at N COMMAND...: the daemon dies at a thread's Nth bpf(2), if COMMAND gets that far.
kill_at() {
	local old tracer
	old=$(serving_pid)
	strace -f -o /dev/null -e trace=bpf -e "inject=bpf:signal=KILL:when=$1" -p "$old" \
		2>"$WORK/tracer" 3>&- &
	tracer=$!
	wait_for grep -q attached "$WORK/tracer"
	shift
	"$@" >/dev/null 2>&1 || true
	kill "$tracer" 2>/dev/null || true
	wait "$tracer" || true
	rm "$WORK/tracer"
	[ "$(serving_pid 2>/dev/null || serving_pid)" != "$old" ]
}

@test "nor does a SIGKILL at each step of an edit, or within an eviction" {
	need_program strace
	start_calls
	for step in 'enable disable off' 'disable enable on' 'enable reset on'; do
		read -r first line state <<<"$step"
		for ((call = 1; ; call++)); do
			echo "name old; $first" >ctr01ctl
			old=$(cell stat state slot=ctr01)
			kill_at $call put ctr01ctl <<<"name new; $line" || break
			matches "$(cell stat name slot=ctr01) $(cell stat state slot=ctr01)" "^(old $old|new $state)\$"
			echo disable >ctr01ctl
			adds_up ctr01 ctr01
		done
		between $call 3 100
	done
	enough=$(($(count ctr00) + 40))
	has_rows() { [ "$(count ctr00)" -gt "$enough" ]; }
	wait_for has_rows
	sleep 0.05
	kill_at 15 cat top
	finish_calls
}

@test "a line that replaces the programs applies whole or not at all" {
	need_program strace
	echo "pid $BASHPID; set $GETSID; by comm; enable" >ctl
	before=$(bpf_descriptors)
	for ((call = 1; ; call += ${STEP:-7})); do
		echo "name old; by comm; reset" >ctl
		"$SUBJECT" getsid 5
		kill_at $call put ctl <<<'name new; by uid' || break
		"$SUBJECT" getsid 2
		matches "$(xargs <top)" "^(comm old $COMM 7|uid new 0 2)\$"
	done
	between $call 3 100
	echo 'by comm' >ctl
	wait_for has_descriptors "$before"
}
