import pytest

from tests.support.invariants import violations
from tests.support.project import Project


@pytest.fixture(scope="module")
def live(request, tmp_path_factory, server):
    """A project with the module's `APP` as `.tasks`, and one worker of four slots."""
    project = Project(tmp_path_factory.mktemp("live"), server)
    project.tasks = project.app(request.module.APP)
    project.worker("--concurrency", 4)
    yield project
    project.close()
    assert violations(server.client, project.prefix) == []


@pytest.fixture
def app(live):
    return live.tasks
