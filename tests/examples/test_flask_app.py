import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.servers import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "flask_app"


def test_the_demo_shows_each_outcome_and_leaves_nothing_behind(tmp_path):
    # The demo must ignore a URL in the environment, and this one would fail it.
    env = os.environ | {"TMPDIR": str(tmp_path), "RELAY_URL": f"unix://{tmp_path}/absent.sock"}
    command = [sys.executable, EXAMPLE / "demo.py"]
    demo = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    for text in ("The file has 200 orders", "is paid, after 2 retries", "SkipRetry: order 2"):
        assert text in demo.stdout
    assert list(tmp_path.iterdir()) == []

    server = int(re.search(r"process (\d+)", demo.stdout)[1])

    def survivors():
        return [
            process
            for process in psutil.process_iter(["cwd", "status"])
            if process.info["status"] != psutil.STATUS_ZOMBIE
            and (process.pid == server or process.info["cwd"] == str(tmp_path))
        ]

    wait_until(lambda: survivors() == [])


def test_the_pages_follow_an_export(project):
    visit = """
from app import app
client = app.test_client()
print(client.get("/").text, client.post("/exports", follow_redirects=True).text)
print(client.get("/jobs/absent").status)
"""
    env = project.env | {"RELAY_URL": project.server.url, "RELAY_NAME": project.name}
    pages = subprocess.check_output([sys.executable, "-c", visit], cwd=EXAMPLE, env=env, text=True)
    for text in ("Export the orders", "export_orders: pending", '"refresh"', "404 NOT FOUND"):
        assert text in pages
