#!/usr/bin/env bats
# Recordings through a real mount, beside i915-perf-reader.

load oa

setup() {
	make_metrics
}

# replay FILE [XML]
replay() {
	mount_pmcfs -o "oa-replay=$1,oa-metrics=${2:-$XML}"
}

# steady ITEM...: replays a Skylake's reports with the made-up metrics.
steady() {
	"$RECORD" 1912 10 "${RENDER[@]}" "$@" >"$WORK/rec"
	replay "$WORK/rec"
}

# Both give a sorted line for each value: recording, span, context, metric, value.
our_values() {
	awk '$1 == "time" { split($0, name); recording++; span = 0; next }
		{ span++; for (i = 4; i <= NF; i++) print recording, span, $2, name[i], $i }' "$@" | sort
}

reader_values() {
	awk 'FNR == 1 { recording++; span = 0 }
		/^hw_id=/ { span++; context = substr($1, 7) }
		/^   / && span { sub(/:$/, "", $1); print recording, span, context, $1, $2 }' "$@" | sort
}

# split_sets CHIP: copies the Nth set of Intel's file to the directory $WORK/N, and prints N, the
# set's name and its UUID.
split_sets() {
	mkdir "$WORK"/{1..30}
	awk -F '"' -v work="$WORK" -v file="oa-$1.xml" '
		/<set / { out = work "/" ++count "/" file; name = ""; print "<metrics>" >out }
		out { print >out }
		!name && / symbol_name=/ { name = $2 }
		/ hw_config_guid=/ { print count, name, $2 }
		/<\/set>/ { print "</metrics>" >out; close(out); out = "" }' "$DATA/gpu/oa-xml/oa-$1.xml"
}

# mount_agrees RECORDING [IGNORED]: with Intel's whole file, on all metrics but those that match.
mount_agrees() {
	i915-perf-reader -c all "$1" | reader_values | grep -Ev " ${2:-none}" >"$WORK/expected"
	replay "$1" "$DATA/gpu/oa-xml"
	our_values gpu0000/oa | diff "$WORK/expected" -
}

