"""What a scrape holds."""

import random
import re
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from relay import ConfigurationError, Relay
from relay.metrics import RelayCollector
from relay.store import metrics, work
from tests.metrics.support import promtool, scrape
from tests.support.proxy import Proxy

ROOT = Path(__file__).parents[2]


def test_histograms_agree_with_the_times_that_were_settled(fleet):
    chance, times = random.Random(1), []
    for _ in range(10):
        batch = [10 ** chance.uniform(-2, 7) for _ in range(20)]
        batch += chance.sample(work.BUCKET_BOUNDS, 5)
        fleet.run("a", ran=batch, waited=[time * 2 for time in batch])
        times += batch
    found = scrape(fleet.relay)
    for name, factor in [("relay_task_duration_seconds", 1), ("relay_task_wait_seconds", 2)]:
        bounds = found.values_of("le", f"{name}_bucket")
        assert len(bounds) == len(work.BUCKET_BOUNDS) + 1
        for bound in bounds:
            within = sum(time * factor / 1000 <= float(bound) for time in times)
            assert found(f"{name}_bucket", le=bound) == within
        assert found(f"{name}_sum") == pytest.approx(sum(times) * factor / 1000)
        assert found(f"{name}_count") == len(times)


def test_queues_report_their_jobs_age_and_pause(fleet):
    fleet.run("a", queue="mail")
    fleet.relay.send_task("a", queue="mail")
    fleet.relay.send_task("a", queue="later", countdown=600)
    fleet.relay.inspector.pause("mail")
    fleet.move_to(100)
    found = scrape(fleet.relay)
    assert found("relay_jobs", queue="mail", state="pending") == 1
    assert found("relay_jobs", queue="mail", state="completed") == 1
    assert found("relay_jobs", queue="later", state="scheduled") == 1
    assert found("relay_jobs") == 3
    assert 80 < found("relay_queue_oldest_pending_seconds", queue="mail") < 120
    assert found("relay_queue_oldest_pending_seconds", queue="later") == 0
    assert found("relay_queue_paused", queue="mail") == found("relay_queue_paused") == 1


def test_thousands_of_queues_and_names_get_bounded_labels_and_exact_totals(fleet):
    send = fleet.relay.send_task
    for number in range(1100):
        send(f"typo{number}").cancel()
    fleet.run("real")
    for number in range(1050):
        fleet.run("tenant", queue=f"q{number}")
    for number in range(600):
        send(f"new{number}", queue="zz")
    while fleet.claim(200)[2]:
        pass
    found = {family.name: family.samples for family in RelayCollector(fleet.relay).collect()}

    def by(label, name):
        totals = {}
        for sample in found[name]:
            totals[sample.labels[label]] = totals.get(sample.labels[label], 0) + sample.value
        return totals

    assert len(metrics.counters(fleet.store)) == 2000
    assert len(found["relay_tasks_in_progress"]) == 2500
    assert by("task", "relay_tasks_processed")["real"] == 1
    assert by("task", "relay_tasks_cancelled")["(other)"] == 100
    assert by("task", "relay_tasks_in_progress")["(other)"] == 100
    assert sum(by("task", "relay_tasks_processed").values()) == 1051
    jobs = by("queue", "relay_jobs")
    assert (len(jobs), jobs["zz"], sum(jobs.values())) == (501, 600, 1100 + 1051 + 600)


def test_odd_and_damaged_names_stay_text(fleet, project):
    fleet.run("größe{a=b},#<i>")
    for name in (b"a b\\\n} 1\nrelay_up 0\x1b\xff", b"x" * 1500):
        job = fleet.relay.send_task("a")
        project.server.client.hset(project.prefix + "jobs", job.id, b'[1,"default","%s"]' % name)
        # As for a plain job, whose record alone names its task.
        project.server.client.hdel(project.prefix + "facts", job.id)
    _, token, [(queue, ids)] = fleet.claim(2)
    running = scrape(fleet.relay)
    crash = work.Outcome("crashed", queue, token, ids, error='{"type":"WorkerLost","at":0}')
    work.settle(fleet.store, [crash])
    crashed = scrape(fleet.relay)
    for found in (running, crashed):
        assert found.values_of("task", "relay_tasks_in_progress") == {
            "größe{a=b},#<i>",
            r"a b\\n} 1\nrelay_up 0\x1b\xff",
            "(unknown)",
        }
        assert found("relay_up") == 1
    promtool("check", "metrics", input=crashed.text)


@pytest.mark.parametrize("fault", ["refuse", "silence"])
def test_with_redis_down_a_scrape_is_relay_up_0_and_no_more(project, fault, caplog):
    with Proxy(project.server) as proxy:
        relay = project.app(url=proxy.url).relay
        assert scrape(relay)("relay_up") == 1
        getattr(proxy, fault)()
        assert [(s.name, s.value) for s in scrape(relay).samples] == [("relay_up", 0)]
        assert "is unavailable" in caplog.text
        proxy.restore()
        assert scrape(relay)("relay_up") == 1


def test_registering_does_not_connect_and_claims_every_name(project):
    relay, registry = project.app().relay, CollectorRegistry(auto_describe=True)
    registry.register(RelayCollector(relay))
    assert "_store" not in vars(relay.engine)
    with pytest.raises(ValueError, match="relay_task_wait_seconds_bucket"):
        registry.register(RelayCollector(relay))
    assert registry.get_sample_value("relay_up") == 1
    with pytest.raises(ConfigurationError, match="give your Relay"):
        RelayCollector("shop")


def test_the_manual_and_the_alerts_name_the_metrics_that_exist():
    names = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in RelayCollector(Relay("shop")).describe()
    }
    manual = (ROOT / "docs/metrics.md").read_text()
    assert set(re.findall(r"(?m)^\| `(relay_\w+)`", manual)) == names
    alerts = (ROOT / "examples/prometheus/alerts.yml").read_text()
    assert set(re.findall(r"relay_\w+", alerts)) <= names


def test_the_alert_rules_pass_their_own_tests():
    promtool("check", "config", "prometheus.yml", cwd=ROOT / "examples/prometheus")
    promtool("test", "rules", "alerts_test.yml", cwd=ROOT / "examples/prometheus")
