# Tables in perf's format, written here. vendors.bats has the real ones.
load ../support/pmcfs
load machines

# The core has the software PMU's type, so that its event 2 really counts page faults.
setup() {
	new_machine
	pmu cpu type=1 format/event=config:0-7 format/umask=config:8-15
	identify GenuineIntel-6-F0-1 perf
	echo 'GenuineIntel-6-F[0-3],v1,model,core' >"$EVENTS/x86/mapfile.csv"
	MODEL=$EVENTS/x86/model
	table "$MODEL/good.json" '"EventName": "MEM.FAULTS", "EventCode": "0x2",
		"BriefDescription": "Faults, \"all\"\nof them"'
}

# table FILE MEMBERS...: an entry for each argument.
table() {
	local entries
	mkdir -p "${1%/*}"
	printf -v entries '{%s},\n' "${@:2}"
	printf '[\n%s\n]\n' "${entries%,?}" >"$1"
}

mount_machine() {
	mount_pmcfs -o "sysroot=$SYSROOT,events=$EVENTS"
}

# reports FILE REGEX: info has that error and no other, and the good table still serves.
reports() {
	matches "$(cat info)" "^tables_error $1: $2"
	equal "$(grep -c ^tables_error info)" 1
	echo 'set mem.faults' >all/ctr00ctl
}

@test "a name from the tables counts, in any case, and events describes it" {
	mount_machine
	matches "$(cat info)" "^tables $EVENTS model$"
	measure p 'set Mem.Faults,cpu/mem.faults/,page-faults' workload fault 1000
	between "$(count bank/p/ctr00)" 1000 1500
	count_is bank/p/ctr01 "$(count bank/p/ctr00)"
	count_is bank/p/ctr02 "$(count bank/p/ctr00)"
	equal "$(jq -r 'select(.name == "mem.faults") | .source, .description' events.json)" \
		$'vendor\nFaults, "all"\nof them'
	equal "$(wc -l <events)" $(($(wc -l <ctrdesc) + 1))
	refuses EINVAL all/ctl 'set mem.fualts' 'did you mean mem.faults'
}

@test "an event that this machine cannot count is refused with the reason, and not listed" {
	table "$MODEL/more.json" '"EventName": "no.pmu", "EventCode": "1", "Unit": "iMC"' \
		'"EventName": "no.field", "EventCode": "2", "CounterMask": "1"'
	mount_machine
	refuses EOPNOTSUPP all/ctl 'set no.pmu' 'needs the uncore_imc PMU'
	refuses EOPNOTSUPP all/ctl 'set no.field' 'cannot count no.field: .*cmask'
	not grep '^no\.' ctrdesc
}

@test "a CPU that the tables lack is told to get newer ones, and they apply at once" {
	identify GenuineIntel-6-F4-1 perf
	mount_machine
	matches "$(cat info)" '^tables none$'
	not grep -x mem.faults ctrdesc
	refuses EINVAL all/ctl 'set mem.faults' 'events= and the tables of a Linux that knows this CPU'
	echo 'GenuineIntel-6-F4,v1,model,core' >>"$EVENTS/x86/mapfile.csv"
	echo 'set mem.faults' >all/ctl
	grep -x mem.faults ctrdesc
}

@test "the first row of the mapfile that covers the model and its stepping wins" {
	local id model
	printf '%s,v1,%s,core\n' 'V-6-55-[0-4]' early 'V-6-(55|6A)' late 'V-25-[[:xdigit:]]+' rest \
		>"$EVENTS/x86/mapfile.csv"
	mkdir "$EVENTS"/x86/{early,late,rest}
	for id in V-6-55-4:early V-6-55-7:late V-6-6A-0:late V-25-A0-2:rest V-6-5-5:none V-6-155-0:none; do
		model=$(PERF_CPUID=${id%:*} describe -t)
		equal "${model##* }" "${id#*:}"
	done
}

@test "events= refuses a directory that holds no tables" {
	need_root
	mkdir "$WORK/mnt"
	run -1 pmcfs -o events="$MODEL" "$WORK/mnt"
	matches "$output" "$MODEL has no x86/mapfile.csv.*tools/perf/pmu-events/arch"
}

@test "a broken file is named with its line, and the rest still load" {
	local bad=$MODEL/bad.json
	mount_machine
	printf '[\n{"EventName": "cut.short", "EventCode": "2"},\n{"EventName": "cu' >"$bad"
	reports "$bad" 'line 3: .* the file ends'
	refuses EINVAL all/ctl 'set cut.short' "a table did not load: $bad: line 3"
	: >"$bad"
	reports "$bad" "line 1: '\[' expected"
	printf '[]\0[]' >"$bad"
	reports "$bad" 'line 1: the end of the file expected'
	echo '[{"EventName": "a", "Deep": [[[[[[[[[]]]]]]]]]}]' >"$bad"
	reports "$bad" 'line 1: an entry nests'
	rm "$bad" && mkfifo "$bad"
	reports "$bad" 'not a regular file'
	rm "$bad" && ln -s nowhere "$bad"
	reports "$bad" 'cannot read it'
	rm "$bad"
	not grep ^tables_error info
	matches "$(cat "$MNT.log")" "$bad: line 3"
}

