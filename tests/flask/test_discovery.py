import importlib
import sys

import pytest

APP = """
from flask import Flask
from relay_flask import Relay
app = Flask(__name__)
relay = Relay(app)
"""
BLUEPRINT = "from flask import Blueprint\npages = Blueprint({!r}, __name__)\n"
TASKS = "from relay import shared_task\nimport {0}\n@{0}.relay.task\ndef work(): return __name__\n"
STORE = {
    "store/__init__.py": APP
    + "from store.orders.views import pages\napp.register_blueprint(pages)\n"
    + "from store.bare import pages\napp.register_blueprint(pages)\n"
    + "app.config['RELAY_IMPORTS'] = 'store.chores'",
    "store/tasks.py": TASKS.format("store"),
    "store/chores.py": TASKS.format("store"),
    "store/bare/__init__.py": BLUEPRINT.format("bare"),
    "store/orders/views.py": BLUEPRINT.format("orders")
    + "from store.refunds import pages as nested\npages.register_blueprint(nested)",
    "store/orders/tasks.py": TASKS.format("store"),
    "store/refunds/__init__.py": BLUEPRINT.format("refunds"),
    "store/refunds/tasks/__init__.py": TASKS.format("store"),
    "tasks.py": "raise SystemExit('not beside the app')",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(module, files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(module).relay

    yield load
    for name in list(sys.modules):
        if name.partition(".")[0] in ("store", "lone", "tasks"):
            del sys.modules[name]


def found(relay):
    names = (task.name for task in relay.inspector.tasks())
    return [name.removesuffix(".work") for name in names if name.startswith(("store.", "tasks."))]


def test_tasks_beside_the_app_and_its_blueprints_are_found_and_run(load, project):
    relay = load("store", STORE)
    relay.engine.override(url=project.server.url, name=project.name)
    job = relay.send_task("store.refunds.tasks.work")
    project.env |= {"RELAY_URL": project.server.url, "RELAY_NAME": project.name}
    project.command = [sys.executable, "-m", "flask", "--app", "store", "relay"]
    project.burst()
    assert job.get(0) == "store.refunds.tasks"
    modules = ["store.chores", "store.orders.tasks", "store.refunds.tasks", "store.tasks"]
    assert found(relay) == modules


def test_an_error_inside_a_tasks_module_is_not_hidden(load):
    relay = load("store", STORE | {"store/orders/tasks.py": "import absent_library"})
    with pytest.raises(ModuleNotFoundError, match="absent_library"):
        found(relay)


@pytest.mark.parametrize(
    ("files", "modules"),
    [
        ({"tasks.py": TASKS.format("lone")}, ["tasks"]),
        ({"tasks/__init__.py": TASKS.format("lone")}, ["tasks"]),
        ({"tasks.py": "from invoke import task"}, []),
        ({}, []),
    ],
)
def test_beside_an_app_that_is_one_module(load, files, modules):
    assert found(load("lone", {"lone.py": APP} | files)) == modules


def test_a_tasks_module_elsewhere_on_the_path_is_left_alone(load, tmp_path, monkeypatch):
    relay = load("lone", {"lone.py": APP, "vendor/tasks.py": "raise SystemExit"})
    monkeypatch.syspath_prepend(tmp_path / "vendor")
    assert found(relay) == []
