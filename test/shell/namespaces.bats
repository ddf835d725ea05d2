#!/usr/bin/env bats
# Writers in other namespaces, or with other credentials than their uid suggests. For access, the
# oracle is whether the kernel lets the same writer read the process's /proc/PID/maps.
# shellcheck disable=SC2016 # for the inner shells

load shell

ALICE=61001
AS_ALICE=(setpriv --reuid "$ALICE" --regid "$ALICE" --clear-groups)
NO_CAPABILITIES=(setpriv --bounding-set=-all --inh-caps=-all)
AMBIENT=(--inh-caps +net_raw --ambient-caps +net_raw)

setup() {
	mount_pmcfs
	chmod 1777 bank
	as_user $ALICE mkdir bank/alice
	mkdir bank/root
	cp "$BUILD/test/shell/client" "$WORK/bin"
	PATH=$WORK/bin:$PATH
}

need_user_namespaces() {
	"${AS_ALICE[@]}" unshare -Ur true || skip 'needs user namespaces for everybody'
}

# start COMMAND...: runs a waiting workload under COMMAND, as $PID.
start() {
	rm -f "$WORK/ready"
	spawn "$@" workload -w "$WORK/ready" getpgid 7
	wait_for test -e "$WORK/ready"
}

# write_result FILE LINE COMMAND...: prints ok or the errno, for a write made under COMMAND.
write_result() {
	printf '%s\n' "$2" | "${@:3}" put "$1" && echo ok
}

# write_is ok|ERRNO REGEX FILE LINE COMMAND...: checks that result, and the reason in errors.
write_is() {
	equal "$(write_result "${@:3}")" "$1" || fail "$4: $(tail -n 1 "$MNT/errors")" || return
	[ "$1" = ok ] || matches "$(tail -n 1 "$MNT/errors")" "$2"
}

# access_is ok|EPERM REGEX BANK COMMAND...: the kernel and pmcfs agree on COMMAND's access to $PID.
access_is() {
	equal "$("${@:4}" cat "/proc/$PID/maps" &>/dev/null && echo ok || echo EPERM)" "$1"
	write_is "$1" "$2" "bank/$3/ctl" "pid $PID; set $CALLS; period 1; enable" "${@:4}"
}

# map_ids LINE: gives the user namespace of $PID its maps.
map_ids() {
	wait_for not prints "$(readlink /proc/self/ns/user)" readlink "/proc/$PID/ns/user"
	echo "$1" | tee "/proc/$PID/uid_map" >"/proc/$PID/gid_map"
}

# start_mapped LINE ID: the workload has that id in a user namespace that root made.
start_mapped() {
	rm -f "$WORK/ready"
	spawn unshare -U --keep-caps dash -c 'until grep -q . /proc/self/gid_map; do sleep 0.01; done
		exec setpriv --reuid "$1" --regid "$1" --clear-groups --inh-caps=-all \
			workload -w "$0/ready" getpgid 7' "$WORK" "$2"
	map_ids "$1"
	wait_for test -e "$WORK/ready"
}

@test "a process with capabilities is open only to a user who has them too" {
	start "${AS_ALICE[@]}" "${AMBIENT[@]}"
	access_is EPERM 'capabilities that you lack' alice "${AS_ALICE[@]}"
	write_is EPERM capabilities ctl "bank/alice as $ALICE:$ALICE; pid $PID"
	access_is ok . alice "${AS_ALICE[@]}" "${AMBIENT[@]}"
	go "$PID"
	count_is bank/alice/ctr00 7
}

@test "a user's process is closed to her in a user namespace that root made" {
	need_user_namespaces
	start_mapped "5 $ALICE 1" 5
	access_is EPERM 'does not let you' alice "${AS_ALICE[@]}"
	access_is ok . alice nsenter -U -t "$PID" -S 5 -G 5
	start_mapped '0 0 4294967295' $ALICE
	access_is EPERM 'does not let you' alice "${AS_ALICE[@]}"
}

