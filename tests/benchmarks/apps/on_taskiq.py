from functools import cached_property
from time import time

import uvloop
from taskiq import SimpleRetryMiddleware
from taskiq.serializers import ORJSONSerializer
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from . import handlers
from .adapter import RESULT_TIMEOUT, Adapter
from .trial import url, workload

streams = dict.fromkeys(workload.queue_names, ">") if workload.queues > 1 else {}
# With a socket timeout, redis-py on Python 3.11 starts an asyncio task for every write.
broker = RedisStreamBroker(
    url,
    max_connection_pool_size=200,
    socket_timeout=None,
    xread_count=workload.prefetch,
    additional_streams=streams,
)
broker = broker.with_serializer(ORJSONSerializer())
if workload.needs_results:
    broker = broker.with_result_backend(RedisAsyncResultBackend(url, socket_timeout=None))
if workload.handler == "flaky":
    broker = broker.with_middlewares(SimpleRetryMiddleware(default_retry_label=True))

# taskiq is at its best with coroutines, whatever kind of handler relay has in the row.
work = broker.task("bench.work")(handlers.chosen(asynchronous=True))


class TaskiqAdapter(Adapter):
    """Loops and clocks are inside the coroutines, so that entering the event loop is not timed."""

    asend = staticmethod(work.kiq)

    @cached_property
    def run(self):
        run = uvloop.new_event_loop().run_until_complete
        run(broker.startup())
        return run

    def send(self, *args):
        self.run(work.kiq(*args))

    def send_each(self, jobs):
        self.run(kick_each(work, jobs))

    def send_to(self, queue, jobs):
        self.run(kick_each(work.kicker().with_labels(queue_name=queue), jobs))

    def send_timed(self, number):
        return self.run(kick_timed(number))

    def call(self, number):
        return self.run(kick_and_wait(number))


async def kick_each(kicker, jobs):
    for args in jobs:
        await kicker.kiq(*args)


async def kick_timed(number):
    began = time()
    await work.kiq(number)
    return began


async def kick_and_wait(number):
    job = await work.kiq(number)
    return (await job.wait_result(check_interval=0, timeout=RESULT_TIMEOUT)).return_value


adapter = TaskiqAdapter()