@test "a broken entry is refused with its file and line, and its neighbours load" {
	local bad=$MODEL/bad.json members reason
	mount_machine
	while IFS='|' read -r members reason; do
		table "$bad" '"EventName": "fine.too", "EventCode": "2"' "\"EventName\": \"a.b\", $members"
		reports "$bad" "line 3: .*$reason"
		refuses EIO all/ctl 'set a.b' "$bad: line 3: .*$reason"
		echo 'set fine.too' >all/ctl
	done <<-'EOF'
		"EventCode": "two"|EventCode needs a number
		"EventCode": ["2"]|EventCode needs a number
		"UMask": "0x10000000000000000"|UMask needs a number
		"EventCode" "2"|expected
		"MSRIndex": "0x123", "MSRValue": "1"|no register
		"ScaleUnit": "0Bytes"|ScaleUnit needs
		"ArchStdEvent": "absent"|no standard event
		"Compat": "(a*)*b"|too complex
	EOF
}

@test "a broken mapfile is named, and other names still work" {
	echo 'GenuineIntel-6-F0' >"$EVENTS/x86/mapfile.csv"
	mount_machine
	matches "$(cat info)" "^tables_error $EVENTS/x86/mapfile.csv: line 1 is not"
	refuses EINVAL all/ctl 'set mem.faults' 'mapfile.csv: line 1'
	echo 'set page-faults' >all/ctl
}

@test "a huge file is named with the limit, and the rest still load" {
	local bad=$MODEL/bad.json
	mount_machine
	truncate -s 1T "$bad"
	reports "$bad" "a table is at most $(sed -n 's/^max_table_bytes //p' info) bytes"
	table "$bad" "\"EventName\": \"a\", \"BriefDescription\": \"$(printf '%70000s' .)\""
	reports "$bad" "line 2: an entry is at most $(sed -n 's/^max_table_entry_bytes //p' info) bytes"
	table "$bad" "\"EventName\": \"$(printf '%0256d' 0)\""
	reports "$bad" 'line 2: a name has 1 to 255 bytes'
	{ echo [ && seq -f '{"EventName": "e%.0f"},' 100001 && echo '{}]'; } >"$bad"
	reports "$bad" "the tables have at most $(sed -n 's/^max_table_entries //p' info) entries"
	rm "$bad"
	echo '[]' | tee "$MODEL"/more{100..399}.json >/dev/null
	reports "$MODEL/more[0-9]*.json" "the tables have at most $(sed -n 's/^max_table_files //p' info) files"
}

@test "what tables since Linux 6.12 have added loads" {
	rm -r "$PMUS/cpu"
	intel_core cpu_core 4 && pmu cpu_core cpus=0
	intel_core cpu_lowpower 9 && pmu cpu_lowpower cpus=1
	table "$MODEL/good.json" '"EventName": "OMR.A", "EventCode": "0x2A", "UMask": "0x01,0x02",
		"MSRIndex": "0x3E0,0x3E1", "MSRValue": "0x100000001", "RetirementLatencyMean": 3.9,
		"Unit": "cpu_lowpower"'
	equal "$(describe omr.a)" 'type=9 config=0x12a config1=0x100000001'
}

@test "a file as Windows saves it loads" {
	sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' "$MODEL/good.json" "$EVENTS/x86/mapfile.csv"
	equal "$(describe mem.faults)" 'type=1 config=0x2'
}

@test "an uncore event is summed over its PMUs, with its scale and unit" {
	local name
	for name in uncore_imc_{0,1} uncore_imc_free_running_0; do
		pmu "$name" type=1 cpumask=0 format/event=config:0-7
	done
	table "$MODEL/uncore.json" \
		'"EventName": "unc_time", "Unit": "iMC", "PerPkg": "1", "ScaleUnit": "1e-9seconds"'
	mount_machine
	echo 'set unc_time,uncore_imc_1/unc_time/; enable' >all/ctl
	sleep 0.2
	echo disable >all/ctl
	near "$(count all/ctr00)" $((2 * $(count all/ctr01))) 10
	cell_is seconds all/stat unit slot=ctr00
}

@test "each of Arm's core types has its own model, and a system's PMU goes by its identifier" {
	local cpu=$SYSFS_PATH/devices/system/cpu/cpu tables=$EVENTS/arm64
	unset PERF_CPUID
	rm -r "$PMUS/cpu"
	pmu armv8_big type=8 cpus=0 format/event=config:0-15
	pmu armv8_little type=9 cpus=1 format/event=config:0-15
	pmu ddr_0 type=10 cpumask=0 identifier=rev2 format/event=config:0-7
	mkdir -p "$cpu"{0,1}/regs/identification
	echo 0x00000000413fd0c1 >"${cpu}0/regs/identification/midr_el1"
	echo 0x00000000410fd050 >"${cpu}1/regs/identification/midr_el1"
	table "$tables/common.json" '"EventName": "BOTH", "EventCode": "0x70"'
	table "$tables/v/big/a.json" '"ArchStdEvent": "BOTH"' '"EventName": "own", "EventCode": "0xc0"'
	table "$tables/v/little/a.json" '"ArchStdEvent": "BOTH"' '"EventName": "own", "EventCode": "0xc1"'
	table "$tables/v/soc/sys/a.json" \
		'"EventName": "reads", "EventCode": "1", "Unit": "ddr", "Compat": "rev1"' \
		'"EventName": "reads", "EventCode": "2", "Unit": "ddr", "Compat": "rev[23]"'
	printf '%s,v1,v/%s,core\n' 0x410fd0c0 big 0x410fd050 little >"$tables/mapfile.csv"
	equal "$(describe both own reads | xargs)" \
		'type=8 config=0x70 type=9 config=0x70 type=8 config=0xc0 type=9 config=0xc1 type=10 config=0x2'
}
