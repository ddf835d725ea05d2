#!/usr/bin/env bats
# Input far past each limit in info is refused by a daemon that may use little memory and time.

load shell

# Leaves the daemon 64 MiB and 2 s of CPU time more than it has. It dies, or says ENOMEM, past them.
# Under a sanitizer that would measure the sanitizer, so the suite named release runs this file again.
cap_daemon() {
	local data seconds
	! grep -qE 'lib[at]san' "/proc/$DAEMON/maps" || return 0
	data=$(awk '$1 == "VmData:" { print $2 * 1024 }' "/proc/$DAEMON/status")
	seconds=$(awk '{ print int(($14 + $15) / 100) }' "/proc/$DAEMON/stat")
	prlimit --pid "$DAEMON" --cpu=$((seconds + 3)) --data=$((data + (64 << 20)))
}

@test "the manual names every limit in info, and no other" {
	mount_pmcfs
	equal "$(grep -ohE '\b(min|max|quota)_[a-z_]+' "$SOURCE"/doc/pmcfs{.5,-formulas.7,-keys.7,-sampling.7}.scd | sort -u)" \
		"$(grep -oE '^(min|max|quota)_[a-z_]+' info | sort)"
}

@test "a line that never ends is refused at its first block" {
	mount_pmcfs
	cap_daemon
	fails_with 'Argument list too long' sh -c 'tr "\0" a </dev/zero >all/ctl'
	fails_with 'Argument list too long' dd if=/dev/zero of=all/ctl bs=1M
	matches "$(tail -n 1 errors)" "at most $(info max_line_bytes) bytes"
}

@test "names, lists and amounts past their limits are refused, and change nothing" {
	mount_pmcfs
	make_bank own "pid $BASHPID; set $CALLS"
	cap_daemon
	local before long
	before=$(cat bank/own/ctl)
	long=$(repeated a 4000)
	refuses E2BIG bank/own/ctl "set $long" "at most $(info max_event_name_bytes) bytes"
	refuses E2BIG bank/own/ctl "set cs${long//aaaa/,cs}" 'more events than'
	refuses E2BIG bank/own/ctl "set software/$(printf 'config=1,%.0s' {1..50})config=1/" \
		"$(info max_event_terms)"
	refuses E2BIG bank/own/ctl 'set *:*' "$(info max_tracepoint_matches)"
	refuses E2BIG bank/own/ctl "filter $long" "at most $(info max_filter_bytes) bytes"
	refuses E2BIG bank/own/ctl "cgroup $long" "at most $(info max_cgroup_path_bytes) bytes"
	refuses E2BIG ctl "bank/${long:0:256} mkdir" "at most $(info max_bank_name_bytes) bytes"
	refuses E2BIG bank/own/ctl "buffer ${long//a/9}G" 'at most 256M'
	refuses E2BIG bank/own/ctl "interval ${long//a/9}h" 'at most 86400s'
	refuses E2BIG bank/own/ctl "freq ${long//a/9}" "at most $(info max_freq)"
	refuses EINVAL bank/own/ctl 'cpus 0-18446744073709551615' 'no CPU'
	equal "$(cat bank/own/ctl)" "$before"
}

@test "so are names, labels, keys and history past theirs" {
	mount_pmcfs
	make_bank own "pid $BASHPID; set $CALLS"
	cap_daemon
	local before long
	before=$(cat bank/own/ctl)
	long=$(repeated a 4000)
	refuses EINVAL bank/own/ctl "name $long" "$(info max_slot_name_bytes)"
	refuses EINVAL bank/own/ctl "$(printf 'label k%d=value;' {1..200})" "$(info max_labels_bytes)"
	refuses E2BIG bank/own/ctl "by .$long" 'at most'
	refuses E2BIG bank/own/ctl "by $(printf '.f%d,' {1..20})pid" "$(info max_key_fields) fields"
	refuses EINVAL bank/own/ctl "by cgroup:$(repeated 9 30)" 'from 1 to'
	refuses E2BIG bank/own/ctl "linger ${long//a/9}h" 'at most'
	refuses E2BIG bank/own/ctl 'history 1s 99999999h' 'at most'
	refuses ENOENT bank/own/ctl "baseline ${long//aa/a\/}"
	equal "$(cat bank/own/ctl)" "$before"
}

