#!/usr/bin/env bats
# What is committed, as a tarball, a package and an install. Each runs with its source gone, in a
# container that boots systemd.

load service

# Installs a clone under $STAGED, and unpacks its tarball beside that.
install_clone() {
	git clone -q "file://$SOURCE" clone
	cd clone || return
	# Optimising would take three times as long.
	guide Install sh 2 | DESTDIR=$STAGED CFLAGS='-O0 -g0' sh -e
	echo '# mine' >>"$STAGED/usr/local/etc/pmcfs.conf"
	meson install -C build --destdir "$STAGED"
	meson dist -C build --no-tests --formats gztar
	cd ..
	tar -xf clone/build/meson-dist/pmcfs-*.tar.gz
	rm -rf clone
}

setup() {
	need_root
	need_program git
	[ -e "$SOURCE/.git" ] || skip "needs a git checkout"
	# The checkout may belong to the user who ran sudo.
	export GIT_CONFIG_GLOBAL=$BATS_FILE_TMPDIR/gitconfig
	git config --global safe.directory '*'
	STAGED=$BATS_FILE_TMPDIR/staged
	cd "$BATS_FILE_TMPDIR" || return
	[ -d "$STAGED" ] || install_clone
}

# Builds $PACKAGE from the tarball, once.
need_package() {
	need_program dpkg-buildpackage dh
	need_tables
	if [ -d "$(echo pmcfs-*/debian)" ]; then
		# One model of each architecture, because unpacking all of Linux takes 20 s.
		export LINUX_ARCHIVE=$PWD/linux.tar
		tar -cf "$LINUX_ARCHIVE" -C "$(realpath "$TABLES")/../../../../.." linux/COPYING \
			linux/LICENSES/preferred linux/tools/perf/pmu-events/arch/{x86/{mapfile.csv,amdzen4},arm64/arm/cmn}
		# To show that the build leaves nothing that git does not ignore.
		(cd pmcfs-*/ && git init -q && git add -A)
		# Half of the time of -O2 -g. Unlike -O0, it keeps _FORTIFY_SOURCE.
		(cd pmcfs-*/ && guide Install sh 1 | grep ^dpkg-buildpackage |
			DEB_CFLAGS_APPEND='-Og -g1' sh -e)
		equal "$(git -C pmcfs-*/ ls-files --others --modified --exclude-standard)" ''
		rm -rf pmcfs-*/
	fi
	PACKAGE=$(echo "$PWD"/pmcfs_*.deb)
}

# shellcheck disable=SC2016 # for a script in the container
SERVER='"$(sed -n "s/^pid //p" /mnt/pmc/info)"'

# inside SCRIPT: runs it as root in the container.
inside() {
	env -i PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/tools nsenter --all --target "$INIT" sh -ec "$1"
}

has_booted() {
	INIT=$(pgrep --parent "$(pgrep --parent "$CONTAINER")" --exact systemd) &&
		inside 'systemctl -q is-active test.target'
}

