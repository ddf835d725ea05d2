# Guides, test hosts and throwaway systems for the service tests: `load service`.
# shellcheck disable=SC2034 # the tests use these variables

load ../support/pmcfs

CALLS=syscalls:sys_enter_getsid

# guide HEADING LANGUAGE [N]: the Nth block in that language under a heading of the fleet guide.
guide() {
	awk -v heading="## $1" -v fence="\`\`\`$2" -v wanted="${3:-1}" '
		/^## / { here = $0 == heading }
		$0 == "```" { inside = 0 }
		inside { print; found = 1 }
		here && $0 == fence { inside = ++blocks == wanted }
		END { exit !found }' "$SOURCE/doc/fleet.md"
}

# Makes a network namespace with only a loopback, held by the process $HOST until the test ends.
make_host() {
	need_root
	need_program ip
	make_work
	spawn unshare --net sleep infinity
	HOST=$PID
	wait_for grep -qx sleep "/proc/$HOST/comm"
	on "$HOST" ip link set lo up
}

# exec_on HOST COMMAND...: becomes COMMAND, in that host's network.
exec_on() {
	exec nsenter --net="/proc/$1/ns/net" "${@:2}"
}

on() {
	(exec_on "$@")
}

# start_exporter HOST ADDRESS DIR: without privilege, and in group 65534.
start_exporter() {
	spawn exec_on "$1" setpriv --reuid 65534 --regid 65534 --clear-groups \
		prometheus-node-exporter --web.listen-address="$2:9100" --log.level=error \
		--collector.disable-defaults --collector.textfile --collector.textfile.directory="$3"
	wait_for scrape "$1" "$2" >/dev/null
}

# start_pmcfs_exporter HOST ARGUMENT...: as user and group 65534. Sets $EXPORTER to its id.
start_pmcfs_exporter() {
	need_program pmcfs-exporter curl
	cp -n "$BUILD/fs/pmcfs-exporter" "$WORK"
	GCOV_PREFIX=$WORK/coverage-65534 spawn exec_on "$1" setpriv --reuid 65534 --regid 65534 \
		--clear-groups "$WORK/pmcfs-exporter" "${@:2}" 2>"$WORK/exporter-$1.log"
	EXPORTER=$PID
	wait_for grep -q listening "$WORK/exporter-$1.log"
}

# scrape HOST ADDRESS
scrape() {
	on "$1" curl -qsSf --noproxy '*' "http://$2:9100/metrics"
}

# Makes $ROOT, a system with this one's programs and nothing else, which forgets every change.
make_root() {
	local dir
	need_root
	need_program systemd-nspawn
	make_cgroup
	ROOT=$WORK/root
	mkdir "$ROOT" "$WORK/layers"
	mount -t tmpfs -o mode=755 tmpfs "$ROOT"
	mount -t tmpfs tmpfs "$WORK/layers"
	mkdir -p "$ROOT"/{usr,var/lib/dpkg/{info,triggers,updates}} "$WORK"/layers/{upper,work}
	mount -t overlay overlay "$ROOT/usr" \
		-o "lowerdir=/usr,upperdir=$WORK/layers/upper,workdir=$WORK/layers/work"
	# Copies, since overlayfs gives ESTALE for what is renamed below it and changed above, as these
	# are when apt runs beside the test. Of dpkg's database, the packages' names are enough.
	tar -c --ignore-failed-read -C / etc var/lib/dpkg/{status,info/format} | tar -x -C "$ROOT"
	# shellcheck disable=SC2016 # dpkg's own variable
	dpkg-query --admindir="$ROOT/var/lib/dpkg" -W -f '${binary:Package}.list\n' 2>/dev/null |
		(cd "$ROOT/var/lib/dpkg/info" && xargs -r touch)
	for dir in /bin /sbin /lib /lib64; do
		[ ! -L "$dir" ] || cp -P "$dir" "$ROOT"
	done
	mkdir -p "$ROOT"/{mnt,root,var/log,var/cache}
	rm -rf "$ROOT"/etc/{systemd/system/*,rc?.d/*,fstab,machine-id,pmcfs.conf,default/pmcfs}
	rm -f "$ROOT/usr/sbin/policy-rc.d"
}

# exec_nspawn ARGUMENT...: becomes systemd-nspawn, with no network. It takes $CGROUP for the root of
# all cgroups, so that it needs no systemd on this machine and disturbs none.
exec_nspawn() {
	echo "$BASHPID" >"$CGROUP/cgroup.procs"
	# shellcheck disable=SC2016 # for the inner shell
	exec unshare --cgroup --pid --kill-child --mount-proc sh -ec '
		mount -t tmpfs tmpfs /run
		umount --lazy /sys/fs/cgroup
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		exec systemd-nspawn --quiet --keep-unit --register=no --private-network \
			--link-journal=no --console=pipe "$@"' sh "$@"
}

# daemon_metric NAME: the value of pmcfs_daemon_NAME.
daemon_metric() {
	awk -v name="pmcfs_daemon_$1" '$1 == name { print $2 }' "$MNT/metrics.prom"
}

# Takes systemd's place for the next mount_pmcfs. What that notifies is appended to $WORK/notified.
# Arguments are further variables for the daemon.
listen_for_notifications() {
	need_root
	need_program python3
	make_work
	spawn python3 -uISc 'import socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1])
while True:
    print(listener.recv(4096).decode())' "$WORK/notify" >>"$WORK/notified"
	wait_for test -S "$WORK/notify"
	WRAPPER=(env "NOTIFY_SOCKET=$WORK/notify" "$@")
}
