# What the tests in this directory share: `load shell`.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

PATH=$BUILD/test/shell:$PATH

# No shell or tool makes this system call, so its count is the workload's alone.
CALLS=syscalls:sys_enter_getpgid

# calls N
calls() {
	workload getpgid "$1"
}

# make_bank NAME LINE: makes bank/NAME and writes LINE to its ctl.
make_bank() {
	mkdir "$MNT/bank/$1"
	echo "$2" >"$MNT/bank/$1/ctl"
}

# Makes and enters a bank that targets this shell, so other processes cannot disturb its counts.
enter_own_bank() {
	make_bank own "pid $BASHPID"
	cd "$MNT/bank/own" || return
}

# commands FILE: a ctl without its comments.
commands() {
	grep -v '^#' "$1"
}

# info KEY
info() {
	awk -v key="$1" '$1 == key { $1 = ""; print substr($0, 2); found = 1 } END { exit !found }' \
		"$MNT/info"
}

# fails_with REGEX COMMAND...: COMMAND fails, and says something that matches REGEX.
fails_with() {
	local said
	if said=$(LC_ALL=C "${@:2}" 2>&1); then
		fail "should have failed: ${*:2}"
	else
		matches "$said" "$1"
	fi
}

# repeated CHARACTER N
repeated() {
	printf "%$2s" '' | tr ' ' "$1"
}

# Prints how many perf_event descriptors the daemon holds.
perf_descriptors() {
	find "/proc/$DAEMON/fd" -lname '*perf_event*' 2>/dev/null | wc -l
}

# Prints how many existing cgroup directories the daemon has inotify watches on.
watched_directories() {
	local inode
	cat "/proc/$DAEMON"/fdinfo/* 2>/dev/null | sed -n 's/^inotify wd:[^ ]* ino:\([^ ]*\).*/\1/p' |
		while read -r inode; do
			find "${CGROUP%/*}" -maxdepth 0 -inum $((0x$inode))
			find "$CGROUP" -type d -inum $((0x$inode))
		done | wc -l
}

# prints EXPECTED COMMAND...: for wait_for, which must run COMMAND anew each time.
prints() {
	equal "$("${@:2}")" "$1"
}

# exits_with STATUS PID: a child of this shell ends, and with that status.
exits_with() {
	local status=0
	wait_for has_exited "$2" || return
	wait "$2" || status=$?
	equal "$status" "$1"
}
