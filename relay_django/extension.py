"""The project's one `relay` object."""

from __future__ import annotations

from relay import BaseRelay, ConfigurationError, Engine
from relay_django.plugin import DjangoPlugin


class DjangoRelay(BaseRelay):
    rank = 2

    def __init__(self) -> None:
        super().__init__()
        self.plugin = DjangoPlugin()
        self.plugins.register(self.plugin, "django")
        self._engine: Engine | None = None

    def start(self, **defaults: object) -> None:
        """Create the engine, as Django loads its apps."""
        if self._engine is None:
            self._engine = self.add_engine(**defaults)

    def current_engine(self) -> Engine | None:
        return self._engine

    def find_engine(self) -> Engine:
        if self._engine is None:
            raise ConfigurationError(
                'Django has not loaded relay. Add "relay_django" to INSTALLED_APPS, and in a '
                "script call django.setup() first."
            )
        return self._engine


relay = DjangoRelay()
