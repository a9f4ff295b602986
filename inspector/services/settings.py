"""A cluster's settings, with those that a user has pasted for it."""

import hashlib
import shutil
from functools import lru_cache
from pathlib import Path

from inspector import home
from inspector.options import options
from inspector.services import store
from segments.disk.inventory import Cluster
from segments.disk.node_settings import NodeSettings
from segments.insight.settings.pasted import Pasted
from segments.insight.settings.pasted_text import parse_pasted
from segments.insight.settings.sources import Settings


def settings_for(cluster: Cluster, what_if: dict[str, str] | None = None) -> Settings:
    """The cluster's settings, including those that were pasted for it."""
    return Settings(cluster, _parsed(pasted_texts(cluster)), what_if, show_secrets=options().show_secrets)


def pasted_nodes(cluster: Cluster) -> list[NodeSettings]:
    return found.nodes if (found := _parsed(pasted_texts(cluster))) else []


def pasted_texts(cluster: Cluster) -> tuple[str, ...]:
    return () if cluster.sandbox else tuple(store.load(_store_name(cluster)) or ())


def save_pasted(cluster: Cluster, texts: list[str]) -> None:
    store.save(_store_name(cluster), texts)


def forget_pasted(cluster: Cluster) -> None:
    store.forget(_store_name(cluster))
    shutil.rmtree(_files_folder(cluster), ignore_errors=True)


def hand_over_pasted(old: Cluster, new: Cluster) -> None:
    """Keep the pasted settings with a cluster whose id a rescue or its undo has changed."""
    if old.key != new.key and (texts := pasted_texts(old)):
        save_pasted(new, list(dict.fromkeys((*pasted_texts(new), *texts))))
        forget_pasted(old)


def pasted_files(cluster: Cluster) -> list[Path]:
    """Each pasted text as a private file, for a command's `--settings`. Those that are missing are written."""
    paths = []
    for text in map(str.encode, pasted_texts(cluster)):
        paths.append(path := _files_folder(cluster) / f"{_short_hash(text)}.txt")
        if not (path.is_file() and path.read_bytes() == text):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            path.write_bytes(text)
    return paths


def _files_folder(cluster: Cluster) -> Path:
    return home.folder() / f"settings-{_short_hash(cluster.key.encode())}"


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _store_name(cluster: Cluster) -> str:
    return f"pasted-settings:{cluster.key}"


@lru_cache(maxsize=4)
def _parsed(texts: tuple[str, ...]) -> Pasted | None:
    found = None
    for text in texts:
        found = parse_pasted(text.encode(), found)
    return found
