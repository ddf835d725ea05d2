# The vendors' real tables, against perf and jevents.py from the same source.
load ../support/pmcfs
load machines

setup() {
	need_tables
	need_program jq
}

# model DIRECTORY CPUID [LIBPFM_MODEL]: sets $NAMES to its core events. No kernel has PMUs of these
# types, so perf shows every attribute and opens none.
model() {
	new_machine
	case $1 in
	amd*) amd_core && pmu cpu type=1004 ;;
	alderlake)
		intel_core cpu_core 1004 && pmu cpu_core cpus=0
		intel_core cpu_atom 1008 && pmu cpu_atom cpus=1
		;;
	*) intel_core cpu 1004 ;;
	esac
	identify "$2" "${3:-perf}"
	mapfile -t NAMES < <(find "$TABLES/x86/$1" -name '*.json' ! -name '*metric*' ! -name 'uncore-*' \
		-exec jq -r '.[] | select(.Unit // "cpu_" | startswith("cpu_")) | .EventName // empty' {} + |
		tr '[:upper:]' '[:lower:]' | sort -u)
}

@test "every event of every x86 and arm64 directory loads, with the terms that perf gives it" {
	need_program python3
	run -0 "$BATS_TEST_DIRNAME/every_table.py" "$TABLES"
	matches "$output" '^x86: 42 directories, 4[0-9]{4} events, 0 differ, 0 directories missed$'
	matches "$output" '^arm64: 33 directories, [0-9]{4} events, 0 differ, 0 directories missed$'
}

@test "every core event of the x86 guest's models has perf's encoding" {
	local directory id count
	while read -r directory id count; do
		model "$directory" "$id"
		between "${#NAMES[@]}" "$count" $((2 * count))
		diff <(EVENTS=$TABLES describe -n "${NAMES[@]}" | sort) \
			<(PERF=$PERF_ORACLE perf_attributes "${NAMES[@]}" | sort) || fail "on $directory"
	done <<-EOF
		broadwellx GenuineIntel-6-4F-1 370
		skylake GenuineIntel-6-5E-3 560
		cascadelakex GenuineIntel-6-55-7 2300
		icelakex GenuineIntel-6-6A-6 360
		sapphirerapids GenuineIntel-6-8F-8 390
		graniterapids GenuineIntel-6-AD-1 300
		alderlake GenuineIntel-6-97-2 400
		amdzen2 AuthenticAMD-23-31-0 190
		amdzen3 AuthenticAMD-25-1-1 220
		amdzen4 AuthenticAMD-25-11-1 330
		amdzen5 AuthenticAMD-26-2-1 330
	EOF
}

# The count is of the names that work without tables, and must not fall.
@test "a name that works without the tables has the same encoding with them" {
	local directory id libpfm count
	while read -r directory id libpfm count; do
		model "$directory" "$id" "$libpfm"
		# libpfm4 gives PERF_TYPE_RAW, which is also the type of a real core PMU.
		pmu cpu type=4
		describe -q "${NAMES[@]}" | grep ' type=' >"$WORK/without"
		between "$(wc -l <"$WORK/without")" "$count" 1000 || fail "on $directory"
		not grep -vxFf <(EVENTS=$TABLES describe -q "${NAMES[@]}") "$WORK/without" ||
			fail "on $directory"
	done <<-EOF
		jaketown GenuineIntel-6-2D-0 snb_ep 223
		ivytown GenuineIntel-6-3E-0 ivb_ep 229
		haswellx GenuineIntel-6-3F-0 hsw_ep 314
		broadwell GenuineIntel-6-3D-0 bdw 305
		skylake GenuineIntel-6-5E-3 skl 553
		skylakex GenuineIntel-6-55-4 skx 312
		tigerlake GenuineIntel-6-8C-0 icl 245
		icelake GenuineIntel-6-7E-0 icl 331
		icelakex GenuineIntel-6-6A-6 icx 344
		sapphirerapids GenuineIntel-6-8F-8 spr 373
		silvermont GenuineIntel-6-37-0 slm 58
		goldmont GenuineIntel-6-5C-0 glm 81
		snowridgex GenuineIntel-6-86-0 tmt 28
		knightslanding GenuineIntel-6-85-0 knm 71
		amdzen2 AuthenticAMD-23-31-0 amd64_fam17h_zen2 77
		amdzen3 AuthenticAMD-25-1-1 amd64_fam19h_zen3 222
		amdzen4 AuthenticAMD-25-11-1 amd64_fam19h_zen4 109
	EOF
}

@test "a captured server's uncore events have perf's encoding, on each of their PMUs" {
	local file
	machine broadwell-2s
	for file in "$PMUS"/*/type; do
		echo $(($(<"$file") + 1000)) >"$file"
	done
	mapfile -t NAMES < <(EVENTS=$TABLES describe -l | grep '^unc_' | awk 'NR % 20 == 0')
	between "${#NAMES[@]}" 40 2000
	# perf opens these in an order of its own.
	diff <(EVENTS=$TABLES describe "${NAMES[@]}" | sort) \
		<("$PERF_ORACLE" stat -a -vv -e "$(IFS=, && echo "${NAMES[*]}")" true 2>&1 | awk '
			$1 == "type" { line = "type=" $2 }
			$1 == "config" && $2 != "0" { line = line " config=" $2 }
			$1 == "{" { line = line " " $3 "=" $NF }
			/^sys_perf_event_open: / { print line }' | sort)
}
