pmcfs(8)

# NAME

pmcfs - serve performance counters as text files

# SYNOPSIS

*pmcfs* [*-f*] [*-o* _option_[,_option_]...] _directory_

*pmcfs --check -o config=*_path_[,_option_]...

*mount -t fuse.pmcfs* [*-o* _options_] *pmcfs* _directory_

# DESCRIPTION

*pmcfs* mounts a tree of files through which a shell can count and sample CPU,
kernel and GPU events. *pmcfs*(5) describes the files. The command returns once
the tree is usable. *umount*(8), SIGTERM, SIGINT or SIGHUP ends the daemon, and
its counters with it. After *umount*, it serves any bind mounts until they go too.

It mounts over a dead mount that a crash left behind, and refuses a live one. It
raises its own soft limit on descriptors to the hard one, mounts tracefs if
nothing has, changes no sysctl and opens no port.

# OPTIONS

*-f*
	Stay in the foreground, and log to standard error rather than syslog.

*--check*
	Mount nothing, report each line of the configuration that would fail, and exit
	with 1 if there is one. Run it as the daemon's user, with the daemon's options.
	Counters are opened and closed but never started, so it disturbs no count. It
	knows nothing of a running daemon: whether enough hardware counters will be free,
	or a bank's name has been taken by hand. A cgroup need not exist. For a GPU that is ready
	it checks paths, commands, event names and metrics, but opens no counter.

	For a GPU that is absent, gone, hung or whose NVML does not start, it reports the lines
	that would fail on any card. Whether this card has an event, an OA metric or a metric set
	is known only once it answers, so a misspelling of a driver's own name passes.

*-o counters=*_N_
	The number of slots in each bank, from 1 to 100. The default is 16.

*-o uid=*_user_
	The host owner, who owns the files and may give every command that root may.
	Paths in that user's commands are still opened with that user's credentials.

*-o gid=*_group_
	A group that may read counts, but not controls or samples.

*-o config=*_path_
	Apply the lines of a file as the root *ctl* would, before the tree is served.
	*cat ctl* prints such a file. Each *config=* loads, in the order given, and a
	directory stands for its _\*.conf_, sorted by name, less links to /dev/null. If a file cannot be read,
	nothing is mounted. A line that fails is reported with its file and number, on
	standard error and in *errors*, and the rest still load. Such lines also show
	in the root *ctl*, in *metrics.prom* and in *systemctl status*. A line for a GPU
	that is not there yet waits for it.

*-o keep*
	Replace a daemon that dies or hangs, and keep the mount and the counts. See
	*SURVIVING A CRASH*.

*-o quota_*_name_*=*_N_
	Set one of the quotas that *info* lists, for every user but root and the host
	owner: *-o quota_banks=8,quota_buffer_bytes=256M*. 0 allows none.

*-o events=*_directory_
	Take perf's tables from here, in place of the installed ones. See *VENDOR TABLES*.

*-o sysroot=*_directory_
	Look for PMUs and GPUs under _directory_/sys and _directory_/proc, to try a
	captured machine. If it lists no CPUs, the real ones are used.

*-o nvml=*_library_, *-o mmio*
	See *pmcfs-gpu*(7).

*-o oa-metrics=*_directory_, *-o oa-replay=*_file_
	See *pmcfs-oa*(7).

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

Other *-o* options go to libfuse; see *mount.fuse3*(8). An unknown one is an error.
Apart from *config=*, the last of a repeated option applies, with a warning if the
values differ.

# RELOADING

*echo reload > ctl* reads the files and directories of *-o config* again, and tries
them as *--check* does. If a line fails, the write fails, each bad line is in *errors*
and the log, and nothing changes. Otherwise:

- A bank that the files make is created, and one that they no longer make is removed.
- A bank that they give any command, or did before, becomes what it would be after a
  new mount. That undoes changes by hand to its slots, modes and owners.
  A baseline that was taken by hand stays.
- A slot keeps its count and samples unless its target, event, levels, filter or *sum*
  changed. A change to a bank's keys or metrics may start all its counts again, as by hand.
