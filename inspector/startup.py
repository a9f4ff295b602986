"""What `segscope serve` and `manage.py runserver` both do before the first request."""

import ctypes
import fcntl
import os
import platform
import secrets
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection
from django.db.migrations.loader import MigrationLoader
from django.urls import reverse

from inspector import __version__, home
from inspector.escaping import escape_line
from inspector.options import ServerOptions, is_loopback, options
from inspector.services import checks, inventories, jobs
from segments.disk.discovery import discover
from segments.engine.sandbox import settle
from segments.errors import SegscopeError
from segments.lab import demo

_M_ARENA_MAX = -8  # from malloc.h


def choose_options(
    paths: Sequence[Path],
    *,
    host: str,
    allowed_hosts: Sequence[str] = (),
    token: str | None = None,
    no_token: bool = False,
    **others: Any,
) -> ServerOptions:
    """The server's options. Checks the paths, and decides whether a token is needed."""
    if no_token and not is_loopback(host):
        raise SegscopeError("usage", f"--no-token is for loopback only, and {host!r} is not.", field="no-token")
    given = tuple(Path(os.path.abspath(path)) for path in paths)
    real = any(map(inventories.holds_real_data, discover(given).clusters))
    exposed = bool(allowed_hosts) or not is_loopback(host)
    generate = not (token or no_token) and (real or exposed or inventories.keeps_real_data())
    return ServerOptions(
        paths=given,
        host=host,
        allowed_hosts=tuple(name.lower().partition(":")[0] for name in allowed_hosts),
        token=secrets.token_hex(24) if generate else token,
        token_is_generated=generate,
        synthetic_only=not (token or no_token or generate),
        **others,
    )


def install(chosen: ServerOptions) -> None:
    """Put the options in Django's settings. Call it before the WSGI handler is made, which reads the prefix."""
    settings.SEGSCOPE = chosen
    if chosen.url_prefix:
        settings.FORCE_SCRIPT_NAME = settings.CSRF_COOKIE_PATH = chosen.url_prefix
        settings.STATIC_URL = f"{chosen.url_prefix}/static/"


def start() -> None:
    """Migrate the database, prepare the sandboxes, and start the scheduled checks."""
    _limit_malloc_arenas()
    _migrate()
    _prepare_sandboxes()
    # These take too long for the first request: importing the views, and loading each cluster's last check.
    reverse("overview")
    for cluster in inventories.current().clusters:
        checks.state(cluster)
    # After each system call, a request waits this long for a job to let go of the interpreter. The default is 5 ms.
    sys.setswitchinterval(0.0003)
    threading.Thread(target=checks.keep_watch, name="watch", daemon=True).start()


def _limit_malloc_arenas() -> None:
    """glibc reserves 64 MiB of address space for each thread. Under `ulimit -v`, the idle ones would take all of it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def _prepare_sandboxes() -> None:
    try:
        demo.ensure_demo(home.demo())
    except (SegscopeError, OSError) as error:  # Real directories can be served all the same.
        print(escape_line(f"note: the demo could not be made: {error}"), file=sys.stderr)
    for root in (*inventories.own_sandboxes(), *inventories.current().paths):
        settle(root)


def stop() -> None:
    """Stop the work in the background, since the process cannot end before it has."""
    checks.end_watch()
    jobs.shut_down()


def _migrate() -> None:
    database = Path(connection.settings_dict["NAME"])
    # Two servers may start at once with one home.
    with open(home.folder() / "migrate.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            loader = MigrationLoader(connection)
            if newer := loader.applied_migrations.keys() - loader.disk_migrations.keys():
                message = f"{database} was written by a newer Segscope ({max(newer)[1]}). Upgrade, or delete the file."
                raise SegscopeError("newer-format", message)
            if loader.disk_migrations.keys() - loader.applied_migrations.keys():
                call_command("migrate", verbosity=0, skip_checks=True)
        except DatabaseError as error:
            advice = "" if isinstance(error, OperationalError) else " It holds only jobs and check results: delete it."
            raise SegscopeError("bad-database", f"{database} cannot be used: {error}.{advice}") from error


def welcome(port: int) -> str:
    served = options()
    for note in inventories.current().notes:
        if note.code != "archive-member":  # Unpacking has named those.
            print(escape_line(f"note: {note.path}: {note.message}"), file=sys.stderr)
    host = socket.gethostname() if served.host in ("", "0.0.0.0", "::") else served.host.strip("[]")
    link = f"http://{f'[{host}]' if ':' in host else host}:{port}{served.url_prefix}/"
    if served.token:
        link += f"?token={quote(served.token, safe='')}"
    return f"Segscope {__version__} is running. Stop it with Ctrl-C.\n\n    {link}\n"
