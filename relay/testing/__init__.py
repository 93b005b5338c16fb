"""Testing code that enqueues jobs, and their handlers, without a worker."""

from relay.testing.case import RelayTestCase
from relay.testing.sandbox import Sandbox

__all__ = ["RelayTestCase", "Sandbox"]
