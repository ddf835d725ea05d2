#!/usr/bin/env python3
"""stored_state.py save|load FILE: run it in a mount namespace of its own.

`save` keeps what this build hands over at a restart, and what its files showed. Run it once for
each new STATE_VERSION. `load` takes the part of that daemon and of its parent, and has this build
take over. The descriptors are new ones of the same kinds, so only loaded counts are compared.
"""

import base64
import ctypes
import fcntl
import glob
import json
import os
import platform
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
import zlib

MOUNT, PROGRAM = "/mnt/pmc", "/mnt/pmcfs"
KINDS = ["memfd", "perf_event", "pidfd", "inotify", "/dev/fuse"]
SHOWN = ["ctl", "errors", "bank/*/ctl", "bank/loaded/ctr0?", "bank/loaded/metric/*", "bank/*/history/*/profile"]
SCENE = """
echo 'all set cpu-clock,mux pend; user; label host=a; enable' >ctl
mkdir bank/loaded bank/gone bank/away bank/ended bank/history
rmdir bank/gone
echo 'cpus 0; set faults,cs; metric ratio = ctr00 / ctr01; interval 5s' >bank/loaded/ctl
echo 'name first; alarm 99' >bank/loaded/ctr00ctl
echo 12 >bank/loaded/ctr00; echo 3 >bank/loaded/ctr01; echo 7 >bank/loaded/ctr05
chmod 604 bank/loaded/metric/ratio; chown 4001:4002 bank/loaded/stat
echo 'cgroup no/such; set syscalls:sys_enter_getsid; filter pid == 0; enable' >bank/away/ctl
(echo 'pid self; set cs; period 1; enable' >bank/ended/ctl; sleep 0.01; sleep 0.01; true)
(echo 'pid self; set cs; period 1; history 1h 99999h; enable' >bank/history/ctl; sleep 0.01; true)
echo disable >bank/history/ctl
echo 'baseline bank/history' >bank/loaded/ctl
echo enabel >all/ctl || true
"""
libc = ctypes.CDLL(None, use_errno=True)


def survey():
    texts = {path: open(path).read() for pattern in SHOWN for path in glob.glob(pattern)}
    stats = {path: os.stat(path) for path in glob.glob("**", recursive=True)}
    texts["nodes"] = "\n".join(
        f"{path} {s.st_ino} {s.st_mode:o} {s.st_uid}:{s.st_gid}" for path, s in sorted(stats.items())
    )
    texts["samples"] = str(sum(int(line.split()[-1]) for line in open("bank/ended/profile")))
    return texts


def capture():
    """Stands in for the new program."""
    kinds = {}
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and os.path.lexists(f"/proc/self/fd/{fd}"):
            link = os.readlink(f"/proc/self/fd/{fd}")
            kinds[fd] = next((kind for kind in KINDS if kind in link), "other")
            if kinds[fd] == "memfd":
                content = os.pread(fd, os.fstat(fd).st_size, 0)
                kinds[fd] = ["memfd", base64.b64encode(zlib.compress(content, 9)).decode()]
    with open("/mnt/captured", "w") as file:
        json.dump({"option": sys.argv[2], "descriptors": kinds}, file)


def save(path):
    daemon = subprocess.Popen([PROGRAM, "-f", "-o", "counters=6,quota_banks=5", MOUNT], cwd="/")
    try:
        while not os.path.exists(f"{MOUNT}/info"):
            time.sleep(0.01)
        os.chdir(MOUNT)
        subprocess.run(["sh", "-ec", SCENE], check=True)
        texts = survey()
        os.unlink(PROGRAM)
        with open(PROGRAM, "w") as file:
            file.write(f'#!/bin/sh\nexec {sys.executable} {script} capture "$1"\n')
        os.chmod(PROGRAM, 0o755)
        with open("bank/loaded/stat") as half_read:
            os.read(half_read.fileno(), 10)
            subprocess.run("echo restart >ctl", shell=True, stderr=subprocess.DEVNULL)
    finally:
        daemon.terminate()
        daemon.wait()
    texts = base64.b64encode(zlib.compress(json.dumps(texts).encode(), 9)).decode()
    with open(path, "w") as file:
        json.dump({**json.load(open("/mnt/captured")), "texts": texts}, file, indent=1)
        file.write("\n")


def open_like(kind, device):
    if kind[0] == "memfd":
        fd = os.memfd_create("state")
        os.write(fd, zlib.decompress(base64.b64decode(kind[1])))
        return fd
    if kind == "perf_event":  # a disabled PERF_COUNT_SW_DUMMY, read with both times
        attr = struct.pack("IIQQQQQ", 1, 64, 9, 0, 0, 3, 1).ljust(64, b"\0")
        return libc.syscall({"x86_64": 298, "aarch64": 241}[platform.machine()], attr, -1, 0, -1, 0)
    if kind == "pidfd":
        child = subprocess.Popen("true")
        fd = os.pidfd_open(child.pid)
        child.wait()
        return fd
    if kind == "inotify":
        return libc.inotify_init1(os.O_NONBLOCK)
    return os.dup(device) if kind == "/dev/fuse" else os.eventfd(0)


def load(path):
    stored = json.load(open(path))
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,default_permissions"
    assert libc.mount(b"pmcfs", MOUNT.encode(), b"fuse.pmcfs", 0, options.encode()) == 0
    os.read(device, 1 << 20)  # FUSE_INIT, which the state has too
    fields = stored["option"].split(",")
    fields[4] = str(os.getpid())
    fds = {int(fd): open_like(kind, device) for fd, kind in stored["descriptors"].items()}
    fds[int(fields[5])] = theirs.detach()
    fds[int(fields[8])] = os.dup(1)
    if not (daemon := os.fork()):
        for number, fd in {n: fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 500) for n, fd in fds.items()}.items():
            os.dup2(fd, number)
        os.execv(PROGRAM, ["pmcfs", ",".join(fields)])
    for fd in [device, *fds.values()]:
        os.close(fd)
    try:
        assert ours.recv(1 << 16), "this build has refused the state"
        os.kill(daemon, signal.SIGRTMIN)
        os.chdir(MOUNT)
        texts = survey()
    finally:
        os.chdir("/")
        os.kill(daemon, signal.SIGTERM)
        status = os.waitpid(daemon, 0)[1]
    for name, text in json.loads(zlib.decompress(base64.b64decode(stored["texts"]))).items():
        missing = set(text.splitlines()) - set(texts[name].splitlines())
        assert not missing, (name, missing)
    assert status == 0, status


script = os.path.abspath(__file__)
if sys.argv[1] == "capture":
    capture()
else:
    program, path = shutil.which("pmcfs"), os.path.abspath(sys.argv[2])
    assert libc.mount(b"tmpfs", b"/mnt", b"tmpfs", 0, None) == 0
    shutil.copy(program, PROGRAM)
    os.mkdir(MOUNT)
    {"save": save, "load": load}[sys.argv[1]](path)
