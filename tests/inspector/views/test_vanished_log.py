import pytest

from inspector.views.files import indexes
from tests.support import sized_logs
from tests.support.sample_log_dir import address


@pytest.mark.parametrize(("suffix", "verdict"), [(".index", "names"), (".timeindex", "fault")])
def test_an_index_is_not_blamed_for_a_log_that_is_deleted_meanwhile(browse, tmp_path, monkeypatch, suffix, verdict):
    sized_logs.write_log_dir(tmp_path, "170b", 50_000)
    log, client, show = tmp_path / sized_logs.LOG, browse(tmp_path), indexes.open_or_empty
    url = f"/api/v1{address(tmp_path, log.parent.name)}/files/{log.with_suffix(suffix).name}"
    assert verdict in client.get(url).json()["entries"][0]

    monkeypatch.setattr(indexes, "open_or_empty", lambda file: log.unlink() or show(file))
    entries = client.get(url).json()["entries"]

    assert entries and not any(verdict in entry for entry in entries)
