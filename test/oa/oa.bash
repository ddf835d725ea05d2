# What the OA tests share.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

RECORD=$BUILD/test/oa/oa-record
RENDER=(RenderBasic 11111111-1111-1111-1111-111111111111)

# Makes $XML, a directory in which the made-up metric sets serve several chips.
make_metrics() {
	local chip
	make_work
	XML=$WORK/xml
	mkdir "$XML"
	for chip in hsw sklgt2 tglgt2 acmgt1; do
		cp "$BATS_TEST_DIRNAME/metrics.xml" "$XML/oa-$chip.xml"
	done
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
