"""relay for Django: settings from `RELAY`, jobs that wait for the commit, `manage.py relay`."""

from relay_django.extension import relay

__all__ = ["relay"]
