"""How each kind of trial is timed. Each returns named figures; "seconds" is what sizing reads."""

from statistics import median
from time import perf_counter, sleep

IDLE_SECONDS = 5


def drain(rig):
    """Fill the queue, then start the worker, and time from its first job to its last."""
    empty_bytes = rig.redis_bytes()
    fill_seconds = rig.produce(port=rig.port)
    slowest = rig.take_slowest_milliseconds()
    backlog_bytes = rig.redis_bytes() - empty_bytes
    cpu_before = rig.redis_cpu_seconds()
    rig.start_worker()
    moments = sorted(rig.finish())
    cpu = rig.redis_cpu_seconds() - cpu_before
    # One process of several may be at work while another is still starting.
    timed = moments[len(moments) // 4 :] if rig.workload.processes > 1 else moments
    seconds = timed[-1] - timed[0]
    warm = [megabytes for done, megabytes in rig.worker_megabytes if done >= 0.2]
    return {
        "seconds": seconds,
        "rate": (len(timed) - 1) / seconds,
        "fill_rate": rig.jobs / fill_seconds,
        "redis_bytes": backlog_bytes / rig.jobs,
        "redis_cpu": cpu / rig.jobs * 1e6,
        "slowest_script": max(slowest, rig.take_slowest_milliseconds()),
        "worker_start": (moments[0] - rig.worker_launched) * 1000,
        "worker_memory": max(megabytes for _, megabytes in rig.worker_megabytes),
        "worker_growth": warm[-1] - warm[0],
    }


def enqueue(rig):
    cpu_before = rig.redis_cpu_seconds()
    seconds = rig.produce()
    cpu = rig.redis_cpu_seconds() - cpu_before
    # Draining a peer takes several times as long as the trial, and a job that it lost would
    # only flatter it.
    if rig.system.name == "relay":
        rig.start_worker()
        rig.finish()
    return {"seconds": seconds, "rate": rig.jobs / seconds, "redis_cpu": cpu / rig.jobs * 1e6}


def _beside_worker(rig):
    rig.start_worker()
    return rig.produce(), rig.finish()


def delays(rig):
    """From the moment at which each job could start to the moment at which it did."""
    could, did = _beside_worker(rig)
    waits = [(ran - ready) * 1000 for ready, ran in zip(could, did, strict=True)]
    return {"median": median(waits), "longest": max(waits), "shortest": min(waits)}


def falling_due(rig):
    due, moments = _beside_worker(rig)
    seconds = max(moments) - due
    return {"rate": rig.jobs / seconds}


def waiting(rig):
    """The producer's own time from enqueueing to holding the right result."""
    seconds, _ = _beside_worker(rig)
    return {"milliseconds": seconds * 1000}


def idling(rig):
    def requests():
        return rig.redis.info("stats")["total_reads_processed"]

    _beside_worker(rig)
    sleep(1)
    before = requests()
    sleep(IDLE_SECONDS)
    return {"round_trips": (requests() - before - 1) / IDLE_SECONDS}  # one was our own INFO


def start_up(rig):
    def milliseconds(*command):
        began = perf_counter()
        rig.run(*command)
        return (perf_counter() - began) * 1000

    return {
        "import": milliseconds("python", "-c", rig.system.first_import),
        "cli": milliseconds(rig.system.program, "--help"),
    }
