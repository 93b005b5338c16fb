"""Queues as people inspect them: counts, pages of ids, pausing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from relay.store.store import Store


class QueueStats(msgspec.Struct, frozen=True):
    """A queue's jobs by state. `oldest_wait` is how long its next pending job has waited."""

    queue: str
    paused: bool
    pending: int
    scheduled: int
    throttled: int
    active: int
    retry: int
    completed: int
    archived: int
    cancelled: int
    oldest_wait: float


class Entry(NamedTuple):
    rank: tuple[float, ...]
    source: int  # Which of the state's indexes it is from.
    id: str


_INDEXES = {"pending": ("suspects", "pending", "fair"), "completed": ("completed", "valueless")}
_NEWEST_FIRST = ("completed", "archived", "cancelled")


def names(store: Store) -> list[str]:
    return sorted(name.decode() for name in store.link.call("SMEMBERS", store.prefix + "queues"))


def stats(store: Store, queues: Sequence[str]) -> list[QueueStats]:
    rows: list[QueueStats] = []
    for start in range(0, len(queues), 100):
        packed = store.run("stats", {"queues": queues[start : start + 100]})
        rows += msgspec.msgpack.decode(packed, type=list[QueueStats])
    return rows


def set_paused(store: Store, queue: str, paused: bool) -> None:
    store.run("pause", {"queue": queue, "paused": paused})


def active_tokens(store: Store, queue: str) -> Iterator[tuple[str, str]]:
    """Each active job's id and claim token. An id can come twice."""
    cursor = b"0"
    while True:
        key = f"{store.prefix}active:{queue}"
        cursor, flat = store.link.call("HSCAN", key, cursor, "COUNT", 1000)
        texts = (item.decode() for item in flat)
        yield from zip(texts, texts, strict=True)
        if cursor == b"0":
            return


def index_count(state: str) -> int:
    """How many indexes hold a state's jobs; a position in the state has an offset in each."""
    return len(_INDEXES.get(state, (state,)))


def entries(
    store: Store, queue: str, state: str, offsets: Sequence[int], limit: int
) -> list[Entry]:
    """The next ids from `offsets`: next to run first, or for final states newest first.

    An id may have left the state, so callers read each job before they trust it.
    """
    found: list[Entry] = []
    for index, (kind, start) in enumerate(zip(_INDEXES.get(state, (state,)), offsets, strict=True)):
        key, stop = f"{store.prefix}{kind}:{queue}", start + limit - 1
        if state in _NEWEST_FIRST:
            flat = store.link.call("ZRANGE", key, start, stop, "REV", "WITHSCORES")
            found += [
                Entry((-float(score), place), index, job_id.decode())
                for place, (job_id, score) in enumerate(zip(flat[::2], flat[1::2], strict=True))
            ]
            continue
        if kind == "active":
            ids = sorted(dict(active_tokens(store, queue)))[start : stop + 1]
        else:
            command = "LRANGE" if kind == "pending" else "ZRANGE"
            ids = [job_id.decode() for job_id in store.link.call(command, key, start, stop)]
        found += [Entry((index, place), index, job_id) for place, job_id in enumerate(ids)]
    return sorted(found)[:limit]
