"""The test kit's clock moves locks, limits and lines."""

import pytest

from relay import DuplicateJob
from relay.limits import Bucket, Leaky, Points, Window
from relay.testing import Sandbox


@pytest.fixture
def jobs():
    with Sandbox() as jobs:
        yield jobs


@pytest.mark.parametrize(
    "options",
    [{"rate_limit": "2/w"}]
    + [{"limits": kind("x", 2, per="1w")} for kind in (Bucket, Window, Leaky, Points)],
)
def test_advancing_by_the_period_reopens_a_limit(task, jobs, options):
    task.options(**options).delay_many([()] * 5)
    runs = []
    for _ in range(3):
        runs.append(jobs.drain())
        jobs.advance("1w")
    assert runs == [2, 2, 1]


def test_advancing_ends_a_unique_window_and_a_debounce(task, jobs):
    unique, debounced = task.options(unique="1h"), task.options(debounce="1h", unique_key="k")
    unique.delay()
    debounced.delay(1)
    assert jobs.drain() == 1
    jobs.advance("40m")
    with pytest.raises(DuplicateJob):
        unique.delay()
    debounced.delay(2)
    jobs.advance("40m")
    unique.delay()
    assert jobs.drain() == 1
    jobs.assert_enqueued(task, args=(2,))
    jobs.advance("20m")
    assert jobs.drain() == 1


def test_a_block_over_its_limit_holds_its_line_until_the_clock_moves(relay, jobs):
    ran = []

    @relay.task(name="call", order_key="line")
    def call(number):
        with Window("api", 2, per="1h"):
            ran.append(number)

    call.delay_many((n,) for n in range(4))
    jobs.drain()
    assert ran == [0, 1]
    jobs.advance("61m")
    jobs.drain()
    assert ran == [0, 1, 2, 3]


def test_tenants_take_turns_in_a_drain(relay, jobs):
    ran = []
    fair = relay.task(name="fair", fair_key=lambda tenant: tenant)(
        lambda tenant: ran.append(tenant)
    )
    fair.delay_many((tenant,) for tenant in "aaabb")
    jobs.drain()
    assert "".join(ran) == "ababa"
