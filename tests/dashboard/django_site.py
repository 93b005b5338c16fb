"""A Django project in one file, with the usual middleware. Prints its port, then serves."""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path
from werkzeug.serving import make_server


def main(url, name):
    settings.configure(
        SECRET_KEY="for tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.sqlite3"}},
        INSTALLED_APPS=[
            *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")),
            "relay_django",
        ],
        MIDDLEWARE=[
            "django.middleware.security.SecurityMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        RELAY={"URL": url, "NAME": name},
    )
    django.setup()
    from django.contrib.auth import login
    from django.contrib.auth.models import Permission, User

    from relay_django import dashboard

    def log_in(request, name):
        login(request, User.objects.get(username=name))
        return HttpResponse("Welcome")

    global urlpatterns
    urlpatterns = [
        path("login/<name>", log_in),
        path("ops/relay/", include("relay_django.dashboard")),
        path("wall/", include(dashboard.urls(authorize=lambda request: True, read_only=True))),
    ]
    call_command("migrate", verbosity=0, skip_checks=False)
    call_command("remove_stale_contenttypes", interactive=False)
    User.objects.create(username="root", is_superuser=True)
    User.objects.create(username="staff", is_staff=True)
    for verb in ("view", "manage"):
        permission = Permission.objects.get(codename=f"{verb}_relay")
        User.objects.create(username=verb).user_permissions.add(permission)
    server = make_server("127.0.0.1", 0, get_wsgi_application(), threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
