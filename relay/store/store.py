"""One namespace on one server: its keys, its scripts and the checks before its first use."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from relay.errors import ConfigurationError, RedisUnavailable, StoreError
from relay.settings import Settings
from relay.store.link import Address, Link, Listener
from relay.store.scripts import FORMAT, script

_pack = msgspec.msgpack.Encoder().encode


class Store:
    def __init__(
        self, address: Address, settings: Settings, prepare: Callable[[], None] | None = None
    ) -> None:
        self.address = address
        self.settings = settings
        # The braces make the namespace one hash tag, so it lives on one shard of a cluster.
        self.prefix = f"relay:{{{settings.name}}}:"
        self.link = Link(address, self.prefix + "meta", prepare=prepare)
        # Milliseconds added to Redis's clock. Only the test kit moves it.
        self.skew = 0
        # For scripts that can finish a job.
        self.keep = {
            "completed": round(settings.retention * 1000),
            "archived": round(settings.archive_retention * 1000),
            "cancelled": round(settings.cancelled_retention * 1000),
        }
        self._vetted = False

    def run(
        self, name: str, request: dict[str, Any], *, patience: float = 4.5, replicas: int = 0
    ) -> Any:
        """Run a script. Lua reads no `None` or `bytes`, so the request holds neither in a list."""
        if self.skew:
            request["skew"] = self.skew
        try:
            return self.link.run(script(name), _pack(request), patience=patience, replicas=replicas)
        except StoreError as error:
            if newer := re.search(r"RELAYFORMAT (\d+)", str(error)):
                raise ConfigurationError(
                    f"The namespace {self.settings.name!r} is in storage format {newer[1]}, and "
                    f"this release of relay knows format {FORMAT}. Upgrade relay-tasks."
                ) from None
            raise

    def run_behind(self, listener: Listener, name: str, request: dict[str, Any]) -> None:
        listener.send_behind(*self.link.command_for(script(name), _pack(request)))

    def server_info(self, section: str) -> dict[str, str]:
        """A section of INFO; empty where a managed service or an ACL hides it."""
        try:
            text = self.link.call("INFO", section).decode()
        except RedisUnavailable as error:
            error.maybe_stored = False
            raise
        except (StoreError, ConfigurationError) as error:
            if not re.search(r"NOPERM|unknown command", str(error)):
                raise
            return {}
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)

    def vet(self) -> None:
        """Refuse, before the first write, a server that would evict jobs to make room."""
        if self._vetted:
            return
        memory = self.server_info("memory")
        policy = memory.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and memory.get("maxmemory", "0") != "0":
            raise ConfigurationError(
                f"Redis at {self.address} has maxmemory-policy {policy}, so it would delete jobs "
                "when full. Set maxmemory-policy to noeviction, or use another server."
            )
        self._vetted = True
