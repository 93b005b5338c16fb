import json
import subprocess
import textwrap
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.resolve() / "project"


def manage(site, *arguments):
    command = [*site.command[:2], *arguments]
    return subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)


def other_settings(site, source, module="other"):
    """Writes a settings module, and returns the options that choose it."""
    path = site.folder / "extra" / f"{module.replace('.', '/')}.py"
    path.parent.mkdir(parents=True)
    path.write_text("from storefront.settings import *\n" + textwrap.dedent(source))
    return ["--settings", module, f"--pythonpath={site.folder / 'extra'}"]


def test_help_is_the_groups(site):
    for run in (site.cli("--help"), manage(site, "help", "relay")):
        assert run.returncode == 0
        assert "Usage: manage.py relay [OPTIONS] COMMAND" in run.stdout
        assert "worker" in run.stdout


def test_settings_and_pythonpath_reach_a_workers_children(site):
    del site.env["RELAY_NAME"]
    options = other_settings(site, f"RELAY = {{'NAME': {site.name!r}}}")
    job = site.cli(*options, "enqueue", "shop.tasks.echo", "--", "-7").stdout.split()[0]
    site.burst(*options)
    shown = json.loads(site.cli("show", job, "--json", *options).stdout)
    assert (shown["state"], shown["result"]) == ("completed", -7)
    assert site.server.client.exists(f"{site.prefix}meta")


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [(["wroker"], 2, "wroker"), (["show", "absent"], 1, "There is no job 'absent'")],
)
def test_a_mistake_is_one_line(site, arguments, status, text):
    run = site.cli(*arguments)
    assert (run.returncode, run.stderr.count("\n")) == (status, 1)
    assert text in run.stderr


def test_a_bad_setting_is_one_line_and_a_system_check(site):
    options = other_settings(site, "RELAY = {'ULR': 'redis://127.0.0.1'}")
    run, check = site.cli("stats", *options), manage(site, "check", *options)
    assert (run.returncode, run.stderr.count("\n"), check.returncode) == (1, 1, 1)
    assert "Did you mean 'url'?" in run.stderr
    assert "(relay.E001) There is no setting" in check.stderr


@pytest.mark.parametrize(
    ("module", "name"),
    [(None, "storefront"), ("acme.settings.live", "acme"), ("settings.live", "storefront")],
)
def test_defaults_come_from_the_project_and_not_the_working_directory(site, module, name):
    del site.env["RELAY_NAME"]
    options = other_settings(site, "", module) if module else []
    script = (
        "from relay_django import relay; s = relay.settings; "
        "print(s.name, s.timezone, s.debug, s.project_dir)"
    )
    run = manage(site, "shell", "-v0", "-c", script, *options)
    folder = site.folder.resolve() / "extra" if module else PROJECT
    assert run.stdout.split() == [name, "Europe/Lisbon", "True", str(folder)], run.stderr


def test_a_forgotten_installed_app_is_named(site):
    options = other_settings(site, "INSTALLED_APPS.remove('relay_django')")
    run = manage(site, "shell", "-c", "from shop.tasks import echo; echo.delay(1)", *options)
    assert 'Add "relay_django" to INSTALLED_APPS' in run.stderr
