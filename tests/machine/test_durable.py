import errno
import os

import pytest

from glove_stream.machine import durable

PARTS = [b"head", b"a" * 100, b"b" * 100, b"end"]


def write_parts(path):
    with durable.writing_behind() as write, open(path, "wb") as file:
        write(file, PARTS)


@pytest.fixture(autouse=True)
def small_flushes(monkeypatch):
    monkeypatch.setattr(durable, "_BYTES_FLUSHED_AT_ONCE", 50)


def test_a_file_is_flushed_on_the_way_and_after_its_last_byte(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: sizes.append(os.fstat(descriptor).st_size))
    write_parts(tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == b"".join(PARTS)
    assert len(sizes) == 3 and sizes[-1] == 207


@pytest.mark.parametrize("failing", range(3))
def test_no_failed_flush_is_lost_though_linux_reports_each_only_once(
    tmp_path, monkeypatch, failing
):
    turns = iter(range(3))

    def fsync(_descriptor):
        if next(turns) == failing:
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="Input/output"):
        write_parts(tmp_path / "file")
