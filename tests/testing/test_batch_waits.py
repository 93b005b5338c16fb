import pytest

from relay import Relay, chain


def test_waiting_for_an_undrained_workflow_says_to_drain(relay_jobs):
    relay = Relay("shop", url="redis://127.0.0.1:1/0")
    double = relay.task(name="double")(lambda number: 2 * number)
    workflow = chain(double.s(1), double.s()).delay()
    with pytest.raises(TimeoutError, match=r"drain\(\)"):
        workflow.get()
    relay_jobs.drain()
    assert workflow.get() == 4
