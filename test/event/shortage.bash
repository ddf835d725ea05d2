# Runs the daemon out of descriptors at each point of a request.

# Prints what an attempt, "FILE" or "FILE LINE", reads, or what its line leaves in the bank.
attempt() {
	local file=$MNT/${1%% *}
	if [[ $1 != *' '* ]]; then
		cat "$file"
	else
		# shellcheck disable=SC2005 # a builtin, whose error message has the errno
		echo "${1#* }" >"$file" || return
		cat "$file"
	fi 2>&1 | sed '/^\(pid\|max_descriptors\) [0-9]*$/d'
	return "${PIPESTATUS[0]}"
}

# right_or_short ATTEMPT EXPECTED WHEN: sets $SHORT to whether it met the shortage.
right_or_short() {
	local got
	SHORT=
	if got=$(LC_ALL=C attempt "$1"); then
		diff <(echo "$2") <(echo "$got") || fail "$1, $3"
	else
		matches "$got" 'Too many open files' || fail "$1, $3: $(tail -n 1 "$MNT/errors")" || return
		SHORT=yes
	fi
}

# with_spare N ATTEMPT EXPECTED: the limit leaves the daemon N descriptors at most.
with_spare() {
	local free=0 usual status=0
	usual=$(prlimit --pid "$DAEMON" --nofile --noheadings --output SOFT)
	while [ -L "/proc/$DAEMON/fd/$free" ]; do free=$((free + 1)); done
	prlimit --pid "$DAEMON" --nofile=$((free + $1)):
	right_or_short "$2" "$3" "with $1 to spare" || status=1
	prlimit --pid "$DAEMON" --nofile=$((usual)):
	return "$status"
}

# with_failed_open N ATTEMPT EXPECTED [PATH]: each thread's Nth open, of any file or of that one,
# fails, as when another request takes the last descriptor for a moment.
with_failed_open() {
	local status=0 said tracer
	exec {said}< <(exec strace -f -p "$DAEMON" -o /dev/null -e trace=openat ${4:+-P "$4"} \
		-e "inject=openat:error=EMFILE:when=$1" 2>&1 3>&-)
	tracer=$!
	read -r -u "$said" _ # strace says that it has attached
	right_or_short "$2" "$3" "at open $1" || status=1
	kill "$tracer"
	cat <&"$said" >/dev/null
	exec {said}<&-
	return "$status"
}

# is_short_without PATH ATTEMPT
is_short_without() {
	with_failed_open 1 "$2" 'a failure' "$1"
}

# survives_shortages MOUNT ATTEMPT...: each gives EMFILE or what it gives with no shortage, and the
# latter in the end. MOUNT makes a new daemon, so that the shortage comes before anything is cached.
survives_shortages() {
	local mount=$1 attempts=("${@:2}") expected=() shortage i n
	need_program strace
	"$mount"
	for i in "${!attempts[@]}"; do
		expected[i]=$(attempt "${attempts[i]}")
	done
	for shortage in with_spare:0 with_failed_open:1; do
		unmount_pmcfs
		"$mount"
		for i in "${!attempts[@]}"; do
			SHORT=yes
			for ((n = ${shortage#*:}; ${#SHORT}; n += 1 + n / 6)); do
				"${shortage%:*}" "$n" "${attempts[i]}" "${expected[i]}"
			done
			[ "$n" -gt $((${shortage#*:} + 1)) ] || fail "${attempts[i]} met no shortage"
			equal "$(attempt "${attempts[i]}")" "${expected[i]}"
		done
	done
}
