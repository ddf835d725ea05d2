# Metrics agree with perf stat -M, and with the rates that they were given.
# shellcheck shell=dash

# shellcheck disable=SC2034 # for guest.sh
MOUNT_OPTIONS="-o events=$TABLES"
# Stalls on misses of L1, L2 and L3, before and from Golden Cove. Formulas subtract them.
STALLS=0xc000ca3,900000,0x50005a3,500000,0x60006a3,200000,0x3000347,900000,0x5000547,500000,0x9000947,200000
# Without a sibling, a thread is always alone.
ALONE=0x23c,1000,0x13c,1000
# Retiring, bad speculation, frontend and backend are 25, 35, 10 and 30% before Ice Lake.
SHARES=0x2c2,2000000,0x10e,4800000,0x19c,800000,0x100010d,0,0x10d,0

# Each turn costs its events some microseconds, so long turns give better estimates.
for file in /sys/bus/event_source/devices/cpu*/perf_event_mux_interval_ms; do echo 100 >"$file"; done

# start_spinner [CPU]: keeps a CPU from idling, as $SPINNER in the cgroup job.
start_spinner() {
	mkdir -p "$(cgroup_root)/job" bank/p
	spawn taskset $((1 << ${1:-0})) sh -c 'echo 9999999 >/sys/module/shim/parameters/busy'
	SPINNER=$!
	echo "$SPINNER" >"$(cgroup_root)/job/cgroup.procs"
	sleep 0.01
}

# measure COMMANDS SECONDS
measure() {
	echo "clear; $1; enable" >bank/p/ctl
	sleep "$2"
	echo disable >bank/p/ctl
}

# is_about VALUE EXPECTED [WHAT]: within 1%, or the rounding of what perf prints.
is_about() {
	awk -v got="$1" -v want="$2" 'BEGIN {
		slack = (want < 0 ? -want : want) / 100 + 0.06
		exit !(got ~ /[0-9]/ && got >= want - slack && got <= want + slack)
	}' || fail "${3:-the value} is $1, not $2"
}

# agrees_with_perf GROUPS SECONDS
agrees_with_perf() {
	local target file name value failed=0
	set_rates $STALLS,$ALONE
	start_spinner
	# Some of perf's groups never run beside the watchdog.
	echo 0 >/proc/sys/kernel/nmi_watchdog
	"$PERF_ORACLE" stat -p "$SPINNER" --metric-no-threshold -M "$1" sleep "$2" 2>&1 |
		sed -n 's/.*# *\(-*[0-9][0-9.]*\) %[a-z]*  *\([a-z0-9_]*\).*/\2 \1/p' >"$WORK/perf"
	echo 1 >/proc/sys/kernel/nmi_watchdog
	for target in "pid $SPINNER" 'cgroup job' 'cpus 0'; do
		measure "$target; metric $1" "$2"
		not grep '^#' bank/p/ctl
		awk '$2 == "metric" && $5 != "-" { print $NF, $5 }' bank/p/stat >"$WORK/ours"
		# Only an E-core's metrics may lack a value.
		[ "$MODEL" = alderlake ] || equal "$(wc -l <"$WORK/ours")" "$(grep -c ' metric ' bank/p/stat)"
		between "$(wc -l <"$WORK/ours")" 10 99
		while read -r name value; do
			is_about "$value" "$(awk -v name="$name" '$1 == name { print $2 }' "$WORK/perf")" \
				"$name on $target" || failed=1
		done <"$WORK/ours"
	done
	return $failed
}
check_on 'zen[45]' 'PipelineL1 and L2 agree with perf' agrees_with_perf PipelineL1,PipelineL2 4
check_on 'broadwell|skylake|icelake|alderlake|sapphirerapids' 'TopdownL1 to L3 agree with perf' \
	agrees_with_perf TopdownL1,TopdownL2,TopdownL3 12

# reported TITLE: the number before a title in bank/p's report.
reported() {
	sed -n "s/^ *~*\([0-9.]*\) .*   $1\( .*<--.*\)*\$/\1/p" bank/p/report
}

