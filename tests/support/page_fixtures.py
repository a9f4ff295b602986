"""Fixtures for tests of pages: `browse` needs no server, `live` starts one, and `page` is a tab in Chromium."""

import pytest

from tests.support.browser import Server, open_chromium, watched_page

__all__ = ["browse", "chromium", "django_db_modify_db_settings", "home_with_demo", "live", "page"]


@pytest.fixture(scope="session")
def django_db_modify_db_settings(tmp_path_factory):
    """A file, as in the server: jobs write from their own threads, which an in-memory database does not bear."""
    from django.conf import settings

    settings.DATABASES["default"].setdefault("TEST", {})["NAME"] = str(tmp_path_factory.mktemp("db") / "test.sqlite3")


@pytest.fixture
def browse(settings, transactional_db, tmp_path_factory, monkeypatch):
    """`browse(path, ..., hide_payloads=True)` gives Django's test client for a server with those options."""
    from django.test import Client

    from inspector.options import ServerOptions
    from inspector.services import checks, inventories, jobs, pacing

    monkeypatch.setattr(pacing, "PAGE_SECONDS", 600)  # on a busy machine, any page would show only its progress
    monkeypatch.setenv("SEGSCOPE_HOME", str(tmp_path_factory.mktemp("home")))

    def start(*paths, **options):
        settings.SEGSCOPE = ServerOptions(paths=paths, **options)
        inventories.refresh()
        checks.state.cache_clear()
        return Client(HTTP_HOST="localhost")

    yield start
    jobs.shut_down()


@pytest.fixture
def home_with_demo(tmp_path_factory, demo):
    """`home_with_demo()` is a new home folder with its own copy of the demo, which a server then need not make."""
    from tests.support.tools import copy_sparse

    def make():
        home = tmp_path_factory.mktemp("home")
        copy_sparse(demo, home / "sandboxes" / "demo")
        return home

    return make


@pytest.fixture
def live(home_with_demo):
    """`live(path, "--hide-payloads")` runs `segscope serve` until the test ends. See `Server`."""
    servers = []

    def start(*arguments, home=None):
        servers.append(Server(arguments, home or home_with_demo()))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: Playwright's event loop would make Django refuse the database to later tests."""
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_page(chromium) as tab:
        yield tab
