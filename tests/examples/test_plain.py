import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "plain"


def test_the_producer_gets_results_from_a_worker_with_the_plugin(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    project.env["RELAY_URL"] = project.server.url
    project.command = [sys.executable, "-m", "relay", "--app", "app:relay"]
    project.prefix = "relay:{words}:"
    worker = project.worker()
    command = [sys.executable, "producer.py"]
    printed = subprocess.check_output(command, cwd=project.folder, env=project.env, text=True)
    assert printed.splitlines() == [
        "The commonest word is 'the': 3 times.",
        "Told editor@example.com about 'the', on try 2.",
    ]
    assert worker.stop() == 0
    assert worker.log.count("app.count_words from producer.py took") == 3
    assert worker.log.count("app.send_report from producer.py took") == 2
