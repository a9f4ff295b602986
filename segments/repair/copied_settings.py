"""Rewrites a broker's settings for a copy, so that a broker which is started on it never touches the original."""

import os
import re
from pathlib import Path

from segments.disk.server_properties import ServerProperties, read_server_properties
from segments.errors import SegscopeError
from segments.format import names
from segments.format.properties import unicode_escaped
from segments.format.text import decode_text
from segments.repair.layout import CopyLayout

_DIR_SETTING = re.compile(r"(?m)^[ \t\f]*(?:log\.dirs?|metadata\.log\.dir)(?=[ \t\f=:]|$)(?:.*\\\n)*.*\n?")


def settings_to_rewrite(path: Path, layout: CopyLayout) -> ServerProperties | None:
    """The settings in a file, if they lead to the original. A broker's own are taken as discovery read them."""
    if path in layout.configs or path.name == names.META_PROPERTIES:
        return layout.configs.get(path)
    try:
        config = read_server_properties(path)
    except SegscopeError:
        return None
    relevant = config.names_log_dirs or path.name == "server.properties"
    return config if relevant and any(map(layout.place_of, config.log_dirs)) else None


def rewritten_settings(config: ServerProperties, layout: CopyLayout) -> bytes:
    """The file with every log dir moved into the copy, even one that was not copied."""
    text = _DIR_SETTING.sub("", decode_text(config.path.read_bytes()))
    for root in sorted(layout.roots, key=lambda root: -len(str(root))):
        pattern = rf"(?<![\w./-]){re.escape(str(root))}(?![\w.-])"
        text = re.sub(pattern, _escaped(str(layout.place_of(root))).replace("\\", "\\\\"), text)
    # An empty line comes first, in case the last one ends in a backslash.
    text = text.rstrip("\n") + "\n\n"
    for key, log_dirs in _dir_settings(config).items():
        if log_dirs:
            places = ",".join(str(_place_in_copy(each, layout)) for each in log_dirs)
            text += f"{key}={_escaped(places)}\n"
    return unicode_escaped(text, r"[^\x00-\xff]").encode("latin-1")


def _dir_settings(config: ServerProperties) -> dict[str, list[Path | str]]:
    """The folders that `log.dirs` and `metadata.log.dir` name. One that was not found is given as it was written."""
    properties = config.properties
    every: list[Path | str] = [*config.log_dirs, *config.missing]
    if not (written := properties.get("metadata.log.dir")):
        return {"log.dirs": every}
    holders = (each for each in config.log_dirs if os.path.isdir(each / f"{names.METADATA_TOPIC}-0"))
    metadata = config.metadata_log_dir or next(holders, None) or written
    also_holds_data = written in (config.listed("log.dirs") or config.listed("log.dir"))
    return {"log.dirs": [each for each in every if each != metadata or also_holds_data], "metadata.log.dir": [metadata]}


def _place_in_copy(log_dir: Path | str, layout: CopyLayout) -> Path:
    """Where a log dir lies in the copy. One that was not copied gets a name below `not-copied`."""
    if isinstance(log_dir, Path) and (place := layout.place_of(log_dir)):
        return place
    return layout.out / "not-copied" / re.sub(r"[^\w.-]+", "_", str(log_dir)).strip("_")


def _escaped(value: str) -> str:
    return unicode_escaped(value.replace("\\", "\\\\"), r"[^\x00-\x7f]")
