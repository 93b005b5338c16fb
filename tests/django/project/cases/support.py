import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from django.db import transaction


class Abort(Exception):
    pass


@contextmanager
def rolled_back(using=None):
    with suppress(Abort), transaction.atomic(using):
        yield
        raise Abort


@contextmanager
def worker(*arguments):
    """Yields a function that reads the worker's log."""
    command = [sys.executable, sys.argv[0], "relay", "worker", *arguments]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            yield Path(log.name).read_text
        finally:
            process.terminate()
            process.wait(30)
            print(Path(log.name).read_text())
