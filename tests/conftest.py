import pytest

from tests.support.invariants import violations
from tests.support.project import Project
from tests.support.servers import RedisServer


@pytest.fixture(scope="session")
def server():
    """Shared, so tests use a namespace of their own. One that disturbs Redis starts its own."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def project(tmp_path, server):
    project = Project(tmp_path, server)
    yield project
    project.close()
    if project.server.process is not None:
        assert violations(project.server.client, project.prefix) == []
