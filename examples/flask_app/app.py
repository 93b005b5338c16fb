"""Where the `flask` command finds the app."""

from shop import create_app

app = create_app()
