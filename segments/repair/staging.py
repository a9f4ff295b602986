"""Writes the new content of a change to a file of its own."""

import os
from dataclasses import replace
from pathlib import Path

from segments.doctor.changes import Change
from segments.errors import SegscopeError
from segments.repair import files
from segments.repair.files import FileState


def write_content(change: Change, target: Path, model: Path, *, checksum: bool = True) -> FileState:
    """Write a private file, and return the state that it should get from `model`: a file, or the folder it is for."""
    assert change.content
    like = files.state_of(Path(os.path.realpath(model)), read=False)
    if like is None:
        raise SegscopeError("changed", f"{model}: has gone since the plan was made.")
    with change.content() as source:
        digest, size = files.write_file(target, source, checksum=checksum), source.size
    mode = like.mode if like.kind == "file" else like.mode & 0o666
    return replace(like, kind="file", size=size, content=digest, mode=mode)
