"""What must hold in a namespace whenever no script is running."""

import json
from collections import Counter, defaultdict

UNFINISHED = ("pending", "fair", "suspects", "scheduled", "retry", "throttled", "active")
FINISHED = ("completed", "valueless", "archived", "cancelled")
# Keys that belong to no job, and are bounded or expire.
STANDING = {
    *("meta", "queues", "ready", "paused", "due", "wake", "trims", "metrics", "series"),
    *("workers", "leases", "inbox", "watchers", "limiters", "windows", "schedules", "history"),
}


def dump(client, prefix):
    """Every key of the namespace, less its prefix, as a dict or a list."""
    contents = {}
    for key in client.scan_iter(prefix + "*", count=1000):
        kind = client.type(key)
        if kind == b"hash":
            value = {k.decode(): v.decode(errors="replace") for k, v in client.hgetall(key).items()}
        elif kind == b"zset":
            value = {k.decode(): score for k, score in client.zrange(key, 0, -1, withscores=True)}
        elif kind == b"string":
            value = [client.get(key).decode()]
        else:
            items = client.lrange(key, 0, -1) if kind == b"list" else client.smembers(key)
            value = [item.decode() for item in items]
        contents[key.decode().removeprefix(prefix)] = value
    return contents


def violations(client, prefix):
    """Each job that is not in exactly one state, and each key or entry that outlived its use."""
    keys = dump(client, prefix)
    places = _places(keys)
    found = [f"{job} is in {where}" for job, where in places.items() if len(where) != 1]
    unfinished = {job for job, where in places.items() if set(where) & set(UNFINISHED)}
    finished = places.keys() - unfinished
    facts = {job: json.loads(text) for job, text in keys.get("facts", {}).items()}

    def expect(what, strays):
        found.extend(f"{what}: {stray}" for stray in sorted(strays)[:5])

    expect("no record", unfinished - keys.get("jobs", {}).keys())
    expect("outcome and state disagree", finished ^ keys.get("outcomes", {}).keys())
    for name in ("jobs", "facts", "errors"):
        expect(f"stray in {name}", keys.get(name, {}).keys() - places.keys())
    expect("stray deadline", keys.get("deadlines", {}).keys() - unfinished)
    expect("stray watcher", keys.get("watchers", {}).keys() - unfinished - _batches(keys))
    expect("stray trip", keys.get("trips", {}).keys() - keys.get("leases", {}).keys())
    for lock, holder in keys.get("locks", {}).items():
        if holder not in unfinished and lock not in keys.get("windows", {}):
            found.append(f"stray lock {lock}")
    valueless = sum(where == ["valueless"] for where in places.values())
    if valueless != int(keys.get("meta", {}).get("valueless", 0)):
        found.append("the count of valueless outcomes is off")
    for key, value in keys.items():
        expect(f"stray in {key}", _strays(keys, key, value, places, unfinished, facts))
    return found


def _batches(keys):
    return keys.get("batches", {}).keys()


def _places(keys):
    places = defaultdict(list)
    for key, value in keys.items():
        kind, _, queue = key.partition(":")
        if queue and kind in UNFINISHED + FINISHED:
            dropped = keys.get(f"dropped:{queue}", {}) if kind == "pending" else {}
            for job, count in Counter(list(value)).items():
                places[job] += [kind] * (count - int(dropped.get(job, 0)))
    return {job: where for job, where in places.items() if where}


def _strays(keys, key, value, places, unfinished, facts):
    kind, _, rest = key.partition(":")
    if kind in ("pending", "fair") and rest not in keys.get("ready", ()):
        return ["the queue is not marked ready"]
    if kind in ("scheduled", "retry") and keys.get("due", {}).get(rest, 1e99) > min(value.values()):
        return ["the queue is not marked due"]
    if kind == "throttled":
        return [job for job in value if not _awaits_something(keys, facts[job])]
    if kind == "order":
        return set(value) - unfinished
    if kind == "line":
        return [job for job in value if places.get(job) != ["throttled"]]
    if kind == "gates":
        return [limiter for limiter in value if f"line:{rest} {limiter}" not in keys]
    if kind == "lines":
        lines = [f"line:{queue} {rest}" if rest else f"lines:{queue}" for queue in value]
        return [line for line in lines if line not in keys]
    if kind == "limiter":
        if rest not in keys.get("limiters", {}):
            return ["it will never be trimmed"]
        forever = [job for job in value if isinstance(value, dict) and value[job] == float("inf")]
        return [job for job in forever if places.get(job) != ["active"]]
    if kind == "stops":
        return [job for job in value if places.get(job) != ["active"]]
    if kind == "active":
        return [
            job for job, token in value.items() if token.split()[0] not in keys.get("leases", {})
        ]
    owner = {"dropped": "pending", "turns": "fair", "round": "fair"}.get(kind)
    if owner:
        return [] if f"{owner}:{rest}" in keys else ["the whole key"]
    if kind in ("staged", "members", "failed", "results", "children"):
        return [] if rest in _batches(keys) else ["the whole key"]
    checked_elsewhere = {"jobs", "facts", "outcomes", "errors", "deadlines", "trips", "locks"}
    known = STANDING | checked_elsewhere | {"batches", *UNFINISHED, *FINISHED}
    return [] if kind in known else ["a key of no known kind"]


def _awaits_something(keys, job):
    """A throttled job must have something that will wake it."""
    if "line" not in job:
        line = keys.get(f"order:{job.get('order')}", {})
        return job["id"] in line and min(line, key=line.get) != job["id"]
    has_gate = job["line"] in keys.get(f"gates:{job['queue']}", {})
    return has_gate or f"limiter:{job['line']}" in keys
