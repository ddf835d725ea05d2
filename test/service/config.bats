#!/usr/bin/env bats
# The daemon's configuration: quotas.

load service

@test "every quota that info lists can be set, and is enforced" {
	local name options=() option
	mount_pmcfs
	while read -r name _; do
		options+=(-o "$name=$((70000 + ${#options[@]}))")
	done < <(grep ^quota_ info)
	mount_pmcfs "${options[@]}"
	equal "$(sed -n 's/^\(quota_.*\) /-o \1=/p' info | paste -sd ' ')" "${options[*]}"

	mount_pmcfs -o quota_banks=40,quota_descriptors=0,quota_buffer_bytes=1G
	grep -x 'quota_buffer_bytes 1073741824' info
	chmod 1777 bank
	as_user 54321 mkdir bank/b{1..40}
	not as_user 54321 mkdir bank/b41
	matches "$(tail -n 1 errors)" 'quota of 40 banks'
	refuses -u 54321 EDQUOT bank/b1/ctl 'pid self; set page-faults' 'quota of 0 descriptors'

	for option in bank=1 banks banks= banks=-1 banks=1K banks=2147483648 buffer_bytes={1s,1025G}; do
		run -1 pmcfs -o "quota_$option" "$WORK/absent"
		matches "$output" "^pmcfs: -o quota_${option%=*}"
	done
}
