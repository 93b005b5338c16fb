"""Every Python block of the manual runs. A page gets a process, as it may set up a framework.

What a page assumes, and the calls that exercise what it declares, are in its function
`page_NAME`, in one of the `*_preludes.py` files.
"""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.docs.manual import PAGES, ROOT, blocks

# The only blocks that are ever left out.
NEEDS_DJANGO_6 = {"django-tasks"}


@pytest.mark.parametrize("page", [page for page, path in PAGES.items() if blocks(path, "python")])
def test_samples_run(page, tmp_path):
    if page in NEEDS_DJANGO_6 and version("django").startswith("5."):
        pytest.skip("django.tasks came with Django 6: make test-django6")
    env = {name: value for name, value in os.environ.items() if not name.startswith("RELAY_")}
    done = subprocess.run(
        [sys.executable, "-m", "tests.docs", page],
        cwd=tmp_path,
        env=env | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
