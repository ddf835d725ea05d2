# Runs beside pmcfs.service, and uses each thing that the unit's limits could take away.
# shellcheck shell=dash

MNT=/mnt/pmc
WORK=$(mktemp -d)
CALLS=syscalls:sys_enter_getsid
# shellcheck source=test/support/common.sh
. /tools/common.sh
cd $MNT || exit

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

echo "the limits are in force"
daemon=/proc/$(sed -n "s/^pid //p" info)
status=$(cat "$daemon/status")
matches "$status" '^NoNewPrivs:.1'
not equal "$(echo "$status" | grep CapBnd)" "$(grep CapBnd /proc/1/status)" 2>/dev/null
not equal "$(echo "$status" | grep Seccomp_filters)" "$(grep Seccomp_filters /proc/1/status)" 2>/dev/null

echo "a socket for the kernel's news of CPUs"
find "$daemon/fd" -lname 'socket:*' -printf '%l\n' | tr -dc '0-9\n' >"$WORK/sockets"
awk '$2 == 15 { print $NF }' /proc/net/netlink | grep -xFf "$WORK/sockets"

echo "NVML's device nodes, whether or not its module is loaded"
equal $((0x$(echo "$status" | awk '/CapEff/ { print $2 }') >> 27 & 1)) 1 # CAP_MKNOD
matches "$(systemctl show --property DeviceAllow pmcfs)" '=char-195 rwm$'

echo "a service's cgroup, which comes later"
mkdir bank/web
echo "cgroup system.slice/web.service; set $CALLS; enable" >bank/web/ctl
chmod 777 "$WORK"
systemd-run --quiet --unit web --uid 65534 /tools/workload -w "$WORK/web" -s getsid 500
wait_for test -e "$WORK/web"
wait_for cell_is on bank/web/stat state
WORKLOAD=$(systemctl show --property MainPID --value web)

echo "another user's process, with a filter, a uprobe, samples and symbols"
mkdir bank/process
cat >bank/process/ctl <<EOF
pid $WORKLOAD
ctr00 set $CALLS; filter pid == 0; period 1; stack; enable
ctr01 set uprobe:$(ldd /tools/workload | awk '/libc.so/ { print $3 }'):syscall; enable
EOF

echo "a user's own bank, on a path that is opened with that user's ids"
chmod 1777 bank
as_nobody mkdir bank/own
as_nobody sh -ec "echo 'pid $WORKLOAD; set uprobe:/tools/workload:main,$CALLS; enable' >bank/own/ctl"

echo "keys, with BPF"
mkdir bank/keys bank/fields
if [ -r /sys/kernel/btf/vmlinux ]; then
	echo "cpus all; set $CALLS,runqueue-wait; by cgroup; enable" >bank/keys/ctl
	echo "cgroup system.slice/web.service; set $CALLS; by .pid; enable" >bank/fields/ctl
fi

READY=$WORK/web
go_and_stay
if [ -r /sys/kernel/btf/vmlinux ]; then
	cell_is 500 bank/keys/top ctr00 cgroup=system.slice/web.service
	cell_is 500 bank/fields/top ctr00 .pid=0
	not sh -c 'echo by pid >bank/keys/ctl'
	matches "$(tail -n 1 errors)" 'EOPNOTSUPP.*initial PID namespace'
fi
count_is bank/web/ctr00 500
count_is bank/own/ctr01 500
count_is bank/process/ctr00 500
between "$(count bank/process/ctr01)" 500 510
echo disable >bank/process/ctl
cell_is 500 bank/process/stat samples slot=ctr00
matches "$(cat bank/process/profile)" '^workload;.*syscall.* 500$'

echo "a restart and a crash, after which all the rest still works"
echo restart >ctl
kill -KILL "$(sed -n 's/^pid //p' info)"
wait_for grep -q 'crash.. 1' metrics.prom
count_is bank/own/ctr01 500

echo 'the parsers of symbols and unwind tables'
sh -c 'echo "clear; pid self; set syscalls:sys_enter_getsid; period 1; stack dwarf; enable" \
	>bank/process/ctl && exec workload getsid 5'
matches "$(cat bank/process/profile)" '^workload;_start;.*;main;.* 5$'

echo "the kernel's symbols"
echo 'set sched:sched_switch; period 1; stack; enable' >all/ctl
workload nap 5
echo disable >all/ctl
matches "$(cat all/profile)" 'schedule'
