# Fails each allocation or descriptor in turn. Reading a sample file must then fail or be complete.

load sampling

setup() {
	need_root
	make_work
	export FAULT_FILE=$WORK/faults
	PATH=$BUILD/test/faults/faulty:$PATH enter_bank
	mkdir ../a # the bank that `sweep` reads
	cd ../a || return
}

# sweeps KINDS FILE...
sweeps() {
	local file kind failures before
	before=$(descriptors)
	for file in "${@:2}"; do
		for kind in $1; do
			failures=$(cd "$MNT" && "$BUILD/test/faults/sweep" "$kind" "$DAEMON" read "bank/a/$file")
			between "$failures" 1 10000
		done
	done
	are_closed() { [ "$(descriptors)" -le "$before" ]; }
	wait_for are_closed
}

@test "samples with losses, two slots and a name to escape" {
	start taskset -c 0 "$SUBJECT" -n "$AWKWARD" split 100
	echo "pid $WORKLOAD; set $CALL,$CALL; period 1; buffer 16K; enable" >ctl
	go
	stop
	echo 'baseline .' >ctl
	matches "$(cat trace)" ' heavy$'
	matches "$(cat trace)" ' lost [0-9]+$'
	sweeps 'allocation descriptor' trace profile hot flame.svg diff.svg profile.pb.gz perf.data
}

@test "a baseline is taken whole, or not at all" {
	record stack "$SUBJECT" split 1
	cd "$MNT"
	between "$("$BUILD/test/faults/sweep" allocation "$DAEMON" write 'bank/a nobaseline' \
		'bank/a baseline .')" 1 10000
}

@test "periods of history" {
	record 'stack; history 1h 1h' "$SUBJECT" split 1
	sweeps allocation profile history/*/profile.pb.gz
}

@test "stacks through generated code" {
	record_jit 1
	weighs ';main;jit;JS:hot' 1
	sweeps allocation profile
}

@test "a profile that goes on from an earlier read" {
	sample_cgroup
	on_cpu 0 split 1
	sweeps allocation profile profile.pb.gz
}

@test "samples in the kernel" {
	start_workload fault 1
	echo "pid $WORKLOAD; set kmem:mm_page_alloc; period 1; enable" >ctl
	go
	stop
	grep -q _stext perf.data
	sweeps descriptor perf.data
}
