"""Pages that need Flask. It is imported late, so that other pages start quickly."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

from relay import current_job
from tests.docs.plain_preludes import result


def flask_app(stage):
    from flask import Flask

    from relay_flask import Relay

    app = Flask("shop")
    app.config.update(TESTING=True, SECRET_KEY="for a test", SQLALCHEMY_DATABASE_URI="sqlite://")
    # A namespace of its own, as some pages have a Django project too.
    stage.assume(app=app, relay=Relay(app, name="flask"), current_job=current_job)
    return app


def database(stage, app):
    """Returns a model with a number `credits`. The app's context stays open."""
    from flask_sqlalchemy import SQLAlchemy

    db = SQLAlchemy(app)

    class Row(db.Model):
        id = db.Column(db.Integer, primary_key=True)
        credits = db.Column(db.Integer, default=0)

    app.app_context().push()
    db.create_all()
    stage.assume(db=db)
    return Row


def page_flask(stage):
    sys.modules["shop.extensions"] = stage.play("# shop/extensions.py")
    stage.play("# shop/tasks.py")
    app = stage.play("def create_app").create_app()
    stage.assume(app=app)
    job = stage.play("def job_status").send_receipt.delay(7)
    assert app.test_client().get(f"/jobs/{job.id}").json["state"] == "pending"
    assert app.test_client().get("/jobs/none").status_code == 404


def page_limits(stage):
    app = flask_app(stage)
    stage.assume(client=Mock(), current_user=SimpleNamespace(id=7), build_export=lambda: "ready")
    shop = stage.play_rest()
    shop.client.complete.return_value = SimpleNamespace(total_tokens=5, text="an answer")
    shop.fetch.delay("url")
    shop.send.delay("acme", "ada")
    assert result(stage, shop.complete, "a question") == "an answer"
    assert [app.test_client().post("/export").status_code for _ in range(6)] == [200] * 5 + [429]
