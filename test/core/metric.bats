#!/usr/bin/env bats
# Metrics over software events. test/x86/metrics.sh has the vendors'.

load ../shell/shell

SIDS=syscalls:sys_enter_getsid

setup() {
	mount_pmcfs -o counters=4
}

reload() {
	cat "$MNT/ctl" >"$WORK/saved"
	unmount_pmcfs
	mount_pmcfs -o "counters=4,config=$WORK/saved"
	equal "$(cat errors)" ''
	equal "$(cat ctl)" "$(cat "$WORK/saved")"
}

@test "a metric counts the events that it lacks, and is in every table" {
	enter_own_bank
	echo "metric r = $CALLS / $SIDS; enable" >ctl
	fails_with 'No data' cat metric/r
	matches "$(tail -n 1 "$MNT/errors")" 'metric/r.*ENODATA.*divides by zero'
	cell_is - stat value slot=metric
	not grep pmcfs_metric "$MNT/metrics.prom"
	calls 3
	workload getsid 8
	equal "$(cat metric/r)" 0.375
	equal "$(cat counts)" '3 8'
	cell_is 0.375 stat value slot=metric event=r coverage=1.000 state=on count=-
	cell_is 0.375 "$MNT/stat" value event=r
	equal "$(jq 'select(.slot == "metric").value' stat.json)" 0.375
	matches "$(cat report)" '^ +0\.375 +r$'
	equal "$(stat -c %a metric/r)" 600
}

@test "expressions have the values that perf's grammar gives them" {
	local expression value
	make_bank b 'cpus 0; set cs,faults/name=pf/; metric half = ctr00 / 2'
	echo 12 >bank/b/ctr00
	echo 5 >bank/b/ctr01
	while IFS='=' read -r value expression; do
		echo "metric x = $expression" >bank/b/ctl
		equal "$(cat bank/b/metric/x)" "$value"
	done <<-'EOF'
		14=2 + 3 * 4
		5=12 - 4 - 3
		1.5=12 / 4 / 2
		-7=pf - ctr00
		7=- -ctr00-pf
		2=cs % pf
		30=half * page\-faults
		30=HALF*page-faults
		-7=page-faults-cs
		1=1 | 0 & 0
		0=1 ^ 2 > 1
		3=1 if 0 else 2 if pf > 9 else 3
		5=min(cs, pf) + max(-1, 0)
		0=d_ratio(1, ctr00 - 12)
		4=no_such_event if has_event(no_such_event) else 4
		1=#num_cpus_online > 0 # a comment
		1=1 if #core_wide | 1 else #SMT_on
		0.000000000001=1e-12
		100000000000000000000=1e20
		0.333333=1 / 3
		0=0 * -1
		6="ctr00 / 2"
	EOF
}

@test "a bad metric is refused with its cause, and changes nothing" {
	local before code line cause
	make_bank b 'cpus 0; set cs; metric a = ctr00; metric b = a'
	before=$(cat bank/b/ctl bank/b/stat)
	while IFS='|' read -r code line cause; do
		refuses "$code" bank/b/ctl "$line" "$cause"
		equal "$(cat bank/b/ctl bank/b/stat)" "$before"
	done <<-EOF
		EINVAL|metric|needs an argument
		EINVAL|metric cpus_utilised|did you mean cpus_utilized
		EINVAL|metric cpus_utilized|idle time
		EINVAL|metric a b|joined by commas
		EINVAL|metric x =|ends where a name or number
		EINVAL|metric x = (1|ends where \\)
		EINVAL|metric x = 1 >= 2|only comparisons
		EINVAL|metric x = 1 if 2|else
		EINVAL|metric x = msr/tsc/ / cs|write @
		EINVAL|metric x = abs(cs)|functions
		EINVAL|metric/a alarm 5|no commands
		EINVAL|metric x = page-fautls|page-faults
		EINVAL|metric x = #cores|unknown literal
		EINVAL|metric x = ctr03|would not be in use
		EINVAL|metric x = uprobe:@bin@sh:main|is a probe
		EINVAL|metric ../x = 1|made of
		EINVAL|metric ctr01 = 1|another meaning
		EINVAL|metric a = b|circle
		EINVAL|metric a = 1 if 1 else b|circle
		EINVAL|nometric c|no metric
		EINVAL|nometric a|b: .*"a"
		EINVAL|ctr00 clear|would not be in use
		EINVAL|metric/ freq 99|take only
		E2BIG|metric x = $(repeated '(' 65)1$(repeated ')' 65)|nests at most 64
		E2BIG|metric x = $(repeated 1 3073)|at most 3072
		E2BIG|metric $(repeated x 128) = 1|at most 127
		E2BIG|$(for i in {1..33}; do printf 'metric m%d = m%d;' "$i" $((i + 1)); done)|32 deep
		E2BIG|$(for i in {1..255}; do printf 'metric m%d=1;' "$i"; done)|at most 256
	EOF
}

