#!/usr/bin/env bats

load ../support/pmcfs

@test "the README's examples run as they are written" {
	local shell output kinds='sh( bpf)?$'
	[[ -r /sys/kernel/btf/vmlinux && $(readlink /proc/self/ns/pid) = 'pid:[4026531836]' ]] || kinds='sh$'
	for shell in bash dash; do
		mount_pmcfs
		output=$(awk -v kinds="$kinds" '/^```/ { code = $0 ~ kinds; next } code && !/^(sudo|cd) /' "$SOURCE/README.md" |
			HOME=$WORK "$shell" -e)
		matches "$output" '^0x[1-9a-f][0-9a-f]*$'
		matches "$output" '^all +ctr01 +on +[0-9]+ .* page-faults$'
		matches "$output" '^ +[0-9,.]+ ms +task-clock '
		matches "$output" '^[0-9]+ switches, [1-9][0-9]* page faults$'
		matches "$output" '^[0-9]+\.[0-9]+$'
		[ "$kinds" = 'sh$' ] || matches "$output" '^cgroup +ctr00 +ctr01 +ctr01_hits$'
		matches "$(tail -n 1 "$WORK/flame.svg")" '</svg>'
		matches "$(cat "$WORK/pmcfs.conf")" '^all/ctr00 chmod 644$'
	done
}
