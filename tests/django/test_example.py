import subprocess
import sys
from pathlib import Path

MANAGE = [sys.executable, Path(__file__).parents[2] / "examples" / "django_app" / "manage.py"]

VISIT = """
import contextlib
from django.core.management import call_command
from django.test import Client
from relay import JobFailed
from relay_django import relay

call_command("migrate", verbosity=0)
call_command("makemigrations", check=True)
client = Client(headers={"host": "127.0.0.1"})
print(client.get("/").text, client.get("/jobs/absent").status_code)
pages = [client.post(path).url for path in ("/exports", "/orders/1/charge", "/orders/2/receipt")]
for page in pages:
    with contextlib.suppress(JobFailed):
        relay.job(page.removeprefix("/jobs/")).get(timeout=30)
    print(client.get(page).text)
print(len(client.get("/exports/1.csv").text.splitlines()), "lines")
"""


def test_the_pages_follow_each_job_to_its_end(site):
    del site.env["DJANGO_SETTINGS_MODULE"]
    site.env["SHOP_DATABASE"] = str(site.folder / "shop.sqlite3")
    site.command = [*MANAGE, "relay"]
    site.worker()
    command = [*MANAGE, "shell", "-c", VISIT]
    pages = subprocess.check_output(command, cwd=site.folder, env=site.env, text=True)
    for text in (
        *("Export the orders", "404", '<a href="/exports/1.csv">', "201 lines"),
        *("order 1 is paid", "send_receipt: archived", "SkipRetry: order 2"),
    ):
        assert text in pages
