"""An hourly schedule among everything else that happens to a namespace."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from relay.schedules.firing import fire_due
from tests.store.machine import ModelJob, StoreMachine, run


class ScheduleMachine(StoreMachine):
    @initialize(missed=st.integers(1, 3), overlap=st.booleans())
    def add_schedule(self, missed, overlap):
        self.missed, self.overlap = missed, overlap
        self.through, self.last = 0, None
        # Half an hour early, so that each tick falls between two moves of the clock.
        self.store.skew = -1_800_000
        call = self.task.options(queue="a").s()
        self.relay.schedules.add("hourly", call, every="1h", missed=missed, overlap=overlap)
        self.store.skew = 0

    @rule()
    def two_workers_schedule(self):
        fire_due(self.relay.engine)
        fire_due(self.relay.engine)
        expected, self.through = min(self.hour - self.through, self.missed), self.hour
        if not self.overlap:
            last = self.jobs.get(self.last)
            expected = 0 if last and (last.waiting or last.state == "active") else min(expected, 1)
        pending = self.relay.inspector.ls("a", "pending", limit=1000).jobs
        fresh = [job.id for job in pending if job.id not in self.jobs]
        assert len(fresh) == expected
        for self.last in fresh:
            self.jobs[self.last] = ModelJob(self.last, "a", {}, plain=True)
            self._wait(self.jobs[self.last], "pending", 0)

    def teardown(self):
        for schedule in self.relay.schedules.list():
            self.relay.schedules.remove(schedule.name)
        super().teardown()


def test_the_store_with_a_schedule_agrees_with_the_model(server):
    run(ScheduleMachine, server, examples=15)
