# What ctrdesc, events and info list, on this machine and on others.
load ../support/pmcfs
load machines

@test "set accepts what ctrdesc lists, and events has a row for each" {
	local name
	mount_pmcfs
	# Tracepoints are slow to close, so try one in a hundred.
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

@test "set refuses what the kernel does not know, on a core's PMU or a package's" {
	local name
	new_machine
	pmu software type=1
	pmu power type=1 cpumask=0
	mount_pmcfs -o sysroot="$SYSROOT"
	for name in software power; do
		echo "set $name/config=2/" >all/ctr00ctl
		refuses EOPNOTSUPP all/ctr00ctl "set $name/config=9999/" "cannot count $name/"
		cell_is "$name/config=2/" all/stat event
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

@test "PMUs with several numbers in their names are of one kind" {
	local name
	new_machine
	for name in hisi_sccl{1,3}_{ddrc{0,1},l3c0}; do
		pmu "$name" type=1 cpumask=0 format/event=config:0-7
	done
	for name in hisi_sccl{1,3}_ddrc{0,1}; do
		pmu "$name" events/flux_rd=event=0
	done
	mount_pmcfs -o sysroot="$SYSROOT"
	equal "$(grep -cxF 'hisi_sccl*_ddrc*/flux_rd/' ctrdesc)" 1
	echo 'set hisi_sccl1_ddrc0/flux_rd/,flux_rd,hisi_sccl*_ddrc*/flux_rd/; enable' >all/ctl
	sleep 0.2
	echo disable >all/ctl
	near "$(count all/ctr01)" $((4 * $(count all/ctr00))) 10
	near "$(count all/ctr02)" $((4 * $(count all/ctr00))) 10
	refuses EINVAL all/ctl 'set hisi_sccl1_*/event=0/' 'on both'
}

@test "each machine gets its own alternative of a preset" {
	machine sapphire-rapids
	matches "$(describe -p topdown)" '^cpu/topdown-retiring/,'
	machine zen4
	matches "$(describe -p topdown)" 'de_src_op_disp.all'
	machine zen3
	matches "$(describe -p topdown)" '^EOPNOTSUPP: preset topdown needs cpu/topdown-retiring/'
	machine broadwell-2s
	matches "$(describe -p topdown)" '^cpu/topdown-total-slots/,'
	equal "$(describe -p memory)" 'uncore_imc/cas_count_read/,uncore_imc/cas_count_write/; share'
	machine zen4
	pmu amd_umc_0 type=12 cpumask=0 format/event=config:0-7 format/rdwrmask=config:8-9
	equal "$(describe -p memory)" 'amd_umc/event=0xa,rdwrmask=1/,amd_umc/event=0xa,rdwrmask=2/; share'
	new_machine
	pmu uncore_imc_0 type=12 cpumask=0 format/event=config:0-7 \
		events/cas_count_{read,write}_sch0=event=5 events/cas_count_{read,write}_sch1=event=6
	equal "$(describe -p memory)" "$(echo uncore_imc/cas_count_{read,write}_sch{0,1}/ | tr ' ' ,); share"
}
