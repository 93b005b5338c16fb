"""Background jobs for Flask and Django, on Redis."""

from typing import TYPE_CHECKING

from relay.app import BaseRelay, Relay, shared_task
from relay.codec import ArgumentType
from relay.current import current_job
from relay.drafting import Call
from relay.engine import Engine
from relay.errors import (
    ConfigurationError,
    DuplicateJob,
    JobCancelled,
    JobFailed,
    JobIdConflict,
    JobNotFound,
    JobTimeout,
    RedisFull,
    RedisUnavailable,
    RelayError,
    ResultExpired,
    Retry,
    SerializationError,
    SkipRetry,
    Snooze,
    StoreError,
    WrongState,
)
from relay.holding import Held, send_all
from relay.hookspecs import hookimpl
from relay.info import JobError, JobInfo, Progress, State
from relay.job import Job
from relay.outcomes import JobOutcome
from relay.run import Run
from relay.signature import Signature
from relay.task import Task

if TYPE_CHECKING:
    from relay.workflows import Batch, BatchStatus, Workflow, chain, chord, group
else:

    def __getattr__(name):
        """Workflows are imported at their first use, as many programs have none."""
        if name not in __all__:
            raise AttributeError(f"module 'relay' has no attribute {name!r}")
        from relay import workflows

        return getattr(workflows, name)


__all__ = [
    "ArgumentType",
    "BaseRelay",
    "Batch",
    "BatchStatus",
    "Call",
    "ConfigurationError",
    "DuplicateJob",
    "Engine",
    "Held",
    "Job",
    "JobCancelled",
    "JobError",
    "JobFailed",
    "JobIdConflict",
    "JobInfo",
    "JobNotFound",
    "JobOutcome",
    "JobTimeout",
    "Progress",
    "RedisFull",
    "RedisUnavailable",
    "Relay",
    "RelayError",
    "ResultExpired",
    "Retry",
    "Run",
    "SerializationError",
    "Signature",
    "SkipRetry",
    "Snooze",
    "State",
    "StoreError",
    "Task",
    "Workflow",
    "WrongState",
    "chain",
    "chord",
    "current_job",
    "group",
    "hookimpl",
    "send_all",
    "shared_task",
]
