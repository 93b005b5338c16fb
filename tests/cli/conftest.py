import shlex

import pytest
from click.testing import CliRunner

from relay.cli import RelayGroup

TASKS = """
@relay.task(name="add")
def add(a, b=0):
    return a + b

@relay.task(name="fail", queue="mail", max_retries=0)
async def fail(message: str):
    raise ValueError(message)
"""


@pytest.fixture
def app(project):
    return project.app(TASKS)


@pytest.fixture
def cli(app):
    """Runs a command line in this process, mounted as a framework mounts it."""

    def run(line, status=0):
        group = RelayGroup(lambda: app.relay.engine)
        result = CliRunner().invoke(group, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
