"""Jobs under `flask relay worker`, from an app factory."""

import sys

import pytest

from relay import JobFailed
from tests.support.project import Project
from tests.support.servers import wait_until

APP = """
from contextlib import contextmanager
from flask import Flask, g, url_for
from flask_sqlalchemy import SQLAlchemy
from relay_flask import Relay

relay, db = Relay(), SQLAlchemy()

class Plugin:
    @hookimpl
    @contextmanager
    def relay_job_context(self, job):
        g.setdefault("jobs", []).append(job.id)
        yield

    @hookimpl
    def relay_job_outcome(self, outcome):
        mark("outcome", id=outcome.id, g=list(g), url=url_for("index", _external=True))
        g.used = True

relay.plugins.register(Plugin())

def begin():
    db.session.info.setdefault("jobs", []).append(current_job.id)

def end(fail):
    if fail:
        raise KeyError("no")
    return g.jobs, db.session.info["jobs"], url_for("index", _external=True)

@relay.task(max_retries=0)
def work(fail=False):
    begin()
    time.sleep(0.01)
    return end(fail)

@relay.task(max_retries=0)
async def awork(fail=False):
    begin()
    await asyncio.sleep(0.01)
    return end(fail)

def create_app():
    app = Flask(__name__)
    app.config.update(RELAY_URL=URL, RELAY_BASE_URL="https://a.example/shop")
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite://"
    db.init_app(app)
    relay.init_app(app)
    app.add_url_rule("/", "index", lambda: work.delay().id)
    app.teardown_appcontext(lambda error: mark("teardown", error=repr(error)))
    return app
"""

INDEX = "https://a.example/shop/"


@pytest.fixture(scope="module")
def site(tmp_path_factory, server):
    project = Project(tmp_path_factory.mktemp("site"), server)
    project.tasks = project.module(f"URL = {server.url!r}", APP)
    project.flask = project.tasks.create_app()
    project.command = [sys.executable, "-m", "flask", "--app", project.name, "relay"]
    project.worker("--concurrency", 3)
    yield project
    project.close()


def test_a_view_enqueues_and_the_worker_runs(site):
    job_id = site.flask.test_client().get("/").text
    assert site.tasks.relay.job(job_id).get(20) == ([job_id], [job_id], INDEX)


@pytest.mark.parametrize("name", ["work", "awork"])
def test_each_job_and_outcome_has_its_own_g_and_session(site, name):
    jobs = getattr(site.tasks, name).delay_many([()] * 12)
    assert [job.get(20) for job in jobs] == [([job.id], [job.id], INDEX) for job in jobs]
    wait_until(lambda: {job.id for job in jobs} <= {mark["id"] for mark in site.marks("outcome")})
    assert all((mark["g"], mark["url"]) == ([], INDEX) for mark in site.marks("outcome"))


@pytest.mark.parametrize("name", ["work", "awork"])
def test_teardown_sees_the_exception(site, name):
    good, bad = getattr(site.tasks, name).delay_many([(False,), (True,)])
    good.get(20)
    with pytest.raises(JobFailed):
        bad.get(20)
    errors = {mark["job"]: mark["error"] for mark in site.marks("teardown")}
    assert (errors[good.id], errors[bad.id]) == ("None", "KeyError('no')")
