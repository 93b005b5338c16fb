"""The one description of a piece of work, read by the harness and by every system's app."""

from dataclasses import dataclass

CHAIN_STEPS = 100


@dataclass(frozen=True)
class Workload:
    name: str
    measure: str = "drain"  # a function in measures.py
    handler: str = "empty"  # a function in apps/handlers.py
    enqueue: str = "in_bulk"  # a function in apps/producer.py
    host: str = "plain"  # or "flask", "django"
    asynchronous: bool = False
    feature: str | None = None  # one of relay's limits
    argument_bytes: int = 0
    concurrency: int | None = None  # None: relay's default, and each peer's best
    processes: int = 1
    queues: int = 1
    remote: bool = False  # behind the proxy
    jobs: int | None = None  # None: as many as last about a second
    pace: int = 70_000  # a first guess at the fastest system's jobs a second, for sizing only
    once: bool = False  # too long to repeat

    @property
    def runs_per_job(self):
        return 2 if self.handler == "flaky" else 1

    @property
    def needs_results(self):
        return self.handler == "successor"

    @property
    def queue_names(self):
        return [f"q{number}" for number in range(self.queues)]

    @property
    def prefetch(self):
        """Jobs that a peer may hold: enough to batch, but no large share of a trial.

        What a worker fetches before its first job is off the clock, and of two processes the
        first would take everything.
        """
        if self.processes > 1:
            return 32
        return max(8, min(500, 2_000_000 // max(self.argument_bytes, 1)))
