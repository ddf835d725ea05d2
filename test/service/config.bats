#!/usr/bin/env bats
# The daemon's configuration: drop-ins, --check, reload and quotas.

load service
load ../gpu/gpu

setup() {
	need_root
	make_work
	CONF=$WORK/pmcfs.conf
	DROP_INS=$WORK/pmcfs.d
	CONFIG=(-o "config=$CONF,config=$DROP_INS")
	# shellcheck disable=SC2034 # the made-up machine of gpu.bash
	ROOT=$WORK/root
	mkdir -p "$DROP_INS" "$ROOT/sys/class/drm" "$ROOT/proc"
}

# configure LINE...
configure() {
	printf '%s\n' "$@" >"$CONF"
}

# Reloads, and expects the tree that a new daemon makes from the same files.
reload_as_fresh() {
	local reloaded=$MNT daemon=$DAEMON
	echo reload >ctl
	mount_pmcfs "${CONFIG[@]}" "$@"
	diff <(sort "$reloaded/ctl") <(sort ctl)
	diff <(cell "$reloaded/stat" event | sort) <(cell stat event | sort)
	unmount_pmcfs
	MNT=$reloaded DAEMON=$daemon
	cd "$MNT" || return
}

@test "every quota that info lists can be set, and is enforced" {
	local name options=() option
	mount_pmcfs
	while read -r name _; do
		options+=(-o "$name=$((70000 + ${#options[@]}))")
	done < <(grep ^quota_ info)
	mount_pmcfs "${options[@]}"
	equal "$(sed -n 's/^\(quota_.*\) /-o \1=/p' info | paste -sd ' ')" "${options[*]}"

	mount_pmcfs -o quota_banks=40,quota_descriptors=0,quota_buffer_bytes=1G
	grep -x 'quota_buffer_bytes 1073741824' info
	chmod 1777 bank
	as_user 54321 mkdir bank/b{1..40}
	not as_user 54321 mkdir bank/b41
	matches "$(tail -n 1 errors)" 'quota of 40 banks'
	refuses -u 54321 EDQUOT bank/b1/ctl 'pid self; set page-faults' 'quota of 0 descriptors'

	for option in bank=1 banks banks= banks=-1 banks=1K banks=2147483648 buffer_bytes={1s,1025G}; do
		run -1 pmcfs -o "quota_$option" "$WORK/absent"
		matches "$output" "^pmcfs: -o quota_${option%=*}"
	done
}

@test "reload adds, changes and removes banks, while the rest keep counting" {
	make_cgroup
	configure "core0000 set $CALLS,$CALLS,$CALLS; enable" 'all set cs; enable' \
		"bank/same mkdir; cgroup $CGROUP_NAME; set $CALLS; period 1; enable" \
		"bank/moved mkdir; cgroup $CGROUP_NAME; set $CALLS; enable" 'bank/lent mkdir'
	echo "bank/old mkdir; cpus 0; set $CALLS; enable" >"$DROP_INS/old.conf"
	mount_pmcfs "${CONFIG[@]}"
	echo "bank/hand mkdir; cpus 0; set $CALLS; enable" >ctl
	echo "bank/lent cpus 0; set $CALLS; enable" >ctl
	in_cgroup "$CGROUP" workload -c 0 getsid 100
	exec 4<bank/same/ctr00

	configure "core0000 set $CALLS,$CALLS,syscalls:sys_enter_getpgid; enable; label a=b" \
		'core0000/ctr01 name calls' 'bank/lent mkdir' \
		"bank/same mkdir; cgroup $CGROUP_NAME; set $CALLS; period 1; enable" \
		"bank/moved mkdir; cpus 0; set $CALLS; enable"
	rm "$DROP_INS/old.conf"
	echo "bank/new mkdir; cgroup $CGROUP_NAME/late; set $CALLS; enable" >"$DROP_INS/new.conf"
	echo reload >ctl
	mkdir "$CGROUP/late"
	wait_for cell_is on bank/new/stat state
	in_cgroup "$CGROUP/late" workload -c 0 getsid 7

	equal "$(cat core0000/counts)" '107 107 0'
	cell_is calls core0000/stat name slot=ctr01
	equal "$(cat bank/{same,hand,lent,moved,new}/counts | paste -sd ' ')" '107 107 107 7 7'
	equal "$(cat <&4)" 0x6b
	equal "$(awk '{ sum += $NF } END { print sum }' bank/same/profile)" 107
	equal "$(echo bank/*)" 'bank/clone bank/hand bank/lent bank/moved bank/new bank/same'
	not cell all/stat slot
	exec 4<&-
}