- Elsewhere, only the modes and owners that the files set, or did before, change. So
  banks made by hand stay, and so do the slots of a bank that the files only *mkdir*.
- A GPU that is gone, hung or not ready is left as it is, and its lines wait. Once it
  answers, it gets *clear; nolabel* and then those lines. Whatever else they do not
  set, such as a mode or an *interval*, stays until the next *reload*.

If hardware counters or descriptors run out part of the way, the write fails and the
old configuration is put back. The slots that had been changed by then start from
zero. *reload* changes no option, and does not toggle *debug*.

Only root and the host owner may *mkdir* a name that a line addresses, even if that
line failed. If a user already has a bank of a name that is new in the files, *reload*
fails with EEXIST, and keeps the name reserved: *rmdir* the bank and reload again.

# UPGRADING

*echo restart > ctl* starts the program that is now at the path by which pmcfs was
started, and hands it the mount, the options, the banks with their counters and
samples, periods and baselines, and the open files. No count misses an event. When the write returns, the
new program serves, and *info* has its *pid*. Other calls wait meanwhile, and none
fails: a half-read text goes on, and so does a blocked *watch*, *wait*, *trace* or
*flock*(2). The exceptions get ECONNABORTED: a reader of a GPU's *oa*, and a user whose open
profiles come to more text than *quota_profile_bytes*. The configuration is
not read again. Further lines in the same write are run first, by the old program.

Samples keep their names, even those of programs that have gone. The restart waits up to
3 s for stacks that are still to be unwound, and then truncates them. While the new program
starts, samples wait in the kernel's buffers, and any that do not fit count as lost.

If the new program is missing, cannot read the state, dies, or has not taken over
within 10 s, the old one goes on, the write fails, and *errors* says why. It also
fails, with EBUSY, if some other request has not ended after 7 s, or, without
*-o keep*, while a call is stuck in a driver or a file system.

An ordinary user's write of many lines cannot hold the daemon up. Once it is over a second
old, it fails at its next line with ECONNABORTED if a restart has waited for 2 s, if pmcfs
is ending, or if 1024 requests are in progress.

The process that was started stays, as the daemon's parent, and also becomes the
new program. It passes on SIGTERM, SIGINT and SIGHUP, and ends as the daemon does.
If it is killed, so is the daemon.

# SURVIVING A CRASH

With *-o keep* there is such a parent from the start, and a process named
*pmcfs-holder* shares the daemon's descriptors. If the daemon dies, the same program
is started again with them, even if a newer one is installed. Within a second, paths,
bind mounts, open files and locks work again, and no count has missed an event.

- A call that was in progress fails once, with ECONNABORTED. Each line of such a
  write has been applied whole or not at all, and never twice. If it left a line
  unfinished, the next write to that descriptor is refused too.
- A text or a listing that may have been half read gives ECONNABORTED until it is
  read from its start again. An open file that is made from samples, such as
  *perf.data*, must be opened again.
- Sampling goes on. Baselines and the closed periods of a *history* stay, and so do the
  samples that the kernel still holds, though they lack names if their process has
  exited. All other samples count as lost.
- The log and *pmcfs_daemon_restarts_total* tell of the crash. *errors* does not.

After a request, the parent looks at the daemon twice a second until a probe of the
root *ctl* has been answered. So it costs a read nothing, and nothing wakes while
the mount is idle. It kills and replaces a daemon that is stopped or deadlocked:
after 2 s if it takes no request, or after 13 s if it only leaves the probe
unanswered. One that is running, or waiting for a CPU or a disk, gets 25 s.

Five daemons in a row that crash, hang or cannot take over, each within 10 s of its
start, are a crash loop; for SIGKILL it takes a thousand. The parent then exits with
3, and every call on the mount fails with ENOTCONN.

The daemon leaves 16 descriptors of its limit unused, for its successor.

# VENDOR TABLES

The names and descriptions of vendors' events and metrics come from perf's JSON
tables for x86 and arm64. They are part of Linux, under the GPL version 2, and
pmcfs uses the first of these:

