#!/usr/bin/env python3
"""takeover.py restart|kill ROUNDS CGROUP BOUND: run in a mount, beside a workload that knows its count.

Replaces the daemon at random moments while commands are being written. The calls are told from
other programs' by their argument, which is this process's id.
"""

import ctypes
import mmap
import os
import random
import signal
import struct
import subprocess
import sys
import threading
import time

how, rounds, cgroup, bound = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]
EVENT = "syscalls:sys_enter_sched_get_priority_max"
WORK, MARK = os.getpid(), os.getpid() + (1 << 24)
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
    time.sleep(0.02)
    return len(os.listdir(f"/proc/{daemon()}/fd"))


def run(line):
    os.write(root, line.encode() + b"\n")


def replace_daemon():
    if how == "restart":
        with open("ctl", "w") as file:
            file.write("restart\n")
    else:
        os.kill(pid, signal.SIGKILL)


def line_for(bank, n):
    """Each line but the last has several effects, which check_whole compares."""
    steady = f"policy == {WORK}" + " && policy > 0" * (n // 7 % 2)
    return [
        f"{bank}/ctr01 name on{n}; enable",
        f"{bank}/ctr01 name off{n}; disable",
        f"{bank}/ctr01 name on{n}; enable; chmod 604",
        f"{bank}/ctr01 name off{n}; disable; reset; chmod 600",
        f"{bank} label a={n}; label b={n}",
        f"bank/new{n} mkdir; cpus 0; set page-faults; enable; chmod 700",
        f"{bank}/ctr02 filter {steady}",
    ][n % 7]


def check_whole(bank, line):
    slot = rows(f"{bank}/stat")[1]
    assert slot["name"].rstrip("0123456789") == slot["state"], (line, slot)
    assert slot["doubt"] == "-", (line, slot)
    before = int(read(f"{bank}/ctr01"), 0)
    call(MARK)
    counted = int(read(f"{bank}/ctr01"), 0) - before
    assert counted == (slot["state"] == "on"), (line, slot, counted)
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
    for slot, policy in enumerate((WORK, MARK, WORK)):
        run(f"bank/{name}/ctr0{slot} set {EVENT}; filter policy == {policy}; enable")
    run(f"bank/{name}/ctr01 name on")
run(f"bank/by mkdir; cpus all; set {EVENT}; filter policy == {WORK}; by uid; enable")
kept_open = os.open("bank/cpu/ctr00", os.O_RDONLY)
subprocess.run(["mount", "--bind", "bank/process/ctr00", bound], check=True)
first_descriptors = descriptors()

worker = os.fork() or work()
try:
    os.waitpid(worker, os.WUNTRACED)
    os.kill(worker, signal.SIGCONT)
    n = interrupted = 0
    for _ in range(rounds):
        pid = daemon()
        timer = threading.Timer(random.uniform(0.001, 0.01), replace_daemon)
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
        check_whole(bank, line)
finally:
    shared[8] = 1
    os.waitpid(worker, 0)

done = struct.unpack_from("Q", shared)[0]
print(f"{done} calls, {n} lines, {interrupted} interrupted")
assert how == "restart" or interrupted > 0
for bank in banks:
    steady, _, replaced = rows(f"{bank}/stat")
    assert (int(steady["count"]), steady["doubt"]) == (done, "-"), (done, steady)
    assert int(replaced["count"]) == done or replaced["doubt"] == "gap", (done, replaced)
assert (rows("bank/by/top"), rows("bank/by/stat")[0]["doubt"]) == (
    [{"uid": "0", "ctr00": str(done)}],
    "-",
), (done, read("bank/by/top"), read("bank/by/stat"))
assert int(os.pread(kept_open, 100, 0), 0) == done
assert int(read(bound), 0) == done
assert any(descriptors() == first_descriptors for _ in range(500)), os.listdir(f"/proc/{daemon()}/fd")
