"""Pages that need Django, some of them Flask too. Both are imported late."""

import io
import json
import os
import unittest
from unittest.mock import Mock

from relay import current_job
from tests.docs.flask_preludes import database, flask_app
from tests.docs.plain_preludes import result


def django_project(stage, *settings_blocks):
    """Start Django with the page's module as its settings, URLs and one app."""
    import django
    from django.urls import include, path

    stage.assume(
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "shop"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
        ALLOWED_HOSTS=["testserver"],
        ROOT_URLCONF="shop",
        SECRET_KEY="for a test",
    )
    for text in settings_blocks:
        stage.play(text)
    if "relay_django" not in stage.shop.INSTALLED_APPS:
        stage.shop.INSTALLED_APPS.append("relay_django")
    os.environ["DJANGO_SETTINGS_MODULE"] = "shop"
    django.setup()

    from django.db import transaction

    from relay_django import relay

    stage.assume(include=include, path=path, urlpatterns=[], transaction=transaction)
    stage.assume(relay=relay, current_job=current_job)
    return relay


def order_model(stage):
    from django.db import connection, models

    class Order(models.Model):
        total = models.IntegerField(default=10)
        paid = models.BooleanField(default=False)
        receipt_sent = models.BooleanField(default=False)

        class Meta:
            app_label = "shop"

        def mark_paid(self):
            self.paid = True
            self.save()

        def grant(self, amount):
            self.total += amount
            self.save()

    with connection.schema_editor() as editor:
        editor.create_model(Order)
    stage.assume(Order)
    return Order


def page_readme(stage):
    app = stage.play("Flask(__name__)").app
    job_id = app.test_client().post("/add/2/3").json["job"]
    assert stage.shop.relay.job(job_id).get() == 5
    django_project(stage, *["INSTALLED_APPS" for b in stage.unplayed if "INSTALLED_APPS" in b.text])
    order_model(stage)


def page_django(stage):
    django_project(stage, "# settings.py")
    stage.assume(output=io.StringIO())
    stage.play("# shop/tasks.py").send_receipt.delay(7)
    [queue] = json.loads(stage.play("call_command").output.getvalue())
    assert (queue["queue"], queue["pending"]) == ("mail", 1)


def page_django_tasks(stage):
    django_project(stage, "# settings.py", 'TASKS["patient"]')
    shop = stage.play_rest()
    patient = shop.send_receipt.using(backend="patient")
    stage.jobs.drain()
    shop.result.refresh()
    assert (shop.result.status, patient.get_backend().check()) == ("SUCCESSFUL", [])


def page_best_practices(stage):
    django_project(stage)
    order = order_model(stage).objects.create()
    stage.assume(payments=Mock())
    shop = stage.play()
    first, _ = shop.charge.delay_many([(order.pk,)] * 2)
    stage.jobs.drain()
    shop.payments.charge.assert_called_once_with(10, idempotency_key=first.id)


def page_transactions(stage):
    django_project(stage)
    order_model(stage)
    stage.play("def send_missed_receipts")
    shop = stage.play("transaction.atomic()")
    shop.send_missed_receipts()
    stage.jobs.assert_enqueued(shop.send_receipt, args=(shop.order.pk,))
    stage.jobs.drain()

    row = database(stage, flask_app(stage))()
    stage.assume(order=row, send_receipt=shop.relay.task(lambda order_id: None, name="receipt"))
    stage.play("db.session")
    stage.jobs.assert_enqueued("receipt", args=(row.id,))


def page_resumable_jobs(stage):
    from sqlalchemy import select

    django_project(stage)
    stage.assume(select, notify=Mock(), User=order_model(stage))
    shop = stage.play("def notify_all")
    result(stage, shop.notify_all, [1, 2])
    assert shop.notify.call_count == 2

    shop.User.objects.create()
    result(stage, stage.play("# Django").grant_credits)
    assert shop.User.objects.get().total == 20

    stage.assume(User=database(stage, flask_app(stage)))
    shop.db.session.add(user := shop.User())
    shop.db.session.commit()
    result(stage, stage.play("def users_after").grant_credits)
    assert user.credits == 10


def page_testing(stage):
    from django.http import HttpResponse
    from django.test import Client

    relay, outbox = django_project(stage), []

    @relay.task(queue="mail")
    def send_receipt(order_id):
        outbox.append(f"Your order {order_id}")

    @relay.task
    def charge(order_id):
        assert current_job.retries, "The first run fails."

    def orders(request):
        return HttpResponse(send_receipt.delay(1).id)

    import pytest

    stage.assume(send_receipt, charge, pytest=pytest, outbox=outbox, relay_jobs=stage.jobs)
    stage.shop.urlpatterns.append(stage.shop.path("orders", orders))
    shop = stage.play_rest()
    shop.test_an_order_gets_a_receipt(Client(), stage.jobs)
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(shop.OrderTests)
    assert unittest.TextTestRunner().run(tests).wasSuccessful()
    assert len(outbox) == 2


def page_metrics(stage):
    from django.test import Client
    from werkzeug.test import Client as WsgiClient

    django_project(stage)
    app = flask_app(stage)
    os.environ["METRICS_TOKEN"] = token = "a long and random token"
    stage.assume(os)
    shop = stage.play_rest()
    for client in (app.test_client(), Client(), WsgiClient(shop.application)):
        assert client.get("/metrics").status_code == 401
        answer = client.get("/metrics", headers={"Authorization": f"Bearer {token}"})
        assert "relay_up 1" in answer.text
    assert shop.REGISTRY.get_sample_value("relay_up") == 1


def page_dashboard(stage):
    from django.urls import resolve

    django_project(stage)
    app = flask_app(stage)
    stage.assume(current_user=Mock(is_authenticated=True, is_admin=True))
    job = stage.shop.relay.task(lambda: 1 / 0, max_retries=0).delay()
    stage.jobs.drain(raise_errors=False)
    stage.play_rest()
    assert app.test_client().get("/relay/").status_code == 200
    assert resolve("/relay/")
    assert job.state == "pending"
    job.cancel()
