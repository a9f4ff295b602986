from typing import NamedTuple

import pytest

from inspector.cli.main import main


class Result(NamedTuple):
    returncode: int
    stdout: bytes
    stderr: str


@pytest.fixture
def run(capfdbinary):
    """The command line in this process, which is much quicker than `segscope`."""

    def call(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return Result(code, out, err.decode())

    return call
