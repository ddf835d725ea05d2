load ../support/pmcfs
load keyed

@test "a system call's string is its text, also from a page that is not in memory yet" {
	long=/$(printf '%0300d' 0)
	echo 'cpus all; set syscalls:sys_enter_openat; by comm,.filename,.dfd; enable' >ctl
	"$SUBJECT" open '/no such' open '/no such' open-cold /no/cold open "$long"
	equal "$(own_rows | grep ' /no\| /0')" "$COMM /no\\x20such -100 2
$COMM ${long:0:255}... -100 1
$COMM /no/cold -100 1"
}

@test "a text that just fits is not marked as cut" {
	fits=/$(printf '%0254d' 0)
	echo "pid $BASHPID; set syscalls:sys_enter_openat; by .filename; enable" >ctl
	"$SUBJECT" open "$fits" open-cold "$fits" open "${fits}1"
	equal "$(tr -s ' ' <top | grep ^/0)" "$fits 2"$'\n'"$fits... 1"
}

@test "arrays and dynamic strings of the kernel's tracepoints are text" {
	echo "pid $BASHPID; set task:task_rename; by .newcomm; enable" >ctl
	mkdir ../exec
	echo "pid $BASHPID; set sched:sched_process_exec; by .filename; enable" >../exec/ctl
	"$SUBJECT" name fifteen-letters name two name fifteen-letters
	cell_is 2 top ctr00 .newcomm=fifteen-letters
	cell_is 1 ../exec/top ctr00 ".filename=$SUBJECT"
}

@test "log2 makes a histogram, beside a sum of the same tracepoint" {
	event=syscalls:sys_enter_pwrite64
	echo "pid $BASHPID; set $event,$event; by log2(.count); enable" >ctl
	echo 'sum .count' >ctr01ctl
	"$SUBJECT" pwrite 4096 pwrite 8191 pwrite 8191 pwrite 0 pwrite 1 pwrite 2 pwrite 3 pwrite 512
	equal "$(tr -s ' ' <top)" 'log2(.count) ctr00 ctr01
0 1 0
1 1 1
2 2 5
512 1 512
4096 3 20478'
	equal "$(cat counts)" '8 20996'
	equal "$(awk '/\|/ { print $NF ":" $1 }' report | xargs)" \
		'0:1 1:1 2:2 4:0 8:0 16:0 32:0 64:0 128:0 256:0 512:1 1024:0 2048:0 4096:3'
	equal "$(tail -n 1 top.json)" '{"log2(.count)":4096,"ctr00":3,"ctr01":20478}'
}

@test "sum works without keys beside a plain slot, and an error adds nothing" {
	event=syscalls:sys_exit_pwrite64
	echo "pid $BASHPID; set $event,$event; enable" >ctl
	echo 'sum .ret' >ctr00ctl
	"$SUBJECT" pwrite 100 pwrite -5 pwrite 23
	equal "$(cat counts)" '123 3'
}

@test "a filter applies to keyed hits" {
	echo "pid $BASHPID; set syscalls:sys_enter_pwrite64; filter count >= 10; sum .count" >ctl
	echo 'by comm,.count; enable' >ctl
	"$SUBJECT" pwrite 9 pwrite 10 pwrite 1 pwrite 10 pwrite 30
	equal "$(tail -n +2 top | tr -s ' ')" "$COMM 30 30"$'\n'"$COMM 10 20"
	cell_is 1.000 stat coverage slot=ctr00
}

@test "tasks whose hits fail the filter do not use up the room for names" {
	max=$(sed -n 's/^max_keys //p' "$MNT/info")
	echo "pid $BASHPID; set syscalls:sys_enter_getsid,syscalls:sys_enter_getpgid" >ctl
	echo 'filter pid != 0; by tid,log2(.pid); enable' >ctl
	"$SUBJECT" threads $((2 * max + 100)) sleep 200 distinct 7 >/dev/null
	equal "$(own_rows | cut -d ' ' -f 4-)" '0 7'
}

@test "another user of the tracepoint still counts every hit" {
	start_workload getsid 1000
	mkdir ../plain
	echo "pid $WORKLOAD; set syscalls:sys_enter_getsid; enable" >../plain/ctl
	spawn sleep 60
	echo "pid $PID; set syscalls:sys_enter_getsid; by .pid; enable" >ctl
	go "$WORKLOAD"
	count_is ../plain/ctr00 1000
	count_is ctr00 0
}

@test "ctl says which keys can hold a kernel address" {
	echo 'cpus all; set kmem:kmalloc; by .ptr,.bytes_req' >ctl
	matches "$(cat ctl)" '^# kmem:kmalloc: \.ptr can hold a kernel address'
	not grep 'bytes_req can' ctl
}
