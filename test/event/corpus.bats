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

# Prints each name in perf's list for the core, a tab, and its attribute. The terms in the list
# itself are cut to 32 bits. perf may try an event twice, so a software event ends each.
perf_natives() {
	local names
	mapfile -t names < <(perf list --details |
		awk '/^  [a-z]/ { name = $1 } /^   +cpu\/.*\/ *$/ { print name }')
	perf stat -vv -e "$(printf '%s,dummy,' "${names[@]}")cs" true 2>&1 | awk '
		/^perf_event_attr:/ { inside = 1; line = "" }
		!inside { next }
		$1 == "type" || $1 == "config" { line = line (line ? " " : "") $1 "=" $2 }
		$1 == "{" && $3 == "config1" { line = line " config1=" $NF }
		/^---/ {
			inside = 0
			if (line !~ /^type=1 /) { last = line } else if (last) { print last; last = "" }
		}' | paste <(printf '%s\n' "${names[@]}") -
}

# natives_agree [LEAST]: each of those names means the same, or at least LEAST do and the rest
# are refused.
natives_agree() {
	local names
	need_root
	need_program perf
	perf_natives >"$WORK/list"
	mapfile -t names < <(cut -f 1 "$WORK/list")
	paste "$WORK/list" <(describe "${names[@]}") | awk -F '\t' -v least="${1:-}" '
		$2 == $3 && $2 ~ /^type/ { same++; next }
		!least || $3 !~ /^(EINVAL|EOPNOTSUPP)/ { print; wrong++ }
		END { print same, "are the same"; exit wrong || same < (least ? least : 200) }'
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
	natives_agree
}

@test "Sapphire Rapids' natives agree with perf" {
	agrees_with_perf sapphire-rapids
	natives_agree
}

@test "Zen 3's natives agree with perf" {
	agrees_with_perf zen3
	natives_agree
}

@test "Ice Lake's natives agree with perf or are refused" {
	machine skylake
	identify GenuineIntel-6-6A-4 icx
	natives_agree 280
}

@test "older cores follow perf where libpfm4 has another code" {
	local cpuid model name
	need_root
	need_program perf
	machine skylake
	while read -r cpuid model name; do
		identify "GenuineIntel-6-$cpuid" "$model"
		equal "$(print_disagreements "$name")" ''
	done <<-EOF
		2A-7 snb br_inst_retired.all_branches
		37-8 slm cpu_clk_unhalted.ref
		3D-4 bdw uops_retired.total_cycles
		3E-4 ivb_ep mem_load_uops_llc_miss_retired.local_dram
		57-1 knl page_walks.walks
	EOF
}

@test "an uncore native agrees with perf" {
	need_root
	need_program perf
	machine broadwell-2s
	# libpfm4 can be forced to one PMU only, and looks for it in /sys itself.
	mkdir -p "$SYSFS_PATH/devices/uncore_imc_1"
	# shellcheck disable=SC2016
	equal "$(LIBPFM_FORCE_PMU=bdx_unc_imc1 unshare -m sh -c \
		'mount --bind "$SYSFS_PATH" /sys && describe unc_m_cas_count.rd')" \
		"$(perf_attributes uncore_imc_1/unc_m_cas_count.rd/ '')"
}