@test "no event is lost or doubled by reloads during a workload, and no descriptor leaks" {
	local before
	make_cgroup
	configure "bank/a mkdir; cgroup $CGROUP_NAME; set $CALLS; enable" \
		"bank/b mkdir; cgroup $CGROUP_NAME; set $CALLS,cs; metric m = ctr00 * 2" 'bank/b enable'
	mount_pmcfs "${CONFIG[@]}"
	before=$(daemon_metric open_fds)
	spawn in_cgroup "$CGROUP" workload getsid 2000000
	for _ in {1..5}; do echo reload >ctl; done
	wait "$PID"
	count_is bank/a/ctr00 2000000
	equal "$(cat bank/b/metric/m)" 4000000
	has_descriptors() { equal "$(daemon_metric open_fds)" "$before"; }
	wait_for has_descriptors
}

@test "after a reload the tree is what a new daemon would make, whatever was changed by hand" {
	configure 'all set cs,faults; user; enable; interval 2s' 'metrics.prom chmod 644' 'bank chmod 1777' \
		'bank/a mkdir; cpus 0; set sched:sched_switch; filter prev_pid == 1; alarm 5' \
		'bank/m mkdir; cpus all; metric per = faults / cs; enable' 'bank/m/metric/per chmod 644' \
		'bank/o mkdir 54321:54321' 'bank/a baseline bank/m' 'core0000/stat.json chown 7:7'
	mount_pmcfs "${CONFIG[@]}" -o counters=2
	cp "$CONF" "$WORK/first"
	printf '%s\n' 'all/ctr01 set task-clock' 'all/ctr00 chmod 666' 'bank/m nometric' 'bank/a nobaseline' >ctl
	rmdir bank/o
	reload_as_fresh -o counters=2

	configure 'core0000 set cs; label a=b' 'bank/a mkdir; set cpu-clock; freq 10; stack; buffer 1M' \
		'bank/m mkdir; cpus 0; set cs; metric sum = faults + migrations + major\-faults; enable' \
		'bank/o mkdir 54322:54322; cpus 0; set cs; enable' 'bank/m/stat chown 7' 'ctl chmod 640'
	reload_as_fresh -o counters=2
	equal "$(stat -c %a bank/clone)" 600
	cp "$WORK/first" "$CONF"
	reload_as_fresh -o counters=2
}

@test "probes, breakpoints, filters and process banks keep their counts too" {
	local file before
	start_workload -s getsid 40
	file=$(awk '/libc\.so/ { print $NF; exit }' "/proc/$WORKLOAD/maps")
	configure "bank/p mkdir; pid $WORKLOAD; set $CALLS,uprobe:$file:getsid,mem:0x1000; enable" \
		'bank/p/ctr03 set raw_syscalls:sys_enter; filter id >= 0; period 1; enable'
	mount_pmcfs "${CONFIG[@]}"
	go_and_stay
	wait_for grep -q '^State:.S' "/proc/$WORKLOAD/status"
	echo 5 >bank/p/ctr01
	echo 6 >bank/p/ctr02
	before=$(cat bank/p/counts bank/p/profile)
	matches "$before" '^40 5 6 [1-9]'
	echo reload >ctl
	equal "$(cat bank/p/counts bank/p/profile)" "$before"
}

