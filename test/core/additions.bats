#!/usr/bin/env bats
# name, label, enable onexec and counts.
# shellcheck disable=SC2016 # for the inner shells

load ../shell/shell

setup() {
	mount_pmcfs
}

# Remounts with the configuration that the root ctl has now, which must then read the same.
reload() {
	cat ctl >"$WORK/saved"
	unmount_pmcfs
	mount_pmcfs -o "config=$WORK/saved"
	equal "$(cat errors)" ''
	equal "$(cat ctl)" "$(cat "$WORK/saved")"
}

@test "a name is in every table and series, and costs no count" {
	enter_own_bank
	echo "set $CALLS,cs; enable" >ctl
	calls 5
	echo 'name calls' >ctr00ctl
	cell_is calls stat name slot=ctr00 count=5 doubt=-
	cell_is - stat name slot=ctr01
	cell_is 5 "$MNT/stat" count name=calls
	equal "$(head -n 2 watch | cell - name)" calls
	matches "$(cat report)" "$CALLS.*\\(calls\\)"
	matches "$(cat "$MNT/metrics.prom")" '^pmcfs_events_total\{.*,name="calls"\} 5$'
	echo noname >ctl
	cell_is - stat name slot=ctr00 count=5
}

@test "perf's name= term names a slot for as long as it has that event" {
	make_bank b 'cpus 0; set page-faults/name=faults/,cs'
	cell_is faults bank/b/percpu name slot=ctr00
	echo 'set cs' >bank/b/ctr00ctl
	cell_is - bank/b/stat name slot=ctr00
	echo 'name mine; set page-faults' >bank/b/ctr00ctl
	cell_is mine bank/b/stat name slot=ctr00
	echo 'set cs/name=ctr07/' >bank/b/ctr01ctl
	cell_is - bank/b/stat name slot=ctr01
}

@test "a bad name or label is EINVAL with its cause, and changes nothing" {
	local before line cause
	make_bank b 'cpus 0; set cs; name good; label team=web'
	before=$(cat bank/b/ctl)
	while IFS='|' read -r line cause; do
		refuses EINVAL bank/b/ctl "enable; $line" "$cause"
		equal "$(cat bank/b/ctl)" "$before"
	done <<-EOF
		name|needs an argument
		name two words|one word
		name "a\\nb"|one word
		name a$(printf '\xc2\xa0')b|one word
		name a$(printf '\xe2\x80\xa8')|one word
		set cs/name='$(printf '\xe3\x80\x80')a'/|one word
		name -|another meaning
		name ctr07|another meaning
		name $(repeated n $(($(info max_slot_name_bytes) + 1)))|at most 255
		set cs/name=-/|another meaning
		label team|try label team=web
		label team=|not empty
		label =web|key is made of
		label 1a=b|key is made of
		label a-b=c|key is made of
		label __name__=x|key is made of
		label le=1|Prometheus reserves
		label a=1 b=2|one KEY=VALUE
		label a=1,b=2|one KEY=VALUE
		label team="web",env="prod"|closing quote
		label a='1' b='2'|closing quote
		label a="1|closing quote
		label a=$(repeated v "$(info max_labels_bytes)")|at most 1023
		nolabel a-b|key is made of
	EOF
	refuses EINVAL bank/b/ctr00ctl 'label a=b' 'whole bank'
}

@test "every label that pmcfs sets is refused" {
	local key
	make_bank b "cpus 0; set $CALLS; name n; filter pid == 0; freq 9; enable"
	make_bank c 'cgroup pmcfs-test-absent; set cs; enable'
	for key in $(grep -oE '[{,][a-z_]+="' metrics.prom | tr -dc 'a-z_\n' | sort -u); do
		refuses EINVAL bank/b/ctl "label $key=x" "sets the label $key"
	done
	between "$(wc -l <errors)" 10 20
}

@test "labels are on each series of their bank, and can be replaced and removed" {
	need_program promtool
	make_bank b 'cpus 0; set cs; label team = web; label note="a \"b\", c=\\ é"; label team=db'
	make_bank c 'cpus 0; set cs'
	promtool check metrics <metrics.prom
	equal "$(grep -cF ',note="a \"b\", c=\\ é",team="db"' metrics.prom)" \
		"$(grep -c 'bank="bank/b"' metrics.prom)"
	not grep 'bank/c.*team' metrics.prom
	echo 'nolabel note' >bank/b/ctl
	equal "$(grep '^label' bank/b/ctl)" 'label team=db'
	echo nolabel >bank/b/ctl
	not grep team= metrics.prom
}

