"""Enqueues a trial's jobs in the way its workload names, and prints what it timed as JSON."""

import asyncio
import json
import random
from datetime import UTC, datetime
from importlib import import_module
from statistics import median
from time import perf_counter, sleep, time
from wsgiref.util import setup_testing_defaults

from ..workload import CHAIN_STEPS
from .trial import system, tally, workload

CALLERS = 100
IDLE_GAP = 0.01
DUE_GAP = 0.013  # divides no system's polling period
DUE_LEAD = 4

if workload.host == "django":
    import django

    django.setup()

adapter = import_module(f"{__package__}.on_{system}").adapter
text = random.Random(0).randbytes(workload.argument_bytes // 2).hex()
extra = (text,) if text else ()
jobs = [(number, *extra) for number in range(tally.jobs)]
warm_up_job = (tally.jobs, *extra)


def timed(function, *args):
    began = perf_counter()
    function(*args)
    return perf_counter() - began


def expect(actual, expected):
    if actual != expected:
        raise SystemExit(f"expected {expected!r}, got {actual!r}")


def wait_for_idle_worker():
    adapter.send(*warm_up_job)
    deadline = time() + 20
    while not tally.runs[tally.jobs]:
        if time() > deadline:
            raise SystemExit("the worker ran no job in 20 s")
        sleep(0.01)
    sleep(0.2)


def in_bulk():
    adapter.send(*warm_up_job)
    send = adapter.send_to_all_queues if workload.queues > 1 else adapter.send_many
    return timed(send, jobs)


def one_by_one():
    adapter.send(*warm_up_job)
    return timed(adapter.send_each, jobs)


def concurrently():
    async def caller(share):
        for args in share:
            await adapter.asend(*args)

    async def callers():
        await adapter.asend(*warm_up_job)
        began = perf_counter()
        await asyncio.gather(*(caller(jobs[first::CALLERS]) for first in range(CALLERS)))
        return perf_counter() - began

    return adapter.run(callers())


def from_view():
    application = import_module(f"{__package__}.{workload.host}_site").application(adapter.send)
    environ = {}
    setup_testing_defaults(environ)

    def request_each(jobs):
        for (number,) in jobs:
            response = application(
                {**environ, "PATH_INFO": f"/{number}"}, lambda status, _: expect(status, "200 OK")
            )
            b"".join(response)
            response.close()

    request_each([warm_up_job])
    return timed(request_each, jobs)


def to_idle_worker():
    wait_for_idle_worker()
    sent = []
    for (number,) in jobs:
        sent.append(adapter.send_timed(number))
        sleep(IDLE_GAP)
    return sent


def due_in_turn():
    wait_for_idle_worker()
    first = time() + 1
    moments = [first + number * DUE_GAP for (number,) in jobs]
    for moment, args in zip(moments, jobs, strict=True):
        adapter.send_at(datetime.fromtimestamp(moment, UTC), [args])
    return moments


def due_together():
    wait_for_idle_worker()
    moment = time() + DUE_LEAD
    adapter.send_at(datetime.fromtimestamp(moment, UTC), jobs)
    if time() > moment:
        raise SystemExit("the jobs fell due before all were enqueued")
    return moment


def calls():
    wait_for_idle_worker()
    return median(timed(lambda n: expect(adapter.call(n), n + 1), number) for (number,) in jobs)


def chord():
    wait_for_idle_worker()
    return timed(lambda: expect(adapter.chord(range(tally.jobs)), sum(range(tally.jobs + 1))))


def chains():
    def run(first):
        expect(adapter.chain(first, CHAIN_STEPS), first + CHAIN_STEPS)

    wait_for_idle_worker()
    return median(timed(run, first) for first in range(0, tally.jobs, CHAIN_STEPS))


if __name__ == "__main__":
    print(json.dumps(globals()[workload.enqueue]()))
