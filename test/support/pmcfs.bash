# Mounts, users and cgroups for bats tests: `load ../support/pmcfs`. See README.md.
# shellcheck disable=SC2034 # the tests use these variables

bats_require_minimum_version 1.5.0

SOURCE=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=$(realpath "${BUILD:-$SOURCE/build}")
DATA=$SOURCE/../shared/data
PATH=$BUILD/fs:$BUILD/test/support:$PATH
TABLES=${TABLES:-$("$SOURCE/test/x86/prepare" where)/tables}
PERF_ORACLE=${PERF_ORACLE:-${TABLES%/*}/perf}

# Where the kernel keeps a task that waits for a FUSE daemon.
IN_FUSE='request_wait_answer|fuse_simple_request'

# shellcheck source=test/support/common.sh
. "$SOURCE/test/support/common.sh"

need_root() {
	[ "$EUID" -eq 0 ] || skip "needs root"
}

# need_data [NAME]: $DATA/NAME exists.
need_data() {
	[ -e "$DATA/${1:-}" ] || skip "needs the captured data in ../shared/data"
}

# $TABLES is perf's pmu-events/arch, and $PERF_ORACLE a perf that was built with it.
need_tables() {
	[[ -d $TABLES && -x $PERF_ORACLE ]] || skip "needs perf's tables: run test/x86/prepare oracle"
}

# need_program NAME...
need_program() {
	local name
	for name; do
		command -v "$name" >/dev/null || skip "needs $name"
	done
}

# need_cpus N
need_cpus() {
	[ "$(nproc)" -ge "$1" ] || skip "needs $1 CPUs"
}

# Prints the calls that led to a failure, and keeps its status.
show_callers() {
	local status=$? depth file
	[ "$BASHPID" -eq $$ ] || return "$status"
	for ((depth = 1; depth < ${#FUNCNAME[@]}; depth++)); do
		[[ ${FUNCNAME[depth]} != bats_* ]] || break
		file=${BASH_SOURCE[depth]/%*.src/$BATS_TEST_FILENAME}
		echo "at ${file##*/}:${BASH_LINENO[depth - 1]}" >&2
	done
	return "$status"
}

# bats notes the stack before every command, which costs a quarter of a test's time. From here on
# it does so only in the test's own function.
trace_test_alone() {
	local handler
	set +o functrace
	eval "handler=($(trap -p ERR))"
	# shellcheck disable=SC2064 # bats's own handler, as it is now
	trap "show_callers || ${handler[2]}" ERR
}

# Makes $WORK, a scratch directory that every user may write in, unlike bats's own.
make_work() {
	[ -z "${WORK:-}" ] || return 0
	trace_test_alone
	WORK=$(mktemp -d /tmp/pmcfs-test.XXXXXX)
	chmod 1777 "$WORK"
	declare -gA DAEMONS=()
}

