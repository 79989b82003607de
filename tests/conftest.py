import subprocess
import sys
import time

import pytest

from glove_stream.counts import merging, store
from glove_stream.storage.sparse import table
from glove_stream.text import decoding
from glove_stream.text.formats import prose
from glove_stream.text.tokens import stretches
from tests.harness.site import Site
from tests.support import QuickSite, topical_text

Site.is_forked = True


def pytest_sessionstart(session):
    """Compile the kernels once, before the workers start and would each do so."""
    if not hasattr(session.config, "workerinput"):
        subprocess.run([sys.executable, "-m", "tests.harness.warm"], cwd=session.config.rootpath)


@pytest.fixture
def site(tmp_path, request):
    site = QuickSite(tmp_path / "site")
    if request.path.parent.name in ("counts", "sources", "text"):  # these end at the counts
        site.configure(training={"text_vectors": False})
    return site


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


@pytest.fixture
def short_stretches(monkeypatch):
    for module in (stretches, prose):
        monkeypatch.setattr(module, "STRETCH_CHARS", 125)


@pytest.fixture
def arrive_on(monkeypatch):
    """Sets the clock to a number of days after 2020-01-01."""

    def set_day(number):
        monkeypatch.setattr(time, "time", lambda: 1577880000 + 86400 * number)

    return set_day