# Boots $ROOT as far as the journal, and starts none of this machine's services.
boot() {
	[ -c /dev/fuse ] || skip "needs /dev/fuse"
	mkdir "$ROOT/tools"
	cp "$BUILD"/test/support/{workload,put} "$ROOT/tools"
	printf '%s\n' '[Unit]' DefaultDependencies=no Wants=systemd-journald.service \
		After=systemd-journald.service >"$ROOT/etc/systemd/system/test.target"
	printf '%s\n' '[Unit]' DefaultDependencies=no >"$ROOT/etc/systemd/system/sysinit.target"
	rm -rf "$ROOT"/usr/lib/systemd/system/*.target.wants
	spawn exec_nspawn -D "$ROOT" --bind=/dev/fuse --capability=all \
		--system-call-filter='perf_event_open bpf' --boot -- --unit=test.target >"$WORK/console" 2>&1
	CONTAINER=$PID
	wait_for has_booted || fail "$(cat "$WORK/console")"
}

teardown() {
	if [ -n "${INIT:-}" ]; then
		[ -n "${BATS_TEST_COMPLETED:-}" ] ||
			inside 'journalctl -n 20 -u pmcfs; tail -n 5 /mnt/pmc/errors' || true
		kill -KILL "$INIT"
		wait "$CONTAINER" || true
	fi
	clean_up
}

# The README's first commands, and then an exact count.
does_the_main_job() {
	matches "$(inside 'cd /mnt/pmc; echo enable >core0000/ctr00ctl; cat core0000/ctr00')" '^0x[0-9a-f]+$'
	equal "$(inside "cd /mnt/pmc; echo 'set $CALLS; enable' >core0000/ctr01ctl
		workload -c 0 getsid 4096; cat core0000/ctr01")" 0x1000
}

# carries_the_docs PREFIX
carries_the_docs() {
	local file
	for file in "$SOURCE"/doc/*.scd; do
		file=$(basename "$file" .scd)
		compgen -G "$1/share/man/man${file##*.}/$file*" || fail "no $file"
	done
	for file in "$SOURCE"/doc/examples/*; do
		[ ! -x "$file" ] || [ -x "$1/share/doc/pmcfs/examples/${file##*/}" ] || fail "no $file"
	done
	(cd "$1/share/doc/pmcfs" && grep -ohP '\]\(\K[^):#]+(?=[)#])' ./*.md | xargs ls fleet.md)
}

start_package() {
	need_package
	make_root
	rm -f "$ROOT"/etc/dpkg/dpkg.cfg.d/*
	cp "$PACKAGE" "$ROOT/pmcfs.deb"
	boot
	inside 'dpkg --no-triggers -i /pmcfs.deb'
}

@test "an install from a clone keeps the configuration, and runs as a service" {
	carries_the_docs "$STAGED/usr/local"
	equal "$(tail -n 1 "$STAGED/usr/local/etc/pmcfs.conf")" '# mine'
	make_root
	cp -a "$STAGED/usr" "$ROOT"
	boot
	inside 'systemctl enable --now pmcfs'
	does_the_main_job
}

@test "the package is clean under lintian, and has this version and what ./setup builds with" {
	local library
	need_program lintian
	need_package
	lintian --allow-root --fail-on error,warning pmcfs_*.changes
	equal "pmcfs $(dpkg-deb --field "$PACKAGE" Version)" "$(pmcfs --version)"
	for library in $("$SOURCE/setup" libraries); do
		[ "$library" = libc6-dev ] || matches "$(cat "$SOURCE/debian/control")" "^ ${library}[ ,]"
	done
}

@test "the package starts a service that reloads, upgrades, survives a crash and a hang, and leaves nothing when purged" {
	start_package
	carries_the_docs "$ROOT/usr"
	equal "$(inside 'systemd-analyze verify --man=no pmcfs.service pmcfs-exporter.service 2>&1')" ''
	equal "$(inside 'systemctl show -P OOMPolicy pmcfs')" continue
	does_the_main_job

	printf '%s\n' 'all enabel' 'all/ctr19 set page-faults; enable' >"$ROOT/etc/pmcfs.conf"
	echo 'OPTIONS=-o counters=20,uid=nobody' >"$ROOT/etc/default/pmcfs"
	equal "$(inside 'systemctl restart pmcfs; cat /mnt/pmc/all/stat' | cell - state slot=ctr19)" on
	wait_for inside 'journalctl -u pmcfs | grep /etc/pmcfs.conf:1:'

	matches "$(inside 'systemctl status pmcfs')" 'Status: "Failed lines of configuration: 1;'
	not inside 'systemctl reload pmcfs'
	sed -i 1d "$ROOT/etc/pmcfs.conf"
	inside "echo 'bank/more mkdir' >/etc/pmcfs.d/more.conf; $(guide 'Choose what to count' sh |
		sed 's/--check/& -o counters=20/'); rmdir /mnt/pmc/bank/more; rm /etc/pmcfs.d/more.conf"

	inside 'mkdir /mnt/pmc/bank/kept; dpkg --no-triggers -i /pmcfs.deb'
	inside "kill -KILL $SERVER"
	wait_for inside 'grep "crash.. 1" /mnt/pmc/metrics.prom'
	# shellcheck disable=SC2016 # for the inner shell
	inside 'grep "command.. 1" /mnt/pmc/metrics.prom; systemctl reload pmcfs; rmdir /mnt/pmc/bank/kept
		test "/proc/$(systemctl show -P MainPID pmcfs)/exe" -ef /usr/sbin/pmcfs'

	# A stand-in for a daemon that is too old to know `restart`.
	inside 'mkdir /run/systemd/system/pmcfs.service.d; cd /run/systemd/system/pmcfs.service.d
		printf "%s\n" [Service] Type=exec ExecStart= "ExecStart=sleep 999" >old.conf
		systemctl daemon-reload; systemctl restart pmcfs; ! test -e /mnt/pmc/info || exit
		rm old.conf; dpkg --no-triggers -i /pmcfs.deb; grep ctr19 /mnt/pmc/all/stat'

	inside 'systemctl kill --signal=KILL pmcfs'
	wait_for inside 'systemctl show pmcfs | grep -x NRestarts=1; grep ctr19 /mnt/pmc/all/stat'

	mkdir "$ROOT/etc/systemd/system/pmcfs.service.d"
	printf '%s\n' '[Service]' WatchdogSec=1 LimitCORE=0 \
		>"$ROOT/etc/systemd/system/pmcfs.service.d/quick.conf"
	inside 'systemctl daemon-reload; systemctl restart pmcfs; sleep 1.5
		systemctl show pmcfs | grep -x NRestarts=0; systemctl kill --kill-who=main --signal=STOP pmcfs'
	wait_for inside 'systemctl show pmcfs | grep -x NRestarts=1; grep ctr19 /mnt/pmc/all/stat'
	equal "$(inside 'grep -c fuse.pmcfs /proc/mounts')" 1

	wait_for inside "systemctl is-failed pmcfs || { kill -USR2 $SERVER; false; }"
	inside 'systemctl show pmcfs | grep -x ExecMainStatus=3; systemctl restart pmcfs'

	inside 'dpkg --no-triggers --purge pmcfs'
	not inside 'grep fuse.pmcfs /proc/mounts'
	not test -e "$ROOT/etc/pmcfs.conf"
}

@test "the tables are a package of their own, with their licence, and the service finds them" {
	start_package
	cp pmcfs-tables_*.deb "$ROOT/tables.deb"
	matches "$(dpkg-deb --field "$ROOT/tables.deb" Built-Using)" '^linux.* \(= 6\.12'
	not grep -F .json <(dpkg-deb --fsys-tarfile "$PACKAGE" | tar -t | grep -v /doc/)
	rm -rf "$ROOT/usr/local/share/pmcfs"
	echo PERF_CPUID=AuthenticAMD-25-11-1 >"$ROOT/etc/default/pmcfs"
	inside 'systemctl restart pmcfs; dpkg --no-triggers -i /tables.deb'
	equal "$(inside 'grep ^tables /mnt/pmc/info')" 'tables /usr/share/pmcfs/pmu-events amdzen4'
	grep -x 'License: GPL-2' "$ROOT/usr/share/doc/pmcfs-tables/copyright"
}

@test "the hardened unit leaves the daemon all that it needs" {
	start_package
	cp "$BATS_TEST_DIRNAME/features.sh" "$SOURCE/test/support/common.sh" "$ROOT/tools"
	inside 'sh -e /tools/features.sh'
}

@test "after the guide's steps, pmcfs-exporter and Debian's node_exporter serve the counts" {
	need_program prometheus-node-exporter curl
	start_package
	guide 'Choose what to count' conf | grep -vE 'cycles|instructions' >"$ROOT/etc/pmcfs.conf"
	not inside 'systemctl is-active pmcfs-exporter || systemctl is-enabled pmcfs-exporter'
	inside "$(guide Collect sh)"
	wait_for inside 'curl -qsS http://127.0.0.1:9774/metrics | grep "^pmcfs_slot_state.*bank/web"'
	inside 'pgrep -u pmcfs-exporter; systemctl restart pmcfs; curl -qsSf http://127.0.0.1:9774/metrics'

	mkdir -p "$ROOT/var/lib/prometheus/node-exporter"
	inside "systemctl restart prometheus-node-exporter; $(guide Collect sh 2)"
	wait_for inside 'curl -qsS http://127.0.0.1:9100/metrics | grep "^pmcfs_slot_state.*bank/web"'
}

@test "mount -t fuse.pmcfs and the guide's fstab line work" {
	start_package
	inside 'systemctl disable --now pmcfs; mount -t fuse.pmcfs pmcfs /mnt/pmc'
	does_the_main_job
	inside 'umount /mnt/pmc'

	guide Install fstab >"$ROOT/etc/fstab"
	echo 'all set page-faults; enable' >"$ROOT/etc/pmcfs.conf"
	equal "$(inside 'mount -a; cat /mnt/pmc/stat; umount /mnt/pmc' | cell - state bank=all)" on
	inside 'systemctl daemon-reload; systemctl start mnt-pmc.mount'
	does_the_main_job
}
