# Each model's driver counts at the rates in README.md, for pmcfs and for perf, and the
# project's README works on it.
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

# busybox's sh would run ls without an exec.
tour_runs() {
	local output
	mkdir -p /usr/share
	chown 1000 "$WORK"
	awk '/^```/ { code = /sh$/; next } code && !/^(sudo|cd) /' /bin/README.md >"$WORK/tour"
	output=$(HOME=$WORK as_user 1000 taskset 1 dash -e "$WORK/tour")
	matches "$output" '^0x[1-9a-f][0-9a-f]*$'
	matches "$output" '^ +0\.(49|50)[0-9] +instructions per cycle'
	matches "$output" '^ +[0-9.]+ % +branch miss ratio'
	matches "$(tail -n 1 "$WORK/flame.svg")" '</svg>'
	equal "$(cat errors)" ''
}
export MOUNT_OPTIONS='-o uid=1000'
check "the README's tour runs, as the user who mounted" tour_runs
unset MOUNT_OPTIONS

user_has_presets() {
	local preset
	chmod 1777 bank
	as_user 2000 mkdir bank/p
	sed -n 's/^presets //p' info | tr ' ' '\n' | grep -vx 'memory\|power' >"$WORK/presets"
	matches "$(cat "$WORK/presets")" '^cache$'
	while read -r preset; do
		as_user 2000 taskset 1 dash -c "echo 'pid self; preset $preset; enable onexec' >bank/p/ctl &&
			exec workload spin 15000000"
		not matches "$(cat bank/p/counts)" -
	done <"$WORK/presets"
}
check_on 'skylake|icelake|alderlake|zen[35]' 'another user gets every count of every preset' \
	user_has_presets
