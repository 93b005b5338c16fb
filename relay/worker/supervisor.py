"""The worker's first process. It runs no handler: it keeps children alive and within limits."""

from __future__ import annotations

import itertools
import math
import signal
import time
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from relay.worker.board import Drain, Field
from relay.worker.config import WorkerConfig
from relay.worker.heartbeat import Heartbeat
from relay.worker.logs import logger
from relay.worker.process import Process
from relay.worker.recovery import ending
from relay.worker.threads import start_vital

if TYPE_CHECKING:
    from relay.engine import Engine

_TICK = 0.05
# Each is a whole copy of the app, so the jobs that must run alone get only a few at a time.
_MOST_ALONE = 4
# For handlers that heed `current_job.cancelled`, before their process is killed at shutdown.
_LAST_WORDS = 0.5


class Supervisor:
    def __init__(self, engine: Engine, config: WorkerConfig) -> None:
        self._engine, self._config = engine, config
        # Other threads read this list, so it is replaced and never changed.
        self._processes: list[Process] = []
        self._numbers = itertools.count(1)
        self._signals = 0
        self._stop_by = math.inf
        self._spawn_after = 0.0
        self._exit_status = 0
        self._heartbeat = Heartbeat(engine, config, lambda: self._processes)

    def run(self) -> int:
        """Work until told to stop. Returns the exit status."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        self._log_summary()
        start_vital("heartbeat", self._heartbeat.run)
        while self._processes or not self._heartbeat.stopping:
            now = monotonic()
            if self._signals:
                self._shut_down(now)
            for process in self._processes:
                self._watch(process, now)
            if not self._heartbeat.stopping:
                self._staff(now)
                if self._config.burst and self._out_of_work():
                    self._shut_down(now)
            time.sleep(_TICK)
        self._heartbeat.leave()
        logger.info("Worker stopped.")
        return self._exit_status

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def _log_summary(self) -> None:
        config, engine = self._config, self._engine
        weights = ", ".join(f"{queue}={weight}" for queue, weight in (config.queues or {}).items())
        queues = ", then ".join(config.queues or ()) if config.strict else weights
        logger.info("Worker %s is starting.", self._heartbeat.name)
        logger.info("Server: %s, namespace %s", engine.store.address, engine.settings.name)
        logger.info("Queues: %s", queues or "all")
        logger.info(
            "Slots: %d x %d (processes x concurrency)", config.processes, config.concurrency
        )
        logger.info("Tasks: %s", ", ".join(sorted(engine.tasks)) or "none")

    def _shut_down(self, now: float) -> None:
        if not self._heartbeat.stopping:
            if busy := sum(len(process.board.running()) for process in self._processes):
                logger.info("Stopping. %d running jobs get %g s.", busy, self._config.grace)
            self._heartbeat.stopping = True
            # A platform's kill can come at any moment, and must count no crash.
            self._heartbeat.hurry()
            self._stop_by = now + self._config.grace
            for process in self._processes:
                process.drain(Drain.SHUT_DOWN)
                if not process[Field.STARTED]:
                    process.kill()
        if self._signals > 1:
            self._stop_by = min(self._stop_by, now)

    def _watch(self, process: Process, now: float) -> None:
        if (status := process.reap()) is not None:
            self._bury(process, status, now)
            return
        process.enforce(now, self._config.grace)
        if now >= self._stop_by:
            process.stop_all(now)
        if process.killed:
            return
        if now >= self._stop_by + _LAST_WORDS:
            process.kill()
        elif process.lease_lost or process.stuck(now):
            why = "lost its lease" if process.lease_lost else "stopped dispatching"
            logger.error("Process %d has %s, and is replaced.", process.pid, why)
            process.kill()
        elif (trip := process.fence_if_frozen(now)) is not None:
            rescue = partial(self._heartbeat.recovery.frozen, process, trip)
            self._heartbeat.recovering.add((process.lease, trip), rescue)

    def _bury(self, process: Process, status: int, now: float) -> None:
        heartbeat = self._heartbeat
        heartbeat.mourned.add(process.lease)
        self._processes = [other for other in self._processes if other is not process]
        if not process[Field.STARTED] and status >= 0:
            # Its traceback is already on stderr, and a fresh one would only repeat it.
            logger.error("The app failed to load in a child process, so the worker stops.")
            self._exit_status, self._signals = 1, max(self._signals, 1)
            self._shut_down(now)
        elif not process.killed and (status or process[Field.HELD]):
            logger.error("Process %d %s.", process.pid, ending(status))
            if not process[Field.TAKEN] and now - process.born < 5:
                self._spawn_after = now + 0.5
        shutting_down = heartbeat.stopping

        def recover() -> None:
            heartbeat.recovery.dead(process, status, shutting_down=shutting_down)
            heartbeat.mourned.discard(process.lease)
            heartbeat.hurry()

        heartbeat.recovering.add(process, recover)

    def _staff(self, now: float) -> None:
        if now < self._spawn_after:
            return
        config = self._config
        ordinary = [process for process in self._processes if not process.alone]
        working = sum(not process.retiring for process in ordinary)
        # One that was interrupted is replaced at once. Others that retire can pile up behind long
        # jobs, so they may only double the count.
        healthy = sum(process.interrupted_at == math.inf for process in ordinary)
        for _ in range(min(config.processes - working, 2 * config.processes - healthy)):
            self._spawn(config.concurrency, alone=False)

        alone = [process for process in self._processes if process.alone and not process.retiring]
        looking = sum(not process[Field.HELD] for process in alone)
        most = min(_MOST_ALONE, config.processes * config.concurrency)
        if self._heartbeat.pulse.suspects > looking and len(alone) < most:
            self._heartbeat.pulse.suspects -= 1
            self._spawn(1, alone=True)

    def _spawn(self, slots: int, *, alone: bool) -> None:
        lease = f"{self._heartbeat.name}/{next(self._numbers)}"
        self._processes = [*self._processes, Process(lease, slots, alone=alone)]

    def _out_of_work(self) -> bool:
        """Idle before and after Redis says that nothing is ready, with no claim in between."""

        def claims() -> float | None:
            if not self._processes or not all(process[Field.IDLE] for process in self._processes):
                return None
            return sum(process[Field.TAKEN] for process in self._processes)

        before = claims()
        if before is None or not self._heartbeat.recovering.wait_until_done(0):
            return False
        pulse = self._heartbeat.try_beat()
        if pulse is None or pulse.work_ready or pulse.suspects or pulse.expired:
            return False
        return claims() == before and self._heartbeat.recovering.wait_until_done(0)
