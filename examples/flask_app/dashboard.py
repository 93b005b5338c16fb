"""`make dashboard`: the dashboard on the shop under mixed traffic, until Ctrl-C."""

import signal
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path

from demo import Site

FLASK = [sys.executable, "-m", "flask", "--app", str(Path(__file__).with_name("traffic.py"))]


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="relay-demo-"))))
        site.flask("init-db")
        stack.callback(site.flask, "relay", "server", "stop")
        site.flask("relay", "server", "start")
        log = site.folder / "processes.log"
        output = stack.enter_context(log.open("ab"))
        processes = []
        for command in (
            "relay worker --concurrency 16 --grace 1",
            "traffic",
            f"relay dashboard --port {site.port}",
        ):
            print(f"\n$ flask {command} &", flush=True)
            process = subprocess.Popen(
                [*FLASK, *command.split()], env=site.env, stdout=output, stderr=output
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        site.wait_until_up()
        print(f"\nThe dashboard is at {site.url}/ until you press Ctrl-C.", flush=True)
        if sys.stdout.isatty():
            webbrowser.open(site.url)
        while all(process.poll() is None for process in processes):
            time.sleep(0.5)
        sys.exit(f"{log.read_text()[-5000:]}\nA process of the example has ended.")
    print("\nEverything has stopped.")


if __name__ == "__main__":
    main()