# Where QEMU's CPUs take turns, each run loses up to 50 ms.
SECONDS_EACH=$(($(nproc) > 1 ? 12 : 1))

# shares_are RETIRING BAD FRONTEND BACKEND: from the preset, the tables and the built-in group.
shares_are() {
	local target name
	set_rates "$SHARES,$ALONE"
	start_spinner
	for target in "pid $SPINNER" 'cgroup job' 'cpus 0'; do
		measure "$target; preset topdown" "$SECONDS_EACH"
		is_about "$(reported retiring)" "$1"
		is_about "$(reported 'bad speculation')" "$2"
		is_about "$(reported 'frontend bound')" "$3"
		is_about "$(reported 'backend bound')" "$4"
		measure "$target; metric TopdownL1" "$SECONDS_EACH"
		name=bank/p/metric/tma
		is_about "$(cat ${name}_retiring)" "$1"
		is_about "$(cat ${name}_bad_speculation)" "$2"
		is_about "$(cat ${name}_frontend_bound)" "$3"
		is_about "$(cat ${name}_backend_bound)" "$4"
	done
}

# 100,000 dropped uops are 1% of the slots, and as many clears are 5%.
corrected_shares_are() {
	SHARES=0x100d,100000,0x104010d,100000,0x10ad,100000 shares_are "$@"
}

for MOUNT_OPTIONS in '' "-o events=$TABLES"; do
	with=${MOUNT_OPTIONS:+with tables}
	check_on cascadelake "a lone hyperthread has all of its core's slots $with" shares_are 25 35 10 30
	check_on icelake "top-down is corrected $with" corrected_shares_are 40 6.2 19 34.8
done
check_on 'sapphirerapids|graniterapids' 'top-down is corrected' corrected_shares_are 40 11.2 19 29.8

level_2_is_built_in() {
	start_spinner
	measure 'cpus 0; metric TopdownL2' 1
	is_about "$(cat bank/p/metric/tma_memory_bound)" 20
	is_about "$(cat bank/p/metric/tma_light_operations)" 33.3
	refuses EINVAL bank/p/ctl 'metric TopdownL3' 'unknown metric or group'
}
check_on graniterapids 'level 2 needs no table' level_2_is_built_in

each_type_has_its_own() {
	start_spinner 1
	measure "pid $SPINNER; metric TopdownL1,ipc" 2
	not cat bank/p/metric/tma_retiring
	matches "$(cat bank/p/metric/tma_retiring.cpu_atom)" '^[0-9]'
	is_about "$(cat bank/p/metric/ipc)" 1
	measure 'cpus 1; metric TopdownL1' 1
	matches "$(cat bank/p/metric/tma_retiring.cpu_atom)" '^[0-9]'
	not test -e bank/p/metric/tma_retiring
	matches "$(cat bank/p/report)" 'tma_retiring.cpu_atom, on cpu_atom'
	refuses EINVAL core0000/ctl 'metric tma_retiring.cpu_atom' 'type of core'
	measure "pid $SPINNER; set cpu_atom/cycles/,cpu_atom/instructions/H" 1
	is_about "$(reported 'instructions per cycle (IPC), on cpu_atom')" 1
}
check_on alderlake 'each type of core has its own metrics' each_type_has_its_own

events_of_a_metric_take_turns_together() {
	start_spinner
	measure "pid $SPINNER; metric tma_branch_mispredicts,tma_memory_bound,tma_heavy_operations" 2
	between "$(cell bank/p/stat coverage event=MACHINE_CLEARS.COUNT | tr -d . | sed 's/^0*//')" 100 900
	cell_is "$(cell bank/p/stat coverage event=MACHINE_CLEARS.COUNT)" \
		bank/p/stat coverage event=BR_MISP_RETIRED.ALL_BRANCHES
}
check_on icelake "a metric's events take their turns together" events_of_a_metric_take_turns_together