# exec_as_user USER[:GROUP] COMMAND...: becomes COMMAND, run without privilege.
exec_as_user() {
	local user=${1%:*} group=${1#*:}
	[[ $1 == *:* ]] || group=$(id -g "$user" 2>/dev/null) || group=$user
	shift
	# The build directory may be closed to that user.
	mkdir -p "$WORK/bin"
	flock "$WORK/bin" cp -n "$BUILD"/{fs/pmcfs,test/support/{put,workload}} "$WORK/bin"
	chmod -R a+rX "$WORK/bin"
	PATH=$WORK/bin:$PATH GCOV_PREFIX=$WORK/coverage-$user \
		exec "${NAMESPACE[@]}" setpriv --reuid "$user" --regid "$group" --clear-groups "$@"
}

# as_user USER[:GROUP] COMMAND...: names or numbers; a number needs no account.
as_user() {
	(exec_as_user "$@")
}

# Without udev, /dev/fuse is root's alone. So the user gets a node in a mount namespace of its own,
# whose mounts under a shared $WORK show outside.
exec_as_fuse_user() {
	# shellcheck disable=SC2016 # for the inner shell
	local NAMESPACE=(unshare --mount --propagation unchanged sh -ec '
		mount --make-rslave /dev
		mount -t tmpfs tmpfs /dev/shm
		mknod -m 666 /dev/shm/fuse c 10 229
		mount --bind /dev/shm/fuse /dev/fuse
		exec "$@"' sh)
	exec_as_user "$@"
}

is_stopped() {
	grep -q '^State:.T' "/proc/$1/status"
}

# These two are polled at each mount and unmount, so they start no process.
has_exited() {
	local state
	{ read -r state <"/proc/$1/stat"; } 2>/dev/null || return 0
	[[ ${state##*) } == Z* ]]
}

is_mounted() {
	[[ $(</proc/self/mountinfo) == *" $1 "* ]]
}

# is_blocked PID...: each waits for a FUSE daemon's answer to a read, and so is past its open.
is_blocked() {
	local processes=("${@/#//proc/}") read_call
	read -r read_call _ </proc/self/syscall
	equal "$(grep -l "^$read_call " "${processes[@]/%//syscall}" | wc -l)" $# &&
		equal "$(grep -lE "$IN_FUSE" "${processes[@]/%//wchan}" | wc -l)" $#
}

has_started() {
	is_mounted "$MNT" || has_exited "$DAEMON"
}

# mount_pmcfs [-u USER] [OPTION]...: mounts on a new directory $MNT and enters it. The daemon's id
# is $DAEMON and its output is in $MNT.log. An array $WRAPPER, such as (env A=B), goes before it.
mount_pmcfs() {
	local runner=()
	need_root
	[ -c /dev/fuse ] || skip "needs /dev/fuse"
	make_work
	MNT=$(mktemp -d "$WORK/mnt.XXXXXX")
	if [ "${1:-}" = -u ]; then
		chown "$2" "$MNT"
		is_mounted "$WORK" || mount --bind --make-shared "$WORK" "$WORK"
		runner=(exec_as_fuse_user "$2")
		shift 2
	fi
	"${runner[@]}" "${WRAPPER[@]}" pmcfs -f "$@" "$MNT" >"$MNT.log" 2>&1 3>&- &
	DAEMON=$!
	DAEMONS[$MNT]=$DAEMON
	wait_for has_started
	is_mounted "$MNT" || fail "pmcfs did not mount" || return
	# Not even root may enter another user's mount.
	[ ${#runner[@]} -gt 0 ] || cd "$MNT" || return
}

# show_threads PID: prints where its threads and its children's wait.
show_threads() {
	ps -L -o pid,tid,stat,pending,wchan:24,comm -p "$1" --ppid "$1" || true
}

# unmount_pmcfs [DIR]: ends the daemon, and fails unless it exits cleanly and unmounts.
unmount_pmcfs() {
	local dir=${1:-$MNT} status=0
	local daemon=${DAEMONS[$dir]}
	unset 'DAEMONS[$dir]'
	[[ $PWD != "$dir"* ]] || cd "$WORK" || return
	kill -TERM "$daemon" 2>/dev/null || true
	wait_for has_exited "$daemon" || {
		show_threads "$daemon"
		kill -KILL "$daemon"
	}
	wait "$daemon" || status=$?
	if is_mounted "$dir"; then
		umount --lazy --no-canonicalize "$dir"
		status="$status, leaving its mount"
	fi
	if [ "$status" != 0 ] || grep -qE 'Sanitizer|runtime error:' "$dir.log"; then
		fail "pmcfs exited with $status: $(tail -n 300 "$dir.log")"
	fi
}

# is_traced [PID]: strace has attached to every thread of the daemon.
is_traced() {
	! grep -q '^TracerPid:.0$' "/proc/${1:-$DAEMON}"/task/*/status
}

# The process that serves $MNT. After a restart, or under -o keep, $DAEMON is its parent.
serving_pid() {
	awk '$1 == "pid" { print $2 }' "$MNT/info"
}

restart_daemon() {
	echo restart >"$MNT/ctl"
}

# crash_daemon [COMMAND]...: under -o keep. COMMAND runs while there is no daemon, outside the mount.
# Returns once the next one serves.
crash_daemon() {
	local old here=$PWD status=0
	old=$(serving_pid)
	cd / || return
	kill -STOP "$DAEMON"
	kill -KILL "$old"
	wait_for has_exited "$old" && "$@" || status=$?
	kill -CONT "$DAEMON"
	wait_for serving_pid >/dev/null && cd "$here" && return "$status"
}

# replace_daemon restart|crash [COMMAND]...: before a restart, or during a crash.
replace_daemon() {
	if [ "$1" = crash ]; then
		crash_daemon "${@:2}"
	else
		"${@:2}" && restart_daemon
	fi
}

# crash_pmcfs [DIR]: kills the daemon, which leaves a dead mount until the test ends.
crash_pmcfs() {
	local dir=${1:-$MNT}
	cd "$WORK" || return
	kill -KILL "${DAEMONS[$dir]}"
	wait "${DAEMONS[$dir]}" 2>/dev/null || true
	unset 'DAEMONS[$dir]'
}

# Makes the cgroup $CGROUP, which is $CGROUP_NAME below the root, until the test ends.
make_cgroup() {
	local root
	need_root
	root=$(cgroup_root) || skip "needs cgroup v2"
	make_work
	CGROUP_NAME=${WORK##*/}
	CGROUP=$root/$CGROUP_NAME
	mkdir "$CGROUP"
}

remove_cgroup() {
	[ ! -d "$CGROUP" ] || find "$CGROUP" -depth -type d -exec rmdir {} +
}

# Undoes all of the above. A file with its own teardown must end that with this.
clean_up() {
	local dir status=0
	[ -n "${WORK:-}" ] || return 0
	cd /
	if [ -z "${BATS_TEST_COMPLETED:-}" ] && [ -n "${MNT:-}" ]; then
		timeout 5 tail -n 5 "$MNT/errors" || true
	fi
	end_spawned
	for dir in "${!DAEMONS[@]}"; do
		unmount_pmcfs "$dir" || status=1
	done
	awk -v work="$WORK" 'index($2, work) == 1 { print $2 }' /proc/mounts | sort -r |
		xargs -r -n 1 umount --lazy --no-canonicalize
	[ -z "${CGROUP:-}" ] || wait_for remove_cgroup || status=1
	rm -rf --one-file-system "$WORK"
	[ "$status" -eq 0 ] || fail "the clean-up after the test failed"
}

teardown() {
	clean_up
}
