"""`current_job`: the running job, or an inert stand-in when a handler is called directly."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from relay.run import running


class CurrentJob:
    def __repr__(self) -> str:
        return f"<current_job {self.id}>"

    def __bool__(self) -> bool:
        return running.get() is not None

    @property
    def id(self) -> str | None:
        return run.id if (run := running.get()) else None

    @property
    def task(self) -> str | None:
        return run.task if (run := running.get()) else None

    @property
    def queue(self) -> str | None:
        return run.queue if (run := running.get()) else None

    @property
    def retries(self) -> int:
        return run.retries if (run := running.get()) else 0

    @property
    def headers(self) -> dict[str, Any]:
        return run.headers if (run := running.get()) else {}

    @property
    def cancelled(self) -> bool:
        """True once the job is cancelled, timed out or told to stop. Then return, or raise."""
        return run.cancelled if (run := running.get()) else False

    @property
    def scheduled_for(self) -> datetime | None:
        """The tick of the schedule that enqueued this job."""
        return run.scheduled_for if (run := running.get()) else None

    def set_progress(
        self, current: float, total: float | None = None, message: str | None = None
    ) -> None:
        if run := running.get():
            run.set_progress(current, total, message)


current_job = CurrentJob()
