# One allocation or descriptor fails at a time while names are resolved. See test/faults.
load ../support/pmcfs
load machines
load shortage

# sweeps LINE: under each fault the line applies whole or not at all.
sweeps() {
	local kind failures
	for kind in allocation descriptor; do
		failures=$("$BUILD/test/faults/sweep" "$kind" "$DAEMON" write \
			'bank/a clear; cpus 0; set dummy' "bank/a $1")
		between "$failures" 1 10000
	done
}

mount_machine() {
	mount_pmcfs -o "sysroot=$SYSROOT,events=$EVENTS"
}

mount_faulty() {
	make_work
	export FAULT_FILE=$WORK/faults
	PATH=$BUILD/test/faults/faulty:$PATH mount_pmcfs -o counters=4 "$@"
	mkdir bank/a
}

@test "a fault never leaves a name with fewer of its PMUs" {
	# The software PMU's events 7 and 8 stay at zero. A lost core type would show as a warning.
	new_machine
	pmu cpu_core type=1 cpus=0 format/event=config:0-7 events/still=event=7
	pmu cpu_atom type=1 cpus=1 format/event=config:0-7 events/still=event=8
	pmu power type=1 cpumask=0 format/event=config:0-7 events/energy-{pkg,ram}=event=7
	mount_faulty -o sysroot="$SYSROOT"
	sweeps 'set Still,cpu_core/r7/'
	sweeps 'preset power'
}

@test "a fault never leaves the tables with fewer events" {
	new_machine
	pmu cpu_core type=1 cpus=0 format/event=config:0-7
	pmu cpu_atom type=1 cpus=1 format/event=config:0-7
	identify V-1-2-3 perf
	echo 'V-1-2,v1,model,core' >"$EVENTS/x86/mapfile.csv"
	mkdir "$EVENTS/x86/model"
	printf '[{"EventName": "a.b", "EventCode": "7", "Unit": "cpu_core"}]' >"$EVENTS/x86/model/a.json"
	printf '[{"EventName": "a.b", "EventCode": "8", "Unit": "cpu_atom"}]' >"$EVENTS/x86/model/b.json"
	mount_faulty -o "sysroot=$SYSROOT,events=$EVENTS"
	sweeps 'set a.b'
	unmount_pmcfs
	survives_shortages mount_machine 'all/ctl set a.b'
}

@test "a fault never leaves a probe half made" {
	mount_faulty
	sweeps "set uprobe:$BUILD/test/event/subject:counted"
}

@test "a shortage of descriptors changes no name, list or preset, then or later" {
	new_machine
	pmu cpu type=1 format/event=config:0-7 events/still=event=7
	pmu power type=1 cpumask=0 format/event=config:0-7 events/energy-{pkg,ram}=event=7
	survives_shortages mount_machine 'core0000/ctr00ctl share' 'all/ctl set Still,power/event=7/' \
		'all/ctl preset power' 'all/ctl set sched:sched_swi*' info events
}
