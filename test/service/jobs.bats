#!/usr/bin/env bats
# The fleet guide's prolog and epilog.

load service

# hook 1|2
hook() {
	guide "Count a scheduler's jobs" sh "$1" |
		sed "s|/mnt/pmc|$MNT|; s|/run/|$WORK/|; s|/var/log/|$WORK/|; s|task-clock|$CALLS|" |
		job=7 user=54321 cgroup=$CGROUP_NAME/job sh -e
}

@test "a job's user reads its counts and adds some, and the epilog gets totals that they could not change" {
	local bank
	need_program jq
	make_cgroup
	mount_pmcfs
	chmod 1777 bank
	as_user 54322 mkdir bank/job.7
	mkdir "$CGROUP/job"
	hook 1
	bank=$WORK/pmcfs-jobs/7
	echo 'set syscalls:sys_enter_getsid; enable' | as_user 54321 tee "$bank/ctr10ctl"
	in_cgroup "$CGROUP/job" workload getsid 500
	equal "$(as_user 54321 cat "$bank/ctr10")" 0x1f4
	equal "$(as_user 54321 cat "$bank/stat" | cell - count slot=ctr00)" 500
	matches "$(cat metrics.prom)" '^pmcfs_events_total.*"ctr00".*job_id="7",user="54321"\} 500$'

	not as_user 54322 cat "$bank/stat"
	not as_user 54321 tee "$bank/ctl" <<<reset
	not as_user 54321 tee "$bank/ctr00" <<<0
	not as_user 54321 tee "$bank/ctr10ctl" <<<'ctr00 reset'
	not as_user 54321 tee "$bank/ctr10ctl" <<<nolabel
	not as_user 54321 rmdir "$(readlink "$bank")"

	rmdir "$CGROUP/job"
	wait_for cell_is offline "$bank/stat" state slot=ctr00
	echo reload >ctl
	hook 2
	equal "$(jq 'select(.slot == "ctr00") | .count' "$WORK/pmcfs-jobs.json")" 500
	equal "$(echo bank/job*)" bank/job.7
}