@test "a user sees into her user namespace, but not out of it or across" {
	need_user_namespaces
	start "${AS_ALICE[@]}"
	access_is EPERM 'outside your user namespace' alice "${AS_ALICE[@]}" unshare -Ur
	start "${AS_ALICE[@]}" unshare -Ur
	access_is EPERM 'outside your user namespace' alice "${AS_ALICE[@]}" unshare -Ur
	access_is ok . alice "${AS_ALICE[@]}" nsenter -U --preserve-credentials -t "$PID"
	access_is ok . alice "${AS_ALICE[@]}"
	go "$PID"
	count_is bank/alice/ctr00 7
}

@test "a namespace's root without capabilities cannot target what is not dumpable" {
	need_user_namespaces
	spawn "${AS_ALICE[@]}" unshare -Ur "${NO_CAPABILITIES[@]}" client undumpable "$WORK/ready"
	wait_for test -e "$WORK/ready"
	local inside=("${AS_ALICE[@]}" nsenter -U --preserve-credentials -t "$PID")
	access_is EPERM CAP_SYS_PTRACE alice "${inside[@]}" "${NO_CAPABILITIES[@]}"
	write_is ok . bank/alice/ctl 'pid self' "${inside[@]}" "${NO_CAPABILITIES[@]}"
	access_is ok . alice "${inside[@]}"
}

@test "uid 0 in a user namespace, or without capabilities, is not root" {
	need_user_namespaces
	local wrapper
	make_cgroup
	start env
	for wrapper in 'unshare -Ur' "${NO_CAPABILITIES[*]}"; do
		read -ra wrapper <<<"$wrapper"
		access_is EPERM "uid 0 has root's rights only" root "${wrapper[@]}"
		write_is EPERM 'is pmcfs' bank/root/ctl "pid $DAEMON" "${wrapper[@]}"
		write_is EPERM 'only root' bank/root/ctl 'cpus all' "${wrapper[@]}"
		write_is EPERM 'not yours' bank/root/ctl "cgroup $CGROUP_NAME" "${wrapper[@]}"
		write_is EPERM 'your own' all/ctl 'set cpu-clock; freq 9' "${wrapper[@]}"
		write_is EPERM 'alone' ctl 'all/stat chmod 666' "${wrapper[@]}"
		echo 'set cpu-clock; freq 9' >core0000/ctr00ctl
		write_is EPERM 'your own' core0000/ctr00ctl enable "${wrapper[@]}"
		write_is ok . all/ctl 'set cs; enable' "${wrapper[@]}"
		"${wrapper[@]}" dash -c 'echo "pid self; set $0; period 1; enable" >bank/root/ctl &&
			exec workload getpgid 3' "$CALLS"
		count_is bank/root/ctr00 3
		echo clear >bank/root/ctl
	done
}

@test "the host owner is an ordinary user in a user namespace" {
	need_user_namespaces
	mount_pmcfs -o uid=$ALICE
	as_user $ALICE mkdir bank/b
	write_is ok . bank/b/ctl 'cpus all' "${AS_ALICE[@]}"
	write_is EPERM 'user namespace' bank/b/ctl 'cpus 0' "${AS_ALICE[@]}" unshare -Ur
}

@test "a path is opened with no capability that its writer lacks" {
	install -m 700 -o 61002 "$WORK/bin/workload" "$WORK/secret"
	local line="set uprobe:$WORK/secret:main"
	write_is EACCES secret bank/root/ctl "$line" setpriv --bounding-set=-dac_override,-dac_read_search
	write_is ok . bank/root/ctl "$line"
	# shellcheck disable=SC2034 # for mount_pmcfs
	WRAPPER=(setpriv --securebits +no_setuid_fixup)
	mount_pmcfs
	echo "bank/alice mkdir $ALICE:$ALICE" >ctl
	write_is EACCES secret bank/alice/ctl "$line" "${AS_ALICE[@]}"
}

@test "pid N reaches a process in a PID namespace below the writer's" {
	unshare --pid --fork --mount-proc dash -ec '
		unshare --pid --fork workload -w "$0/ready" getpgid 9 &
		until [ -e "$0/ready" ]; do sleep 0.01; done
		pid=$(grep -lx workload /proc/[0-9]*/comm | cut -d / -f 3)
		echo "pid $pid; set $1; enable" >bank/root/ctl
		kill -USR1 "$pid"; wait' "$WORK" "$CALLS"
	count_is bank/root/ctr00 9
}

