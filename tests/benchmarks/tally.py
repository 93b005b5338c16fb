"""How often and when each job ran, in a file that the harness and all workers map into memory."""

import mmap

BYTES_PER_JOB = 9  # a double for the time and a byte for the runs


class Tally:
    """Jobs are numbered from 0. One more, number `jobs`, is for warming up and is not counted."""

    def __init__(self, path, jobs):
        self.jobs = jobs
        places = jobs + 1
        with open(path, "r+b") as file:
            memory = memoryview(mmap.mmap(file.fileno(), places * BYTES_PER_JOB))
        self.times = memory[:-places].cast("d")
        self.runs = memory[-places:]

    @classmethod
    def create(cls, path, jobs):
        path.write_bytes(bytes((jobs + 1) * BYTES_PER_JOB))
        return cls(path, jobs)

    def unfinished(self, runs_per_job):
        runs = self.runs[: self.jobs].tobytes()
        return sum(runs.count(too_few) for too_few in range(runs_per_job))

    def doubled(self, runs_per_job):
        return sum(runs > runs_per_job for runs in self.runs[: self.jobs])

    def moments(self):
        """When each job last ran, by job number."""
        return self.times[: self.jobs].tolist()
