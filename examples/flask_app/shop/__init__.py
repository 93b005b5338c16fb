"""A small shop whose slow and unreliable work runs in background jobs."""

from flask import Flask

from shop.extensions import db, relay
from shop.models import add_sample_orders
from shop.views import pages


def create_app() -> Flask:
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///shop.sqlite3"
    app.config["RELAY_BASE_URL"] = "http://127.0.0.1:5000"
    app.config.from_prefixed_env()
    db.init_app(app)
    relay.init_app(app)
    app.register_blueprint(pages)

    @app.cli.command("init-db")
    def init_db() -> None:
        """Create the tables, with some orders."""
        db.create_all()
        add_sample_orders()

    return app
