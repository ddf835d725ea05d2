# Helpers for both bats and the guest's busybox. They expect $MNT and a scratch directory $WORK.
# shellcheck shell=dash

# fail MESSAGE...
fail() {
	echo "$*" >&2
	return 1
}

# not COMMAND...: unlike `!`, this stops a test.
not() {
	if "$@"; then fail "should have failed: $*"; fi
}

# equal ACTUAL EXPECTED
equal() {
	[ "$1" = "$2" ] || fail "got '$1', expected '$2'"
}

# between ACTUAL LOW HIGH: integers, decimal or hex.
between() {
	if [ -z "$1" ] || [ $(($1 < $2 || $1 > $3)) = 1 ]; then
		fail "got '$1', expected $2 to $3"
	fi
}

# near ACTUAL EXPECTED PERCENT
near() {
	between "$1" $(($2 - $2 * $3 / 100)) $(($2 + $2 * $3 / 100))
}

# matches TEXT REGEX: some line of TEXT matches the extended REGEX.
matches() {
	printf '%s\n' "$1" | grep -E -- "$2" >/dev/null || fail "no /$2/ in: $1"
}

# wait_for COMMAND...: repeats COMMAND until it succeeds, for at least 20 seconds.
wait_for() {
	local tries=0
	until "$@" 2>/dev/null; do
		tries=$((tries + 1))
		if [ "$tries" -gt 1000 ]; then
			"$@" || fail "gave up waiting for: $*"
			return
		fi
		sleep 0.02
	done
}

# count FILE: prints a slot's count in decimal.
count() {
	local value
	read -r value <"$1" && printf '%u\n' "$value"
}

# count_is FILE N
count_is() {
	equal "$(count "$1")" "$2"
}

# cell FILE COLUMN [COLUMN=VALUE]...: prints COLUMN of each matching row of a table (- is standard
# input). The last column runs to the end of the line. Fails without such a row.
cell() {
	local file="$1" column="$2"
	shift 2
	WHERE=$(printf '%s\n' "$@") awk -v column="$column" '
		function field(name,    text, i) {
			if (!(name in position)) {
				print "no column " name > "/dev/stderr"
				exit
			}
			if (position[name] < columns)
				return $(position[name]) ""
			text = $0
			for (i = 1; i < columns; i++)
				sub(/^[ \t]*[^ \t]+[ \t]*/, "", text)
			return text
		}
		NR == 1 {
			for (columns = 0; columns < NF; columns++)
				position[$(columns + 1)] = columns + 1
			conditions = split(ENVIRON["WHERE"], where, "\n")
			next
		}
		{
			for (c = 1; c <= conditions; c++) {
				at = index(where[c], "=")
				if (field(substr(where[c], 1, at - 1)) != substr(where[c], at + 1))
					next
			}
			print field(column)
			found = 1
		}
		END { exit !found }' "$file" || fail "$file has no $column in a row with: $*"
}

# cell_is EXPECTED FILE COLUMN [COLUMN=VALUE]...
cell_is() {
	local expected="$1"
	shift
	equal "$(cell "$@")" "$expected"
}

# refuses [-u USER] ERRNO FILE LINE [REGEX]: writing LINE fails with ERRNO, such as EINVAL, and adds
# a reason to `errors` that matches REGEX.
refuses() {
	local writer='' before after
	if [ "$1" = -u ]; then
		writer="as_user $2"
		shift 2
	fi
	before=$(cat "$MNT/errors")
	equal "$(printf '%s\n' "$3" | $writer put "$2")" "$1" ||
		fail "writing '$3'; the last error is: $(tail -n 1 "$MNT/errors")" || return
	after=$(cat "$MNT/errors")
	[ "$after" != "$before" ] || fail "no reason was added to errors" || return
	matches "$(printf '%s\n' "$after" | tail -n 1)" "${4:-.}"
}

# spawn COMMAND...: starts a program in the background, to be killed when the test ends. Sets $PID.
spawn() {
	"$@" 3>&- &
	PID=$!
	echo "$PID" >>"$WORK/spawned"
}

# start_workload [-u USER] ARGUMENT...: returns once the workload waits for `go`. Sets $WORKLOAD.
start_workload() {
	local runner=''
	if [ "${1:-}" = -u ]; then
		runner="exec_as_user $2"
		shift 2
	fi
	READY=$(mktemp -u "$WORK/ready.XXXXXX")
	# shellcheck disable=SC2086 # a command and its argument
	spawn $runner workload -w "$READY" "$@"
	WORKLOAD=$PID
	wait_for test -e "$READY"
}

# go [PID]: lets the workload run, and waits for it to exit.
go() {
	kill -USR1 "${1:-$WORKLOAD}" && wait "${1:-$WORKLOAD}"
}

# go_and_stay: lets the latest workload, started with -s, do its work. A later `go` ends it.
go_and_stay() {
	kill -USR1 "$WORKLOAD" && wait_for test ! -e "$READY"
}

# Kills what `spawn` started and is still this shell's child: an id may have been used again.
end_spawned() {
	local pid self rest
	[ -e "$WORK/spawned" ] || return 0
	read -r self rest </proc/self/stat
	while read -r pid; do
		grep -qs "^PPid:.$self\$" "/proc/$pid/status" || continue
		kill -KILL "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done <"$WORK/spawned"
	rm "$WORK/spawned"
}

# is_mounted DIR: also true of a mount whose daemon has died.
is_mounted() {
	grep -qF " $1 " /proc/self/mountinfo
}

# Prints where cgroup v2 is mounted.
cgroup_root() {
	awk '$3 == "cgroup2" { print $2; found = 1; exit } END { exit !found }' /proc/mounts
}

# in_cgroup DIR COMMAND...
in_cgroup() {
	# shellcheck disable=SC2016 # for the inner shell
	sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$@"
}