@test "a filter on a pid is refused where the kernel would count another process" {
	local nested=(unshare --pid --fork)
	write_is EINVAL 'initial PID namespace' all/ctl "set $CALLS; filter common_pid == 1" "${nested[@]}"
	write_is EINVAL 'filter on comm' all/ctl 'filter next_pid==7; set sched:sched_switch' "${nested[@]}"
	write_is ok . all/ctl 'set sched:sched_switch; filter next_pid != 0' "${nested[@]}"
	write_is ok . all/ctl "set $CALLS; filter pid == 1 || comm == \"common_pid == 1\"" "${nested[@]}"
}

@test "a writer whom the daemon cannot see is refused each name, and can still restore" {
	local line
	make_cgroup
	make_bank web "cgroup $CGROUP_NAME; set uprobe:$WORK/bin/workload:run_thread"
	cat ctl >"$WORK/saved"
	mkdir "$WORK/inner"
	spawn unshare --pid --kill-child=TERM --mount-proc pmcfs -f "$WORK/inner"
	local inner=/proc/$PID/root$WORK/inner
	wait_for test -e "$inner/info"
	mkdir "$inner/bank/b"
	for line in 'pid 1' 'pid self' "cgroup $CGROUP_NAME" "set uprobe:$WORK/bin/workload:main" \
		'chown root' "set $CALLS; filter common_pid == 1"; do
		MNT=$inner write_is ESRCH 'cannot see' "$inner/ctl" "bank/b $line"
	done
	echo 'cpus all; set cs; enable' >"$inner/bank/b/ctl"
	rmdir "$inner/bank/b"
	cat "$WORK/saved" >"$inner/ctl"
	diff "$WORK/saved" "$inner/ctl"
}

# in_container SCRIPT: runs in $CGROUP/box/job, with a cgroup namespace and mount rooted at box.
in_container() {
	in_cgroup "$CGROUP/box" unshare --cgroup --mount dash -ec '
		umount -l "$2"; mount -t cgroup2 none "$0/cgroups"
		echo $$ >"$0/cgroups/job/cgroup.procs"; eval "$1"' "$WORK" "$1" "${CGROUP%/*}"
}

@test "a cgroup's path starts at the root of the writer's cgroup namespace" {
	local path
	make_cgroup
	mkdir -p "$WORK/cgroups" "$CGROUP/box/job"
	for path in job /job self '$(grep ^0:: /proc/self/cgroup)' "$WORK/cgroups/job/" 'j*'; do
		echo 'cpus 0' >bank/root/ctl
		in_container "echo \"cgroup $path\" >bank/root/ctl"
		matches "$(cat ctl)" "^bank/root cgroup $CGROUP_NAME/box/job\$"
	done
	for path in / . "$WORK/cgroups"; do
		in_container "echo 'cpus 0; cgroup $path; set $CALLS; enable' >bank/root/ctl"
		in_cgroup "$CGROUP/box" workload getpgid 4
		calls 50
		count_is bank/root/ctr00 4
	done
	start in_cgroup_namespace
	write_is EINVAL 'outside the root' bank/root/ctl 'cgroup job' nsenter --cgroup -t "$PID"
}

in_cgroup_namespace() {
	echo "$BASHPID" >"$CGROUP/box/cgroup.procs"
	exec unshare --cgroup "$@"
}

make_alices_cgroup() {
	make_cgroup
	mkdir -p "$CGROUP/box/job"
	chown $ALICE "$CGROUP/box/job/cgroup.procs"
}

# targets_job BANK LINE COMMAND...: LINE, written under COMMAND, reads back and is saved as box/job.
targets_job() {
	echo 'clear; cpus 0' >"bank/$1/ctl"
	write_is ok . "bank/$1/ctl" "${@:2}"
	matches "$(cat "bank/$1/ctl")" "^cgroup $CGROUP_NAME/box/job\$"
	matches "$(cat ctl)" "^bank/$1 (as $ALICE:$ALICE; )?cgroup $CGROUP_NAME/box/job\$"
}

