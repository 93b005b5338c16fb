"""A real PostgreSQL server for tests, on a private Unix socket."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.servers import WATCHDOG, wait_until


def _programs():
    """Debian keeps the server's programs off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    return Path(found).resolve().parent


@contextlib.contextmanager
def postgres_server():
    """Yields the socket's folder, which is libpq's `host`. The user is `postgres`."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="relay-postgres-") as folder:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(folder, user)
        data, log = Path(folder, "data"), Path(folder, "log")
        create = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        serve = ["-k", folder, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off"]
        with log.open("ab") as output:
            how = {"user": user, "cwd": folder, "stdout": output, "stderr": output}
            failed = subprocess.call([programs / "initdb", "-D", data, *create], **how)
            assert not failed, log.read_text()
            server = subprocess.Popen([programs / "postgres", "-D", data, *serve], **how)
        watchdog = subprocess.Popen(
            ["sh", "-c", WATCHDOG, "watchdog", str(os.getpid()), str(server.pid)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

        def ready():
            assert server.poll() is None, log.read_text()
            return "ready to accept connections" in log.read_text()

        try:
            wait_until(ready, timeout=30)
            yield folder
        finally:
            os.killpg(watchdog.pid, signal.SIGKILL)
            watchdog.wait()
            server.send_signal(signal.SIGQUIT)
            server.wait(30)
