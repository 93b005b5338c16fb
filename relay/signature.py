"""A call of a task that is not enqueued yet, for a schedule, a batch or a workflow."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from relay.job import Job
from relay.options import TaskOptions

if TYPE_CHECKING:
    from relay.task import Task

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, slots=True)
class Signature(Generic[T]):
    """In a chain, an `immutable` one ignores the result before it."""

    task: Task[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    immutable: bool = False

    def __repr__(self) -> str:
        # Without the arguments, which may be secret.
        return f"<Signature of {self.task.name}>"

    def options(self, **options: Unpack[TaskOptions]) -> Self:
        return replace(self, task=self.task.options(**options))

    def delay(self) -> Job[T]:
        return self.task.delay(*self.args, **self.kwargs)
