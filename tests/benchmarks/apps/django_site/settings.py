from ..trial import system

SECRET_KEY = "benchmark"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = f"{__package__}.urls"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
INSTALLED_APPS = ["relay_django", __package__] if system == "relay" else []
RELAY = {"NAME": "bench"}
