"""Who gets in, and which requests may change something."""

import re

import pytest
from flask import Flask, g, redirect, request
from werkzeug.test import Client

import relay_flask
from relay import ConfigurationError
from relay.dashboard import Dashboard
from relay.dashboard.standalone import Guard, listen
from relay_flask.dashboard import mount_dashboard


def standalone(app, names=(), password=None, read_only=False):
    return Client(Guard(Dashboard(app.relay.inspector), names, password, read_only))


def mounted(project, *prefix, **options):
    host = Flask("host")
    host.testing = True
    relay_flask.Relay(host, url=project.server.url, name=project.name)
    host.before_request(lambda: g.setdefault("user", request.headers.get("User")) and None)
    mount_dashboard(host, *prefix, **options)
    return host.test_client()


def post(client, path, headers=None, prefix="", **form):
    client.get(f"{prefix}/", headers=headers)
    token = client.get_cookie("relay_token", path=f"{prefix}/").value
    return client.post(prefix + path, headers=headers, data={"relay_token": token} | form)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((name, 200) for name in ("LOCALHOST:1", "127.0.0.1:8765", "[::1]:80", "jobs.example")),
        *((name, 400) for name in ("other.example", "localhost.other.example", "192.0.2.1")),
    ],
)
def test_only_known_host_names_are_answered(app, host, status):
    client = standalone(app, [" Jobs.Example:443"])
    assert client.get("/", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "jobs.example"])
def test_an_address_beyond_loopback_needs_a_password(app, host):
    with pytest.raises(ConfigurationError, match="needs a password"):
        listen(app.relay.inspector, host, password="")


def test_a_busy_port_is_named(app, url):
    with pytest.raises(ConfigurationError, match="Try another --host or --port"):
        listen(app.relay.inspector, port=int(url.rpartition(":")[2]))


def test_the_password_guards_every_path(app):
    client = standalone(app, password="sésame")
    for path in ("/", "/static/dashboard.css"):
        logins = (None, ("ops", ""), ("ops", "sesame"), ("ops", "sésame"))
        assert [client.get(path, auth=login).status_code for login in logins] == [401] * 3 + [200]


@pytest.mark.parametrize(
    ("headers", "form", "allowed"),
    [
        ({}, {}, True),
        ({"Origin": "http://localhost"}, {}, True),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, {}, True),
        ({}, {"relay_token": ""}, False),
        ({}, {"relay_token": "é"}, False),
        ({"Origin": "http://localhost:3000"}, {}, False),
        ({"Origin": "null"}, {}, False),
        ({"Sec-Fetch-Site": "same-site"}, {}, False),
        ({"Sec-Fetch-Site": "cross-site"}, {}, False),
    ],
)
def test_an_action_needs_our_own_form(app, headers, form, allowed):
    response = post(standalone(app), "/queue/pause", headers, queue="mail", **form)
    assert response.status_code == (303 if allowed else 403)
    assert app.relay.inspector.queues() == (["mail"] if allowed else [])


def test_no_action_answers_a_get_or_a_read_only_visitor(app):
    job, client = app.echo.delay(), standalone(app, read_only=True)
    for path in (
        "/queue/pause",
        "/jobs/delete",
        "/failures/run",
        "/schedule/fire",
        "/batch/cancel",
    ):
        assert client.get(path).status_code == 405
        assert "is read-only" in post(client, path, queue="default", id=job.id).text
    for path in ("/", "/jobs", f"/job?id={job.id}"):
        assert "<button" not in client.get(path).text.partition("<main")[2].replace("<button>F", "")
    assert job.state == "pending"


@pytest.mark.parametrize("back", ["//other.example", "https://other.example", "/\\x", "/?a\nb"])
def test_an_action_leads_back_only_to_the_dashboard(app, back):
    assert post(standalone(app), "/queue/resume", queue="mail", back=back).location == "/"


def test_pages_are_under_a_strict_policy_and_bad_input_is_named(app):
    client = standalone(app)
    for path, status, text in (
        ("/jobs?state=+Archived", 200, "No archived jobs"),
        ("/jobs?state=success", 400, "completed"),
        ("/jobs?queue=a+b", 400, "queue"),
        ("/jobs?queue=a&cursor=x", 400, "cursor"),
        ("/job?id=absent", 404, "absent"),
        ("/job", 400, "id"),
        ("/batch?id=absent", 404, "absent"),
        ("/failures?search=many", 400, "search"),
        ("/nowhere", 404, "Not Found"),
    ):
        response = client.get(path)
        assert (response.status_code, text in response.text) == (status, True), path
        policy = response.headers["Content-Security-Policy"]
        assert set(re.findall(r"'.*?'|\*|:", policy)) == {"'none'", "'self'"}
        assert response.cache_control.no_store


def test_flask_denies_everyone_by_default(project):
    client = mounted(project)
    for response in (client.get("/relay/"), client.post("/relay/queue/pause")):
        assert (response.status_code, "authorize=" in response.text) == (403, True)


def test_flask_takes_only_true_for_a_yes(project):
    assert mounted(project, authorize=lambda: None).get("/relay/").status_code == 403
    assert mounted(project, authorize=lambda: redirect("/in")).get("/relay/").location == "/in"
    with pytest.raises(ConfigurationError, match="Return True or False"):
        mounted(project, authorize=lambda: "".isdigit).get("/relay/")


@pytest.mark.parametrize("prefix", ["", "/v1.0/jobs"])
def test_flask_asks_in_its_own_context_and_logs_who_acted(project, caplog, prefix):
    client = mounted(
        project,
        prefix,
        authorize=lambda: g.user is not None,
        read_only=lambda: g.user != "ops",
        identify=lambda: g.user,
    )
    assert client.get(f"{prefix}/").status_code == 403
    assert post(client, "/queue/pause", {"User": "guest"}, prefix, queue="a").status_code == 403
    assert post(client, "/queue/pause", {"User": "ops"}, prefix, queue="a").location == f"{prefix}/"
    assert caplog.messages == ["Dashboard action by ops: pause queue 'a'"]


def test_links_follow_the_hosts_own_root(project):
    client = mounted(project, authorize=lambda: True)
    page = client.get("/relay/", base_url="https://localhost/shop")
    assert 'href="/shop/relay/workers"' in page.text
    assert client.get("/relay/what%3F").status_code == 404
    assert "Secure; HttpOnly; Path=/shop/relay/" in page.headers["Set-Cookie"]