[[ *directory*
:< *from*
|  That of *-o events=*
:  _tools/perf/pmu-events/arch_ in the source of Linux 6.12 or later
|  /usr/local/share/pmcfs/pmu-events
:  *./setup tables*, in pmcfs's source
|  /usr/share/pmcfs/pmu-events
:  Debian's package *pmcfs-tables*

*./setup tables* takes them from Debian's linux-source-6.12, and downloads that if
it is not installed. *./setup tables* _file_ takes them from any tarball of Linux,
as a newer CPU needs. *./setup mount* runs the first if the machine has a hardware
PMU and no tables.

The tables are read at first use, and again when they change. Slots that are set
keep their encodings, and metrics change only with *restart*. As in perf,
*PERF_CPUID* in the environment picks another model, such as
*GenuineIntel-6-8F-4* or an Arm MIDR. *info* has one of these lines:

```
tables /usr/share/pmcfs/pmu-events sapphirerapids
tables none
```

A file or an entry that is broken, or past a limit in *pmcfs*(5), is left out and the
rest still load. *info* then has a line *tables_error* with the file, the line and
the cause. *set* gives the same reason, with EIO for a broken entry.

# AS A SERVICE

*systemctl enable --now pmcfs* mounts /mnt/pmc with *-o keep*, /etc/pmcfs.conf and then
/etc/pmcfs.d/\*.conf, and takes further arguments from *OPTIONS=* in /etc/default/pmcfs.
*systemctl reload pmcfs* writes *reload*, and fails if that does. An upgrade of the
Debian package writes *restart*. *systemctl restart pmcfs* starts afresh, as new options
need. A crash loop leaves the unit failed. Or, in /etc/fstab:

```
pmcfs /mnt/pmc fuse.pmcfs config=/etc/pmcfs.conf,nofail 0 0
```

If the unit has *WatchdogSec=*, a child named *pmcfs-watchdog* reads the root *ctl*
through the mount three times in each period, and feeds the watchdog only after an
answer. So systemd starts afresh if the mount was detached, or hangs and is not
rescued by *-o keep*. The shipped period is 60 s. Without one, an idle daemon never
wakes.

# WITHOUT ROOT

A user who can open /dev/fuse can mount on a directory of their own. The daemon
then counts what *kernel.perf_event_paranoid* allows that user, and *errors*
explains the rest. Debian's setting of 3 allows nothing without CAP_SYS_ADMIN.
At the kernel's default of 2, that is their own processes at
level *user*:

```
mkdir bank/me
echo "pid self; user; set page-faults; enable" > bank/me/ctl
```

# KEEPING THE DAEMON OFF A CORE

Each read runs the daemon, and a core's counters count that too. To keep it away
from the cores under study, start it with *taskset -c 0 pmcfs* _directory_, or set
*CPUAffinity=* in the unit, and read from a shell on the same core. A read then
costs the measured core one interrupt.

# EXIT STATUS

0 after a clean end, and 3 after a crash loop. Otherwise 1, with a sentence that names the cause and the
remedy.

# REQUIREMENTS

Linux 5.6 or later, 6.0 for samples, and 6.1 for *pmcfs-keys*(7). A container needs /dev/fuse,
CAP_SYS_ADMIN, and a seccomp profile that allows *perf_event_open*(2). Without a
hardware PMU, as in most virtual machines, software events and tracepoints still
count.

The daemon looks in /proc/_pid_ to learn what a writer's paths, cgroups, pids and
user names mean. Without CAP_SYS_PTRACE, as in a default container, it does so
with the writer's ids. That fails for a writer that is not dumpable, or that has
a capability which the daemon lacks, such as root from outside the container.
The write is then refused, and *errors* names CAP_SYS_PTRACE. *cgroup self* needs
no such access.

# SEE ALSO

*pmcfs*(5), *pmcfs-events*(7), *pmcfs-sampling*(7), *pmcfs-gpu*(7),
*pmcfs-metrics*(7), *pmcfs-exporter*(8), *perf_event_open*(2)
