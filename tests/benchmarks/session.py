"""Runs the trials that a set of rows needs, in interleaved rounds, and keeps their figures."""

import subprocess
import sys
from collections import defaultdict
from statistics import median
from time import monotonic

from . import measures
from .rig import Rig, TrialFailed
from .systems import SYSTEMS
from .workload import CHAIN_STEPS

AIM_SECONDS = 1.2
SHORTEST_SECONDS = 0.8
MOST_ARGUMENT_BYTES = 600_000_000
CONTENDER_WITHIN = 1.4
QUICK_DIVISOR = 5


class Session:
    """A side is a (system name, workload) pair; rows that share a side share its trials."""

    def __init__(self, rows, systems, quick=False):
        self.rows, self.systems, self.quick = rows, systems, quick
        self.trials = defaultdict(list)
        self.failures = {}
        self._sizes = {}

    def run(self, rounds):
        sides = dict.fromkeys(
            side for row in self.rows for side in row.sides if side[0] in self.systems
        )
        for name in dict.fromkeys(name for name, _ in sides):
            SYSTEMS[name].install()
        for number in range(1, rounds + 1):
            for side in sides:
                if number == 1 or self._worth_repeating(side):
                    self._attempt(side, f"round {number}")

    def figures(self, row, side):
        """Nothing from a side that failed even once: a lost job is not averaged away."""
        trials = [] if side in self.failures else self.trials.get(side, [])
        return [trial[row.figure] for trial in trials]

    def rivals(self, row):
        """Each measured rival's median, best first."""
        medians = [
            (side[0], median(figures))
            for side in row.sides[1:]
            if (figures := self.figures(row, side))
        ]
        return dict(sorted(medians, key=lambda item: item[1], reverse=row.higher_is_better))

    def _worth_repeating(self, side):
        """A peer runs again only where it could decide whether a target is met."""
        name, workload = side
        if workload.once or side in self.failures:
            return False
        return name == "relay" or any(
            self._contends(row, name) for row in self.rows if row.lead and side in row.sides
        )

    def _contends(self, row, name):
        rivals = self.rivals(row)
        low, high = sorted([rivals[name], next(iter(rivals.values()))])
        return high <= low * CONTENDER_WITHIN

    def _attempt(self, side, label):
        began = monotonic()
        try:
            trial = self._sized_trial(side)
        except (TrialFailed, OSError, subprocess.TimeoutExpired) as error:
            self.failures[side] = str(error).partition("\n")[0]
            outcome = f"FAILED: {error}"
        else:
            self.trials[side].append(trial)
            outcome = " ".join(f"{name}={round(value, 2):g}" for name, value in trial.items())
        took = monotonic() - began
        print(f"{label} {side[1].name} {side[0]} ({took:.1f} s): {outcome}", file=sys.stderr)

    def _sized_trial(self, side):
        """A trial that ends too soon to trust only sets the size of the next."""
        name, workload = side
        while True:
            jobs = self._sizes.get(side) or self._first_size(SYSTEMS[name], workload)
            with Rig(SYSTEMS[name], workload, jobs) as rig:
                rig.prepare()
                trial = {"jobs": jobs, **getattr(measures, workload.measure)(rig)}
            if self.quick or workload.jobs or "seconds" not in trial:
                return trial
            most = MOST_ARGUMENT_BYTES // max(workload.argument_bytes, 1)
            growth = min(AIM_SECONDS / trial["seconds"], 10)
            self._sizes[side] = min(round(jobs * growth), most)
            if trial["seconds"] >= SHORTEST_SECONDS or jobs == most:
                return trial

    def _first_size(self, system, workload):
        pace = system.enqueue_pace if workload.measure == "enqueue" else system.drain_pace
        jobs = workload.jobs or round(min(pace, workload.pace) * AIM_SECONDS)
        return max(jobs // QUICK_DIVISOR, min(jobs, CHAIN_STEPS)) if self.quick else jobs
