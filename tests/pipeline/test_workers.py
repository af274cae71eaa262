"""The worker processes of sweeps and audits exit with their parent."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

PARENT_PROGRAM = """
import time
from allocator.pipeline.parallel import run_tasks

for _ in run_tasks(time.sleep, [0, 60, 60, 60], jobs=2, scheduler=None):
    print("started", flush=True)
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_exit_when_their_parent_is_killed():
    command = [sys.executable, "-c", PARENT_PROGRAM]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        deadline = time.monotonic() + 30
        while (survivors := list(filter(is_alive, children))) and time.monotonic() < deadline:
            time.sleep(0.05)
    for process in survivors:
        process.kill()
    assert len(children) >= 2 and not survivors
