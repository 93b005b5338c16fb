"""Background jobs for Flask and Django, on Redis."""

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
from relay.task import Task

__all__ = [
    "ArgumentType",
    "BaseRelay",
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
    "SkipRetry",
    "Snooze",
    "State",
    "StoreError",
    "Task",
    "WrongState",
    "current_job",
    "hookimpl",
    "send_all",
    "shared_task",
]
