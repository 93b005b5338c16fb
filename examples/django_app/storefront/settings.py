"""A small shop whose slow and unreliable work runs in background jobs. For development only."""

import os
from pathlib import Path

BASE_DIR = Path(__file__).resolve().parent.parent

SECRET_KEY = "for development only"
DEBUG = True
ROOT_URLCONF = "storefront.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MIDDLEWARE = ["django.middleware.csrf.CsrfViewMiddleware"]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ.get("SHOP_DATABASE", BASE_DIR / "shop.sqlite3"),
        # Jobs that a view enqueues are sent when its transaction commits.
        "ATOMIC_REQUESTS": True,
    }
}

# This is the whole set-up. Without RELAY = {"URL": ...} or RELAY_URL, the embedded server is used.
INSTALLED_APPS = ["relay_django", "shop"]