# every_set_agrees CHIP DEVICE FORMAT COUNT
every_set_agrees() {
	local n name uuid sets=()
	need_data gpu/oa-xml
	need_program i915-perf-reader
	split_sets "$1" >"$WORK/sets"
	while read -r n name uuid; do
		sets+=("$WORK/$n")
		REVISION=$((n % 7)) SUBSLICES=$((7 - n % 3)) \
			"$RECORD" "$2" "$3" "$name" "$uuid" "random:$n" >"$WORK/$n/rec"
		i915-perf-reader -c all "$WORK/$n/rec" >"$WORK/$n/reader"
	done <"$WORK/sets"
	equal ${#sets[@]} "$4"
	reader_values "${sets[@]/%//reader}" >"$WORK/expected"
	equal "$(cut -d ' ' -f 1 "$WORK/expected" | sort -u | wc -l)" "$4"
	"$BUILD/test/oa/oa-print" "${sets[@]}" >"$WORK/tables"
	our_values "$WORK/tables" | diff "$WORK/expected" -
	mount_agrees "${sets[-1]}/rec"
}

# mount_fails FILE REGEX [XML]
mount_fails() {
	need_root
	mkdir -p "$WORK/mnt"
	run -1 timeout 10 pmcfs -f -o "oa-replay=$1,oa-metrics=${3:-$XML}" "$WORK/mnt"
	matches "$output" "$2"
	not is_mounted "$WORK/mnt"
}

@test "the shared recording gives the values that the reader printed for it" {
	local file=$DATA/gpu/oa-synthetic/made-up-sklgt2-renderbasic
	need_data gpu/oa-synthetic
	replay "$file.rec" "$DATA/gpu/oa-xml"
	equal "$(our_values gpu0000/oa | wc -l)" $((3 * 52))
	diff <(reader_values "$file.expected") <(our_values gpu0000/oa)
}

@test "every Haswell set agrees with the reader as 32-bit counters wrap" {
	every_set_agrees hsw 0416 5 6
}

@test "every Skylake set agrees with the reader as 40-bit counters wrap" {
	every_set_agrees sklgt2 1912 10 22
}

@test "every Tiger Lake set agrees with the reader" {
	every_set_agrees tglgt2 9a49 10 26
}

@test "Alchemist agrees with the reader, but for which cores have samplers" {
	local name uuid
	need_data gpu/oa-xml
	need_program i915-perf-reader
	split_sets acmgt1 >"$WORK/sets"
	read -r _ name uuid <"$WORK/sets"
	"$RECORD" 56a5 12 "$name" "$uuid" random:1 >"$WORK/rec"
	mount_agrees "$WORK/rec" 'Sampler(20|s|Bottleneck)'
}

# agrees_on DEVICE FORMAT CHIP NAME=EQUATION...: on a few of the metrics that the reader has built in.
agrees_on() {
	local metric
	{
		echo "<metrics><set symbol_name='RenderBasic' hw_config_guid='${RENDER[1]}'>"
		for metric in "${@:4}"; do
			echo "<counter symbol_name='${metric%=*}' equation='${metric#*=}'"
			[[ $metric == *FDIV ]] && echo "data_type='float'/>" || echo "data_type='uint64'/>"
		done
		echo '</set></metrics>'
	} >"$XML/oa-$3.xml"
	"$RECORD" "$1" "$2" "${RENDER[@]}" random:1 >"$WORK/rec"
	metric=$(printf '%s\n' "${@:4}" | cut -d= -f1 | paste -sd,)
	i915-perf-reader -c "$metric" "$WORK/rec" | reader_values >"$WORK/expected"
	between "$(wc -l <"$WORK/expected")" $(($# - 3)) 100
	replay "$WORK/rec"
	our_values gpu0000/oa | diff "$WORK/expected" -
}

# shellcheck disable=SC2016 # the equations' own variables
@test "each layout of report agrees with the reader, without Intel's files" {
	local time='GpuTime=GPU_TIME 0 READ 1000000000 UMUL $GpuTimestampFrequency UDIV'
	local later=("$time" 'GpuCoreClocks=GPU_CLOCK 0 READ' 'CsThreads=A 4 READ'
		'GpuBusy=A 0 READ 100 UMUL $GpuCoreClocks FDIV' 'SamplesWritten=A 26 READ 4 UMUL'
		'SamplerTexels=A 28 READ 4 UMUL' 'ShaderBarriers=A 35 READ')
	need_program i915-perf-reader
	agrees_on 0416 5 hsw "$time" 'GpuCoreClocks=C 2 READ' 'VsThreads=A 5 READ' \
		'GpuBusy=A 41 READ 100 UMUL $GpuCoreClocks FDIV'
	agrees_on 1912 10 sklgt2 "${later[@]}" 'SamplerL1Misses=B 4 READ 8 UMUL' 'L3Misses=C 4 READ'
	agrees_on 56a5 12 acmgt1 "${later[@]}" 'GtiReadThroughput=A 36 READ 128 UMUL'
}

@test "a row for each turn of a context, across a wrap of the timestamp" {
	steady 0-3:0x11 4-4:0 5-7:0x35
	equal "$(cat gpu0000/oa)" "\
time context lost GpuBusy GpuTime GpuCoreClocks AvgGpuCoreFrequency Pixels Eus
0.000000 0x11 0 75.000000 40000000 40000000 1000000000 34359738368 24
0.040000 0xffffffff 0 75.000000 10000000 10000000 1000000000 8589934592 24
0.050000 0x35 0 75.000000 20000000 20000000 1000000000 17179869184 24"
}

@test "a row in which a counter wraps fully, or a product overflows 64 bits, is still right" {
	steady 0-3000:0x11
	columns_are "30000000000 1000000000 $((3000 << 33))" gpu0000/oa \
		GpuCoreClocks AvgGpuCoreFrequency Pixels
}

@test "losses are shown where they happened" {
	steady 0-1:1 type:2 3-4:1 type:3 10-11:1 type:3
	columns_are '0.000000 0x1 1 40000000; 0.040000 - 1 -; 0.100000 0x1 0 10000000; 0.110000 - 1 -' \
		gpu0000/oa time context lost GpuTime
}

@test "each reader gets the whole of a long recording" {
	steady turns:10001
	cat gpu0000/oa >"$WORK/first" &
	cat gpu0000/oa >"$WORK/second"
	wait $!
	cmp "$WORK/first" "$WORK/second"
	equal "$(wc -l <"$WORK/first")" 10001
	cell_is 99.990000 "$WORK/first" time context=0x2710
}

@test "a slot gives its metric over the whole recording, however it is restarted" {
	steady 0-3:0x11 4-8:0x35
	echo 'set oa:gpubusy,oa:GpuCoreClocks; enable' >gpu0000/ctl
	printf '%s\n' disable 'interval 10ms' enable >gpu0000/ctl
	count_is gpu0000/ctr00 75000000
	count_is gpu0000/ctr01 80000000
	cell_is % gpu0000/stat unit event=oa:GpuBusy
	matches "$(cell gpu0000/stat value slot=ctr00)" '^75(\.0*)?$'
}

@test "a scrape has each metric in its base unit" {
	steady 0-8:1
	echo "set $(paste -sd, gpu0000/ctrdesc); enable" >gpu0000/ctl
	matches "$(cat metrics.prom)" '^pmcfs_reading_ratio\{.*"oa:GpuBusy".* 0.75$'
	matches "$(cat metrics.prom)" '^pmcfs_reading_seconds\{.*"oa:GpuTime".* 0.08$'
	promtool_accepts
}

@test "a recording offers only its own set" {
	steady 0-3:1
	columns_are 'RenderBasic yes' gpu0000/metricsets name chosen
	echo 'metricset RenderBasic' >gpu0000/ctl
	refuses EOPNOTSUPP gpu0000/ctl 'metricset ComputeBasic' 'holds only the metric set RenderBasic'
	refuses EINVAL gpu0000/ctl 'set oa:Atomics' 'no metric set has'
	equal "$(cat gpu0000/clients)" 'pid client engine busy_ns capacity memory vram system_memory load gpu_instance comm'
	[ ! -e core0000/oa ]
	[ ! -e core0000/metricsets ]
}

@test "a recording made with other registers is served with a warning" {
	"$RECORD" 1912 10 RenderBasic 99999999-1111-1111-1111-111111111111 0-3:1 >"$WORK/rec"
	replay "$WORK/rec"
	matches "$(cat "$MNT.log")" 'another edition of RenderBasic'
}

@test "a recording that shrinks under the daemon fails its reader" {
	steady turns:10
	truncate -s 1500 "$WORK/rec"
	not cat gpu0000/oa
	matches "$(cat errors)" truncated
}

@test "bad recordings are refused with a reason" {
	"$RECORD" 1912 10 "${RENDER[@]}" 0-3:1 >"$WORK/rec"
	head -c -100 "$WORK/rec" >"$WORK/bad"
	mount_fails "$WORK/bad" 'bad: the recording is truncated in the record at byte'
	head -c -24 "$WORK/rec" >"$WORK/bad"
	mount_fails "$WORK/bad" 'truncated before its closing timestamps'
	mount_fails "$XML/oa-hsw.xml" 'not a file from i915-perf-recorder'
	mount_fails "$XML" 'must be a plain file'
	"$RECORD" 64a0 10 "${RENDER[@]}" 0-3:1 >"$WORK/bad"
	mount_fails "$WORK/bad" 'no OA metrics are known for device 0x64a0'
	"$RECORD" 1912 5 "${RENDER[@]}" 0-3:1 >"$WORK/bad"
	mount_fails "$WORK/bad" 'format 5'
	"$RECORD" 1912 10 Absent "${RENDER[1]}" 0-3:1 >"$WORK/bad"
	mount_fails "$WORK/bad" 'no metric set "Absent"'
}

@test "missing or malformed XML is refused with a reason" {
	"$RECORD" 1912 10 "${RENDER[@]}" 0-3:1 >"$WORK/rec"
	mount_fails "$WORK/rec" 'no .*/oa-sklgt2.xml; copy it from .*igt-gpu-tools' "$WORK"
	head -n 12 "$XML/oa-hsw.xml" >"$XML/oa-sklgt2.xml"
	mount_fails "$WORK/rec" 'oa-sklgt2.xml, line 12: unclosed token'
	sed 's/100 UMUL/100 UPOW/' "$XML/oa-hsw.xml" >"$XML/oa-sklgt2.xml"
	mount_fails "$WORK/rec" 'bad equation for GpuBusy in metric set RenderBasic: unknown word "UPOW"'
}
