# Uprobes, breakpoints, filters and LiteOS's events, against a program that causes known numbers.
# shellcheck disable=SC2016 # for the inner shells
load ../support/pmcfs
load machines

setup() {
	mount_pmcfs
	# A file of its own tells this test's probes from any others on the machine.
	SUBJECT=$WORK/subject
	cp "$BUILD/test/event/subject" "$SUBJECT"
}

teardown() {
	local status=0
	clean_up || status=$?
	[ -z "${FOREIGN_PROBE:-}" ] || echo "-:$FOREIGN_PROBE" >>"$(tracefs)/uprobe_events"
	return "$status"
}

address_of() {
	nm "$SUBJECT" | awk -v name="$1" '$3 == name { print "0x" $1 }'
}

offset_of() {
	objdump -dF "$SUBJECT" | sed -n "s/^[0-9a-f]* <$1> (File Offset: \(.*\)):\$/\1/p"
}

tracefs() {
	awk '$3 == "tracefs" { print $2; exit }' /proc/mounts
}

# Prints the probes that daemons have made since $WORK/before was written.
new_probes() {
	grep pmcfs_ "$(tracefs)/dynamic_events" | cut -d ' ' -f 1 | grep -vxFf "$WORK/before" || true
}

save_probes() {
	cat ctrdesc >/dev/null # This mounts tracefs.
	cut -d ' ' -f 1 "$(tracefs)/dynamic_events" >"$WORK/before"
}

probes_are() {
	equal "$(new_probes | wc -l)" "$1"
}

# add_functions NAME ADDRESS...: gives the subject static functions of one name.
add_functions() {
	local name=$1 text address options=()
	shift
	text=0x$(objdump -h "$SUBJECT" | awk '$2 == ".text" { print $4 }')
	for address; do
		options+=(--add-symbol "$name=.text:$((address - text)),local,function")
	done
	objcopy "${options[@]}" "$SUBJECT"
}

# Writes a copy of the subject whose .strtab is 512 MiB long.
inflate_symbols() {
	local headers index
	headers=$(readelf -h "$SUBJECT" | awk '/Start of section headers/ { print $5 }')
	index=$(readelf -SW "$SUBJECT" | sed -n 's/^ *\[ *\([0-9]*\)\] \.strtab .*/\1/p')
	cp "$SUBJECT" "$1"
	printf '\0\0\0\x20' | dd of="$1" bs=1 seek=$((headers + 64 * index + 32)) conv=notrunc status=none
	truncate -s 1G "$1"
}

device_interrupts() {
	awk 'NR == 1 { cpus = NF } $1 ~ /^[0-9]+:$/ { for (i = 2; i <= cpus + 1; i++) sum += $i }
		END { print sum + 0 }' /proc/interrupts
}

@test "uprobes count calls and returns exactly, however they are spelt" {
	local offset names=("uprobe:$SUBJECT:"{counted,peek,counted%return,peek+0})
	offset=$(offset_of peek)
	names+=("uretprobe:$SUBJECT:counted" "uprobe:$SUBJECT:$offset")
	measure a "set $(IFS=, && echo "${names[*]}")" "$SUBJECT" calls 500
	equal "$(cell bank/a/stat count | xargs)" '500 1000 500 1000 500 1000'
}

@test "static functions of one name are summed, each once, up to a limit" {
	local main
	main=$(address_of main)
	add_functions twin "$(address_of counted)" "$(address_of peek)" "$(address_of peek)"
	# shellcheck disable=SC2046 # a word for each address
	add_functions crowd $(seq $((main)) $((main + 16)))
	measure a "set uprobe:$SUBJECT:twin" "$SUBJECT" calls 100
	count_is bank/a/ctr00 300
	refuses E2BIG all/ctr00ctl "set uprobe:$SUBJECT:crowd" 'more than 16'
}

@test "a probed program can fork, and its children count" {
	measure a "set uprobe:$SUBJECT:counted" "$SUBJECT" forks 300
	count_is bank/a/ctr00 600
	cell_is - bank/a/stat doubt slot=ctr00
}

@test "a probed program's grandchildren count" {
	printf '6.12\n%s\n' "$(uname -r)" | sort -CV || skip "needs Linux 6.12; test/event/arm.sh has the rest"
	measure a "set uprobe:$SUBJECT:counted" "$SUBJECT" nests 300
	count_is bank/a/ctr00 600
	cell_is - bank/a/stat doubt slot=ctr00
	measure b "set uprobe:$SUBJECT:counted; period 1; enable onexec" "$SUBJECT" nests 300
	count_is bank/b/ctr00 600
}

