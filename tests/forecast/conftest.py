import pytest

from tests.forecast.observe import unpack


@pytest.fixture(scope="session")
def bases(tmp_path_factory):
    """The healthy directories of bases.py. Shared by all tests: copy before changing anything."""
    return unpack(tmp_path_factory.mktemp("bases"))
