"""A job's state and snapshot, as users see them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from relay import values
from relay.errors import RelayError
from relay.payloads import read_arguments, read_error, read_headers, read_result
from relay.store.formats import ErrorRecord, Record
from relay.store.jobs import Snapshot
from relay.store.work import Holding

if TYPE_CHECKING:
    from relay.engine import Engine

_CELERY_STATES = {
    "success": "completed",
    "failure": "archived",
    "failed": "archived",
    "started": "active",
    "revoked": "cancelled",
}


class State(enum.StrEnum):
    """Equals its lower-case name. Comparing with any other string raises, as it is a mistake."""

    PENDING = "pending"
    SCHEDULED = "scheduled"
    THROTTLED = "throttled"
    ACTIVE = "active"
    RETRY = "retry"
    COMPLETED = "completed"
    ARCHIVED = "archived"
    CANCELLED = "cancelled"

    @classmethod
    def parse(cls, text: str) -> State:
        """From what a person typed, in any case."""
        name = str(text).strip().lower()
        if name not in _STATE_NAMES:
            raise _not_a_state(text)
        return cls(name)

    @property
    def final(self) -> bool:
        return self._value_ in ("completed", "archived", "cancelled")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and str(other) not in _STATE_NAMES:
            raise _not_a_state(other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    __hash__ = str.__hash__


_STATE_NAMES = tuple(state._value_ for state in State)


def _not_a_state(text: str) -> Exception:
    name = str(text).strip().lower()
    hint = values.nearest(_CELERY_STATES.get(name, name), _STATE_NAMES)
    return values.refusal(text, "A state", f"the states are {', '.join(_STATE_NAMES)}.{hint}")


@dataclass(frozen=True, slots=True)
class Progress:
    current: float
    total: float | None = None
    message: str | None = None


@dataclass(frozen=True, slots=True)
class JobError:
    """One failed attempt, crash or refusal to start."""

    type: str
    message: str
    traceback: str
    at: datetime
    attempt: int | None
    worker: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobInfo:
    """A snapshot of a job. `args` and `kwargs` are None where they are not kept or are hidden."""

    id: str
    state: State
    task: str
    queue: str
    args: tuple[Any, ...] | None = None
    kwargs: dict[str, Any] | None = None
    headers: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    encrypted: bool = False
    unreadable: bytes | None = None  # The stored bytes, when they cannot be decoded.
    retries: int = 0
    crashes: int = 0
    errors: Sequence[JobError] = ()
    progress: Progress | None = None
    reason: str | None = None  # Why it was cancelled, if not by request.
    batch: str | None = None
    worker: str | None = None  # Where it is active.
    enqueued_at: datetime
    due_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


def moment(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _moment_or_none(milliseconds: float | None) -> datetime | None:
    return None if milliseconds is None else moment(milliseconds)


def task_of(snapshot: Snapshot) -> str:
    return (snapshot.outcome and snapshot.outcome.task) or snapshot.facts.task


def job_error(engine: Engine, task: str, error: ErrorRecord, *, reveal: bool) -> JobError:
    message, traceback = read_error(engine, task, error, reveal=reveal)
    return JobError(error.type, message, traceback, moment(error.at), error.attempt, error.worker)


def describe(engine: Engine, snapshot: Snapshot, *, reveal: bool) -> JobInfo:
    """With `reveal`, encrypted values are opened where this process has the key."""
    facts, outcome, task = snapshot.facts, snapshot.outcome, task_of(snapshot)
    holding = Holding.of(snapshot.id, facts.queue, snapshot.token) if snapshot.token else None
    started = holding.claimed if holding else outcome.started if outcome else facts.started
    return JobInfo(
        id=snapshot.id,
        state=State(snapshot.state),
        task=task,
        queue=facts.queue,
        retries=facts.retries,
        crashes=facts.crashes,
        errors=[job_error(engine, task, error, reveal=reveal) for error in snapshot.errors],
        progress=Progress(*msgspec.json.decode(facts.progress)) if facts.progress else None,
        reason=facts.reason,
        batch=facts.batch,
        worker=holding.lease.rpartition("/")[0] if holding else None,
        enqueued_at=moment((outcome and outcome.enqueued) or facts.enqueued),
        due_at=_moment_or_none(facts.due),
        started_at=_moment_or_none(started),
        finished_at=moment(outcome.finished) if outcome else None,
        **_contents(engine, snapshot, reveal),
    )


def _contents(engine: Engine, snapshot: Snapshot, reveal: bool) -> dict[str, Any]:
    contents: dict[str, Any] = {}
    task = engine.tasks.get(task_of(snapshot))
    shape = task.shape if task else None
    try:
        if (outcome := snapshot.outcome) is not None:
            contents["encrypted"] = outcome.sealed is not None
            if reveal or outcome.sealed is None:
                contents["result"] = read_result(engine, outcome, shape, lenient=True)
        if snapshot.record is not None:
            record = msgspec.json.decode(snapshot.record, type=Record)
            contents["headers"] = read_headers(engine, record)
            contents["encrypted"] = bool(record.extras and record.extras.sealed)
            if reveal or not contents["encrypted"]:
                args, contents["kwargs"] = read_arguments(engine, record, shape, lenient=True)
                contents["args"] = tuple(args)
    except (ValueError, RecursionError, RelayError):
        if not contents.get("encrypted"):
            contents["unreadable"] = snapshot.record
    return contents
