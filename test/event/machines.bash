# Machines other than this one, as $SYSROOT for pmcfs and as $SYSFS_PATH for perf.

PATH=$BUILD/test/event:$PATH

new_machine() {
	make_work
	SYSROOT=$(mktemp -d "$WORK/machine.XXXXXX")
	chmod 755 "$SYSROOT"
	SYSFS_PATH=$SYSROOT/sys
	PMUS=$SYSFS_PATH/bus/event_source/devices
	# Empty tables, in place of any that are installed.
	EVENTS=$SYSROOT/tables
	export SYSROOT SYSFS_PATH EVENTS
	unset PERF_CPUID LIBPFM_FORCE_PMU
	mkdir -p "$PMUS" "$EVENTS/x86"
	: >"$EVENTS/x86/mapfile.csv"
}

# pmu NAME FILE=TEXT...: writes files in a PMU's directory.
pmu() {
	local dir=$PMUS/$1 entry
	shift
	mkdir -p "$dir"/{format,events,caps}
	for entry; do
		echo "${entry#*=}" >"$dir/${entry%%=*}"
	done
}

# intel_core NAME TYPE
intel_core() {
	pmu "$1" type="$2" format/event=config:0-7 format/umask=config:8-15 format/edge=config:18 \
		format/any=config:21 format/inv=config:23 format/cmask=config:24-31 \
		format/offcore_rsp=config1:0-63 format/ldlat=config1:0-15 \
		format/frontend=config1:0-23 events/cpu-cycles=event=0x3c events/instructions=event=0xc0
}

# topdown_metrics NAME
topdown_metrics() {
	pmu "$1" events/slots=event=0,umask=4 events/topdown-retiring=event=0,umask=0x80 \
		events/topdown-bad-spec=event=0,umask=0x81 events/topdown-fe-bound=event=0,umask=0x82 \
		events/topdown-be-bound=event=0,umask=0x83
}

amd_core() {
	pmu cpu type=4 format/event=config:0-7,32-35 format/umask=config:8-15 format/edge=config:18 \
		format/inv=config:23 format/cmask=config:24-31
}

# identify PERF_CPUID LIBPFM_MODEL
identify() {
	export PERF_CPUID=$1 LIBPFM_FORCE_PMU=$2
}

unpack() {
	need_data pmu
	if [ -d "$DATA/pmu/$1" ]; then
		cp -r --no-preserve=mode "$DATA/pmu/$1/." "$SYSFS_PATH"
	else
		tar -xzf "$DATA/pmu/$1.tar.gz" -C "$SYSFS_PATH" --strip-components=1
	fi
}

# machine NAME: a capture, or one made up here.
machine() {
	new_machine
	case $1 in
	host) unset SYSROOT SYSFS_PATH ;;
	skylake) intel_core cpu 4 && identify GenuineIntel-6-5E-3 skl ;;
	sapphire-rapids) intel_core cpu 4 && topdown_metrics cpu && identify GenuineIntel-6-8F-4 spr ;;
	sandy-bridge) intel_core cpu 4 && identify GenuineIntel-6-2A-7 snb ;;
	zen3) amd_core && identify AuthenticAMD-25-1-1 amd64_fam19h_zen3 ;;
	zen4) amd_core && identify AuthenticAMD-25-11-1 amd64_fam19h_zen4 ;;
	k10) amd_core && identify AuthenticAMD-16-8-0 amd64_fam10h_istanbul ;;
	broadwell-2s) unpack "$1" && identify GenuineIntel-6-4F-1 bdw_ep ;;
	intel-hybrid)
		# The capture says only which CPUs each PMU has.
		unpack "$1"
		intel_core cpu_core 4 && topdown_metrics cpu_core && intel_core cpu_atom 8
		identify GenuineIntel-6-97-2 ix86arch
		;;
	*) unpack "$1" && identify unknown perf ;;
	esac
}

# measure BANK COMMANDS PROGRAM...: runs a program under a bank, which is made if need be.
measure() {
	local bank=bank/$1 commands=$2
	shift 2
	[ -d "$bank" ] || mkdir "$bank"
	(echo "pid self; $commands; enable" >"$bank/ctl" && exec "$@")
}

# perf_attributes NAME...: prints the first attribute that perf tries on each PMU, as `describe -n`
# would. perf is slow to start, so it gets every name at once, with a marker after each.
perf_attributes() {
	local list
	printf -v list '%s,dummy:I,' "$@"
	[ $# -gt 1 ] || list=$1,
	"${PERF:-perf}" stat -vv -e "${list%,}" true 2>&1 | awk '
		BEGIN {
			for (i = 1; i < ARGC; i++)
				guest[i - 1] = ARGV[i] ~ /[:\/][uk]*[GHp]+$/
			names = ARGC - 1
			ARGC = 1
			name = 0
		}
		/^perf_event_attr:/ { inside = 1; type = 0; line = ""; pmu = ""; next }
		inside && /^---/ {
			inside = 0
			if (type == 1 && line ~ /^ config=0x9 exclude_idle/)
				name++
			else if (name < names && !seen[name, type, pmu]++)
				print name, "type=" type line
		}
		!inside { next }
		$1 == "type" { type = $2 }
		$1 == "config" && (type == 0 || type == 3) && length($2) > 10 { pmu = substr($2, 1, length($2) - 8) }
		$1 == "{" && $3 ~ /^config[12]$/ { line = line " " $3 "=" $NF }
		$1 ~ /^(config|pinned|exclusive|exclude_(user|kernel|idle|host)|precise_ip|bp_type)$/ ||
			($1 == "exclude_guest" && guest[name]) { line = line " " $1 "=" $2 }' "$@"
}