@test "a bank under bank/ grows for its metrics, and shrinks when they go" {
	local many='cs + faults + cpu\-clock + task\-clock + migrations + minor\-faults'
	refuses E2BIG all/ctl "metric m = $many" 'mkdir'
	enter_own_bank
	echo "set $CALLS; metric m = 0 * ($many) + ctr00; metric k = migrations; enable" >ctl
	calls 7
	equal "$(cat metric/m)" 7
	equal "$(echo ctr??)" 'ctr00 ctr01 ctr02 ctr03 ctr04 ctr05 ctr06'
	matches "$(cat ctr06)" '^0x[1-9a-f]'
	refuses EINVAL ctr06ctl disable 'only for metrics'
	exec {fd}<metric/m
	echo 'nometric m' >ctl
	equal "$(ls metric)" k
	cell_is migrations stat event slot=ctr05
	equal "$(wc -w <counts)" 2
	echo 'nometric; metric other = 1' >ctl
	fails_with 'No such device' cat <&"$fd"
	exec {fd}<&-
	not test -e metric/m
	not test -e ctr04
	equal "$(wc -w <counts)" 1
}

@test "a new metric restarts running counts together, and leaves stopped ones" {
	enter_own_bank
	echo "set $CALLS; enable" >ctl
	calls 5
	echo "metric sum = $CALLS + $SIDS" >ctl
	calls 2
	workload getsid 1
	equal "$(cat metric/sum)" 3
	echo "set $CALLS" >ctl
	echo 'disable; metric twice = 2 * sum' >ctl
	equal "$(cat metric/twice)" 6
	echo 'nometric twice,sum' >ctl
	equal "$(cat counts)" 2
}

@test "a metric's slots follow the bank's levels and state, and no other slot command" {
	enter_own_bank
	echo 'set cs; metric f = faults; metric k = faults:k; user; name mine; enable' >ctl
	cell_is user stat levels event=f state=on
	cell_is os stat levels event=k state=on
	cell_is - stat name slot=ctr01
	echo 'metric/ disable' >ctl
	equal "$(cat metric/f)" "$(cell stat count slot=ctr01 levels=user)"
	cell_is off stat state event=f
	cell_is on stat state slot=ctr00
	echo clear >ctl
	equal "$(ls metric)$(cat counts)" ''
}

@test "slots that were enabled for different times give a doubt, or no value" {
	enter_own_bank
	echo 'metric run_time_per_switch; metric own = task\-clock / cs; enable' >ctl
	workload nap 200
	cell_is - stat doubt event=own
	sleep 0.3
	echo reset >ctr01ctl
	workload nap 2
	echo disable >ctl
	cell_is gap stat doubt event=own
	matches "$(cat report)" '~[0-9,.]+ +own$'
	fails_with 'No data' cat metric/run_time_per_switch
}

@test "commands that need no new slot keep the counts" {
	enter_own_bank
	echo "set $CALLS,cs; user; metric m = cs + faults:k; metric k = 1; enable" >ctl
	calls 5
	printf '%s\n' 'ctr01 disable' 'nometric k' user | put ctl
	count_is ctr00 5
	equal "$(wc -w <counts)" 3
}

@test "levels that were given to a bank of metrics hold for a later set" {
	make_bank b 'cpus 0; metric z = faults'
	printf '%s\n' user 'set cs' >bank/b/ctl
	cell_is user bank/b/stat levels slot=ctr00 event=cs
}

