import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

from tests.support.processes import wait_until_gone
from tests.support.servers import wait_until

SCRIPT = Path(__file__).parents[2] / "examples" / "flask_app" / "dashboard.py"


def test_make_dashboard_shows_traffic_and_stops_what_it_started(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, SCRIPT], env=env, stdout=subprocess.PIPE) as example:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = example.stdout.readline().decode()
                assert line, said
                said += line
            url, fetch = re.search(r"http://\S+", said)[0], build_opener(ProxyHandler({})).open
            wait_until(lambda: b"no email address" in fetch(f"{url}failures").read(), 60)
            started = [child.pid for child in psutil.Process(example.pid).children(recursive=True)]
        finally:
            example.terminate()
        assert example.wait(60) == 0
    wait_until_gone(int(re.search(r"process (\d+)", said)[1]), *started)
    assert list(tmp_path.iterdir()) == []