@test "the ctl of a bank with labels, written back, drops those that were added since" {
	local before
	make_bank b 'cpus 0; set cs; label site=a'
	before=$(cat bank/b/ctl)
	echo 'label later=1' >bank/b/ctl
	echo "$before" >bank/b/ctl
	equal "$(cat bank/b/ctl)" "$before"
}

@test "a cgroup whose name has another meaning reads back and is saved with ./" {
	local name before
	for name in self SELF 0::/job 1:cpu:/job; do
		make_bank b "cgroup ./$name"
		before=$(cat bank/b/ctl)
		matches "$before" "^cgroup \./$name\$"
		echo "$before" >bank/b/ctl
		equal "$(cat bank/b/ctl)" "$before"
		reload
		equal "$(cat bank/b/ctl)" "$before"
		rmdir bank/b
	done
}

@test "a configuration has no cgroup self" {
	echo 'bank/b mkdir; cgroup self' >"$WORK/conf"
	unmount_pmcfs
	mount_pmcfs -o "config=$WORK/conf"
	matches "$(cat errors)" 'no process to be self'
	not test -e bank/b
}

@test "names and labels are saved" {
	local before
	make_bank b 'cpus 0; set cs/name=lost/,faults/name=kept/,cs; label a="x; #y"; label b="c=d e=f"'
	echo noname >bank/b/ctr00ctl
	echo "name '\"q;#'" >bank/b/ctr02ctl
	echo 'label rack=7' >all/ctl
	before=$(grep ^pmcfs_slot_state metrics.prom)
	reload
	equal "$(cell bank/b/stat name | xargs -d '\n')" '- kept "q;#'
	equal "$(grep ^pmcfs_slot_state metrics.prom)" "$before"
	matches "$(cat all/ctl)" '^label rack=7$'
}

@test "enable onexec counts the system calls of /bin/true as perf stat does" {
	local events=raw_syscalls:sys_enter,raw_syscalls:sys_exit,sched:sched_process_exec
	need_program perf
	mkdir bank/b
	(echo "pid self; set $events; enable onexec" >bank/b/ctl && exec /bin/true)
	perf stat -x , -o "$WORK/perf" -e "$events" /bin/true
	equal "$(cat bank/b/counts)" "$(awk -F , '/^[0-9]/ { print $1 }' "$WORK/perf" | xargs)"
	equal "$(cell bank/b/stat doubt | xargs)" '- - -'
}

# before_exec LINE...: writes each line to bank/b, makes 3 calls, and execs a program that makes 7.
before_exec() {
	python3 -c '
import os, sys
for line in sys.argv[1:]:
    with open("bank/b/ctl", "w") as ctl:
        print(line, file=ctl)
for _ in range(3):
    os.getpgid(0)
os.execvp("workload", ["workload", "getpgid", "7"])' "pid self; clear; set $CALLS; enable onexec" "$@"
}

@test "a command between enable onexec and the exec has its usual effect" {
	mkdir bank/b
	before_exec
	cell_is 7 bank/b/stat count doubt=-
	before_exec disable
	cell_is 0 bank/b/stat count state=off enabled_ns=0
	before_exec enable
	cell_is 10 bank/b/stat count
	before_exec enable 'enable onexec'
	cell_is 7 bank/b/stat count
	before_exec reset 'filter pid == 0' 'period 1'
	cell_is 7 bank/b/stat count samples=7 doubt=-
	before_exec 'period 1' disable
	cell_is 0 bank/b/stat count samples=0
}

# after_child LINE...: a child execs and makes 5 calls. Then each line is written. A second child,
# which had also called exec before that, makes 20 calls, the parent 3, and a third child 100.
after_child() {
	python3 -c '
import os, subprocess, sys
def write(line):
    with open("bank/b/ctl", "w") as ctl:
        print(line, file=ctl)
write(sys.argv[1])
subprocess.run(["workload", "getpgid", "5"])
second = subprocess.Popen(["sh", "-c", "echo; read _; workload getpgid 20"], stdin=-1, stdout=-1)
second.stdout.readline()
for line in sys.argv[2:]:
    write(line)
second.communicate()
for _ in range(3):
    os.getpgid(0)
subprocess.run(["workload", "getpgid", "100"])' "pid self; clear; set $CALLS; enable onexec" "$@"
}

