"""Prometheus metrics for a whole namespace, read from Redis at each scrape."""

from relay.metrics.collector import RelayCollector
from relay.metrics.wsgi import make_wsgi_app

__all__ = ["RelayCollector", "make_wsgi_app"]
