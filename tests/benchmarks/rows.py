"""The rows of the report: a workload, the figure read from it, the rivals and the target."""

from dataclasses import dataclass, replace

from .workload import CHAIN_STEPS, Workload

ALL = ("celery", "dramatiq", "huey", "rq", "taskiq")
FASTEST = ("dramatiq", "huey", "taskiq")
SCHEDULING = ("celery", "dramatiq", "huey")
ITSELF = ("relay",)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    workload: Workload
    rivals: tuple = FASTEST
    rival_workload: Workload | None = None  # None: the same as relay's
    figure: str = "rate"
    unit: str = "jobs/s"
    lead: float | None = None  # target: at least this many times better than the best rival
    at_most: float | None = None  # targets for relay's own figure
    at_least: float | None = None

    @property
    def higher_is_better(self):
        return self.unit.endswith(("jobs/s", "requests/s"))

    @property
    def sides(self):
        """The (system, workload) pairs to measure, relay's first."""
        theirs = self.rival_workload or self.workload
        return [("relay", self.workload), *((rival, theirs) for rival in self.rivals)]


PLAIN = Workload("plain")
DELAY = Workload("delay", "enqueue", enqueue="one_by_one", pace=15_000)
TENTH = Workload("backlog-tenth", jobs=100_000)
MILLION = Workload("backlog", jobs=1_000_000, once=True)
LATENESS = Workload("lateness", "delays", enqueue="due_in_turn", jobs=100, once=True)
START_UP = Workload("start-up", "start_up", jobs=1)


def drain(name, title, rivals=FASTEST, lead=None, **work):
    return Row(name, title, Workload(name, **work), rivals, lead=lead)


def against_plain(name, title, lead, **work):
    """The peers run bare, without the framework or feature that relay pays for."""
    return Row(name, title, Workload(name, **work), ALL, PLAIN, lead=lead)


def feature(name, title):
    title = f"Drain empty jobs with {title}"
    return against_plain(name.replace("_", "-"), title, 2, feature=name, pace=35_000)


def arguments(size, label, pace, lead=None):
    name, title = f"args-{label.replace(' ', '').lower()}", f"Drain jobs with {label} arguments"
    return drain(name, title, lead=lead, handler="loaded", argument_bytes=size, pace=pace)


def view(host):
    name = f"{host}-view"
    work = replace(DELAY, name=name, enqueue="from_view", host=host, pace=6000)
    title = f"delay() from a {host.title()} view"
    return Row(name, title, work, ("celery", "huey"), unit="requests/s")


def timing(name, title, workload, rivals, figure, **target):
    return Row(name, title, workload, rivals, figure=figure, unit="ms", **target)


def result(name, title, rivals, lead=None, **work):
    workload = Workload(name, "waiting", "successor", **work)
    return timing(name, title, workload, rivals, "milliseconds", lead=lead)


TARGETS = [
    Row("plain", "Drain empty jobs", PLAIN, ALL, lead=8),
    against_plain("flask", "Drain empty jobs under Flask", 6, host="flask", pace=70_000),
    against_plain("async", "Drain empty async def jobs", 4, asynchronous=True, pace=50_000),
    against_plain("django", "Drain empty jobs under Django", 3, host="django", pace=40_000),
    drain(
        "sleep",
        "Drain 5 ms jobs at concurrency 100",
        ("celery", *FASTEST),
        lead=2,
        handler="nap",
        concurrency=100,
        pace=18_000,
    ),
    arguments(10_000, "10 kB", pace=20_000, lead=1.5),
    Row("delay", "delay() one by one", DELAY, ALL, lead=1),
    Row(
        "delay-many",
        "delay_many(), against one by one",
        Workload("delay-many", "enqueue", pace=150_000),
        ALL,
        DELAY,
        lead=8,
    ),
    timing(
        "idle-start",
        "Start on an idle worker, p50",
        Workload("idle-start", "delays", enqueue="to_idle_worker", jobs=100),
        ALL,
        "median",
        lead=1 / 1.25,
        at_most=1,
    ),
    Row(
        "redis-memory",
        "Redis memory per waiting job",
        TENTH,
        ALL,
        PLAIN,
        "redis_bytes",
        "bytes",
        at_most=250,
    ),
    Row(
        "worker-memory",
        "Worker memory, peak",
        MILLION,
        ALL,
        PLAIN,
        "worker_memory",
        "MB",
        at_most=90,
    ),
    Row(
        "worker-growth",
        "Worker growth over a million jobs",
        MILLION,
        (),
        None,
        "worker_growth",
        "MB",
        at_most=3,
    ),
    Row(
        "idle-trips",
        "Redis round trips of an idle worker",
        Workload("idle-trips", "idling", jobs=1, once=True),
        (),
        figure="round_trips",
        unit="trips/s",
        at_most=5,
    ),
    Row("backlog", "Drain a million, against 100,000", MILLION, ITSELF, TENTH, lead=0.8),
    timing(
        "slowest-script", "Slowest script with a million", MILLION, (), "slowest_script", at_most=20
    ),
]