@test "cgroup self is the writer's cgroup, and reads back and is saved as its path" {
	make_alices_cgroup
	local job=(in_cgroup "$CGROUP/box/job")
	targets_job root 'cgroup self' "${job[@]}" unshare --cgroup
	targets_job alice 'cgroup self' "${job[@]}" unshare --cgroup "${AS_ALICE[@]}"
	targets_job root "cgroup self; set $CALLS; enable" "${job[@]}"
	targets_job alice "cgroup self; set $CALLS; enable" "${job[@]}" "${AS_ALICE[@]}"
	write_is EPERM 'not yours' bank/alice/ctl 'cgroup self' in_cgroup "$CGROUP/box" "${AS_ALICE[@]}"
	cat ctl >"$WORK/saved"
	mount_pmcfs -o "config=$WORK/saved"
	diff "$WORK/saved" ctl
	"${job[@]}" workload getpgid 6
	in_cgroup "$CGROUP/box" workload getpgid 70
	count_is bank/root/ctr00 6
	count_is bank/alice/ctr00 6
}

mount_without_ptrace() {
	WRAPPER=(setpriv --bounding-set=-sys_ptrace)
	mount_pmcfs
	printf '%s\n' "bank/alice mkdir $ALICE:$ALICE" 'bank/root mkdir' >ctl
	make_alices_cgroup
}

@test "without CAP_SYS_PTRACE, the daemon resolves a user's names with that user's ids" {
	local path
	mount_without_ptrace
	for path in "$CGROUP_NAME/box/job" "$CGROUP/box/job"; do
		targets_job alice "cgroup $path" "${AS_ALICE[@]}"
		targets_job alice "cgroup $path" "${AS_ALICE[@]}" "${AMBIENT[@]}"
		targets_job root "cgroup $path" "${WRAPPER[@]}"
	done
	targets_job alice 'cgroup job' in_cgroup "$CGROUP/box" unshare --cgroup "${AS_ALICE[@]}"
	write_is ok . bank/alice/ctl 'pid 1' unshare --pid --fork "${AS_ALICE[@]}"
	write_is ok . bank/alice/ctl 'pid self; set uprobe:/proc/self/exe:main' "${AS_ALICE[@]}"
	install -m 700 "$WORK/bin/workload" "$WORK/secret"
	write_is EACCES secret bank/alice/ctl "set uprobe:$WORK/secret:main" "${AS_ALICE[@]}"
	need_user_namespaces
	targets_job alice "cgroup $CGROUP/box/job" "${AS_ALICE[@]}" unshare -Ur
}

@test "without CAP_SYS_PTRACE, a writer who has it is told that the daemon needs it" {
	local line
	setpriv --dump | grep -q 'bounding set:.*sys_ptrace' || skip 'needs CAP_SYS_PTRACE'
	mount_without_ptrace
	for line in "cgroup $CGROUP_NAME" "cgroup $CGROUP" 'chown nobody'; do
		write_is EACCES 'with CAP_SYS_PTRACE' ctl "bank/root $line"
	done
	targets_job root 'cgroup self' in_cgroup "$CGROUP/box/job"
}

@test "a uprobe in another mount namespace is saved as that file, and never as a namesake" {
	mkdir "$WORK/app"
	cp "$WORK/bin/workload" "$WORK/app"
	mkfifo "$WORK/proceed"
	spawn unshare --mount dash -ec 'mount -t tmpfs none "$0/app"; cp "$0/bin/workload" "$0/app"
		echo "set uprobe:$0/app/workload:run_thread; enable" >all/ctr00ctl
		cd /; : >"$0/ready"; read -r _ <"$0/proceed"' "$WORK"
	wait_for test -e "$WORK/ready"
	cat ctl >"$WORK/saved"
	mount_pmcfs -o "config=$WORK/saved"
	"/proc/$PID/root$WORK/app/workload" -t 4 getpgid 1
	"$WORK/app/workload" -t 60 getpgid 1
	count_is all/ctr00 4
	# As if a process outside the namespace had reused the pid.
	refuses ENOENT ctl "$(grep '^all/ctr00' "$WORK/saved" | sed "s,/proc/$PID/,/proc/$$/,")" \
		'another file'
}

