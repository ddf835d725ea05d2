# What the OA tests share.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

RECORD=$BUILD/test/oa/oa-record
RENDER=(RenderBasic 11111111-1111-1111-1111-111111111111)

# Makes $XML, a directory in which the made-up metric sets serve several chips.
make_metrics() {
	make_work
	XML=$WORK/xml
	mkdir "$XML"
	tee "$XML"/oa-{hsw,sklgt2,tglgt2}.xml <"$BATS_TEST_DIRNAME/oa-sklgt2.xml" >"$XML/oa-acmgt1.xml"
}

# Makes an Intel card under $ROOT, whose driver is double.c.
make_oa_card() {
	[ -e "$BUILD/test/oa/oa-double.so" ] || skip "needs libdrm's headers"
	make_metrics
	ROOT=$WORK/root
	CARD=$ROOT/sys/class/drm/card0
	mkdir -p "$CARD"/{metrics,device/{power,drm/{card0,renderD128}}} "$ROOT/dev/dri"
	touch "$ROOT"/{log,records,dev/dri/renderD128}
	echo active >"$CARD/device/power/runtime_status"
	WRAPPER=(env "LD_PRELOAD=$BUILD/test/oa/oa-double.so" "OA_DOUBLE=$ROOT"
		"ASAN_OPTIONS=verify_asan_link_order=0:${ASAN_OPTIONS:-}")
}

# mount_card DRIVER DEVICE FORMAT [OPTIONS]: and enters its bank.
mount_card() {
	FORMAT=$3
	printf '%s\n' "DRIVER=$1" "PCI_ID=8086:$2" PCI_SLOT_NAME=0000:00:02.0 >"$CARD/device/uevent"
	mount_pmcfs -o "sysroot=$ROOT${4-,oa-metrics=$XML}"
	cd gpu0000 || return
}

skylake() {
	mount_card i915 1912 10 "$@"
}

# report ITEM...: appends records to the stream. The items are those of oa-record.
report() {
	"$RECORD" 0 "$FORMAT" - - "$@" >>"$ROOT/records"
}

is_released() {
	flock -n "$ROOT/records" true && ! find "/proc/$DAEMON/fd" -lname '*/dri/*' | grep -q .
}

# columns FILE NAME...: those columns of each row, with a semicolon between rows.
columns() {
	local file=$1
	shift
	awk -v names="$*" '
		NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; n = split(names, name); next }
		{
			for (i = 1; i <= n; i++)
				printf "%s%s", (i > 1 ? " " : NR > 2 ? "; " : ""),
					(name[i] in at ? $(at[name[i]]) : "?")
		}' "$file"
}

# columns_are EXPECTED FILE NAME...
columns_are() {
	local expected=$1
	shift
	equal "$(columns "$@")" "$expected"
}

promtool_accepts() {
	need_program promtool
	promtool check metrics <"$MNT/metrics.prom"
}
