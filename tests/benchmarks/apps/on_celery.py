import celery

from . import handlers
from .adapter import CanvasAdapter
from .trial import url, workload

app = celery.Celery("bench", broker=url, backend=url if workload.needs_results else None)
app.conf.update(
    task_acks_late=True,
    task_ignore_result=not workload.needs_results,
    worker_prefetch_multiplier=64,
)
retrying = {"autoretry_for": (RuntimeError,), "default_retry_delay": 0}
work = app.task(name="bench.work", **retrying if workload.handler == "flaky" else {})(
    handlers.chosen()
)
total = app.task(name="bench.total")(handlers.total)


class CeleryAdapter(CanvasAdapter):
    def send_to(self, queue, jobs):
        for args in jobs:
            work.apply_async(args, queue=queue)

    def send_at(self, moment, jobs):
        for args in jobs:
            work.apply_async(args, eta=moment)


adapter = CeleryAdapter(work, total, celery)