@test "a uprobe named in a chroot, or through /proc, reads back by its own path" {
	need_program busybox
	local saved="^set uprobe:$WORK/jail/workload:run_thread\$" path
	mkdir "$WORK/jail"
	cp "$WORK/bin/workload" "$WORK/jail"
	# shellcheck disable=SC2046 # a word for each library
	cp --parents -t "$WORK/jail" "$(command -v busybox)" \
		$(ldd "$(command -v busybox)" 2>&1 | grep -o '/[^ ]*')
	chroot "$WORK/jail" "$(command -v busybox)" echo 'set uprobe:/workload:run_thread' >all/ctr00ctl
	matches "$(cat all/ctr00ctl)" "$saved"
	for path in /proc/self/fd/0 "/proc/$BASHPID/root$WORK/jail/workload" /proc/self/cwd/workload; do
		echo clear >all/ctr00ctl
		(cd "$WORK/jail" && echo "set uprobe:$path:run_thread" >"$MNT/all/ctr00ctl") <"$WORK/jail/workload"
		matches "$(cat all/ctr00ctl)" "$saved"
	done
	unshare --pid --fork --mount-proc dash -c \
		'echo "set uprobe:/proc/1/fd/0:run_thread" >all/ctr01ctl' <"$WORK/jail/workload"
	matches "$(cat all/ctr01ctl)" "$saved"
}

@test "a link in /proc is followed with the writer's rights, and never into the daemon" {
	need_user_namespaces
	start env
	write_is EPERM 'not wholly yours' bank/alice/ctl "set uprobe:/proc/$PID/exe:main" "${AS_ALICE[@]}"
	start "${AS_ALICE[@]}"
	write_is ok . bank/alice/ctl "set uprobe:/proc/$PID/exe:main" "${AS_ALICE[@]}"
	write_is EPERM outside bank/alice/ctl "set uprobe:/proc/$PID/exe:main" "${AS_ALICE[@]}" unshare -Ur
	refuses EINVAL all/ctl "set uprobe:/proc/$DAEMON/exe:main" "pmcfs's own process"
	refuses EINVAL all/ctl 'set uprobe:/proc/self/mem:0x10' "/proc's own files"
	ln -s /proc/self/exe "$WORK/link"
	refuses ELOOP all/ctl "set uprobe:$WORK/link:main" realpath
}

@test "the names of users and groups are those of the writer's own files" {
	echo 'root:x:0:0::/:
guest:x:4321:1::/:' >"$WORK/passwd"
	echo 'guests:x:8765:' >"$WORK/group"
	local inside=(unshare --mount dash -ec 'mount --bind "$0/passwd" /etc/passwd
		mount --bind "$0/group" /etc/group; exec "$@"' "$WORK")
	write_is ok . ctl 'all/stat chown guest:guests' "${inside[@]}"
	equal "$(stat -c %u:%g all/stat)" 4321:8765
	write_is EINVAL 'no user' ctl 'all/stat chown nobody' "${inside[@]}"
}

@test "at each limit on descriptors, a name is resolved or the shortage is explained" {
	local line limit used said
	make_cgroup
	mkdir "$CGROUP/web"
	chown $ALICE "$CGROUP/web/cgroup.procs"
	start "${AS_ALICE[@]}"
	for line in "set uprobe:/proc/$PID/exe:main" "clear; cgroup $CGROUP_NAME/w*" "pid $PID" \
		'all/stat chown nobody'; do
		used=$(find "/proc/$DAEMON/fd" -mindepth 1 | wc -l)
		for ((limit = 3; limit < used + 20; limit = limit < used - 2 ? used - 2 : limit + 1)); do
			prlimit --pid "$DAEMON" "--nofile=$limit:"
			case $line in
			all/*) said=$(write_result ctl "$line") || true ;;
			*) said=$(write_result bank/alice/ctl "$line" "${AS_ALICE[@]}") || true ;;
			esac
			[ "$said" != ok ] || break
			matches "$(tail -n 1 errors)" 'EMFILE: .*descriptors.*raise its.* limit'
		done
		equal "$said" ok
		between "$limit" 4 $((used + 20))
	done
}
