from redis import Redis
from rq import Queue

from . import handlers
from .adapter import Adapter
from .trial import url

queue = Queue(connection=Redis.from_url(url))
work = handlers.chosen()


class RQAdapter(Adapter):
    def send(self, *args):
        queue.enqueue(work, *args, result_ttl=0)


adapter = RQAdapter()
