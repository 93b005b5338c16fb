"""Every Redis command and key name. Each module here is a set of functions over a `Store`."""

from relay.store.store import Store

__all__ = ["Store"]
