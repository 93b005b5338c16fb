"""How one worker was asked to run."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerConfig:
    queues: dict[str, int] | None = None  # Weights by name; None is every queue.
    strict: bool = False
    concurrency: int = 10
    processes: int = 1
    burst: bool = False
    grace: float = 25.0
    max_jobs: int | None = None
    max_memory: int | None = None  # Bytes.
