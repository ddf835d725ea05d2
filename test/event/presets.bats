# Listings and presets through a mount. In a double, a PMU has the software PMU's type, so that its
# events are really counted: event 0 is cpu-clock, 1 task-clock, 2 page-faults, 5 minor-faults.
load ../support/pmcfs
load machines

# figure_is BANK NAME LOW HIGH
figure_is() {
	awk -v name=" $2" -v low="$3" -v high="$4" '
		index($0, name) { found = $1 >= low && $1 <= high }
		END { exit !found }' "$1/report" || fail "expected $2 from $3 to $4 in: $(cat "$1/report")"
}

has_counted() {
	[ "$(count "$1")" -gt "$2" ]
}

@test "set accepts what ctrdesc lists, and events has a row for each" {
	local name
	mount_pmcfs
	# Each tracepoint takes the kernel long to close, so one in a hundred stands for them.
	while read -r name; do
		echo "set $name" >core0000/ctr00ctl
	done < <(awk '!/^[a-z0-9_]+:[a-z]/ || NR % 100 == 0' ctrdesc)
	equal "$(sort ctrdesc | uniq -d)" ''
	equal "$(wc -l <events)" $(($(wc -l <ctrdesc) + 1))
	matches "$(cat ctrdesc)" '^sched:sched_switch$'
	matches "$(cat ctrdesc)" '^task switch$'
}

@test "every listed name resolves, on this machine and on others" {
	local name names
	need_root
	for name in host skylake zen3 broadwell-2s; do
		machine "$name"
		mapfile -t names < <(describe -l)
		between "${#names[@]}" 100 100000
		describe "${names[@]}" >"$WORK/out" || fail "$(grep -v ^type "$WORK/out")"
	done
}

@test "a machine without a PMU lists no hardware, and refuses it with the reason" {
	new_machine
	mount_pmcfs -o sysroot="$SYSROOT"
	not grep -Ex 'cycles|LLC-loads|instr' ctrdesc
	refuses EOPNOTSUPP all/ctr00ctl 'set cycles' 'needs a hardware PMU'
	refuses EOPNOTSUPP all/ctl 'preset ipc' 'needs cycles'
	refuses EOPNOTSUPP all/ctl 'preset power' 'needs power/energy-pkg/'
	refuses EINVAL all/ctl 'preset icp' 'default ipc'
	refuses EINVAL all/ctr00ctl 'set page-fualts' 'did you mean page-faults'
	matches "$(cat info)" '^presets +default sched$'
}

@test "a captured server's PMUs, events and presets show through a mount" {
	machine broadwell-2s
	mount_pmcfs -o sysroot="$SYSROOT"
	matches "$(cat events)" '^uncore_imc/cas_count_read/ .* MiB '
	matches "$(cat events)" '^power/energy-pkg/ .* Joules '
	matches "$(cat ctrdesc)" '^LONGEST_LAT_CACHE:MISS$'
	not grep -E 'intel_pt|\.scale' ctrdesc
	matches "$(cat info)" 'uncore_cbox_9'
	matches "$(cat info)" '^presets .* memory power topdown$'
}

@test "each machine gets its own recipe" {
	machine sapphire-rapids
	matches "$(describe -p topdown)" '^cpu/topdown-retiring/,'
	machine zen4
	matches "$(describe -p topdown)" 'de_src_op_disp.all'
	machine zen3
	matches "$(describe -p topdown)" '^EOPNOTSUPP: preset topdown needs cpu/topdown-retiring/'
	machine broadwell-2s
	matches "$(describe -p topdown)" '^cpu/topdown-total-slots/,'
	equal "$(describe -p memory)" uncore_imc/cas_count_read/,uncore_imc/cas_count_write/
	machine zen4
	pmu amd_umc_0 type=12 cpumask=0 format/event=config:0-7 format/rdwrmask=config:8-9
	equal "$(describe -p memory)" amd_umc/event=0xa,rdwrmask=1/,amd_umc/event=0xa,rdwrmask=2/
}

@test "a preset shares its slots only if the kernel will not take them as one group" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/topdown-{total-slots,slots-issued}=event=2 \
		events/topdown-{slots-retired,fetch-bubbles,recovery-bubbles}=event=5
	matches "$(describe -p topdown)" 'recovery-bubbles/$'
	pmu cpu events/topdown-recovery-bubbles=event=99
	matches "$(describe -p topdown)" 'recovery-bubbles/; share$'
}

@test "the default preset works, and reports the CPUs that a process used" {
	mount_pmcfs
	measure a 'preset default' workload spin 20000000
	between "$(count bank/a/ctr03)" 10 10000
	figure_is bank/a 'CPUs utilized' 0.001 1.01
}

@test "power is in watts, once for the package" {
	new_machine
	pmu power type=1 cpumask=0 format/event=config:0-7 events/energy-pkg=event=0 \
		events/energy-pkg.scale=42e-9 events/energy-pkg.unit=Joules
	mount_pmcfs -o sysroot="$SYSROOT"
	echo 'preset power; enable' >all/ctl
	wait_for has_counted all/ctr00 300000000
	figure_is all 'package power' 38 46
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
	figure_is all 'memory read' 2.85 3.45
	figure_is all 'memory write' 0 0
}

@test "topdown counts in the group that slots leads, and its shares add up" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/slots=event=1 events/topdown-retiring=event=2 \
		events/topdown-bad-spec=event=7 events/topdown-fe-bound=event=5 \
		events/topdown-be-bound=event=8
	mount_pmcfs -o sysroot="$SYSROOT"
	measure a 'preset topdown' workload fault 5000
	between "$(count bank/a/ctr00)" 5000 6000
	figure_is bank/a retiring 49 51
	figure_is bank/a 'frontend bound' 49 51
	figure_is bank/a 'backend bound' 0 0
}

@test "IPC comes from the events however they were spelt" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/cpu-cycles=event=2 events/instructions=event=5
	mount_pmcfs -o sysroot="$SYSROOT"
	measure a 'set r2,cpu/event=5/' workload fault 5000
	figure_is bank/a '(IPC)' 0.98 1.02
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
