# What test/guest/boot and test/x86/boot have in common. They set $tests and $build.
# shellcheck shell=dash disable=SC2154

die() {
	echo "boot: $*" >&2
	exit 125
}

# make_root SCRIPT[:SCRIPT]...: starts the guest's files in $root, with the programs that every test has.
make_root() {
	tmp=$(mktemp -d)
	root=$tmp/root
	mark=guest-${tmp##*.}
	qemu=
	trap '[ -z "$qemu" ] || kill "$qemu"; rm -rf "$tmp"' EXIT
	trap 'exit 125' HUP INT TERM PIPE

	mkdir "$root"
	(cd "$root" && mkdir bin dev etc lib mnt proc sys tmp)
	{
		cat "$tests/support/common.sh" "$tests/guest/guest.sh"
		echo "$1" | tr : '\n' | while IFS= read -r script; do
			echo MOUNT_OPTIONS=
			cat "$script"
		done
		echo finish_checks
	} >"$root/script"
	cp "$build/fs/pmcfs" "$build/test/support/workload" "$build/test/support/put" "$root/bin"
}

# add_init COMMANDS: they run last before the script.
# The script shares the serial line with the kernel, so marks frame its output.
add_init() {
	cat >"$root/init" <<-END
		#!/bin/busybox sh
		set -e
		export PATH=/bin
		busybox mount -t proc proc /proc
		busybox --install -s /bin
		mount -t sysfs sysfs /sys
		mount -t devtmpfs dev /dev
		mount -t tracefs tracefs /sys/kernel/tracing
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		# Children get the implicit perf_event controller only once some other is enabled.
		echo +pids >/sys/fs/cgroup/cgroup.subtree_control
		ln -s /proc/self/fd /dev/fd
		ln -s /proc/mounts /etc/mtab
		chmod 755 /
		chmod 1777 /tmp
		$1
		dmesg -n 1
		stty -opost
		set +e
		cd /tmp
		echo $mark-begin
		# awk stops at the mark, so a daemon that keeps the pipe open cannot hang the run.
		{ sh /script; echo "$mark-exit \$?"; } </dev/null 2>&1 |
			awk '{ print; fflush() } /$mark-exit/ { exit }'
		# Changing the terminal's settings waits for the output to drain.
		stty opost
		reboot -f
	END
	chmod 755 "$root/init"
}

# Prints the script's part of the serial line and keeps the rest. Sets $status if it finished.
relay_output() {
	started=
	status=
	while IFS= read -r line; do
		case $started:$line in
		:*"$mark-begin") started=yes ;;
		yes:*"$mark-exit "*)
			status=${line##* }
			started=
			;;
		yes:*) printf '%s\n' "$line" ;;
		*) printf '%s\n' "$line" >>"$tmp/log" ;;
		esac
	done
}

# meson gives each test a session, and so an autogroup, in which its niceness counts for nothing.
# Half of it is enough: with more, a guest beside busy tests could run out of time.
pass_niceness_to_session() {
	[ -e /proc/self/autogroup ] && [ "$(ps -o sid= -p $$)" -eq $$ ] || return 0
	echo $(($(nice) / 2)) >/proc/self/autogroup || true
}

# run_qemu COMMAND...: boots $root, and exits with the script's status.
run_qemu() {
	pass_niceness_to_session
	(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$tmp/initrd"
	mkfifo "$tmp/serial"
	"$@" -accel tcg -nodefaults -nic none -display none -serial stdio -no-reboot \
		-initrd "$tmp/initrd" </dev/null >"$tmp/serial" 2>>"$tmp/log" &
	qemu=$!
	relay_output <"$tmp/serial"
	wait "$qemu" || true
	qemu=

	[ -z "$status" ] || exit "$status"
	cat "$tmp/log" >&2
	die "the guest stopped before the script finished"
}