@test "after a child's exec, its parent still waits for its own" {
	mkdir bank/b
	after_child
	cell_is 125 bank/b/stat count doubt=-
	after_child 'filter pid == 0'
	cell_is 125 bank/b/stat count coverage=1.000
	after_child 'period 1' reset
	cell_is 120 bank/b/stat count samples=120 doubt=-
	after_child share reset
	cell_is 120 bank/b/stat count doubt=-
	after_child "set $CALLS,$CALLS"
	equal "$(cat bank/b/counts)" '120 120'
	after_child enable
	cell_is 128 bank/b/stat count
}

@test "enable onexec leaves the wait out of enabled_ns, and then reads back as enable" {
	mkdir bank/b
	mkfifo "$WORK/go"
	spawn sh -c 'echo "pid self; set cs; enable onexec" >bank/b/ctl; read -r _ <"$0"; exec sleep 60' "$WORK/go"
	wait_for grep -q 'enable onexec$' bank/b/ctl
	cell_is 0 bank/b/stat enabled_ns state=on count=0
	echo >"$WORK/go"
	wait_for grep -q 'enable$' bank/b/ctl
	not cell_is 0 bank/b/stat enabled_ns
}

@test "a process that ends before its exec has no whole count" {
	mkdir bank/b
	(echo 'pid self; set page-faults; enable onexec' >bank/b/ctl)
	cell_is gap bank/b/stat doubt state=ended coverage=0.000
	matches "$(cat bank/b/ctl)" '^# the process ended without an exec'
	echo disable >bank/b/ctl
	cell_is gap bank/b/stat doubt state=off coverage=0.000
	echo reset >bank/b/ctl
	cell_is - bank/b/stat doubt
}

@test "the scripts count a command that busybox's shell has built in" {
	need_program busybox
	export PMCFS=$MNT
	run -1 busybox sh "$SOURCE/doc/examples/repeat-gate" 1 page-faults 5 -- sort /etc/passwd
	run -0 busybox sh "$SOURCE/doc/examples/count-command" -e page-faults sort /etc/passwd
	matches "$output" '^ +[1-9][0-9,]* +page-faults'
}

@test "enable onexec needs a process" {
	refuses EINVAL all/ctl 'set cs; enable onexec' 'needs a process'
	refuses EINVAL all/ctl 'enable later' onexec
}

@test "counts has each slot in use on one line" {
	local first second rest
	enter_own_bank
	equal "$(od -An -c counts | xargs -0 | tr -d ' \n')" '\n'
	echo "set $CALLS; enable" >ctr00ctl
	echo "set syscalls:sys_enter_getsid; enable" >ctr03ctl
	echo 18446744073709551615 >ctr03
	calls 12
	read -r first second rest <counts
	equal "$first $second:$rest" '12 18446744073709551615:'
	equal "$(stat -c %a:%u:%g counts)" "$(stat -c %a:%u:%g stat)"
}

@test "repeat-gate -j prints JSON, with any awk" {
	local awk probe=$WORK/'a"b\c'
	need_program jq
	cp "$(command -v workload)" "$probe"
	mkdir "$WORK/bin"
	for awk in gawk mawk busybox; do
		need_program "$awk"
		ln -sf "$(command -v "$awk")" "$WORK/bin/awk"
		PATH=$WORK/bin:$PATH PMCFS=$MNT run -1 --separate-stderr "$SOURCE/doc/examples/repeat-gate" -j 2 \
			"$CALLS,uprobe:$probe:main" 0040,0 sh -c 'echo noise; workload getpgid 41'
		equal "$(jq -c '[.mean, .deviation, .runs, .limit, .over]' <<<"$output" | xargs)" \
			'[41,0,2,40,true] [0,0,2,0,false]'
		equal "$(jq -r .event <<<"$output" | tail -n 1)" "uprobe:$probe:main"
	done
}
