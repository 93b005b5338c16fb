"""relay for Flask: settings from `app.config`, an app context for each job, `flask relay`."""

from relay_flask.extension import Relay

__all__ = ["Relay"]
