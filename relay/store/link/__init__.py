"""The one connection factory: from a URL to replies from the right Redis server, in time."""

from relay.store.link.address import Address
from relay.store.link.link import Link, Script
from relay.store.link.listener import Listener

__all__ = ["Address", "Link", "Listener", "Script"]
