"""The command, and the mounts in Flask and Django."""

import gzip
import subprocess
import sys
import urllib.request

import pytest
from flask import Flask

from relay import ConfigurationError
from relay_flask import Relay
from relay_flask.metrics import mount_metrics
from tests.metrics.support import Scrape

DJANGO_SITE = """
import asyncio, django, sys
from django.conf import settings
from django.test import AsyncClient, Client
from django.urls import path

settings.configure(
    SECRET_KEY="key",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "relay_django"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3", "NAME": "absent/db", "ATOMIC_REQUESTS": True
        }
    },
    RELAY={"URL": sys.argv[1], "NAME": sys.argv[2]},
)
django.setup()
from relay_django.metrics import metrics_view

urlpatterns = [path("metrics", metrics_view(token="secret"))]
headers = {"Authorization": "Bearer secret"}
assert Client().get("/metrics").status_code == 401
assert b"relay_up 1" in asyncio.run(AsyncClient().get("/metrics", headers=headers)).content
response = Client().get("/metrics", headers=headers)
assert response["Content-Type"].startswith("text/plain; version="), response["Content-Type"]
print(response.content.decode())
"""


@pytest.fixture
def site(project):
    app = Flask(project.name)
    app.config["RELAY_URL"] = project.server.url
    Relay(app).send_task("a")
    return app


def test_the_command_serves_on_loopback_and_stops_cleanly(project):
    project.app().relay.send_task("a")
    command = [*project.command, "metrics", "--port", "0"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as served:
        try:
            url = served.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
                assert Scrape(response.read().decode())("relay_jobs", state="pending") == 1
            taken = project.cli("metrics", "--port", url.split(":")[2].removesuffix("/metrics"))
            assert taken.returncode == 1
            assert "in use. Give another --host or --port." in taken.stderr
        finally:
            served.terminate()
    assert served.returncode == 0


def test_flask_answers_only_to_the_token(site):
    mount_metrics(site, token="secret\n")
    client = site.test_client()
    for wrong in ("", "Bearer", "Bearer secre", "Basic secret", "Bearer sécret"):
        response = client.get("/metrics", headers={"Authorization": wrong})
        assert (response.status_code, b"relay_" in response.data) == (401, False)
    headers = {"Authorization": "bearer secret", "Accept-Encoding": "gzip"}
    text = gzip.decompress(client.get("/metrics", headers=headers).data).decode()
    assert Scrape(text)("relay_jobs", state="pending") == 1


def test_flask_can_be_public_on_any_path_and_speaks_openmetrics(site):
    mount_metrics(site, "/ops/jobs", public=True)
    accept = {"Accept": "application/openmetrics-text; version=1.0.0"}
    text = site.test_client().get("/ops/jobs", headers=accept).text
    assert "relay_up 1.0" in text
    assert text.endswith("# EOF\n")


@pytest.mark.parametrize(
    "access", [{}, {"token": " "}, {"token": 7}, {"public": "no"}, {"token": "a", "public": True}]
)
def test_a_mount_must_say_who_may_read_it(site, access):
    with pytest.raises(ConfigurationError, match=r"token=.*public=True"):
        mount_metrics(site, **access)


def test_flask_needs_its_relay_first():
    with pytest.raises(ConfigurationError, match="init_app"):
        mount_metrics(Flask("bare"), public=True)


def test_django_answers_with_no_login_and_no_database(project):
    project.app().relay.send_task("a")
    command = [sys.executable, "-c", DJANGO_SITE, project.server.url, project.name]
    site = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert site.returncode == 0, site.stderr
    assert Scrape(site.stdout)("relay_jobs", state="pending") == 1
