# perf is the oracle for what a name means.
load ../support/pmcfs
load machines

# Prints the first attribute that perf tries on each PMU, as `describe` would.
perf_attributes() {
	perf stat -vv -e "$1" true 2>&1 | awk -v guest="$2" '
		/^perf_event_attr:/ { inside = 1; type = 0; line = ""; pmu = ""; next }
		inside && /^---/ {
			inside = 0
			if (!seen[type, pmu]++)
				print "type=" type line
		}
		!inside { next }
		$1 == "type" { type = $2 }
		$1 == "config" && (type == 0 || type == 3) && length($2) > 10 { pmu = substr($2, 1, length($2) - 8) }
		$1 == "{" && $3 ~ /^config[12]$/ { line = line " " $3 "=" $NF }
		$1 ~ /^(config|pinned|exclusive|exclude_(user|kernel|idle|host)|precise_ip|bp_type)$/ ||
			($1 == "exclude_guest" && guest) { line = line " " $1 "=" $2 }'
}

spellings_for() {
	awk -v heading="[$1]" '/^\[/ { here = $0 == heading; next } here && /^[^#]/' \
		"$BATS_TEST_DIRNAME/corpus.txt"
}

print_disagreements() {
	local line ours theirs guest
	for line; do
		guest=
		[[ ! $line =~ [:/][uk]*[GHp]+$ ]] || guest=1
		ours=$(describe "${line% = *}" | sort)
		theirs=$(perf_attributes "${line#* = }" "$guest" | sort)
		if [ -z "$theirs" ] || [ "$ours" != "$theirs" ]; then
			printf '%s\n  pmcfs: %s\n  perf:  %s\n' "$line" "$ours" "$theirs"
		fi
	done
}

# perf is slow to start, so two halves run at once.
agrees_with_perf() {
	local spellings half other
	need_root
	need_program perf
	machine "$1"
	mapfile -t spellings < <(spellings_for "$1")
	half=$((${#spellings[@]} / 2))
	[ "$half" -gt 0 ]
	print_disagreements "${spellings[@]:0:half}" >"$WORK/first" 3>&- &
	other=$!
	print_disagreements "${spellings[@]:half}" >"$WORK/second"
	wait "$other"
	equal "$(cat "$WORK/first" "$WORK/second")" ''
}

# never_differs MACHINE LEAST: each name in perf's list for the core is refused or means the same.
never_differs() {
	local names terms
	need_program perf
	machine "$1"
	perf list --details | awk '/^  [a-z]/ { name = $1 } /^   +cpu\/.*\/ *$/ { print name, $1 }' \
		>"$WORK/list"
	mapfile -t names < <(cut -d ' ' -f 1 "$WORK/list")
	mapfile -t terms < <(cut -d ' ' -f 2 "$WORK/list" | sed 's/(null)=/period=/')
	paste <(printf '%s\n' "${names[@]}") <(describe "${names[@]}") <(describe "${terms[@]}") |
		awk -F '\t' -v least="$2" '
			$2 == $3 && $2 ~ /^type/ { same++; next }
			$2 !~ /^(EINVAL|EOPNOTSUPP)/ { print; wrong++ }
			END { print same, "are the same"; exit wrong || same < least }'
}

@test "the corpus has at least 200 spellings" {
	between "$(grep -c '^[^#[]' "$BATS_TEST_DIRNAME/corpus.txt")" 200 1000
}

@test "software events, tracepoints and breakpoints agree with perf" {
	agrees_with_perf host
}

@test "a captured Broadwell server agrees with perf" {
	agrees_with_perf broadwell-2s
}

@test "a captured hybrid agrees with perf" {
	agrees_with_perf intel-hybrid
}

@test "split fields and parameters agree with perf" {
	agrees_with_perf go-perfevent
	agrees_with_perf power-hv-24x7
	agrees_with_perf power-hv-gpci
}

@test "Skylake's natives agree with perf" {
	agrees_with_perf skylake
	never_differs skylake 240
}

@test "Sapphire Rapids' natives agree with perf" {
	agrees_with_perf sapphire-rapids
	never_differs sapphire-rapids 280
}

@test "Zen 3's natives agree with perf" {
	agrees_with_perf zen3
	never_differs zen3 100
}