dashed_names_are_events() {
	start_spinner
	measure 'cpus 0; metric a = ref-cycles / cycles; metric b = branch-instructions / instructions' 0.1
	is_about "$(cat bank/p/metric/a)" 0.75
	is_about "$(cat bank/p/metric/b)" 0.2
	echo 'metric TopdownL2; metric backend = 1' >bank/p/ctl
	test -e bank/p/metric/tma_core_bound
}
check_on icelake "a user's names leave events and groups their meaning" dashed_names_are_events

cgroups_take_turns_with_cpus() {
	start_spinner
	echo 'metric TopdownL1; enable' >all/ctl
	measure 'cgroup job; metric TopdownL1' 2
	is_about "$(cat bank/p/metric/tma_retiring)" 40
	is_about "$(cat all/metric/tma_retiring)" 40
}
check_on icelake "a cgroup's top-down takes turns with the CPUs'" cgroups_take_turns_with_cpus

precise_events_give_ipc() {
	start_spinner
	measure 'cpus 0; set cycles:P,instructions:H' 0.1
	is_about "$(reported 'instructions per cycle (IPC)')" 0.5
}
check_on icelake 'modifiers that change no count leave IPC in the report' precise_events_give_ipc

wrong_targets_are_refused() {
	start_spinner
	measure 'cpus all; metric package_power,memory_bandwidth_read' 1
	is_about "$(cat bank/p/metric/package_power)" 100
	is_about "$(cat bank/p/metric/memory_bandwidth_read)" \
		"$("$PERF_ORACLE" stat -a -M memory_bandwidth_read sleep 10 2>&1 | sed -n 's/.*# *\([0-9.]*\) MB.*/\1/p')"
	refuses EINVAL bank/p/ctl 'cgroup job' 'whole package'
	refuses E2BIG all/ctl 'metric TopdownL3' 'mkdir'
}
check_on icelake "a package's metric is refused on a cgroup" wrong_targets_are_refused

users_get_estimates() {
	chmod 1777 bank
	echo 'preset default; enable' >all/ctl
	# shellcheck disable=SC2016 # for the inner shell
	as_user 1234 sh -c 'mkdir bank/u; echo "pid self; metric $0; enable" >bank/u/ctl
		workload spin 30000000; cat bank/u/stat' "$1" >"$WORK/stat"
	not grep -E 'starved|metric +on +- +- ' "$WORK/stat"
	matches "$(cat "$WORK/stat")" ' metric .* shared '
}

# follows_guide SECTION: its commands and those before the first section, with a program to hand.
follows_guide() {
	printf '#!/bin/sh\necho 3000 >/sys/module/shim/parameters/busy\n' >/bin/slow
	chmod +x /bin/slow
	set_rates "$STALLS"
	awk -v wanted="## $1" '/^## / { skips = $0 != wanted } /^```/ { code = /sh$/; next } code && !skips' \
		/bin/topdown.md | sh -e >"$WORK/guide"
	matches "$(cat "$WORK/guide")" "$2"
	matches "$(tail -n 1 "$WORK/guide")" '^slow;.* [0-9]+$'
}
check_on icelake 'the guide leads to the event to sample' \
	follows_guide Intel ' tma_dram_bound +<-- sample MEM_LOAD_RETIRED.L3_MISS$'

follows_readme() {
	mkdir -p bank/ls /usr/share
	# busybox's sh would run its own ls without an exec.
	awk '/^```/ { code = /sh intel$/; next } code' /bin/README.md | sed 's,exec ls,exec /bin/ls,' |
		sh -e >"$WORK/tour"
	matches "$(cat "$WORK/tour")" '^ +(39|40)\.[0-9]+ % +tma_retiring'
}
check_on icelake "the README's top-down works" follows_readme
check_on 'zen[45]' "the guide's commands work" follows_guide AMD '%.*   backend_bound(_by)?_memory$'

for file in /sys/bus/event_source/devices/cpu*/perf_event_mux_interval_ms; do echo 4 >"$file"; done
check_on icelake 'a user gets marked estimates beside other banks' users_get_estimates TopdownL2
check_on zen4 'a user gets marked estimates beside other banks' users_get_estimates PipelineL1
