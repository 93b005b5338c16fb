"""`--reload`: run the worker as a subprocess, and restart it when a source file is saved."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from relay.worker.logs import logger

# Set for the worker under the reloader, whose command line still says --reload.
UNDER_RELOADER = "_RELAY_RELOADER"


def run_with_reloader(folders: set[Path]) -> int:
    import watchfiles

    stop = threading.Event()

    def start() -> subprocess.Popen[bytes]:
        # In a group of its own, so that Ctrl-C reaches it once, through this process.
        return subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            stdin=subprocess.DEVNULL,
            env=os.environ | {UNDER_RELOADER: str(os.getpid())},
            process_group=0,
        )

    def on_signal(*_: object) -> None:
        stop.set()
        worker.terminate()

    worker = start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    for _ in watchfiles.watch(*folders, watch_filter=watchfiles.PythonFilter(), stop_event=stop):
        logger.info("A source file changed, so the worker restarts.")
        worker.terminate()
        worker.wait()
        if not stop.is_set():
            worker = start()
    worker.wait()
    return 0
