# perf is the oracle for what a name means.
load ../support/pmcfs
load machines

spellings_for() {
	awk -v heading="[$1]" '/^\[/ { here = $0 == heading; next } here && /^[^#]/' \
		"$BATS_TEST_DIRNAME/corpus.txt"
}

# spellings_agree SPELLING...: each is a name, or "OURS = PERFS". perf opens a PMU's events last if
# it has a list of CPUs, and gives up at some failures, so what differs is asked again by itself.
spellings_agree() {
	local spellings=("$@") number
	[ $# -gt 0 ]
	describe -n "${@% = *}" | sort >"$WORK/ours"
	perf_attributes "${@#* = }" | sort >"$WORK/perfs"
	equal "$(cut -d ' ' -f 1 "$WORK/ours" | sort -u | wc -l)" $#
	for number in $(comm -3 "$WORK/ours" "$WORK/perfs" | awk '!seen[$1]++ { print $1 }'); do
		equal "$(sed -n "s/^$number /0 /p" "$WORK/ours")" \
			"$(perf_attributes "${spellings[number]#* = }" | sort)" ||
			fail "for ${spellings[number]}"
	done
}

agrees_with_perf() {
	local spellings
	machine "$1"
	mapfile -t spellings < <(spellings_for "$1")
	spellings_agree "${spellings[@]}"
}

# natives_agree [LEAST]: each name in perf's list for the core means the same, or at least LEAST do
# and the rest are refused. The terms in the list itself are cut to 32 bits. perf 6.1 lacks the
# counter mask of arith.idiv_active, which vendors.bats checks against 6.12.
natives_agree() {
	local names
	mapfile -t names < <(perf list --details |
		awk '/^  [a-z]/ { name = $1 } /^   +cpu\/.*\/ *$/ && name != "arith.idiv_active" { print name }')
	paste <(printf '%s\n' "${names[@]}") <(perf_attributes "${names[@]}") \
		<(describe -n "${names[@]}") | awk -F '\t' -v least="${1:-}" '
		$2 == $3 && $2 ~ / type/ { same++; next }
		!least || $3 !~ /^[0-9]+ (EINVAL|EOPNOTSUPP)/ { print; wrong++ }
		END { print same, "are the same"; exit wrong || same < (least ? least : 200) }'
}

setup() {
	need_root
	need_program perf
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

@test "an uncore native agrees with perf" {
	machine broadwell-2s
	# libpfm4 can be forced to one PMU only, and looks for it in /sys itself.
	mkdir -p "$SYSFS_PATH/devices/uncore_imc_1"
	# shellcheck disable=SC2016
	equal "$(LIBPFM_FORCE_PMU=bdx_unc_imc1 unshare -m sh -c \
		'mount --bind "$SYSFS_PATH" /sys && describe -n unc_m_cas_count.rd')" \
		"$(perf_attributes uncore_imc_1/unc_m_cas_count.rd/)"
}
