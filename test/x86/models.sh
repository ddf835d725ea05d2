# Each model's driver counts at the rates in README.md, for pmcfs and for perf.
# shellcheck shell=dash

# perf_count EVENT: over the same work, on the first CPU.
perf_count() {
	taskset 1 "$PERF_ORACLE" stat -x , -e "$1" workload spin 5000000 2>&1 |
		awk -F , '{ sum += $1 } END { printf "%d\n", sum }'
}

counts_as_perf() {
	mkdir bank/p
	taskset 1 sh -c 'echo "pid self; set instructions:u,cycles:u; enable onexec" >bank/p/ctl
		exec workload spin 5000000'
	near "$(count bank/p/ctr00)" 10000000 3
	near "$(count bank/p/ctr01)" $((2 * $(count bank/p/ctr00))) 1
	near "$(count bank/p/ctr01)" "$(perf_count cycles:u)" 1
}
check 'instructions and cycles agree with the work and with perf' counts_as_perf
