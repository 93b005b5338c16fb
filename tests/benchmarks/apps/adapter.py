"""What the producer asks of a system. Each on_*.py fills in the parts that its system has."""

import asyncio
from time import time

from .trial import workload

RESULT_TIMEOUT = 120


class Adapter:
    """A subclass has `send(*args)`, the system's ordinary call, and as its rows need them:

    asend(*args)             the same from a coroutine
    send_to(queue, jobs)     to a named queue
    send_at(moment, jobs)    to run at an aware datetime
    call(number)             send, wait and return the result
    chord(numbers)           run the jobs and return the total of their results
    chain(first, steps)      pass each job's result to the next, and return the last
    """

    run = staticmethod(asyncio.run)

    def send_each(self, jobs):
        send = self.send
        for args in jobs:
            send(*args)

    def send_many(self, jobs):
        self.send_each(jobs)

    def send_to_all_queues(self, jobs):
        for offset, queue in enumerate(workload.queue_names):
            self.send_to(queue, jobs[offset :: workload.queues])

    def send_timed(self, number):
        began = time()
        self.send(number)
        return began


class CanvasAdapter(Adapter):
    """relay and Celery spell these alike; `package` is the one that has `chain` and `chord`."""

    def __init__(self, work, total, package):
        self.work, self.total, self.package = work, total, package
        self.send = work.delay

    def call(self, number):
        return self.send(number).get(timeout=RESULT_TIMEOUT)

    def chord(self, numbers):
        members = [self.work.s(number) for number in numbers]
        return self.package.chord(members, self.total.s()).delay().get(timeout=RESULT_TIMEOUT)

    def chain(self, first, steps):
        rest = [self.work.s() for _ in range(steps - 1)]
        return self.package.chain(self.work.s(first), *rest).delay().get(timeout=RESULT_TIMEOUT)