@test "a bank with keys, sums and waits keeps its rows, until its keys change" {
	local before
	make_cgroup
	configure "bank/k mkdir; cgroup $CGROUP_NAME; set $CALLS,$CALLS,syscall-time; by comm; enable" \
		'bank/k/ctr01 sum .pid' 'bank/k linger 1h'
	mount_pmcfs "${CONFIG[@]}"
	in_cgroup "$CGROUP" workload getsid 30
	cell_is 30 bank/k/top ctr00 comm=workload
	before=$(cat bank/k/top)
	pmcfs --check "${CONFIG[@]}"
	echo reload >ctl
	equal "$(cat bank/k/top)" "$before"
	sed -i 's/by comm/by uid/' "$CONF"
	reload_as_fresh
	in_cgroup "$CGROUP" workload getsid 4
	cell_is 4 bank/k/top ctr00 uid=0
	count_is bank/k/ctr00 4
	echo 'bank/k/ctr00 sum .absent' >>"$CONF"
	refuses EINVAL ctl reload pmcfs.conf:4
}

@test "a configuration saved from ctl reloads without touching a count" {
	configure ''
	mount_pmcfs "${CONFIG[@]}"
	echo "bank/b mkdir; cpus 0; set $CALLS; metric m = ctr00 + 0 * cs; enable" >ctl
	chmod 644 metrics.prom
	workload -c 0 getsid 9
	echo reload >ctl
	equal "$(stat -c %a metrics.prom)" 644
	cat ctl >"$CONF"
	echo reload >ctl
	count_is bank/b/ctr00 9
	diff ctl "$CONF"
}

@test "if a line is bad, reload changes nothing, and --check names the same lines" {
	local before
	configure "core0000 set $CALLS; enable" 'bank/old mkdir'
	listen_for_notifications
	mount_pmcfs "${CONFIG[@]}"
	workload -c 0 getsid 5
	before=$(cat ctl)
	run -0 pmcfs --check "${CONFIG[@]}"
	equal "$output" ''

	configure 'core0000 set cs' 'all set page-fualts' 'bank/new mkdir; set cs' 'bank/new enable' \
		'bank/absent enable' 'all set sched:sched_switch; filter no_field == 1' $'\xff' reload debug
	echo 'bank/new cpus 0; enable' >"$DROP_INS/a.conf"
	echo 'all enabel' >"$DROP_INS/b.conf"
	refuses EINVAL ctl reload '7 lines fail.*pmcfs.conf:2: .*page-fualts'
	equal "$(cat ctl)" "$before"
	count_is core0000/ctr00 5
	grep -x 'debug off' info
	equal "$(daemon_metric config_reload_failed)" 1
	wait_for grep '^STATUS=The last reload failed: 7 lines' "$WORK/notified"

	run -1 pmcfs --check "${CONFIG[@]}"
	equal "$(grep -o '[a-z]*.conf:[0-9]*' <<<"$output" | paste -sd ' ')" \
		"$(echo pmcfs.conf:{2,4,5,6,7,8} b.conf:1)"
	equal "$output" "$(grep "^pmcfs: $WORK" "$MNT.log")"
	mount_pmcfs "${CONFIG[@]}"
	equal "$output" "$(grep "^pmcfs: $WORK" "$MNT.log")"
}

@test "among lines that add metrics, only the bad ones fail, and each is named by its number" {
	configure 'bank/a mkdir; cpus 0; set cs' "$(seq -f 'bank/a metric m%g = 2 * ctr00' 200)" \
		'bank/a metric bad = 1 +' 'bank/a metric last = m200' 'bank/a enabel'
	mount_pmcfs "${CONFIG[@]}"
	equal "$(find bank/a/metric -type f | wc -l)" 201
	equal "$(grep -o 'conf:[0-9]*:' errors | xargs)" 'conf:202: conf:204:'
}

@test "a reload that fails part of the way is undone" {
	local before
	configure 'core0000 set cs; enable' 'bank/old mkdir; cpus 0; set cs; enable'
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(prlimit --nofile=100)
	mount_pmcfs "${CONFIG[@]}"
	before=$(cat ctl)
	configure 'core0000 set faults; enable' 'ctl chmod 644' 'bank/b'{1..100}' mkdir; cpus 0; set cs'
	refuses EMFILE ctl reload 'bank/b[0-9]+: '
	equal "$(cat ctl)" "$before"
}

