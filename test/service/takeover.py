#!/usr/bin/env python3
"""takeover.py restart|kill ROUNDS CGROUP BOUND: run in a mount, beside a workload that knows its count.

Replaces the daemon at random moments while commands are being written. The calls are told from
other programs' by their argument, which is this process's id.
"""

import collections
import ctypes
import mmap
import os
import random
import re
import signal
import struct
import subprocess
import sys
import threading
import time

how, rounds, cgroup, bound = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
EVENT = "syscalls:sys_enter_sched_get_priority_max"
WORK = os.getpid()
MARKED = (1, 3, 4)  # the slots that count only check_whole's calls
call = ctypes.CDLL(None).sched_get_priority_max
shared = mmap.mmap(-1, 16)
random.seed(1)
os.sched_setaffinity(0, {0})


def work():
    """Counts its calls, of which every 50th is a short-lived child's."""
    os.kill(os.getpid(), signal.SIGSTOP)
    done = 0
    while not shared[8]:
        done += 1
        if done % 50:
            call(WORK)
        elif child := os.fork():
            os.waitpid(child, 0)
        else:
            call(WORK)
            os._exit(0)
        time.sleep(0.0002)
    struct.pack_into("Q", shared, 0, done)
    os._exit(0)


def retry(action):
    """A call in flight at a crash may fail, once."""
    try:
        return action()
    except OSError:
        if how == "restart":
            raise
        return action()


def read(path):
    def once():
        with open(path) as file:
            return file.read()

    return retry(once)


def rows(path):
    head, *lines = [line.split() for line in read(path).splitlines()]
    return [dict(zip(head, line)) for line in lines]


def daemon():
    return next(int(line[4:]) for line in read("info").splitlines() if line.startswith("pid "))


def descriptors():
    """By what they are open on. A new daemon has yet to open some of the files that it caches."""
    time.sleep(0.02)
    links = subprocess.run(["find", f"/proc/{daemon()}/fd", "-printf", "%l\n"], capture_output=True)
    return collections.Counter(re.sub(rb"\d+", b"", links.stdout).split(b"\n"))


def run(line):
    os.write(root, line.encode() + b"\n")


def replace_daemon():
    if how == "restart":
        with open("ctl", "w") as file:
            file.write("restart\n")
    else:
        os.kill(pid, signal.SIGKILL)


def line_for(bank, n):
    """check_whole compares the effects of a line that has several."""
    steady = f"policy == {WORK}" + " && policy > 0" * (n // 11 % 2)
    return [
        f"{bank}/ctr01 name on{n}; enable",
        f"{bank}/ctr01 name off{n}; disable",
        f"{bank}/ctr01 name on{n}; enable; chmod 604",
        f"{bank}/ctr01 name off{n}; disable; reset; chmod 600",
        f"{bank}/ctr03 enable",
        f"{bank}/ctr04 enable",
        f"{bank}/ctr03 disable",
        f"{bank}/ctr04 disable",
        f"{bank} label a={n}; label b={n}",
        f"bank/new{n} mkdir; cpus 0; set page-faults; enable; chmod 700",
        f"{bank}/ctr02 filter {steady}",
    ][n % 11]


def check_whole(bank, line):
    before = rows(f"{bank}/stat")
    os.sched_rr_get_interval(0)
    for old, new in zip(before, rows(f"{bank}/stat")):
        if int(new["slot"][3:]) in MARKED:
            assert int(new["count"]) - int(old["count"]) == (new["state"] == "on"), (line, old, new)
            assert new["doubt"] == "-", (line, new)
    slot = before[1]
    assert slot["name"].rstrip("0123456789") == slot["state"], (line, slot)
    if "; chmod 60" in line and f"name {slot['name']};" in line:
        mode = retry(lambda: os.stat(f"{bank}/ctr01").st_mode) & 0o777
        assert mode == int(line[-3:], 8), (line, oct(mode))
    labels = {w[2:] for w in read(f"{bank}/ctl").split() if w[:2] in ("a=", "b=")}
    assert len(labels) <= 1, (line, labels)
    for name in retry(lambda: os.listdir("bank")):
        if name.startswith("new"):
            assert rows(f"bank/{name}/stat")[0]["state"] == "on", line
            assert os.stat(f"bank/{name}").st_mode & 0o777 == 0o700, line
            os.rmdir(f"bank/{name}")


root = os.open("ctl", os.O_WRONLY)
with open(f"{cgroup}/cgroup.procs", "w") as procs:
    procs.write("0")
targets = {"cpu": "cpus all", "process": f"pid {os.getpid()}", "cgroup": "cgroup self"}
banks = [f"bank/{name}" for name in targets]
for name, target in targets.items():
    run(f"bank/{name} mkdir; {target}")
    for slot in range(5):
        event = "syscalls:sys_enter_sched_rr_get_interval" if slot in MARKED else f"{EVENT}; filter policy == {WORK}"
        run(f"bank/{name}/ctr0{slot} set {event}; enable")
    run(f"bank/{name}/ctr01 name on")
run(f"bank/by mkdir; cpus all; set {EVENT}; filter policy == {WORK}; by uid; enable")
kept_open = os.open("bank/cpu/ctr00", os.O_RDONLY)
subprocess.run(["mount", "--bind", "bank/process/ctr00", bound], check=True)
first_descriptors = descriptors()
first_descriptors[b"socket:[]"] += how == "restart"  # to the parent that it gains

worker = os.fork() or work()
try:
    os.waitpid(worker, os.WUNTRACED)
    os.kill(worker, signal.SIGCONT)
    n = interrupted = 0
    for _ in range(rounds):
        pid = daemon()
        timer = threading.Timer(random.uniform(0.001, 0.01), replace_daemon)
        bank = line = None  # the timer may fire before the first line
        timer.start()
        while timer.is_alive():
            n += 1
            bank = random.choice(banks)
            line = line_for(bank, n)
            try:
                run(line)
            except OSError:
                assert how == "kill", line
                interrupted += 1
                break
        timer.join()
        assert daemon() != pid
        for each in banks:
            check_whole(each, line if each == bank else "")
finally:
    shared[8] = 1
    os.waitpid(worker, 0)

done = struct.unpack_from("Q", shared)[0]
print(f"{done} calls, {n} lines, {interrupted} interrupted")
assert how == "restart" or interrupted > 0
for bank in banks:
    steady, _, replaced, *_ = rows(f"{bank}/stat")
    assert (int(steady["count"]), steady["doubt"]) == (done, "-"), (done, steady)
    assert int(replaced["count"]) == done or replaced["doubt"] == "gap", (done, replaced)
assert (rows("bank/by/top"), rows("bank/by/stat")[0]["doubt"]) == (
    [{"uid": "0", "ctr00": str(done)}],
    "-",
), (done, read("bank/by/top"), read("bank/by/stat"))
assert int(os.pread(kept_open, 100, 0), 0) == done
assert int(read(bound), 0) == done
run(f"bank/process/ctr02 filter policy == 0")  # closes its events on the tasks that have ended
assert any(descriptors() <= first_descriptors for _ in range(500)), descriptors() - first_descriptors