@test "so are metrics that are too long, deep or many, and one that doubles at each level is cheap" {
	mount_pmcfs
	make_bank own "pid $BASHPID; set $CALLS; metric d0 = ctr00; enable"
	cap_daemon
	local n depth
	depth=$(info max_metric_depth)
	refuses E2BIG bank/own/ctl "metric $(repeated a 4000) = 1" "$(info max_metric_name_bytes) bytes"
	refuses E2BIG bank/own/ctl "metric m = 1$(repeated x 2000 | sed s/x/+1/g)" \
		"$(info max_expression_bytes) bytes"
	refuses E2BIG bank/own/ctl "metric m = $(repeated '(' 3000)" "$(info max_expression_nesting)"
	for ((n = 1; n < depth; n++)); do
		echo -n "metric d$n = d$((n - 1)) + d$((n - 1));"
	done >bank/own/ctl
	calls 1
	equal "$(cut -d . -f 1 "bank/own/metric/d$((depth - 1))")" $((1 << (depth - 1)))
	seq -f 'metric m%g = ctr00' $(($(info max_metrics) - depth)) | paste -d ';' - - - - - - - - >bank/own/ctl
	refuses E2BIG bank/own/ctl 'metric more = 1' "at most $(info max_metrics) metrics"
}

@test "a reload of very many drop-ins, bad lines or bytes is cheap, and changes nothing if it fails" {
	make_work
	mkdir "$WORK/conf.d"
	mount_pmcfs -o "counters=1,config=$WORK/conf.d"
	cap_daemon
	seq -f 'bank/b%g mkdir' 1000 | split -l 1 -a 3 --additional-suffix=.conf - "$WORK/conf.d/"
	seq -f 'gpu0099 alarm %g' 2000 >"$WORK/conf.d/waiting.conf"
	echo reload >ctl
	seq -f 'bad%g' 10000 >"$WORK/conf.d/more.conf"
	refuses EINVAL ctl reload '10000 lines fail'
	truncate -s 1T "$WORK/conf.d/more.conf"
	refuses E2BIG ctl reload 'is over 64 MiB'
	equal "$(find bank -maxdepth 1 -name 'b[0-9]*' | wc -l)" 1000
}

@test "there may be as many banks as info says, and no more" {
	mount_pmcfs -o counters=1
	local limit
	limit=$(info max_banks)
	seq -f 'bank/b%g mkdir' "$limit" >ctl
	cap_daemon
	refuses E2BIG ctl 'bank/more mkdir' "$limit banks already"
	fails_with 'Argument list too long' mkdir bank/more
	fails_with 'Argument list too long' cat bank/clone
	rmdir bank/b1
	mkdir bank/more
}

@test "a user at the quota of open files can still read why in errors" {
	mount_pmcfs
	# shellcheck disable=SC2016 # for the inner shell
	matches "$(as_user 54321 bash -c 'while command exec {fd}<info; do :; done; cat errors')" \
		'info: open: EDQUOT.*open_files'
}

@test "a configuration that never ends is refused" {
	need_root
	make_work
	fails_with 'is over 64 MiB' prlimit --cpu=5 pmcfs -f -o config=/dev/zero "$WORK"
	not is_mounted "$WORK"
}

@test "a user's open directory listings count towards snapshot_bytes" {
	mount_pmcfs -o counters=1
	seq -f "bank/$(repeated b 240)%g mkdir" 2000 >ctl
	# Each listing takes over 500 kB.
	# shellcheck disable=SC2016 # for perl
	fails_with 'quota exceeded' as_user 54321 perl -e 'for (1 .. $ARGV[0] / 500000) {
		opendir($open[$_], "bank") && defined readdir($open[$_]) or die "$!\n" }' \
		"$(info quota_snapshot_bytes)"
	matches "$(tail -n 1 errors)" 'bank: list: EDQUOT.*snapshot_bytes'
	wait_for prints 2001 as_user 54321 dash -c 'ls bank | wc -l'
}
