"""Memory that a child shares with its supervisor.

One C call can hold a child's GIL for minutes, so nothing that must happen on time may depend on
the child answering. It writes here what it is doing, and the supervisor reads that and writes its
orders. Each field has one writer. Times are `time.monotonic()`, which all processes share.
"""

from __future__ import annotations

import enum
import mmap
import os
import struct
import tempfile
from typing import NamedTuple

# Cells beyond one for each slot: for jobs that are claimed ahead, or finished and not yet settled.
SPARE_CELLS = 2048

_CELL_BYTES = 256
_CELL_WORDS = _CELL_BYTES // 8
# Time limit (0 once the run has ended), start, trip, job id. Then the supervisor's two words.
_ENTRY = struct.Struct("=ddd216p")
_ORDER = struct.Struct("=dd")


class Field(enum.IntEnum):
    # Written by the child.
    STARTED = 0  # The app has loaded.
    LEASED = 1  # Redis knows its lease.
    PULSE = 2  # When a thread last got the GIL.
    DISPATCHED = 3  # When the dispatcher last went round its loop.
    TRIP = 4  # The number of the last trip that it began.
    TAKEN = 5  # How many jobs it has claimed.
    HELD = 6  # How many of those are not settled.
    IDLE = 7  # It holds nothing, and found nothing ready.
    RETIRING = 8  # It claims no more, and wants replacing.
    # Written by the supervisor.
    DRAIN = 9  # One of `Drain`.
    FENCE = 10  # Jobs of this trip and earlier ones must not start.


class Drain(enum.IntEnum):
    RETIRE = 1
    SHUT_DOWN = 2


class Stop(enum.IntFlag):
    TIMEOUT = 1
    CANCEL = 2
    SHUTDOWN = 4
    INTERRUPT = 8  # Asking has not worked.


class Entry(NamedTuple):
    cell: int
    limit: float
    started: float
    trip: int
    id: str


class Board:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = mmap.mmap(descriptor, 0)
        self.fields = memoryview(self._memory)[:_CELL_BYTES].cast("d")
        self._cells = memoryview(self._memory)[_CELL_BYTES:]
        self._limits = self._cells.cast("d")[::_CELL_WORDS]
        self.cell_count = len(self._limits)

    @classmethod
    def create(cls, slots: int) -> Board:
        with tempfile.TemporaryFile() as file:
            # Written out, since a hole that the disk cannot fill later would be a SIGBUS.
            file.write(bytes((1 + slots + SPARE_CELLS) * _CELL_BYTES))
            file.flush()
            return cls(os.dup(file.fileno()))

    def close(self) -> None:
        os.close(self.descriptor)

    def begin(self, cell: int, limit: float, started: float, trip: int, job_id: str) -> bool:
        """Record a start. False if the job is fenced off, and so must not run.

        The child writes, then reads the fence; the supervisor fences, then reads the cells. So
        a job that the supervisor does not see started never starts.
        """
        _ENTRY.pack_into(self._cells, cell * _CELL_BYTES, limit, started, trip, job_id.encode())
        return trip > self.fields[10]  # Field.FENCE, whose lookup would double this call's cost.

    def end(self, cell: int) -> None:
        self._limits[cell] = 0.0

    def running(self) -> list[Entry]:
        entries = (self._entry(cell) for cell, limit in enumerate(self._limits) if limit)
        return [entry for entry in entries if entry.limit]

    def begun(self) -> set[tuple[int, str]]:
        """The trip and id of every started job that is not settled, and of some that are."""
        return {(entry.trip, entry.id) for entry in map(self._entry, range(self.cell_count))}

    def _entry(self, cell: int) -> Entry:
        limit, started, trip, job_id = _ENTRY.unpack_from(self._cells, cell * _CELL_BYTES)
        # A read can meet a write halfway. The job is then too young for any order to concern it.
        return Entry(cell, limit, started, int(trip), job_id.decode(errors="replace"))

    def order(self, entry: Entry, stop: Stop) -> None:
        _ORDER.pack_into(self._cells, entry.cell * _CELL_BYTES + _ENTRY.size, stop, entry.trip)

    def order_for(self, cell: int, trip: int) -> Stop:
        """A cell serves one job of a trip, so an order never reaches a later job."""
        stop, its_trip = _ORDER.unpack_from(self._cells, cell * _CELL_BYTES + _ENTRY.size)
        return Stop(int(stop) if its_trip == trip else 0)
