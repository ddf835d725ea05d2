# Presets and metrics through a mount. Each fake PMU has the software PMU's type, so that its
# events are really counted: event 0 is cpu-clock, 1 task-clock, 2 page-faults, 5 minor-faults.
load ../support/pmcfs
load machines

# metric_is BANK NAME LOW HIGH
metric_is() {
	awk -v name=" $2" -v low="$3" -v high="$4" '
		index($0, name) { found = $1 >= low && $1 <= high }
		END { exit !found }' "$1/report" || fail "expected $2 from $3 to $4 in: $(cat "$1/report")"
}

has_counted() {
	[ "$(count "$1")" -gt "$2" ]
}

@test "the default preset works, and reports the CPUs that a process used" {
	mount_pmcfs
	measure a 'preset default' workload spin 20000000
	between "$(count bank/a/ctr03)" 10 10000
	metric_is bank/a 'CPUs utilized' 0.001 1.01
}

@test "power is in watts, once for the package" {
	new_machine
	pmu power type=1 cpumask=0 format/event=config:0-7 events/energy-pkg=event=0 \
		events/energy-pkg.scale=42e-9 events/energy-pkg.unit=Joules
	mount_pmcfs -o sysroot="$SYSROOT"
	echo 'preset power; enable' >all/ctl
	wait_for has_counted all/ctr00 300000000
	metric_is all 'package power' 38 46
	cell_is Joules all/stat unit slot=ctr00
	mkdir bank/a
	refuses EINVAL bank/a/ctl 'pid self; preset power; enable' 'package'
}

@test "memory sums its controllers into GB/s" {
	local imc
	new_machine
	for imc in 0 1 2; do
		pmu "uncore_imc_$imc" type=1 cpumask=0 format/event=config:0-7 \
			events/cas_count_read{=event=0,.scale=1e-6,.unit=MiB} \
			events/cas_count_write{=event=7,.scale=1e-6,.unit=MiB}
	done
	mount_pmcfs -o sysroot="$SYSROOT"
	echo 'preset memory; enable' >all/ctl
	wait_for has_counted all/ctr00 900000000
	# Three controllers at 1000 MiB/s are 3.146 GB/s.
	metric_is all 'memory read' 2.85 3.45
	metric_is all 'memory write' 0 0
}

@test "topdown counts in the group that slots leads, and its shares add up" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/slots=event=1 events/topdown-retiring=event=2 \
		events/topdown-bad-spec=event=7 events/topdown-fe-bound=event=5 \
		events/topdown-be-bound=event=8
	mount_pmcfs -o sysroot="$SYSROOT"
	measure a 'preset topdown' workload fault 5000
	between "$(count bank/a/ctr00)" 5000 6000
	metric_is bank/a retiring 49 51
	# This machine lacks the event that corrects it.
	matches "$(cat bank/a/report)" '~(49|50)\.[0-9]+ % +frontend bound'
	matches "$(cat bank/a/report)" '~0\.000 % +backend bound'
}

@test "IPC comes from the events however they were spelt" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/cpu-cycles=event=2 events/instructions=event=5
	mount_pmcfs -o sysroot="$SYSROOT"
	measure a 'set r2,cpu/event=5/' workload fault 5000
	metric_is bank/a '(IPC)' 0.98 1.02
}

@test "a hybrid's name counts on both core types, each on its own CPUs" {
	need_cpus 2
	new_machine
	pmu cpu_core type=1 cpus=0 format/event=config:0-7 events/touches=event=2
	pmu cpu_atom type=1 cpus=1 format/event=config:0-7 events/touches=event=5
	mount_pmcfs -o sysroot="$SYSROOT"
	mkdir bank/a
	echo 'cpus 0-1; set touches,cpu_atom/touches/; enable' >bank/a/ctl
	workload -c 0 fault 3000
	workload -c 1 fault 3000
	echo disable >bank/a/ctl
	between "$(cell bank/a/percpu count slot=ctr00 cpu=0)" 3000 10000000
	between "$(cell bank/a/percpu count slot=ctr00 cpu=1)" 3000 10000000
	count_is bank/a/ctr01 "$(cell bank/a/percpu count slot=ctr01 cpu=1)"
	refuses EOPNOTSUPP core0000/ctr00ctl 'set cpu_atom/touches/'
}
