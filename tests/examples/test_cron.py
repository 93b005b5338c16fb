import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "cron"


def test_the_cron_example_ticks(project):
    project.command = [sys.executable, "-m", "relay", "--app", "reports:relay"]
    project.command += ["--url", project.server.url, "--name", project.name]
    project.env["PYTHONPATH"] = str(EXAMPLE)
    project.worker().wait_for_log("Polling eu")
    assert "0 7 * * mon-fri (Europe/Berlin)" in project.cli("schedules").stdout
