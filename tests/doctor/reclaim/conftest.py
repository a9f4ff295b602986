import pytest

from segments.disk.inventory import LogDir
from segments.doctor.reclaim import disk, moves
from segments.repair import watch


@pytest.fixture(autouse=True)
def no_waiting_for_an_idle_broker(monkeypatch):
    monkeypatch.setattr(watch, "IDLE_WRITE_SECONDS", 0)


@pytest.fixture
def full(monkeypatch):
    """`full(folder)` makes that folder a disk of 1 GiB with no byte free. All else is another, with `room` free."""

    def mount(folder, room=1 << 29):
        for module in (disk, moves):
            monkeypatch.setattr(module, "device_of", lambda path: int(path.is_relative_to(folder)))
        monkeypatch.setattr(LogDir, "space", lambda self: (1 << 30, 0 if self.path.is_relative_to(folder) else room))

    return mount
