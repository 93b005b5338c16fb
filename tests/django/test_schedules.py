import subprocess
import sys

SCRIPT = """
import django
from django.apps import AppConfig
from django.conf import settings
from relay_django import relay

task = relay.task(name="noop")(lambda: None)

class Shop(AppConfig):
    name, label = "json", "shop"

    def ready(self):
        relay.schedules.add("ready", task.s(), every=60)

settings.configure(INSTALLED_APPS=["relay_django", "__main__.Shop"], RELAY={given!r})
django.setup()
relay.schedules.add("script", task.s(), every=60)
print([(schedule.name, schedule.persistent) for schedule in relay.schedules.list()])
"""


def test_ready_declares_its_schedules_and_later_code_stores_them(project):
    script = SCRIPT.format(given={"URL": project.server.url, "NAME": project.name})
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[('ready', False), ('script', True)]\n", done.stderr
