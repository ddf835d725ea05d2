# shellcheck shell=bash
# Each test starts in a bank, bank/b. $SUBJECT is subject.c under a name that no other task has.

setup() {
	need_root
	[ -r /sys/kernel/btf/vmlinux ] || skip "needs a kernel with BTF"
	[ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || skip "needs the initial PID namespace"
	make_work
	COMM=s$BASHPID
	SUBJECT=$WORK/$COMM
	cp "$BUILD/test/keyed/subject" "$SUBJECT"
	mount_pmcfs "${KEYED_OPTIONS[@]}"
	mkdir bank/b
	cd bank/b || return
}

# adds_up COLUMN SLOT: a column of top adds up to the slot's count. The bank must be disabled.
adds_up() {
	local total=0 value
	while read -r value; do
		total=$((total + value))
	done < <(awk -v name="$1" 'NR == 1 { while ($++n != name && n < NF); next }
		$n > 1e12 { print $n; next } { sum += $n } END { printf "%.0f\n", sum }' top)
	count_is "$2" "$total"
}

# own_rows: the rows of top that have $COMM in a column, with single blanks.
own_rows() {
	tr -s ' ' <top | grep -E "(^| )$COMM " || true
}

# programs: how many BPF programs the daemon has loaded.
programs() {
	find "/proc/$DAEMON/fd" -lname 'anon_inode:bpf-prog' | wc -l
}