@test "another program's uprobe counts children too" {
	local offset name=probe_${WORK##*.}
	cat ctrdesc >/dev/null # This mounts tracefs.
	offset=$(offset_of counted)
	echo "p:$name/counted $SUBJECT:$offset" >>"$(tracefs)/uprobe_events"
	FOREIGN_PROBE=$name/counted
	measure a "set $name:counted" "$SUBJECT" forks 300
	count_is bank/a/ctr00 600
}

@test "a uprobe takes two of a user's descriptors for each thread, and others on its line one" {
	local probe=uprobe:$SUBJECT:counted
	mount_pmcfs -o quota_descriptors=35
	chmod 1777 bank
	start_workload -u 4001 -t 9 getsid 1
	as_user 4001 mkdir bank/a
	refuses -u 4001 EDQUOT bank/a/ctl "pid $WORKLOAD; set $probe,$probe,$probe" descriptors
	as_user 4001 put bank/a/ctl <<<"pid $WORKLOAD; set $probe,$probe; enable"
}

@test "a uprobe finds a function in a stripped library, in its present version alone" {
	local libc
	libc=$(ldd "$SUBJECT" | awk '/libc\.so/ { print $3 }')
	measure a "set uprobe:$libc:eventfd" "$SUBJECT" allocs 70
	count_is bank/a/ctr00 70
	refuses EOPNOTSUPP all/ctr00ctl "set uprobe:$libc:memcpy" 'picks a function'
	equal "$(nm -D "$libc" | awk '$3 ~ /^glob@/ && !seen[$1]++' | wc -l)" 2
	save_probes
	echo "set uprobe:$libc:glob" >all/ctr00ctl
	probes_are 1
}

@test "a uprobe counts machine-wide, and setting it again by another path keeps the count" {
	ln -s subject "$WORK/link"
	echo "set uprobe:$SUBJECT:counted; enable" >all/ctr00ctl
	"$SUBJECT" calls 40
	echo "set uprobe:$WORK/link:counted" >all/ctr00ctl
	count_is all/ctr00 40
}

@test "a bad uprobe is refused with its reason" {
	head -c 2000 "$SUBJECT" >"$WORK/cut"
	inflate_symbols "$WORK/huge"
	refuses EINVAL all/ctr00ctl "set uprobe:$WORK/huge:counted" 'at most 256 MiB'
	refuses EINVAL all/ctr00ctl "set uprobe:$SUBJECT:counted+x" 'not an offset'
	refuses EINVAL all/ctr00ctl "set uprobe:$SUBJECT:nothing" 'defines no function nothing'
	refuses EINVAL all/ctr00ctl "set uprobe:$SUBJECT:watched" 'defines no function'
	refuses EINVAL all/ctr00ctl "set uprobe:$SUBJECT:0x7fffffff" 'past the end'
	refuses EINVAL all/ctr00ctl "set uprobe:$WORK/cut:counted" "$WORK/cut"
	refuses EINVAL all/ctr00ctl 'set uprobe:/etc/passwd:main' 'ELF'
	refuses EINVAL all/ctr00ctl 'set uprobe:subject:main' 'full path'
	refuses EINVAL all/ctr00ctl 'set uprobe:libc.so.6:malloc' 'ldd for a library'
	refuses EINVAL all/ctr00ctl "set uprobe:$MNT/info:main" 'inside pmcfs'
	refuses ENOENT all/ctr00ctl "set uprobe:$WORK/absent:main" 'cannot open'
}

@test "a uprobe on an instruction that the kernel cannot probe is refused, with a real errno" {
	[ "$(uname -m)" = x86_64 ] || skip 'needs x86, whose uprobes refuse hlt'
	local halt
	halt=$(objdump -d --disassemble=_start "$SUBJECT" | awk '$NF == "hlt" { print "0x" $1 }')
	add_functions halt "${halt%:}"
	# No process has the file mapped, so only the daemon's own mapping reveals the failure.
	refuses EOPNOTSUPP all/ctr00ctl "set uprobe:$SUBJECT:halt; enable" ': EOPNOTSUPP: .*halt'
	mkdir bank/later
	refuses EOPNOTSUPP bank/later/ctl "pid $BASHPID; set uprobe:$SUBJECT:halt" 'cannot probe the instruction'
	not grep -F '(null)' errors
}

@test "a probe is shared, has no second name, and goes with its last slot" {
	save_probes
	echo "set uprobe:$SUBJECT:counted; enable" | tee all/ctr00ctl >all/ctr01ctl
	probes_are 1
	not grep pmcfs_ ctrdesc
	refuses EINVAL all/ctr02ctl "set $(new_probes | sed 's/^p://; s,/,:,')" 'unknown event'
	echo clear >all/ctr00ctl
	probes_are 1
	echo clear >all/ctr01ctl
	wait_for probes_are 0
}

@test "a daemon sweeps up after a crashed one, and leaves a live one's probes" {
	local live=$MNT
	save_probes
	echo "set uprobe:$SUBJECT:counted" >all/ctr00ctl
	mount_pmcfs
	echo "set uprobe:$SUBJECT:peek; enable" >all/ctr00ctl
	crash_pmcfs
	probes_are 2
	mount_pmcfs
	echo "set uprobe:$SUBJECT:main" >all/ctr00ctl
	probes_are 2
	unmount_pmcfs
	probes_are 1
	echo enable >"$live/all/ctr00ctl"
	"$SUBJECT" calls 9
	count_is "$live/all/ctr00" 9
}

@test "a user may probe their own process, by symbol, in a file that they can read" {
	chmod 1777 bank
	chmod 755 "$SUBJECT"
	install -m 700 "$SUBJECT" "$WORK/secret"
	as_user nobody mkdir bank/u
	as_user nobody sh -c "echo 'pid self; set uprobe:$SUBJECT:counted; filter common_pid > 0; enable' \
		>bank/u/ctl && exec $SUBJECT calls 25"
	count_is bank/u/ctr00 25
	refuses -u nobody EACCES bank/u/ctr01ctl "set uprobe:$WORK/secret:counted"
	refuses -u nobody EPERM bank/u/ctr01ctl "set uprobe:$SUBJECT:counted+4" 'only root'
	refuses -u nobody EPERM bank/u/ctr01ctl "set uprobe:$SUBJECT:0x1000" 'only root'
	refuses -u nobody EPERM bank/u/ctr01ctl 'set kprobe:schedule' 'only root'
	refuses -u nobody EPERM bank/u/ctr01ctl 'set mem:0xffffffff81000000:w' 'only root'
}

@test "a user may not probe a file on FUSE" {
	local other=$MNT
	mount_pmcfs
	chmod 1777 bank
	as_user nobody mkdir bank/u
	refuses -u nobody EPERM bank/u/ctr00ctl "set uprobe:$other/info:main" 'on FUSE'
}

@test "breakpoints count writes and executions exactly" {
	measure a "set mem:$(address_of watched)/8:w:u,mem:$(address_of peek):x" "$SUBJECT" calls 200
	count_is bank/a/ctr00 600
	count_is bank/a/ctr01 400
}

@test "a breakpoint too many, or a misaligned one, is refused and leaves the rest" {
	local many
	many=$(printf 'mem:%#x/8:w,' $(seq 4096 8 4216))
	mkdir bank/a
	echo 'pid self; set mem:0x1000/8:w; enable' >bank/a/ctl
	cat bank/a/ctl >"$WORK/before"
	refuses EBUSY bank/a/ctl "set ${many%,}; enable" 'every breakpoint register'
	refuses EINVAL bank/a/ctl 'set mem:0x1001/8:w' 'alignment'
	diff bank/a/ctl "$WORK/before"
	cell_is on bank/a/stat state
}

@test "a filter counts exactly what matches" {
	measure a 'set syscalls:sys_enter_eventfd2; filter count == 0' "$SUBJECT" allocs 123
	measure b 'set syscalls:sys_enter_eventfd2; filter count != 0' "$SUBJECT" allocs 123
	count_is bank/a/ctr00 123
	count_is bank/b/ctr00 0
	refuses EINVAL all/ctr00ctl 'set sched:sched_switch; filter nosuchfield == 1' 'filter'
	refuses EINVAL all/ctr00ctl 'set cs; filter pid == 1' 'tracepoint'
}

@test "a pattern sums its tracepoints" {
	measure a 'set syscalls:sys_*_eventfd2' "$SUBJECT" allocs 50
	count_is bank/a/ctr00 100
	refuses EINVAL all/ctr00ctl 'set s*:*_exit' 'name one system'
	refuses E2BIG all/ctr00ctl 'set syscalls:*' 'at most 32'
}

@test "the warnings about levels are true" {
	measure a 'set syscalls:sys_enter_getsid:u,syscalls:sys_enter_getsid:k,raw_syscalls:sys_enter:u' \
		workload getsid 100
	count_is bank/a/ctr00 100
	count_is bank/a/ctr01 100
	count_is bank/a/ctr02 0
	matches "$(cat bank/a/ctr01ctl)" '^#.*level'
	matches "$(cat bank/a/ctr02ctl)" '^#.*zero'
}

@test "the warning about guests is true" {
	measure a 'set page-faults:G' workload fault 100
	between "$(count bank/a/ctr00)" 100 100000
	matches "$(cat bank/a/ctr00ctl)" '^#.*ignores :G'
}

@test "task switch counts each sleep" {
	measure a 'set task switch,sched:sched_switch' workload nap 200
	between "$(count bank/a/ctr00)" 200 100000
	near "$(count bank/a/ctr00)" "$(count bank/a/ctr01)" 2
}

@test "mem alloc rises by one for each allocation" {
	measure a 'set mem alloc' "$SUBJECT" allocs 0
	measure b 'set mem alloc' "$SUBJECT" allocs 20000
	near $(($(count bank/b/ctr00) - $(count bank/a/ctr00))) 20000 5
}

@test "mux pend counts each wait once" {
	grep -qx 'mux pend' ctrdesc || skip "needs lock:contention_begin, from Linux 5.19"
	measure a 'set mux pend' "$SUBJECT" contends 40
	# Forks and exits can meet on other mutexes.
	between "$(count bank/a/ctr00)" 40 70
}

@test "irq response follows the kernel's own count of device interrupts" {
	local before start end after file
	file=$(mktemp "$BUILD/test/event/irq.XXXXXX")
	before=$(device_interrupts)
	echo 'set irq response; enable' >all/ctr00ctl
	start=$(device_interrupts)
	dd if=/dev/zero of="$file" bs=4k count=20 oflag=dsync status=none
	end=$(device_interrupts)
	echo disable >all/ctr00ctl
	after=$(device_interrupts)
	rm "$file"
	[ "$end" -gt "$start" ] || skip "writing to the disk raises no interrupts here"
	# A line that two devices share runs both handlers.
	between "$(count all/ctr00)" $((end - start)) $((2 * (after - before)))
}

@test "tracepoints are each listed once while probes come and go" {
	local churn
	cat ctrdesc >"$WORK/names"
	equal "$(grep -v '^pmcfs_' "$(tracefs)/available_events" | grep -vxFf "$WORK/names")" ''
	not grep ^ftrace: "$WORK/names"
	for _ in 1 2 3 4; do
		spawn sh -ec 'for _ in $(seq 25); do
			exec 4<>bank/clone
			echo "pid self; set uprobe:$0:main; clear" >&4
		done' "$SUBJECT"
		churn=$PID
	done
	until has_exited "$churn"; do
		diff ctrdesc "$WORK/names"
	done
	wait "$churn"
}

# list_while_sched_gives ERRNO: runs `cat ctrdesc` while reads of that system's directory fail.
list_while_sched_gives() {
	spawn strace -qfp "$DAEMON" -o /dev/null -P "$(tracefs)/events/sched" \
		-e inject="getdents64:error=$1"
	wait_for is_traced
	run cat ctrdesc
	kill "$PID"
	wait "$PID" || true
}

@test "a system that is removed during a listing is skipped, and any other failure is reported" {
	need_program strace
	save_probes
	list_while_sched_gives EINVAL
	equal "$status" 0
	matches "$output" '^syscalls:sys_enter_read$'
	not matches "$output" '^sched:'
	list_while_sched_gives EIO
	equal "$status" 1
	matches "$(tail -n 1 errors)" 'cannot read .*/events/sched'
}

is_writing_a_probe() {
	grep -q 'write(' "$WORK/trace"
}

@test "an existing probe can be shared and released while the kernel adds another" {
	need_program strace
	echo "set uprobe:$SUBJECT:counted" >all/ctr00ctl
	mkdir bank/slow bank/quick
	spawn strace -qfp "$DAEMON" -o "$WORK/trace" -P "$(tracefs)/dynamic_events" \
		-e trace=write -e inject=write:delay_enter=20s
	local tracer=$PID
	wait_for is_traced
	spawn sh -c 'echo "$1" >bank/slow/ctr00ctl' - "set uprobe:$SUBJECT:peek"
	wait_for is_writing_a_probe
	echo "set uprobe:$SUBJECT:counted" >bank/quick/ctr00ctl
	echo clear >bank/quick/ctr00ctl
	not grep DELAYED "$WORK/trace"
	kill "$tracer"
	wait "$PID"
	grep -F :peek bank/slow/ctr00ctl
}
