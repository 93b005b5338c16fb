from math import ceil
from time import time

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from . import handlers
from .adapter import Adapter
from .trial import url

dramatiq.set_broker(RedisBroker(url=url))
work = dramatiq.actor(handlers.chosen(), actor_name="bench.work")


class DramatiqAdapter(Adapter):
    send = staticmethod(work.send)

    def send_at(self, moment, jobs):
        for args in jobs:
            work.send_with_options(args=args, delay=ceil((moment.timestamp() - time()) * 1000))


adapter = DramatiqAdapter()
