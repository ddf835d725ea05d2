# Helpers for the tests of sampling: `load sampling`.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

# `subject split N` causes 3N of these in heavy() and N in light().
CALL=syscalls:sys_enter_sched_get_priority_min
SUBJECTS=$BUILD/test/sample
AWKWARD='<a&"; b>'

teardown() {
	[ -z "${JIT_MAP:-}" ] || rm -f "$JIT_MAP"
	clean_up
}

# Mounts, and enters a new bank. The subject is copied to where every user can run it.
enter_bank() {
	mount_pmcfs "$@"
	SUBJECT=$WORK/subject
	cp "$SUBJECTS/subject" "$SUBJECT"
	mkdir bank/b
	cd bank/b || return
}

# start COMMAND...: starts a subject, and returns once it waits for `go`. Sets $WORKLOAD.
start() {
	READY=$WORK/ready.$SRANDOM
	spawn "$@" -w "$READY"
	WORKLOAD=$PID
	wait_for test -e "$READY"
}

# Stops sampling. `disable` counts any event that is neither a sample nor a loss as lost, which would
# hide an accounting error. So this fails if it changes the totals.
stop() {
	local before
	before=$(totals)
	echo disable >ctl
	equal "$(totals)" "$before"
}

# record COMMANDS PROGRAM...: samples each call of a waiting subject, with any further COMMANDS.
record() {
	start "${@:2}"
	echo "pid $WORKLOAD; set $CALL; period 1; ${1:+$1;} enable" >ctl
	go
	stop
}

# on_cpu CPU ARGUMENT...: runs the subject there, in the test's cgroup.
on_cpu() {
	in_cgroup "$CGROUP" taskset -c "$1" "$SUBJECT" "${@:2}"
}

# one_period ARGUMENT...: a period of the subject's calls.
one_period() {
	echo enable >ctl
	on_cpu 0 "$@"
	echo disable >ctl
}

# record_jit N: samples N calls from generated code, with stacks. Sets $JIT_MAP.
record_jit() {
	record stack "$SUBJECT" jit "$1"
	JIT_MAP=/tmp/perf-$WORKLOAD.map
}

# Leaves the subject stripped, and its debug file in $WORK/names.
split_off_names() {
	need_program objcopy nm
	objcopy --only-keep-debug "$SUBJECT" "$WORK/names"
	objcopy --strip-all --add-gnu-debuglink="$WORK/names" "$SUBJECT"
}

# sample_cgroup COMMANDS
sample_cgroup() {
	make_cgroup
	echo "cgroup $CGROUP_NAME; set $CALL; period 1; stack; ${1:+$1;} enable" >ctl
}

# slow_down_parser PROGRAM: gives it symbols that take a demangler a minute in all.
slow_down_parser() {
	need_program objcopy
	# shellcheck disable=SC2046 # one word for each option
	objcopy $(seq 2000 | awk '{ printf "--add-symbol _RNvMINtC1a1bFGzzzzzzzzzz_EuEu1c=.text:%d,function\n", $1 }') \
		"$1"
}

# Prints the samples and the losses of each slot, and with an argument its count too.
totals() {
	awk -v counts=$# 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
		{ print $at["samples"], $at["lost"], counts ? $at["count"] : "" }
		END { exit NR < 2 }' stat
}

# total COLUMN [SLOT]
total() {
	cell stat "$1" "slot=${2:-ctr00}"
}

# weight REGEX [FILE]: the number of samples in `profile` whose stack matches.
weight() {
	REGEX=$1 awk '{ count = $NF; sub(/ [0-9]+$/, "") }
		$0 ~ ENVIRON["REGEX"] { sum += count } END { print sum + 0 }' "${2:-profile}"
}

# weighs REGEX N
weighs() {
	equal "$(weight "$1")" "$2" || fail "for /$1/ in: $(head -n 30 profile)"
}

# traced FILE: prints how many samples and how many losses a trace shows.
traced() {
	awk 'NR > 1 { if ($3 == "-") lost += $NF; else samples++ }
		END { print samples + 0, lost + 0 }' "$1"
}

# accounts_for N: each of N events is a sample or a loss, and every file agrees.
accounts_for() {
	local samples lost count
	read -r samples lost count <<<"$(totals count)"
	equal "$count" "$1" && equal $((samples + lost)) "$1" && weighs . "$1" &&
		weighs '^\[lost\]$' "$lost" &&
		equal "$(traced trace)" "$samples $lost"
}

# perf_reads COMMAND [OPTION]...: runs perf on the bank's file, away from any settings or cache.
perf_reads() {
	HOME=$WORK DEBUGINFOD_URLS='' perf "$1" -i perf.data "${@:2}"
}

# Folds perf's stacks as `profile` does.
perf_folded() {
	perf_reads script --no-inline -F comm,ip,sym | awk '
		/^[^\t]/ { comm = $1; stack = "" }
		/^\t/ { stack = ";" $2 stack }
		/^$/ { count[comm stack]++ }
		END { for (stack in count) print stack, count[stack] }' | sort
}

descriptors() {
	find "/proc/$DAEMON/fd" -mindepth 1 | wc -l
}
