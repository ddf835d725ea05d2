#!/usr/bin/env bats
# Many operations at once, and shutdown in the middle of them.

load ../support/pmcfs

kernel_descriptors() {
	find "/proc/$(serving_pid)/fd" -lname '*perf_event*' -o -lname '*pidfd*' -o -lname '*bpf*' | wc -l
}

nothing_is_left() {
	equal "$(ls bank)" clone && equal "$(kernel_descriptors)" 0
}

# Leaves readers blocked on every kind of stream, with samplers running, and their ids in READERS.
block_readers() {
	local file
	mkdir bank/a
	echo 'cpus all; set syscalls:sys_enter_vhangup,cpu-clock; interval 1h; enable' >bank/a/ctl
	echo 'period 1; stack' >bank/a/ctr00ctl
	echo 'set cpu-clock; freq 999; stack; enable' >all/ctl
	echo "bank/h mkdir; pid $BASHPID; set faults; period 50; stack dwarf; history 1s 1m; enable" >ctl
	READERS=()
	cd "$WORK" || return
	for file in watch wait trace; do
		spawn cat "$MNT/bank/a/$file" >/dev/null 2>&1
		READERS+=("$PID")
	done
	wait_for is_blocked "${READERS[@]}"
}

readers_have_failed() {
	local pid
	for pid in "${READERS[@]}"; do
		wait_for has_exited "$pid"
		not wait "$pid"
	done
}

@test "SIGTERM ends cleanly while banks catch up with a cgroup" {
	local n
	make_cgroup
	mount_pmcfs
	for n in {1..40}; do
		echo "bank/b$n mkdir; cgroup $CGROUP_NAME/web; set cs; enable"
	done >ctl
	mkdir "$CGROUP/web"
	unmount_pmcfs
}

@test "everything at once: no count steps back, and nothing is left behind" {
	make_cgroup
	mkdir "$WORK/conf.d"
	echo 'bank/kept mkdir; cpus all; set cs; enable' >"$WORK/conf.d/first.conf"
	mount_pmcfs -o "counters=4,config=$WORK/conf.d"
	echo 'bank/k mkdir; cpus 0; set cs' >ctl
	echo 'set cs,cpu-clock; enable' >all/ctl
	echo 'set faults; enable' >core0000/ctl
	"$BUILD/test/faults/stress" "${STRESS_ROUNDS:-50}" "$CGROUP" "$WORK/conf.d/second.conf" ||
		fail "$(tail -n 20 errors)"
	find bank -maxdepth 1 \( -name 'b[0-9]' -o -name '[kr]*' \) -prune -exec rmdir {} +
	printf '%s clear\n' all core0000 >ctl
	wait_for nothing_is_left
}

@test "SIGTERM ends blocked readers and live samplers cleanly" {
	mount_pmcfs
	block_readers
	unmount_pmcfs
	readers_have_failed
}

@test "so does a forced unmount" {
	mount_pmcfs
	block_readers
	umount --force --lazy "$MNT"
	readers_have_failed
	wait_for has_exited "$DAEMON"
	unmount_pmcfs
}
