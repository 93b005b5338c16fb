import os
import shutil
import threading

import pytest

from relay.dashboard.standalone import listen

TASKS = """
@relay.task(name="echo", retention=600)
def echo(value=None):
    return value

@relay.task(name="fail", max_retries=0)
def fail(kind="ValueError", text="it broke"):
    raise getattr(__import__("builtins"), kind)(text)

@relay.task(name="login", max_retries=1, retry_backoff=0.001)
def login(user, password, options=None):
    raise PermissionError(f"{user} cannot log in with {password!r}")

@relay.task(name="gated", max_concurrency=1)
def gated():
    current_job.set_progress(3, 10, "rows")
    while not current_job.cancelled:
        time.sleep(0.01)
"""


@pytest.fixture
def app(project):
    return project.app(TASKS)


@pytest.fixture
def serve():
    """Runs a WSGI server in a thread, and returns its address."""
    servers = []

    def serve(server):
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.port}"

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture
def url(app, serve):
    return serve(listen(app.relay.inspector))


# For a module only: Playwright's event loop would be in the way of other tests' asyncio.run().
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Says yes to every question. A script's error or a breach of the policy fails the test."""
    page, faults = browser.new_page(), []
    page.on("dialog", lambda dialog: dialog.accept())
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert faults == []