LIMITS = [
    feature("unique", "unique"),
    feature("max_concurrency", "max_concurrency"),
    feature("rate_limit", "rate_limit"),
    feature("limiter", "a keyed limiter"),
    feature("order_key", "order_key"),
    feature("fair_key", "fair_key"),
]

WORKFLOWS = [
    result("chord", "A chord of 10,000", ("celery",), 5, enqueue="chord", jobs=10_000, once=True),
    result("chain", "A chain of 100", ("celery",), 2, enqueue="chains", jobs=5 * CHAIN_STEPS),
]

PATHS = [
    view("flask"),
    view("django"),
    Row(
        "adelay",
        "adelay() from 100 callers",
        replace(DELAY, name="adelay", enqueue="concurrently", pace=60_000),
        ("taskiq",),
    ),
    result(
        "get",
        "delay().get(), p50",
        ("celery", "huey", "taskiq"),
        enqueue="calls",
        jobs=1000,
        once=True,
    ),
    drain(
        "due",
        "Jobs falling due together",
        SCHEDULING,
        measure="falling_due",
        enqueue="due_together",
        pace=50_000,
        once=True,
    ),
    timing("lateness", "Lateness of due jobs, p50", LATENESS, SCHEDULING, "median"),
    timing(
        "lateness-most", "Lateness of due jobs, most", LATENESS, SCHEDULING, "longest", at_most=20
    ),
    timing("lateness-least", "Lateness of due jobs, least", LATENESS, (), "shortest", at_least=0),
    drain("retries", "Drain jobs that fail once", ("huey", "taskiq"), handler="flaky", pace=3000),
    drain("queues", "Drain empty jobs from 100 queues", ("celery", "taskiq"), queues=100),
    drain(
        "cpu",
        "Drain CPU-bound jobs on two processes",
        ("dramatiq", "huey"),
        handler="compute",
        processes=2,
        pace=1000,
    ),
    arguments(100, "100 B", pace=60_000),
    arguments(100_000, "100 kB", pace=2500),
    arguments(1_000_000, "1 MB", pace=300),
    drain(
        "mix",
        "Drain tiny jobs with 1% of 50 ms, concurrency 10",
        handler="mixed",
        concurrency=10,
        pace=18_000,
    ),
    drain(
        "remote",
        "Drain empty jobs, Redis 1 ms away",
        ("dramatiq", "taskiq"),
        remote=True,
        pace=50_000,
    ),
    Row(
        "remote-delay",
        "delay(), Redis 1 ms away",
        replace(DELAY, name="remote-delay", remote=True, pace=400),
        ("huey",),
    ),
    Row(
        "scale-enqueue",
        "delay_many() of a million, against 100,000",
        MILLION,
        ITSELF,
        TENTH,
        "fill_rate",
    ),
    Row(
        "scale-memory",
        "Redis memory per job of a million, against 100,000",
        MILLION,
        ITSELF,
        TENTH,
        "redis_bytes",
        "bytes",
    ),
    Row("redis-cpu", "Redis CPU time per job drained", PLAIN, ALL, None, "redis_cpu", "µs"),
    Row("redis-cpu-delay", "Redis CPU time per delay()", DELAY, ALL, None, "redis_cpu", "µs"),
    timing("import", "Start Python and import", START_UP, ALL, "import"),
    timing("cli-start", "The command's --help", START_UP, ALL, "cli"),
    timing("worker-start", "Worker launch to first job", PLAIN, ALL, "worker_start"),
]

GROUPS = {"targets": TARGETS, "limits": LIMITS, "workflows": WORKFLOWS, "paths": PATHS}
ROWS = {row.name: row for group in GROUPS.values() for row in group}
