# profile.pb.gz, as Go's pprof reads it.

load sampling

setup() {
	[ -n "$(type -P go)" ] || skip 'needs go' # need_program would find the function
	enter_bank
}

# pprof OPTION...: reads the mount's file, or $PPROF_FILE.
pprof() {
	HOME=$WORK PPROF_TMPDIR=$WORK TZ=UTC env go tool pprof "$@" "${PPROF_FILE:-profile.pb.gz}" 2>&1
}

# flat NAME OPTION...: a function's own value and its total.
flat() {
	pprof -top -nodefraction=0 "${@:2}" | awk -v name="$1" '$NF == name { print $1, $4 }'
}

@test "pprof has the stacks, the program, its build id and the time" {
	need_program readelf
	before=$EPOCHSECONDS
	record stack "$SUBJECT" split 100
	gzip -t <profile.pb.gz
	equal "$(flat heavy):$(flat light):$(flat main)" '300 300:100 100:0 400'
	matches "$(pprof -traces | xargs)" ' 300 heavy split main '
	header=$(pprof -top)
	matches "$header" '^File: subject$'
	matches "$header" "^Build ID: $(readelf -n "$SUBJECT" | awk '/Build ID/ { print $3 }')\$"
	matches "$header" "^Type: $CALL\$"
	between "$(pprof -raw | sed -n 's/^Time: \(.*\) UTC/\1/p' | date -f - +%s)" "$before" "$EPOCHSECONDS"
	equal "$(stat -c %a profile.pb.gz)" 600
}

@test "pprof's own symbolizer finds the same functions at the addresses, in every process" {
	need_program addr2line
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	SUBJECT=$SUBJECTS/impostor on_cpu 0 split 1
	for _ in 1 2 3; do on_cpu 0 split 10; done
	stop
	matches "$(pprof -top)" '^File: subject$'
	equal "$(pprof -raw | grep -c "$SUBJECT")" 1
	equal "$(pprof -top -symbolize=force -lines | awk '/subject\.[ch]:/ { sum += $1 } END { print sum }')" 124
	equal "$(pprof -top -symbolize=force -focus=heavy | grep -o 'accounting for [0-9]*')" 'accounting for 90'
}

@test "each slot has a sample type, with the sum of its periods" {
	start taskset -c 0 "$SUBJECT" uneven 3000
	echo "pid $WORKLOAD; set task-clock,$CALL,$CALL; period 1000000" >ctl
	echo 'period 10' >ctr01ctl
	echo 'freq 999' >ctr02ctl
	echo enable >ctl
	go
	echo disable >ctl
	pprof -raw >"$WORK/raw"
	matches "$(cat "$WORK/raw")" '^samples/count task-clock/nanoseconds\[dflt\] ctr01/count ctr02/count$'
	matches "$(cat "$WORK/raw")" '^Period: 1000000$'
	equal "$(awk '/^Locations/ { exit } /^ +[0-9]+ / { for (i = 1; i <= 4; i++) sum[i] += $i }
		END { printf "%d %d %d %d\n", sum[1], sum[2], sum[3], sum[4] }' "$WORK/raw")" \
		"$(awk 'NR > 1 { sum[$5] += $8 }
		END { printf "%d %d %d %d\n", NR - 1, sum["ctr00"], sum["ctr01"], sum["ctr02"] }' trace)"
}

@test "samples have the labels pid, comm and cgroup" {
	make_cgroup
	mkdir "$CGROUP/job"
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	on_cpu 0 -n $'gone\xff' split 1
	spawn python3 -c 'import os, sys, time
open(sys.argv[1], "w").write("0")
for _ in range(7):
    os.sched_get_priority_min(0)
time.sleep(60)' "$CGROUP/job/cgroup.procs"
	wait_for count_is ctr00 11
	stop
	chosen() { pprof -top "-tagfocus=$1" | sed -n 's/.*accounting for \([0-9]*\).*/\1/p'; }
	equal "$(chosen "pid=$PID") $(chosen comm=python3) $(chosen "cgroup=^$CGROUP_NAME/job\$")" '7 7 7'
	equal "$(chosen 'comm=^gone\\xff$') $(chosen "cgroup=^$CGROUP_NAME\$")" '4 4'
}

@test "a process that has exited, or has moved, has the cgroup of each sample" {
	make_cgroup
	mkdir "$CGROUP"/{first,second}
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; enable" >ctl
	python3 -c 'import os, sys
for cgroup, calls in ("first", 3), ("second", 5):
    open(f"{sys.argv[1]}/{cgroup}/cgroup.procs", "w").write("0")
    for _ in range(calls):
        os.sched_get_priority_min(0)' "$CGROUP"
	stop
	rmdir "$CGROUP"/{first,second}
	equal "$(pprof -tags | awk -v top="$CGROUP_NAME/" 'index($NF, top) == 1 { print $1 + 0, $NF }' | xargs)" \
		"5 $CGROUP_NAME/second 3 $CGROUP_NAME/first"
}

@test "pprof sees the losses, and opens a file without samples" {
	matches "$(pprof -raw)" '^samples/count$'
	record 'buffer 4K' taskset -c 0 "$SUBJECT" split 100
	equal "$(flat '[lost]' -sample_index=samples):$(flat heavy)" '272 272:128 128'
	matches "$(pprof -top)" '^272 samples were lost$'
}

@test "only root gets the kernel's addresses and names" {
	start_workload fault 20
	echo "pid $WORKLOAD; set kmem:mm_page_alloc; period 1; stack; enable" >ctl
	go
	stop
	matches "$(pprof -raw)" ': 0xffff[0-9a-f]+ M=[0-9]+ .*alloc'
	chmod 644 profile.pb.gz
	as_user 54321 cat profile.pb.gz >"$WORK/seen"
	PPROF_FILE=$WORK/seen pprof -raw >"$WORK/raw"
	matches "$(cat "$WORK/raw")" ': 0x0 M=[0-9]+ \[kernel\] '
	not grep -E ': 0xffff|handle_mm_fault' "$WORK/raw"
}