@test "a full bank with a stopped slot is saved whole, and stopped metrics do not run meanwhile" {
	echo 'set cs,faults; metric m = cs + faults + migrations + minor-faults; enable' >all/ctl
	echo disable >all/ctr00ctl
	make_bank b 'cpus all; set cs; metric z = task-clock'
	echo enable >bank/b/ctr00ctl
	reload
	test -e all/metric/m
	equal "$(cat bank/b/metric/z)" 0
}

@test "a metric's file is no more open than stat" {
	unmount_pmcfs
	mount_pmcfs -o gid=1234
	make_bank b 'cpus 0; metric x = 1'
	as_user 1234 cat bank/b/metric/x
	chmod 600 bank/b/stat
	not as_user 1234 cat bank/b/metric/x
}

@test "duration_time is the time enabled" {
	enter_own_bank
	echo 'metric ns = duration_time; enable' >ctl
	fails_with 'No data' cat metric/ns
	echo "metric ns = duration_time * 1e9 + 0 * $CALLS; enable" >ctl
	sleep 0.1
	echo disable >ctl
	sleep 0.1
	equal "$(printf %.0f "$(cat metric/ns)")" "$(cell stat enabled_ns slot=ctr00)"
}

@test "percpu has each CPU's value" {
	need_cpus 2
	make_bank b "cpus 0-1; metric twice = 2 * $CALLS; enable"
	workload -c 0 getpgid 3
	workload -c 1 getpgid 40
	cell_is 6 bank/b/percpu value event=twice cpu=0
	cell_is 80 bank/b/percpu value event=twice cpu=1
}

@test "watch and metrics.prom give the value of an interval" {
	local line sum=0
	enter_own_bank
	echo "metric n = $CALLS; label team=web; interval 20ms; enable" >ctl
	calls 100
	exec {fd}<watch.json
	calls 7
	while ((sum < 7)) && read -r line <&"$fd"; do
		sum=$((sum + $(jq 'if .slot == "metric" then .value else 0 end' <<<"$line")))
	done
	exec {fd}<&-
	equal "$sum" 7
	matches "$(cat "$MNT/metrics.prom")" '^pmcfs_metric\{.*metric="n".*team="web"\} 107$'
	calls 4
	sleep 0.05
	matches "$(cat "$MNT/metrics.prom")" '^pmcfs_metric\{.*\} 4$'
	echo 'interval 1000s' >ctl
	calls 1
	matches "$(cat "$MNT/metrics.prom")" '^pmcfs_metric\{.*\} 5$'
	need_program promtool
	promtool check metrics <"$MNT/metrics.prom"
}

@test "metrics are saved, with their order, levels, authors and modes" {
	chmod 1777 bank
	make_bank metric 'cgroup .; set cs; metric a = 1; metric b = ctr00 if #SMT_on else faults'
	echo 'metric a = b * 2; metric cpus_utilized; noshare; user; enable' >bank/metric/ctl
	chmod 644 bank/metric/metric/a
	as_user 1234 sh -c 'mkdir bank/theirs; echo "metric run_time_per_switch" >bank/theirs/ctl'
	reload
	matches "$(cat ctl)" '^bank/theirs as 1234:1234; metric run_time_per_switch$'
	cell_is on bank/metric/stat state event=a levels=user
	as_user 1234 cat bank/metric/metric/a
	not as_user 1234 cat bank/metric/metric/b
	mkdir bank/copy
	cat bank/metric/ctl >bank/copy/ctl
	equal "$(cat bank/copy/ctl)" "$(cat bank/metric/ctl)"
}

@test "a user who was lent a bank can read the metrics that they add" {
	make_bank lent 'cpus 0'
	chown -R 1234 bank/lent
	equal "$(as_user 1234 sh -c 'echo "metric x = 2" >bank/lent/ctl; cat bank/lent/metric/x')" 2
	not as_user 1235 cat bank/lent/metric/x
}

@test "each metric in metricdesc can be added" {
	local name
	enter_own_bank
	for name in $(jq -r .name "$MNT/metricdesc.json"); do
		echo "clear; pid self; metric $name" >ctl || echo "clear; cpus all; metric $name" >ctl ||
			echo "clear; cpus 0; metric $name" >ctl
		test -e "metric/$name"
	done
	cell_is us "$MNT/metricdesc" unit name=run_time_per_switch
}
