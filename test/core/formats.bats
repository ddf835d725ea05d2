#!/usr/bin/env bats
# Each table's .json and .csv, as jq and Python's csv module read them.

load ../shell/shell

setup() {
	need_program jq
	mount_pmcfs
}

# same_table TABLE: the three files hold the same cells, which must not be changing.
same_table() {
	jq -e . "$1.json" >/dev/null
	python3 - "$1" <<-'EOF'
		import csv, decimal, json, sys

		path = sys.argv[1]
		header, *lines = open(path).read().splitlines()
		header = header.split()
		objects = [json.loads(line, parse_float=decimal.Decimal) for line in open(path + ".json")]
		records = list(csv.reader(open(path + ".csv", newline=""), strict=True))
		assert records.pop(0) == header and len(lines) == len(objects) == len(records) > 0
		for line, row, record in zip(lines, objects, records):
		    assert list(row) == header, row
		    cells = line.split(None, len(header) - 1)
		    for cell, value, field in zip(cells, row.values(), record, strict=True):
		        text = "" if value is None else str(value)
		        assert field == ("'" if text.startswith(tuple("=+-@")) else "") + text, (field, value)
		        text = text.replace("\n", "\\x0a") or "-"
		        assert cell in (text, text.replace(" ", "_")), (cell, value)
	EOF
}

@test "stat, percpu and events have the same cells in all three formats" {
	make_bank b "cpus all; set $CALLS,cpu-clock,task switch; enable"
	echo 'name first; period 1' >bank/b/ctr00ctl
	calls 5
	echo disable >bank/b/ctl
	for table in stat bank/b/stat bank/b/percpu events; do
		same_table $table
	done
	equal "$(jq -c 'select(.name == "first") | map_values(type) | [.count, .coverage, .doubt, .slot]' \
		stat.json)" '["number","number","null","string"]'
	equal "$(grep -c $'\r$' stat.csv)" 4
}

@test "quotes, commas, newlines and formulas stay text" {
	local probe=$WORK/$'a"b,c\nd\\e' name slot=0
	local names=('=1+1' '+1' '-1' '@SUM(A1)' 'a"b' 'a,b' 'a\b' 'é€' 12)
	cp "$(command -v workload)" "$probe"
	make_bank b 'cpus 0'
	printf 'set "uprobe:%s/a\\"b,c\\nd\\\\e:main"\n' "$WORK" >bank/b/ctr15ctl
	for name in "${names[@]}"; do
		printf 'set cs; name %s\n' "$name" >"bank/b/ctr0${slot}ctl"
		slot=$((slot + 1))
	done
	same_table bank/b/stat
	equal "$(jq -r '.name | strings' bank/b/stat.json)" "$(printf '%s\n' "${names[@]}")"
	equal "$(jq -r 'select(.slot == "ctr15").event' bank/b/stat.json)" "uprobe:$probe:main"
	matches "$(cat bank/b/stat.csv)" ",'=1\\+1,"
}

@test "no cell is a formula to a reader that splits at semicolons" {
	local probe=$WORK/$'a\n=1\n -2' name slot=0
	cp "$(command -v workload)" "$probe"
	make_bank b 'cpus 0'
	printf 'set "uprobe:%s/a\\n=1\\n -2:main"\n' "$WORK" >bank/b/ctr15ctl
	for name in 'x;=1+1;' ';+1;-1;@A1' 'x;"=1' 'a;b'; do
		printf "set cs; name '%s'\n" "$name" >"bank/b/ctr0${slot}ctl"
		slot=$((slot + 1))
	done
	python3 - <<-'EOF'
		import csv

		for delimiter in ",;":
		    rows = list(csv.reader(open("bank/b/stat.csv", newline=""), delimiter=delimiter))
		    for cell in sum(rows, []):
		        assert not cell.lstrip().startswith(tuple("=+-@")), cell
	EOF
	matches "$(cat bank/b/stat.csv)" ',"a;b",'
}

@test "an empty table is a header in CSV, and nothing in JSON" {
	equal "$(cat all/stat.json)" ''
	equal "$(cat all/stat.csv)" "$(xargs <all/stat | tr ' ' ,)"$'\r'
}

@test "watch streams in each format, with one header" {
	make_bank b "pid $BASHPID; set $CALLS; interval 10ms; enable"
	calls 7
	equal "$(head -n 3 bank/b/watch.json | jq -sc 'map([.count, .delta, .time > 0]) | unique')" \
		'[[7,0,true]]'
	equal "$(head -n 3 bank/b/watch.csv | cut -d , -f 5 | xargs)" 'count 7 7'
}

@test "the three files share one owner and mode, which is saved once" {
	stat all/stat{,.json,.csv} >/dev/null
	chown 61001 all/stat
	chmod 604 all/stat.csv
	equal "$(stat -c %a:%u all/stat{,.json,.csv} | xargs)" '604:61001 604:61001 604:61001'
	as_user 61002 cat "$MNT/all/stat.json"
	equal "$(commands ctl | xargs)" 'all/stat chown 61001:0 all/stat chmod 604'
	echo 'all/stat.json chmod 600' >ctl
	fails_with 'Permission denied' as_user 61002 cat "$MNT/all/stat"
}
