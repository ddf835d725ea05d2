# A bank that is sampling keeps what it has folded, and a later read adds only the new samples.

load sampling

# Prints every file that is folded. pprof's numbering depends on the order of the samples.
all_files() {
	cat profile hot hot.json flame.svg diff.svg
	zcat profile.pb.gz | wc -c
}

# An edit discards what was folded.
is_as_if_fresh() {
	all_files >"$WORK/continued"
	echo 'buffer 16M' >ctl
	all_files | cmp - "$WORK/continued"
}

# The page faults of the parsers that have ended.
parsers_work() {
	cut -d' ' -f11 "/proc/$DAEMON/stat"
}

bytes_read() {
	awk '$1 == "rchar:" { print $2 }' "/proc/$DAEMON/io"
}

@test "files that were read along the way are as those that are read once" {
	enter_bank
	sample_cgroup
	on_cpu 0 split 5
	echo 'baseline .' >ctl
	for depth in 3 5 2; do
		all_files >/dev/null
		on_cpu $((depth % $(nproc))) -n "deep$depth" -d "$depth" branch 100
	done
	weighs . 320
	is_as_if_fresh
}

@test "a slot's first sample, and losses, reach stacks that were folded before" {
	enter_bank
	sample_cgroup "set $CALL,syscalls:sys_enter_getsid; period 1; buffer 4K"
	on_cpu 0 split 1
	all_files >/dev/null
	in_cgroup "$CGROUP" workload getsid 3
	weighs ';\[ctr00 .*;heavy$' 3
	on_cpu 0 split 500
	all_files >/dev/null
	on_cpu 0 split 500
	weighs . 4007
	is_as_if_fresh
}

@test "the bank's own files follow its periods as they close and go" {
	enter_bank
	sample_cgroup 'history 1s 1s'
	on_cpu 0 split 1
	wait_for eval 'grep -q heavy history/*/profile'
	weighs ';heavy$' 3
	on_cpu 0 -d 2 branch 10
	weighs branch 10
	wait_for weighs ';heavy$' 0
}

@test "a debug file is parsed once, and again when it comes, changes or is closed to the reader" {
	enter_bank
	split_off_names
	mv "$WORK/names" "$WORK/later"
	sample_cgroup
	chmod 644 profile
	on_cpu 0 split 1
	weighs ';heavy$' 0
	mv "$WORK/later" "$WORK/names"
	on_cpu 0 split 1
	weighs ';heavy$' 6
	before=$(parsers_work)
	on_cpu 0 split 1
	weighs ';heavy$' 9
	equal "$(parsers_work)" "$before"
	equal "$(as_user 54321 cat profile | weight ';heavy$' -)" 9
	chmod 600 "$WORK/names"
	on_cpu 0 split 1
	equal "$(as_user 54321 cat profile | weight ';heavy$' -)" 0
	weighs ';heavy$' 12
	objcopy --redefine-sym heavy=weighty "$WORK/names"
	weighs ';weighty$' 12
}

@test "a JIT map that changes renames earlier samples, whether or not the bank is sampling" {
	enter_bank
	sample_cgroup
	start "$SUBJECT" jit 7
	JIT_MAP=/tmp/perf-$WORKLOAD.map
	echo "$WORKLOAD" >"$CGROUP/cgroup.procs"
	go
	weighs ';JS:hot' 7
	read -r start size _ <"$JIT_MAP"
	echo '1000 10 elsewhere' >>"$JIT_MAP"
	on_cpu 0 split 1
	weighs ';JS:hot' 7
	echo "$start $size recompiled" >>"$JIT_MAP"
	on_cpu 0 split 1
	weighs ';recompiled$' 7
	echo disable >ctl
	weighs ';recompiled$' 7
	echo "$start $size again" >>"$JIT_MAP"
	weighs ';again$' 7
}

@test "what is kept for a user counts against their quota, and gives way to what they open" {
	enter_bank -o quota_profile_bytes=2M
	sample_cgroup
	chmod 644 profile hot flame.svg profile.pb.gz diff.svg
	for _ in 1 2; do
		on_cpu 0 -d 7 branch 200
		as_user 54321 bash -c 'exec 3<profile 4<hot 5<hot.json 6<hot.csv 7<flame.svg 8<profile.pb.gz'
	done
	equal "$(as_user 54321 cat profile | weight . -)" 400
}

@test "the kernel's symbols are read once, and again for a BPF program that is new" {
	enter_bank
	spawn workload getsid 100000000000
	echo "pid $PID; set cpu-clock; freq 4999; stack; enable" >ctl
	wait_for grep -q 'sys_getsid' profile
	names_without_reading() {
		before=$(bytes_read)
		echo reset >ctl
		wait_for grep -q 'sys_getsid' hot
		[ $(($(bytes_read) - before)) -lt $(($(wc -c </proc/kallsyms) / 2)) ]
	}
	# Other programs may load BPF at any time, which rightly has the symbols read again.
	wait_for names_without_reading
	mkdir ../keyed
	# This event's programs run at every system call, with interrupts on.
	echo "pid $PID; set syscall-time; by pid; enable" >../keyed/ctl || skip 'needs BPF'
	grep -qF '[bpf]' /proc/kallsyms || skip 'needs net.core.bpf_jit_kallsyms'
	wait_for grep -q 'bpf_prog_[0-9a-f]\{16\}_' hot
}
