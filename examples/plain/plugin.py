"""A plugin: each job carries the name of the program that sent it, and each run is timed."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relay import Call, Run, hookimpl


class Timing:
    @hookimpl
    def relay_before_enqueue(self, call: Call) -> None:
        call.headers["sender"] = Path(sys.argv[0]).name

    @hookimpl
    @contextmanager
    def relay_job_context(self, job: Run) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            took = (time.perf_counter() - started) * 1000
            print(f"{job.task} from {job.headers.get('sender')} took {took:.1f} ms", flush=True)
