"""A child process as its supervisor sees it: starting it, stopping its runs, killing it."""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import msgspec

from relay.text import printable
from relay.worker.board import Board, Drain, Entry, Field, Stop
from relay.worker.child import ASSIGNMENT, Assignment
from relay.worker.logs import logger

# Leads the child's process group and waits on a pipe that only the supervisor holds open. So
# the child and its subprocesses die with the supervisor, even under kill -9 and with the GIL held.
_WATCHDOG = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -9 0"]

_INTERRUPT_AFTER = 1.0
_KILL_AFTER = 1.5
_FROZEN_AFTER = 0.5
_FROZEN_KILL_AFTER = 3.0
# A dispatcher goes round its loop every few seconds, in an outage too.
_STUCK_AFTER = 30.0


@dataclass(slots=True)
class Stopping:
    entry: Entry
    order: Stop
    since: float


class Process:
    def __init__(self, lease: str, slots: int, *, alone: bool) -> None:
        self.lease, self.alone = lease, alone
        self.board = Board.create(slots)
        self.born = monotonic()
        self.stopping: dict[tuple[int, str], Stopping] = {}
        self.cancelled: frozenset[str] = frozenset()
        self.lease_lost = False
        # Whether the supervisor ended it; then no job is to blame.
        self.killed = False
        self.interrupted_at = math.inf
        self._fence_again = 0.0
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        assignment = Assignment(lease, self.board.descriptor, alone)
        self._child = subprocess.Popen(
            [sys.executable, *sys.orig_argv[1:]],
            stdin=subprocess.DEVNULL,
            env=os.environ | {ASSIGNMENT: msgspec.json.encode(assignment).decode()},
            pass_fds=[self.board.descriptor],
            process_group=self._watchdog.pid,
        )
        self.board.close()
        self.pid = self._child.pid

    def __getitem__(self, field: Field) -> float:
        return self.board.fields[field]

    @property
    def retiring(self) -> bool:
        return bool(self[Field.RETIRING] or self[Field.DRAIN] or self.killed)

    def drain(self, why: Drain) -> None:
        self.board.fields[Field.DRAIN] = max(why, self[Field.DRAIN])

    def kill(self) -> None:
        self.killed = True
        self._kill_group()

    def _kill_group(self) -> None:
        # The watchdog is not yet reaped, so the group's id cannot have gone to someone else.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self._child.kill()  # A handler may have moved it out of the group.

    def reap(self) -> int | None:
        """Its exit status, once it has ended. Whatever it left running is ended too."""
        status = self._child.poll()
        if status is not None:
            self._kill_group()
            self._watchdog.communicate()
        return status

    def frozen_for(self, now: float) -> float:
        """How long something has held its GIL."""
        return now - self[Field.PULSE] if self[Field.STARTED] else 0.0

    def stuck(self, now: float) -> bool:
        """Whether its dispatcher has stopped, although other threads run."""
        return self[Field.PULSE] - self[Field.DISPATCHED] > _STUCK_AFTER > self.frozen_for(now)

    def fence_if_frozen(self, now: float) -> int | None:
        """Bar a frozen child from the jobs it has not started. Returns the last trip barred."""
        if self.frozen_for(now) < _FROZEN_AFTER or now < self._fence_again:
            return None
        # Again and again, as a claim that was on its way may arrive at any time.
        trip, self._fence_again = self[Field.TRIP], now + 1
        self.board.fields[Field.FENCE] = max(trip, self[Field.FENCE])
        return int(trip)

    def stop_all(self, now: float) -> None:
        self.board.fields[Field.FENCE] = math.inf
        for entry in self.board.running():
            self._stop(entry, Stop.SHUTDOWN, now)

    def enforce(self, now: float, grace: float) -> None:
        """Stop runs that are over their limit or cancelled, by ever harder means."""
        running = self.board.running() if not self[Field.IDLE] else []
        for entry in running:
            if entry.id in self.cancelled:
                self._stop(entry, Stop.CANCEL, now)
            elif now >= entry.limit:
                self._stop(entry, Stop.TIMEOUT, now)
        still = [self.stopping[e.trip, e.id] for e in running if (e.trip, e.id) in self.stopping]
        for stopping in still:
            if now - stopping.since >= _INTERRUPT_AFTER and Stop.INTERRUPT not in stopping.order:
                self._interrupt(stopping, now)
        if self.interrupted_at == math.inf:
            self.stopping = {(s.entry.trip, s.entry.id): s for s in still}
        elif self._must_die(now, grace, running, still):
            self.kill()

    def _stop(self, entry: Entry, order: Stop, now: float) -> None:
        if (entry.trip, entry.id) not in self.stopping:
            self.stopping[entry.trip, entry.id] = Stopping(entry, order, now)
            self.board.order(entry, order)

    def _interrupt(self, stopping: Stopping, now: float) -> None:
        """An exception raised from outside can leave any lock held, so the process is retired."""
        logger.warning(
            "Job %s did not stop when told. It is interrupted, and process %d is replaced.",
            printable(stopping.entry.id),
            self.pid,
        )
        self.board.fields[Field.FENCE] = math.inf
        self.drain(Drain.RETIRE)
        self.interrupted_at = min(self.interrupted_at, now)
        stopping.order |= Stop.INTERRUPT
        self.board.order(stopping.entry, stopping.order)

    def _must_die(
        self, now: float, grace: float, running: list[Entry], still: list[Stopping]
    ) -> bool:
        if self.killed or (running and not still):
            return False
        if now - self.interrupted_at >= max(grace, _KILL_AFTER):
            return True
        if not still or now - max(stopping.since for stopping in still) < _KILL_AFTER:
            return False
        neighbours_settled = self[Field.HELD] <= len(still)
        return neighbours_settled or self.frozen_for(now) >= _FROZEN_KILL_AFTER
