import pytest

from tests.metrics.support import Fleet


@pytest.fixture
def fleet(project):
    return Fleet(project.app().relay)
