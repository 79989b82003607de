import pytest

from glove_stream.counts import merging, store
from glove_stream.storage.sparse import table
from glove_stream.text import decoding
from tests.support import QuickSite, topical_text


@pytest.fixture
def site(tmp_path):
    return QuickSite(tmp_path / "site")


@pytest.fixture
def other_site(tmp_path):
    return QuickSite(tmp_path / "other")


@pytest.fixture
def trained(site):
    site.write("first.txt", topical_text(0))
    return site.once()


@pytest.fixture
def small_parts(monkeypatch):
    """Shards and chunks so small that a little text has many."""
    monkeypatch.setattr(table, "SHARD_CELLS", 256)
    monkeypatch.setattr(merging, "MOST_CELLS", 2000)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 1500)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(store, "_MAX_BATCH_TOKENS", 300)
