import errno
import os
import stat
from pathlib import Path

import pytest

from ortc._files import atomic_write, ensure_writable


def test_a_failure_leaves_what_was_there_and_names_the_target(tmp_path):
    target = tmp_path / "a"
    target.write_bytes(b"old")
    with pytest.raises(OSError) as caught, atomic_write(target) as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(target)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_target_that_cannot_be_replaced_is_reported_under_its_own_name(tmp_path):
    target = tmp_path / "a"
    target.write_bytes(b"old")
    with pytest.raises(OSError) as caught, open(target, "rb"), atomic_write(target):
        if os.name != "nt":  # where an open file can be replaced, a folder cannot
            target.unlink()
            target.mkdir()
    assert caught.value.filename == str(target)
    assert ".part" not in str(caught.value)
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.posix
def test_a_fifo_is_written_into(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ensure_writable(fifo)
        with atomic_write(fifo) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert stat.S_ISFIFO(fifo.stat().st_mode)


@pytest.mark.posix
def test_a_pipe_behind_a_link_is_written_into():
    read_end, write_end = os.pipe()
    with atomic_write(Path(f"/dev/fd/{write_end}")) as file:
        file.write(b"new")
    os.close(write_end)
    with open(read_end, "rb") as reader:
        assert reader.read() == b"new"
