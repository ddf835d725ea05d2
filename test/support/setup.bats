# ./setup mount and ./setup tables, as sudo runs them.
# shellcheck disable=SC2016 # scripts for an inner shell
load pmcfs

setup() {
	need_root
	make_work
	MNT=$WORK/new/pmc
}

mount_as_sudo() {
	SUDO_UID=$1 "$SOURCE/setup" mount "$MNT" 3>&-
}

mounts() {
	grep -cF " $MNT " /proc/self/mountinfo
}

@test "the user who ran sudo counts without it, and a repeat keeps the count" {
	mount_as_sudo 4242
	cd "$MNT"
	as_user 4242 sh -c 'echo enable >core0000/ctr00ctl && echo 7 >core0000/ctr01'
	not count_is core0000/ctr00 0
	mount_as_sudo 4242
	equal "$(mounts)" 1
	equal "$(as_user 4242 cat "$MNT/core0000/ctr01")" 0x7
}

@test "another user's run replaces the mount" {
	mount_as_sudo 4242
	mount_as_sudo 4243
	equal "$(mounts)" 1
	equal "$(stat -c %u "$MNT/core0000/ctr00")" 4243
}

# on_bare_machine SCRIPT: with a core PMU, no tables, and $WORK/src as /usr/src. It unmounts $MNT.
on_bare_machine() {
	mkdir -p "$WORK"/{src,pmus/cpu}
	echo 4 >"$WORK/pmus/cpu/type"
	PERF_CPUID=V-1-2-3 WORK=$WORK MNT=$MNT SETUP=$SOURCE/setup unshare --mount sh -ec '
		trap "! mountpoint -q \"\$MNT\" || umount \"\$MNT\"" EXIT
		mount --bind "$WORK/src" /usr/src
		mount --bind "$WORK/pmus" /sys/bus/event_source/devices
		mount -t tmpfs tmpfs /usr/local/share
		[ ! -d /usr/share/pmcfs ] || mount -t tmpfs tmpfs /usr/share/pmcfs
		'"$1" 3>&-
}

# linux_tarball FILE MODEL
linux_tarball() {
	local tables=$WORK/linux/tools/perf/pmu-events/arch
	rm -rf "$WORK/linux"
	mkdir -p "$tables"/{"x86/$2",arm64,s390} "$WORK/linux/LICENSES/preferred" "${1%/*}"
	touch "$WORK"/linux/{COPYING,LICENSES/preferred/GPL-2.0,tools/COPYING}
	echo "V-1-2,v1,$2,core" >"$tables/x86/mapfile.csv"
	tar -caf "$1" -C "$WORK" linux
}

@test "mount installs the tables on a machine with a PMU, and tables replaces them under the daemon" {
	linux_tarball "$WORK/src/linux-source-6.12.tar.xz" old
	linux_tarball "$WORK/newer.tar.gz" new
	run -0 on_bare_machine '
		"$SETUP" mount "$MNT"
		grep ^tables "$MNT/info"
		"$SETUP" tables "$WORK/newer.tar.gz"
		"$SETUP" mount "$MNT"
		"$SETUP" tables "$SETUP" || echo refused
		grep ^tables "$MNT/info"
		cd /usr/local/share/pmcfs && echo * pmu-events/* pmu-events/x86/*/'
	equal "$(grep -E '^(tables|refused|pmu-events)' <<<"$output")" "\
tables /usr/local/share/pmcfs/pmu-events old
refused
tables /usr/local/share/pmcfs/pmu-events new
$(echo pmu-events pmu-events/{COPYING,GPL-2.0,arm64,x86,x86/new/})"
}

@test "mount succeeds when the tables cannot be had" {
	mkdir "$WORK/src"
	echo broken >"$WORK/src/linux-source-6.12.tar.xz"
	run -0 on_bare_machine '"$SETUP" mount "$MNT" && grep ^tables "$MNT/info"'
	matches "$output" 'pmcfs works without the tables'
	matches "$output" '^tables none$'
}

@test "without root it says to use sudo" {
	cp "$SOURCE/setup" "$WORK"
	run -1 as_user 4242 sh "$WORK/setup" mount "$MNT"
	matches "$output" 'run it with sudo'
}
