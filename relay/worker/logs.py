"""The worker's log lines. Only the logger "relay" is touched; the app's set-up is left alone."""

from __future__ import annotations

import logging
from datetime import UTC, datetime

import msgspec

from relay.run import Run, running
from relay.text import printable

logger = logging.getLogger("relay")

_FIELDS = ("job_id", "task_name", "queue", "retries")


class JobFields(logging.Filter):
    """Add it to a handler to give each record `job_id` and `task_name`; "-" outside a job."""

    def filter(self, record: logging.LogRecord) -> bool:
        run = running.get()
        vars(record).setdefault("job_id", run.id if run else "-")
        vars(record).setdefault("task_name", run.task if run else "-")
        return True


def log_job(level: int, run: Run, event: str, error: BaseException | None = None) -> None:
    if error is not None:
        event += f": {type(error).__name__}"
        if run.encrypted:
            # Its message, and the variables that a tracker would read from its frames, are secret.
            error = None
        elif error.__traceback__ is None:
            event, error = f"{event}: {error}", None
    extra = dict(zip(_FIELDS, (run.id, run.task, run.queue, run.retries), strict=True))
    task, job_id, event = map(printable, (run.task, run.id, event))
    logger.log(level, "%s %s %s", task, job_id, event, exc_info=error, extra=extra)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        first, *rest = super().format(record).split("\n")
        return "\n    ".join(map(printable, [first, *rest]))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": printable(record.getMessage()),
        } | {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info:
            line["traceback"] = "\n".join(
                map(printable, self.formatException(record.exc_info).split("\n"))
            )
        return msgspec.json.encode(line).decode()


def set_up(level: str | None, style: str | None) -> None:
    """Flags win. Without them the app's handlers and level apply, if it has any."""
    if level or logger.level == logging.NOTSET:
        logger.setLevel((level or "info").upper())
    if style or not logger.hasHandlers():
        handler = logging.StreamHandler()
        text = _TextFormatter("%(asctime)s %(levelname)s [%(process)d] %(message)s")
        handler.setFormatter(_JsonFormatter() if style == "json" else text)
        logger.handlers, logger.propagate = [handler], False
    # Django's and dictConfig's disable_existing_loggers would silence a worker that nobody meant.
    logger.disabled = False