@test "lines that failed at the start show in ctl, a metric and the status, until a reload" {
	configure 'all set page-fualts' 'all set cs' "all set $(printf %05000d 0)" $'\x01'
	listen_for_notifications
	mount_pmcfs "${CONFIG[@]}"
	equal "$(daemon_metric config_failed_lines)" 3
	wait_for grep '^STATUS=Failed lines of configuration: 3; .*pmcfs.conf:1: ' "$WORK/notified"
	matches "$(cat ctl)" "^# failed: $CONF:1: .*page-fualts"
	matches "$(cat ctl)" '^# +all set page-fualts$'
	cat ctl >"$CONF"
	echo reload >ctl
	not grep failed ctl
	equal "$(daemon_metric config_failed_lines)" 0
	wait_for grep '^STATUS=No line' "$WORK/notified"
}

@test "reload is for root, and needs files that can be read again" {
	configure 'bank/b mkdir' 'ctl chmod 666'
	cd "$WORK"
	mount_pmcfs -o config=pmcfs.conf
	echo reload >ctl
	refuses -u 54321 EPERM ctl reload
	refuses EINVAL all/ctl reload 'root ctl'
	refuses EINVAL ctl 'reload; debug' 'line of its own'
	rm "$CONF"
	refuses ENOENT ctl reload 'cannot read'
	mkfifo "$CONF"
	refuses EINVAL ctl reload 'not a regular file'
	[ -d bank/b ]
	run -1 pmcfs --check
	matches "$output" 'needs -o config'
	run -1 pmcfs --check -o "config=$WORK/absent"
	matches "$output" 'cannot read'
}

@test "a user cannot take a name that the configuration uses, or have a bank adopted by it" {
	configure 'bank chmod 1777' 'bank/web mkdir' 'bank/broken mkdir; enabel'
	mount_pmcfs "${CONFIG[@]}"
	rmdir bank/web
	not as_user 54321 mkdir bank/web
	matches "$(tail -n 1 errors)" 'EPERM: the configuration uses the name web'
	not as_user 54321 mkdir bank/broken

	as_user 54321 mkdir bank/db
	configure 'bank chmod 1777' 'bank/db mkdir; cpus all; set cs; enable'
	refuses EEXIST ctl reload 'pmcfs.conf:2: user 54321 has made bank/db'
	rmdir bank/db
	not as_user 54321 mkdir bank/db
	echo reload >ctl
	equal "$(stat -c %u bank/db/ctl)" 0
	as_user 54321 mkdir bank/{web,broken}
}

@test "reload takes a masked drop-in, and breakpoints that hold every register" {
	[ "$(uname -m)" = x86_64 ] || skip "needs x86's four breakpoint registers"
	start_workload getsid 1
	configure "bank/b mkdir; pid $WORKLOAD; enable; set $(echo mem:0x{1..4}000:w | tr ' ' ,)"
	ln -s /dev/null "$DROP_INS/masked.conf"
	mount_pmcfs "${CONFIG[@]}"
	refuses EBUSY bank/b/ctr04ctl 'set mem:0x5000:w' 'breakpoint register'
	echo 7 >bank/b/ctr00
	echo reload >ctl
	pmcfs --check "${CONFIG[@]}"
	count_is bank/b/ctr00 7
}

@test "reload changes a GPU's bank, and replaces the lines that wait for one" {
	make_amd_card
	configure 'gpu0000 set temperature; enable' 'gpu0001 set frequency'
	mount_root "${CONFIG[@]}"
	equal "$(daemon_metric config_failed_lines)" 0
	configure 'gpu0000 set temperature,render busy; enable' 'gpu0001 set power' 'gpu0000/clients chmod 644'
	echo reload >ctl
	equal "$(cell gpu0000/stat state | paste -sd ' ')" 'on on'
	equal "$(stat -c %a gpu0000/clients)" 644
	equal "$(grep ^gpu0001 ctl)" 'gpu0001 set power'
	configure 'gpu0000 set no-such-reading'
	refuses EINVAL ctl reload pmcfs.conf:1
}
