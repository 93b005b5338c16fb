"""Schedules under real workers."""

import json
import statistics
from itertools import pairwise

from tests.support.servers import wait_until

TICKER = """
    @relay.cron(os.environ.get("CRON", "* * * * * *"))
    def tick():
        mark("tick", tick=current_job.scheduled_for.timestamp())
"""
OTHER = """
    @relay.task
    def other(label): mark("other", label=label)
"""


def more_ticks(project, count):
    return project.wait_for_marks("tick", len(project.marks("tick")) + count)


def test_each_tick_gives_one_job_while_workers_are_killed_in_turn(project):
    project.app(TICKER, lease=2)
    workers = [project.worker() for _ in range(3)]
    project.wait_for_marks("tick", 2)
    for worker in workers:
        worker.kill()
        project.worker()
        more_ticks(project, 2)

    def jobs_by_tick():
        # A job that a kill caught runs again, under the same id.
        found = sorted({(mark["tick"], mark["job"]) for mark in project.marks("tick")})
        return {b[0] - a[0] for a, b in pairwise(found)} == {1.0}

    wait_until(jobs_by_tick, 15)
    lateness = [mark["at"] - mark["tick"] for mark in project.marks("tick")]
    assert min(lateness) >= 0
    assert statistics.median(lateness) < 1


def test_old_and_new_workers_fire_only_the_newer_timing_until_a_rollback(project):
    app = project.app(TICKER)
    project.worker(env={"CRON": "* * * * * */2"})
    project.wait_for_marks("tick")
    newer = project.worker(env={"CRON": "* * * * * 1-59/2"})
    wait_until(lambda: project.marks("tick")[-1]["tick"] % 2 == 1, 20)
    assert [mark["tick"] % 2 for mark in more_ticks(project, 2)[-3:]] == [1, 1, 1]
    assert newer.stop() == 0
    wait_until(lambda: project.marks("tick")[-1]["tick"] % 2 == 0)
    assert len(app.relay.schedules.list()) == 1


def test_one_that_left_the_code_stops_and_one_added_at_run_time_persists(project):
    app = project.app(TICKER + OTHER)
    old = project.worker()
    project.wait_for_marks("tick")
    app.relay.schedules.add("added", app.other.s("kept"), every="0.5s")
    project.wait_for_marks("other")
    assert old.stop() == 0
    before = app.relay.inspector.stats()[0]

    project.app(OTHER)
    project.worker()
    assert project.wait_for_marks("other", len(project.marks("other")) + 5)[-1]["label"] == "kept"
    assert app.relay.inspector.stats()[0].scheduled <= before.pending
    listed = json.loads(project.cli("schedules", "--json").stdout)
    assert [(row["name"], row["persistent"]) for row in listed] == [("added", True)]
    assert listed[0]["last_run"] < listed[0]["next_run"]


def test_the_command_steers_a_schedule(project):
    app = project.app(TICKER)
    name = f"{project.name}.tick"
    assert project.cli("schedules", "PAUSE", name).returncode == 0
    assert "paused" in project.cli("schedules").stdout
    job = app.relay.job(project.cli("schedules", "fire", name).stdout.strip())
    project.burst()
    assert [mark["job"] for mark in project.marks("tick")] == [job.id]
    mistake = project.cli("schedules", "resume", "nope")
    assert (mistake.returncode, mistake.stderr.count("\n")) == (1, 1)
