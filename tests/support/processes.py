"""Watching a worker's processes, and holding it to the times that relay promises."""

import contextlib
import time

import psutil
import pytest

from relay import JobFailed
from tests.support.servers import wait_until

# What a busy machine may add to a promised time.
SLACK = 4

# Handlers that most tests of faults need.
TASKS = """
import ctypes

def hold_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))

@relay.task
def pid():
    return os.getpid()

@relay.task
def gated(gate="gate"):
    mark("gated")
    wait_for_gate(gate)
    return os.getpid()

@relay.task
def parent():
    mark("parent", helper=subprocess.Popen(["sleep", "100"]).pid)
    wait_for_gate()
"""


def start_app(project, source="", **settings):
    """The project's app, with `TASKS` and `source`."""
    settings.setdefault("url", project.server.url)
    return project.module(f"relay = Relay({project.name!r}, **{settings!r})", TASKS, source)


def in_time(what, promised, since, until=None):
    took = (until or time.time()) - since
    print(f"{what}: {took:.2f} s of {promised} s")
    assert took < promised + SLACK, what


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(*pids):
    wait_until(lambda: not any(map(is_alive, pids)))


def family(worker):
    return [worker.pid, *(process.pid for process in worker.descendants())]


def failure(job, timeout=30):
    """The job's snapshot, once it is archived."""
    with pytest.raises(JobFailed):
        job.get(timeout)
    return job.info()


def assert_unharmed(*jobs):
    for job in jobs:
        info = job.info()
        assert (info.retries, info.crashes, list(info.errors)) == (0, 0, [])
