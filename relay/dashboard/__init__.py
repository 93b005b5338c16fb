"""The dashboard: one small Flask app on `relay.inspector`, served alone or inside another app."""

from relay.dashboard.access import Visitor, admits
from relay.dashboard.app import Dashboard

__all__ = ["Dashboard", "Visitor", "admits"]
