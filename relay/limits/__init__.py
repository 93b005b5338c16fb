"""Limits that hold across all workers, on a task or around a block of code."""

from relay.limits.limiters import Bucket, Concurrent, Leaky, Points, Window
from relay.limits.permits import OverLimit

__all__ = ["Bucket", "Concurrent", "Leaky", "OverLimit", "Points", "Window"]
