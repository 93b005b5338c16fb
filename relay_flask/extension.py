"""The extension object."""

from __future__ import annotations

from typing import Any

from flask import Flask, appcontext_pushed, current_app, has_app_context

from relay import BaseRelay, ConfigurationError, Engine
from relay.cli import RelayGroup
from relay_flask.plugin import FlaskPlugin


class Relay(BaseRelay):
    """Declares tasks for any number of apps. Keywords are settings, and beat `app.config`."""

    rank = 1

    def __init__(self, app: Flask | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.plugins.register(FlaskPlugin(), "flask")
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        if "relay" in app.extensions:
            raise ConfigurationError(f"The app {app.name!r} has a Relay; call init_app only once.")
        engine = self.add_engine(app)
        engine.read_settings()
        app.extensions["relay"] = engine
        app.cli.add_command(RelayGroup(lambda: engine))
        # Not now, as db.init_app may come later. No session exists before a context does.
        appcontext_pushed.connect(_watch_database, app)

    def current_engine(self) -> Engine | None:
        if not has_app_context():
            return None
        engine: Engine | None = current_app.extensions.get("relay")
        return engine if engine is not None and engine.plugins is self.plugins else None


def _watch_database(app: Flask) -> None:
    # Only once: a receiver would slow every job's context.
    appcontext_pushed.disconnect(_watch_database, app)
    if "sqlalchemy" in app.extensions:
        from relay_flask import transactions

        transactions.watch(app.extensions["sqlalchemy"].session)
