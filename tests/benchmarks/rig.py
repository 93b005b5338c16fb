"""One trial's equipment: a fresh Redis, a tally, and the system's producer and worker."""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from time import monotonic, sleep, time

import psutil

from tests.support.servers import RedisServer

from .proxy import delaying_proxy
from .systems import APPS, ROOT
from .tally import BYTES_PER_JOB, Tally

SLOWLOG_FLOOR_MICROSECONDS = 500
SLOWLOG_ENTRIES = 100_000
STALL_SECONDS = 15
PRODUCER_SECONDS = 180


class TrialFailed(Exception):
    pass


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


@contextmanager
def running(command, log, env=None):
    with log.open("wb") as output:
        process = psutil.Popen(
            command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        # The server is thrown away next, so a graceful stop would only cost time.
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class Rig(ExitStack):
    def __init__(self, system, workload, jobs):
        super().__init__()
        self.system, self.workload, self.jobs = system, workload, jobs
        self.worker = None
        self.worker_megabytes = []  # (share of the jobs done, resident size)

    def prepare(self):
        slowlog = ["--slowlog-log-slower-than", SLOWLOG_FLOOR_MICROSECONDS]
        server = self.enter_context(RedisServer(*slowlog, "--slowlog-max-len", SLOWLOG_ENTRIES))
        self.redis, self.folder = server.client, server.folder
        self.tally = Tally.create(self.folder / "tally", self.jobs)
        self.port = self.timed_port = server.port
        if self.workload.remote:
            self.timed_port = self.enter_context(delaying_proxy(self.port))

    def _environment(self, port):
        url = f"redis://127.0.0.1:{port}/0"
        trial = {
            "system": self.system.name,
            "workload": asdict(self.workload),
            "url": url,
            "jobs": self.jobs,
            "tally": str(self.folder / "tally"),
        }
        foreign = ("RELAY_", "CELERY_", "RQ_", "FLASK_", "DJANGO_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        env |= {"BENCH_TRIAL": json.dumps(trial), "RELAY_URL": url, "PYTHONPATH": str(ROOT)}
        if self.workload.host == "django":
            env["DJANGO_SETTINGS_MODULE"] = f"{APPS}.django_site.settings"
        return env | self.system.environment(self.workload)

    def run(self, *command, port=None):
        """Run one of the system's programs to its end, and return its output."""
        done = subprocess.run(
            self.system.command(*command),
            cwd=ROOT,
            env=self._environment(port or self.timed_port),
            capture_output=True,
            text=True,
            timeout=PRODUCER_SECONDS,
        )
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise TrialFailed(f"{reason}\n{done.stderr[-3000:]}{self._worker_log()}")
        return done.stdout

    def produce(self, port=None):
        output = self.run("python", "-m", f"{APPS}.producer", port=port)
        return json.loads(output.splitlines()[-1])

    def start_worker(self):
        env = self._environment(self.timed_port)
        command = self.system.command(*self.system.worker(self.workload, env["RELAY_URL"]).split())
        self.worker_launched = time()
        self.worker = self.enter_context(running(command, self.folder / "worker.log", env))

    def finish(self):
        """Wait for every job, check that each ran as often as it should, and return when."""
        runs = self.workload.runs_per_job
        fewest, progressed = self.jobs, monotonic()
        while left := self.tally.unfinished(runs):
            if left < fewest:
                fewest, progressed = left, monotonic()
                self._weigh_worker(self.jobs - left)
            if self.worker.poll() is not None:
                raise TrialFailed(f"the worker exited with {left:,} jobs left{self._worker_log()}")
            if monotonic() - progressed > STALL_SECONDS:
                raise TrialFailed(f"lost {left:,} of {self.jobs:,} jobs{self._worker_log()}")
            sleep(0.2)
        sleep(0.1)  # for the last outcomes to reach Redis, and for any second run to show
        self._weigh_worker(self.jobs)
        if doubled := self.tally.doubled(runs):
            raise TrialFailed(f"doubled {doubled:,} of {self.jobs:,} jobs{self._worker_log()}")
        return self.tally.moments()

    def _weigh_worker(self, done):
        with suppress(psutil.NoSuchProcess):
            resident = sum(process.memory_info().rss for process in family(self.worker))
            # The pages of the tally that the handlers have touched are not the worker's doing.
            self.worker_megabytes.append(
                (done / self.jobs, (resident - done * BYTES_PER_JOB) / 1e6)
            )

    def _worker_log(self):
        if self.worker is None:
            return ""
        return "\n" + (self.folder / "worker.log").read_text(errors="replace")[-3000:]

    def redis_cpu_seconds(self):
        cpu = self.redis.info("cpu")
        return cpu["used_cpu_sys"] + cpu["used_cpu_user"]

    def redis_bytes(self):
        return self.redis.info("memory")["used_memory"]

    def take_slowest_milliseconds(self):
        """The slowest command since the last call. Empties SLOWLOG, which itself takes memory."""
        durations = [entry["duration"] for entry in self.redis.slowlog_get(SLOWLOG_ENTRIES)]
        self.redis.slowlog_reset()
        return max(durations, default=SLOWLOG_FLOOR_MICROSECONDS) / 1000
