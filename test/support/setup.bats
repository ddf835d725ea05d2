# ./setup mount, as sudo runs it.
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

@test "without root it says to use sudo" {
	cp "$SOURCE/setup" "$WORK"
	run -1 as_user 4242 sh "$WORK/setup" mount "$MNT"
	matches "$output" 'run it with sudo'
}
