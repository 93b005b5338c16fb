"""`make demo`: the shop with a real web server and worker, on an embedded server of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

FLASK = [sys.executable, "-m", "flask", "--app", str(Path(__file__).resolve().with_name("app.py"))]
PATIENCE = 60

fetch = build_opener(ProxyHandler({})).open


class Site:
    """The shop, with its database, its logs and its Redis data all in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        # The demo must never reach a Redis that the shell happens to name.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("RELAY_", "FLASK_"))}
        self.env |= {
            "FLASK_SKIP_DOTENV": "1",
            "FLASK_RELAY_DATA_DIR": str(folder),
            "FLASK_RELAY_BASE_URL": self.url,
            "FLASK_SQLALCHEMY_DATABASE_URI": f"sqlite:///{folder / 'shop.sqlite3'}",
        }
        self._running: dict[Path, subprocess.Popen[bytes]] = {}

    def flask(self, *arguments: str) -> None:
        print(f"\n$ flask {' '.join(arguments)}", flush=True)
        subprocess.run([*FLASK, *arguments], env=self.env, check=True)

    @contextmanager
    def background(self, *arguments: str) -> Iterator[None]:
        print(f"\n$ flask {' '.join(arguments)} &", flush=True)
        log = self.folder / f"{arguments[0]}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*FLASK, *arguments], env=self.env, stdout=output, stderr=output
            )
        self._running[log] = process
        try:
            yield
        finally:
            process.terminate()
            process.wait()

    def polls(self, what: str) -> Iterator[None]:
        """Yields until the caller stops. Ends the demo if a process dies or time is up."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and all(p.poll() is None for p in self._running.values()):
            yield
            time.sleep(0.1)
        logs = "".join(log.read_text() for log in self._running)
        sys.exit(f"{logs}\nThe demo gave up waiting for {what}.")

    def wait_until_up(self) -> None:
        for _ in self.polls("the web server"):
            with suppress(URLError), fetch(self.url, timeout=PATIENCE):
                return

    def follow(self, path: str, expected: str) -> dict[str, Any]:
        """Post to a view, and print each change in its job until the job ends."""
        print(f"\nPOST {path}", flush=True)
        headers = {"Accept": "application/json"}
        with fetch(Request(self.url + path, b"", headers), timeout=PATIENCE) as response:
            job_page = Request(response.url, headers=headers)
        shown = ""
        for _ in self.polls(path):
            with fetch(job_page, timeout=PATIENCE) as response:
                job: dict[str, Any] = json.load(response)
            if (line := summary(job)) != shown:
                print(f"  {(shown := line)}", flush=True)
            if job["state"] in ("completed", "archived", "cancelled"):
                break
        if job["state"] != expected:
            sys.exit(f"The job should have been {expected}.")
        return job


def summary(job: dict[str, Any]) -> str:
    detail = job["result"] or ""
    if job["state"] == "active" and job["progress"]:
        detail = "#" * int(5 * job["progress"]["current"] / job["progress"]["total"]) * 4
    elif job["state"] in ("retry", "archived"):
        detail = f"attempt {len(job['errors'])} failed: {job['errors'][-1]}"
    elif job["state"] == "completed" and job["errors"]:
        detail += f", after {len(job['errors'])} retries"
    return f"{job['state']:10} {detail}".rstrip()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="relay-demo-"))))
        site.flask("init-db")
        stack.callback(site.flask, "relay", "server", "stop")
        site.flask("relay", "server", "start")
        stack.enter_context(site.background("relay", "worker"))
        stack.enter_context(site.background("run", "--port", str(site.port)))
        site.wait_until_up()

        export = site.follow("/exports", "completed")
        with fetch(export["result"], timeout=PATIENCE) as response:
            print(f"  The file has {len(response.readlines()) - 1} orders.")
        site.follow("/orders/1/charge", "completed")
        site.follow("/orders/2/receipt", "archived")
        site.flask("relay", "stats")
        site.flask("relay", "ls", "mail", "archived")
    print("\nOne job completed, one was retried and one was archived. Everything has stopped.")


if __name__ == "__main__":
    main()
