from huey import RedisHuey
from redis import ConnectionPool

from . import handlers
from .adapter import RESULT_TIMEOUT, Adapter
from .trial import url, workload

huey = RedisHuey(
    "bench",
    connection_pool=ConnectionPool.from_url(url, max_connections=200, socket_timeout=None),
    results=workload.needs_results,
    notify_result=workload.needs_results,
)
work = huey.task(name="work", retries=workload.runs_per_job - 1)(handlers.chosen())


class HueyAdapter(Adapter):
    send = staticmethod(work)

    def send_at(self, moment, jobs):
        for args in jobs:
            work.schedule(args, eta=moment)

    def call(self, number):
        return work(number).get(blocking=True, timeout=RESULT_TIMEOUT)


adapter = HueyAdapter()
