from ..on_relay import work  # noqa: F401
