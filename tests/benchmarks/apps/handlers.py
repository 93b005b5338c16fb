"""The handlers that every system runs. Each takes its job's number and marks it in the tally."""

import asyncio
from time import sleep, time

from .trial import tally, workload

NAP_SECONDS = 0.005
SLOW_SECONDS = 0.05
SLOW_ONE_IN = 97

_runs, _times = tally.runs, tally.times


def empty(number):
    _times[number] = time()
    _runs[number] += 1


def loaded(number, text):
    if len(text) == workload.argument_bytes:
        empty(number)


def nap(number):
    sleep(NAP_SECONDS)
    empty(number)


def mixed(number):
    if number % SLOW_ONE_IN == SLOW_ONE_IN - 1:
        sleep(SLOW_SECONDS)
    empty(number)


def compute(number):
    sum(value * value for value in range(50_000))
    empty(number)


def flaky(number):
    # Job 0 keeps the time of its failure, or the first runs would all be off the clock.
    if number or not _runs[number]:
        _times[number] = time()
    _runs[number] += 1
    if _runs[number] == 1:
        raise RuntimeError("every first run fails")


def successor(number):
    empty(number)
    return number + 1


def total(numbers):
    return sum(numbers)


async def async_empty(number):
    empty(number)


async def async_loaded(number, text):
    loaded(number, text)


async def async_nap(number):
    await asyncio.sleep(NAP_SECONDS)
    empty(number)


async def async_mixed(number):
    if number % SLOW_ONE_IN == SLOW_ONE_IN - 1:
        await asyncio.sleep(SLOW_SECONDS)
    empty(number)


async def async_flaky(number):
    flaky(number)


async def async_successor(number):
    return successor(number)


def chosen(asynchronous=False):
    return globals()[f"async_{workload.handler}" if asynchronous else workload.handler]
