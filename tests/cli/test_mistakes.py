import subprocess
import sys

import pytest
from click.testing import CliRunner

from relay.cli import RelayGroup

FLASK_APP = """
from flask import Flask
from relay_flask import Relay
app = Flask(__name__)
"""


def assert_one_line(stderr, text):
    [line] = stderr.splitlines()
    assert line.startswith("Error: ") and text in line and line.isprintable()


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("--ulr x stats", 2, "--ulr"),
        ("--url", 2, "requires an argument"),
        ("--url http://127.0.0.1 stats", 1, "redis://"),
        ("--name 'a b' stats", 1, "namespace"),
        ("stat", 2, "No such command"),
        ("stats '\x1b[2J'", 2, r"\x1b[2J"),
        ("worker --url x", 2, "--url is a global option, and comes before the command"),
        ("worker -l loud", 2, "'debug'"),
        ("beat", 2, "Every worker runs the schedules"),
        ("purge", 2, "--all pending"),
        ("ls default failed", 1, "Did you mean 'archived'?"),
        ("ls default", 2, "STATE"),
        ("ls default FAILURE", 1, "Did you mean 'archived'?"),
        ("ls 'a b' pending", 1, "a queue's name"),
        ("ls default pending --limit 0", 1, "--limit"),
        ("show nothing", 1, "There is no job"),
        ("rm default", 2, "--all STATE"),
        ("rm default here --all pending", 2, "--all STATE"),
        ("rm default here --task add", 2, "--all STATE"),
        ("rm mail here", 1, "in the queue 'default'"),
        ("rm default --all active", 1, "Cancel them first"),
        ("run default --all completed", 1, "Only scheduled"),
        ("enqueue ad 1", 1, "Did you mean 'add'?"),
        ("enqueue add", 2, "'a'"),
        ("enqueue add hello", 1, "give JSON"),
        pytest.param("enqueue add " + "[" * 200 + "]" * 200, 2, "100", id="deep"),
        ("enqueue add 1 --kwargs [1]", 1, "JSON object"),
        ("enqueue add 1 --countdown soon", 1, "countdown"),
        ("enqueue add 1 --queu x", 2, "--queu"),
        ("server start", 1, "not in use"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(project, app, cli, line, status, text):
    app.add.options(task_id="here").delay(1)
    assert_one_line(cli(line, status).stderr, text)
    assert project.server.client.hkeys(project.prefix + "jobs") == [b"here"]


def test_a_url_needs_the_name_of_a_namespace(project, app):
    def relay(*arguments):
        env = {"RELAY_URL": None, "RELAY_NAME": None}
        return CliRunner().invoke(RelayGroup(), arguments, env=env)

    app.add.delay(1)
    url = ("--url", project.server.url)
    assert_one_line(relay("stats").stderr, "--app")
    unnamed = relay(*url, "stats")
    assert unnamed.exit_code == 1
    assert_one_line(unnamed.stderr, "Add --name")
    assert "default" in relay(*url, "--name", project.name, "stats").stdout
    assert_one_line(relay(*url, "--name", project.name, "tasks").stderr, "needs the tasks")
    job_id = relay(*url, "--name", project.name, "enqueue", "elsewhere.task").stdout.strip()
    assert app.relay.job(job_id).info().task == "elsewhere.task"


@pytest.mark.parametrize(
    ("program", "source", "text"),
    [
        ("relay", "from relay import Relay\nrelay = Relay(lease='soon')", "lease"),
        ("relay", "from relay import Relay\nrelay = Relay(imports='absent')", "'absent'"),
        ("relay", "import absent", None),
        ("flask", FLASK_APP + "app.config['RELAY_LEASE'] = 'soon'\nRelay(app)", "lease"),
        ("flask", FLASK_APP + "Relay(app).task(time_limit=3)(lambda: 1)", "timeout"),
        ("flask", FLASK_APP + "Relay(app)\nimport absent", None),
    ],
)
def test_only_the_apps_own_errors_keep_their_traceback(project, program, source, text):
    (project.folder / "shop.py").write_text(source)
    command = ["tasks"] if program == "relay" else ["relay", "tasks"]
    result = subprocess.run(
        [sys.executable, "-m", program, "--app", "shop", *command],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    if text is None:
        assert "Traceback" in result.stderr and "import absent" in result.stderr
    else:
        assert_one_line(result.stderr, text)
