# Vendors' names reach the counters. An encoding's rate is in README.md.
# shellcheck shell=dash

# counts_at NAME ENCODING: the sum of config and config1.
counts_at() {
	set_rates "$2,3000000"
	mkdir bank/p
	taskset 1 sh -c "echo 'pid self; user; set instructions,$1; enable onexec' >bank/p/ctl
		exec workload spin 1000000"
	between "$(count bank/p/ctr00)" 2000000 2500000
	near "$(count bank/p/ctr01)" $((3 * $(count bank/p/ctr00))) 1
	rmdir bank/p
}

says_how_to_get_tables() {
	matches "$(cat info)" '^tables none$'
	refuses EINVAL all/ctl 'set ls_not_halted_p0_cyc.p0_freq_cyc' 'pmcfs-tables, or run ./setup tables'
}
check_on zen5 "without tables, a vendor's name is refused with the remedy" says_how_to_get_tables

is_zen4() {
	counts_at ex_ret_brn_tkn 0xc4
	counts_at DISPATCH_STALLS_1:BE_STALLS 0x100001ea0
	matches "$(cat info)" '^presets .* topdown'
}
check_on zen4-ryzen 'without tables, a Ryzen 7000 has the names of Zen 4' is_zen4

# The shim does not emulate this model's offcore registers.
is_a_server() {
	equal "$(describe ocr.demand_data_rd.dram icl::OCR:DEMAND_DATA_RD_DRAM | uniq)" \
		'type=4 config=0x1b7 config1=0x73c000001'
}
check_on icelake-d 'without tables, Ice Lake-D has the offcore codes of a server' is_a_server

# shellcheck disable=SC2034 # for check
MOUNT_OPTIONS="-o events=$TABLES"

check_on zen5 'an event code of 12 bits reaches the counter' \
	counts_at de_no_dispatch_per_slot.backend_stalls 0x100001ea0

each_type_has_its_code() {
	set_rates $((0x12a + 0x10001)),3000000,$((0x1b7 + 0x10001)),10000000
	echo 'user; set instructions,ocr.demand_data_rd.any_response; enable' >all/ctl
	taskset 1 workload spin 1000000
	taskset 2 workload spin 1000000
	echo disable >all/ctl
	near "$(cell all/percpu count slot=ctr01 cpu=0)" $((3 * $(cell all/percpu count slot=ctr00 cpu=0))) 2
	near "$(cell all/percpu count slot=ctr01 cpu=1)" $((5 * $(cell all/percpu count slot=ctr00 cpu=1))) 2
	refuses EOPNOTSUPP all/ctr00ctl 'set cpu_atom/int_misc.uop_dropping/' 'needs the cpu_core PMU'
}
check_on alderlake 'each core type counts a name with its own code' each_type_has_its_code

# Each of the two boxes gains the low 16 bits of its config each millisecond.
sums_the_boxes() {
	echo 'set umc_cas_cmd.rd; enable' >all/ctl
	sleep 1
	echo disable >all/ctl
	near "$(count all/ctr00)" $((1000 * 2 * 0x10a)) 10
}
check_on zen5 "an uncore name is summed over the kernel's boxes" sums_the_boxes
