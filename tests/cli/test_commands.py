import json
import os
import pty
import subprocess
from decimal import Decimal
from importlib.metadata import version

import pytest

from relay import JobNotFound


def test_enqueue_takes_json_and_options(app, cli):
    job = app.relay.job(cli("""enqueue add -1 --kwargs '{"b": [2.5, null]}'""").stdout.strip())
    assert (job.info().args, job.info().kwargs) == ((-1,), {"b": [2.5, None]})
    later = app.relay.job(cli("enqueue add 1 --queue slow --countdown 5m").stdout.strip()).info()
    assert (later.state, later.queue) == ("scheduled", "slow")
    assert round((later.due_at - later.enqueued_at).total_seconds()) == 300


def test_stats_pause_and_resume(app, cli):
    assert "has no jobs" in cli("stats").stderr
    app.add.delay_many([(1,)] * 1200)
    cli("pause default")
    assert cli("stats").stdout.splitlines()[1].split()[:3] == ["default", "(paused)", "1,200"]
    assert "was not paused. Did you mean 'default'?" in cli("resume defualt").stdout
    assert cli("resume default").stdout == "Resumed default.\n"
    [row] = json.loads(cli("stats --json").stdout)
    assert (row["queue"], row["pending"], row["paused"]) == ("default", 1200, False)


def test_listings_page(app, cli):
    ids = [job.id for job in app.add.delay_many([(1,)] * 5)]
    for command, key, expected in (
        ("ls default pending --limit 2", "id", ids),
        ("tasks --limit 1", "name", ["add", "fail"]),
    ):
        results = [cli(f"{command} --json")]
        while results[-1].stderr:
            results.append(cli(f"{command} --json --cursor {results[-1].stderr.split()[-1]}"))
        assert len(results) > 1
        assert [row[key] for result in results for row in json.loads(result.stdout)] == expected
    assert "async (message: str)" in cli("tasks").stdout
    assert json.loads(cli("workers --json").stdout) == []


def test_ls_goes_past_the_largest_page(app, cli):
    app.add.delay_many([(1,)] * 1100)
    assert len(json.loads(cli("ls default pending --limit 1,050 --json").stdout)) == 1050
    assert "Did you mean 'default'?" in cli("ls Default pending").stderr


def test_run_cancel_and_rm(app, cli):
    one, two, three = (app.add.options(countdown=600).delay(n) for n in range(3))
    other = app.fail.options(queue="default", countdown=600).delay("x")
    cli(f"run default {one.id}")
    cli(f"cancel {two.id}")
    assert cli("run default --all SCHEDULED --task add").stdout == "Queued 1 job.\n"
    states = [job.state for job in (one, two, three, other)]
    assert states == ["pending", "cancelled", "pending", "scheduled"]
    cli(f"rm default {two.id}")
    with pytest.raises(JobNotFound):
        app.relay.job(two.id)
    assert cli("rm default --all pending").stdout == "Deleted 2 jobs.\n"


def test_a_terminal_gets_a_progress_bar(project, app):
    app.add.delay_many([(1,)] * 300)
    screen, terminal = pty.openpty()
    command = [*project.command, "rm", "default", "--all", "pending"]
    env = project.env | {"TERM": "xterm"}
    subprocess.run(command, cwd=project.folder, env=env, stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as drawn:
        assert any(b"300/300" in line for line in drawn)


def test_users_text_stays_text(project, app, cli):
    text = "[red]:smile:[/x]\x1b[2J\x9b\u202e\nforged"
    job = app.fail.options(task_id="[/bold]" + "x" * 150).delay(text)
    project.burst()
    for command in ("ls mail archived", f"show {job.id}"):
        printed = cli(command).stdout
        assert job.id in printed
        assert r"ValueError: [red]:smile:[/x]\x1b[2J\x9b\u202e\nforged" in printed
        assert all(line.isprintable() for line in printed.split("\n"))
        assert "\nforged" not in printed
    assert "raise ValueError(message)" in printed
    assert json.loads(cli(f"show {job.id} --json").stdout)["args"] == [text]


def test_any_argument_prints_as_strict_json(app, cli):
    job = app.add.delay({(1, 2): {3}, 4: float("nan")}, [Decimal("1.10"), b"\xff", 2**20_000])
    shown = json.loads(cli(f"show {job.id} --json").stdout, parse_constant=pytest.fail)
    assert shown["args"] == [{"[1, 2]": [3], "4": "nan"}, ["1.10", r"b'\xff'", hex(2**20_000)]]
    assert job.id in cli("ls default pending").stdout


def test_version(cli):
    assert cli("--version").output == f"relay {version('relay-tasks')}\n"


def test_the_schedules_headings_are_lower_case_as_in_other_tables(app, cli):
    app.relay.schedules.add("sum", app.add.s(1), every=60)
    assert cli("schedules").output.split()[:3] == ["name", "task", "when"]
