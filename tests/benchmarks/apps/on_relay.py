import relay as package

from . import handlers
from .adapter import CanvasAdapter
from .trial import workload

KEYS = 1000
NEVER_REACHED = 1_000_000

if workload.host == "flask":
    from relay_flask import Relay

    from .flask_site import app

    relay = Relay(app)
elif workload.host == "django":
    from relay_django import relay
else:
    relay = package.Relay("bench")


def key(number):
    return f"key{number % KEYS}"


def task_options():
    if workload.handler == "flaky":
        return {"retry_backoff": lambda retry, error: 0}
    if workload.feature == "limiter":
        from relay.limits import Window

        return {"limits": [Window("bench", NEVER_REACHED, per=1, key=key)]}
    values = {
        "unique": True,
        "max_concurrency": NEVER_REACHED,
        "rate_limit": f"{NEVER_REACHED}/s",
        "order_key": key,
        "fair_key": key,
    }
    return {workload.feature: values[workload.feature]} if workload.feature else {}


work = relay.task(name="bench.work", **task_options())(handlers.chosen(workload.asynchronous))
total = relay.task(name="bench.total")(handlers.total)


class RelayAdapter(CanvasAdapter):
    def asend(self, *args):
        return work.adelay(*args)

    def send_many(self, jobs):
        work.delay_many(jobs)

    def send_to(self, queue, jobs):
        work.options(queue=queue).delay_many(jobs)

    def send_at(self, moment, jobs):
        work.options(eta=moment).delay_many(jobs)


adapter = RelayAdapter(work, total, package)
