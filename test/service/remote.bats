#!/usr/bin/env bats
# The fleet guide's commands for containers, ssh and sshfs.

load service

# Makes `ssh web1` reach an sshd on the loopback of a network namespace of its own.
start_sshd() {
	need_program ssh sshd
	make_host
	ssh-keygen -q -t ed25519 -N '' -f "$WORK/host-key"
	ssh-keygen -q -t ed25519 -N '' -f "$WORK/user-key"
	echo "127.0.0.1 $(cat "$WORK/host-key.pub")" >"$WORK/known-hosts"
	printf '%s\n' 'ListenAddress 127.0.0.1' "HostKey $WORK/host-key" 'PidFile none' \
		"AuthorizedKeysFile $WORK/user-key.pub" 'AuthenticationMethods publickey' \
		'StrictModes no' 'Subsystem sftp internal-sftp' "SetEnv HOME=$WORK" >"$WORK/sshd.conf"
	printf '%s\n' 'Host web1' 'HostName 127.0.0.1' "IdentityFile $WORK/user-key" \
		'IdentitiesOnly yes' 'IdentityAgent none' "UserKnownHostsFile $WORK/known-hosts" \
		'BatchMode yes' >"$WORK/ssh.conf"
	# A shadow file for this sshd alone: many machines ship with "!" there, which refuses keys too.
	echo 'root:*:::::::' >"$WORK/shadow"
	# shellcheck disable=SC2016 # for the inner shell
	spawn exec_on "$HOST" unshare --mount sh -ec \
		'mount -t tmpfs tmpfs /run; mkdir /run/sshd; mount --bind "$0" /etc/shadow; exec "$@"' \
		"$WORK/shadow" \
		"$(command -v sshd)" -D -e -f "$WORK/sshd.conf"

	mkdir "$WORK/client"
	printf '#!/bin/sh\nexec nsenter --net=%s %s -F %s "$@"\n' "/proc/$HOST/ns/net" \
		"$(command -v ssh)" "$WORK/ssh.conf" >"$WORK/client/ssh"
	chmod +x "$WORK/client/ssh"
	PATH=$WORK/client:$PATH
	hash -r
	wait_for ssh -n web1 true
}

# follow HEADING [N]: runs the guide's commands, on this test's directories.
follow() {
	local commands
	commands=$(guide "$1" sh "${2:-1}")
	commands=${commands//\/mnt\/pmc/$MNT}
	commands=${commands//\/mnt\/web1/$WORK/web1}
	commands=${commands//\/srv\/guest/${ROOT:-}}
	commands=${commands//machine.slice/${CGROUP_NAME:-}}
	(eval "${commands//systemd-nspawn/nspawn}") </dev/null >"$WORK/output" 3>&-
}

# An earlier container has left the cgroup with children, and then it can hold no process.
nspawn() {
	(
		CGROUP=$(mktemp -d "$CGROUP/run.XXXXXX")
		exec_nspawn "$@"
	)
}

in_container() {
	nspawn -D "$ROOT" --bind="$MNT/bank/guest:/pmc" --bind-ro="$BUILD/test/support:/tools" \
		--user=nobody sh -ec "$1"
}

@test "a container counts with the one bank that it was given, and can do no more" {
	make_root
	mount_pmcfs
	follow 'Give one bank to a container'
	cell_is on "$WORK/output" state bank=bank/guest event=task-clock
	equal "$(in_container "echo 'set $CALLS; enable' >/pmc/ctr01ctl
		/tools/workload getsid 4096; cat /pmc/ctr01")" 0x1000
	equal "$(in_container "echo 'cpus all' | /tools/put /pmc/ctl")" EACCES
	equal "$(in_container "echo 'freq 99' | /tools/put /pmc/ctr00ctl")" EPERM
	equal "$(in_container 'grep fuse.pmcfs /proc/self/mountinfo | cut -d " " -f 4,5')" '/bank/guest /pmc'
}

@test "ssh drives another host's counters" {
	mount_pmcfs
	start_sshd
	follow 'Drive another host'
	cell_is on "$WORK/output" state bank=all event=page-faults
	cell_is on all/stat state event=page-faults
	not ssh -n web1 "echo enabel >$MNT/all/ctl"
}

@test "sshfs gives fresh counts, whole tables, new banks and refusals" {
	need_program sshfs
	mount_pmcfs
	start_sshd
	follow 'Drive another host' 2
	matches "$(cat "$WORK/output")" '^0x[0-9a-f]+$'
	cd "$WORK/web1"
	mkdir bank/far
	echo "cpus 0; set $CALLS; enable" >bank/far/ctl
	workload -c 0 getsid 100
	count_is bank/far/ctr00 100
	workload -c 0 getsid 4000
	count_is bank/far/ctr00 4100
	cmp events "$MNT/events"
	not eval 'echo enabel >bank/far/ctl'
	matches "$(tail -n 1 errors)" enabel
	rmdir bank/far
	cd "$WORK"
	umount web1
}
