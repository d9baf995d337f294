"""Picture files that follow one another in a pipe."""

import io
import os
import threading

import numpy as np
import pytest
from PIL import Image, ImageSequence

from ortc.image.piped import Pipe, split_pictures

from support import data
from support.files import encoded
from support.networks import noise

KINDS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"]
PICTURES = [noise(20, 30, seed=seed) for seed in range(3)]


def split(stream):
    return list(split_pictures(Pipe(io.BytesIO(stream)), "the pipe"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_pipe_is_cut_between_its_pictures(kind):
    thumbnail = b"Exif\0\0" + encoded(PICTURES[0], "JPEG") if kind == "JPEG" else b""
    files = [encoded(picture, kind, exif=thumbnail) for picture in PICTURES]
    assert split(b"".join(files)) == files


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
def test_a_file_that_seems_to_begin_again_is_not_cut(kind):
    first, *rest = map(Image.fromarray, PICTURES)
    file = encoded(first, kind, save_all=True, append_images=rest, comment="GIF89a")
    (found,) = split(file)
    assert file.removeprefix(found).strip(b"\0") == b""  # Pillow pads a TIFF


def test_a_phones_jpeg_with_a_preview_is_one_picture():
    photo = data("images/icc/frame_size.mpo").read_bytes()
    assert len(split(photo * 2)) == 2


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize(
    "trailer", [b"", b"\n", b"\0\0\0\x10ftypmp42 \xff\xd8\xff II*\0 no picture"]
)
def test_every_picture_is_found_whatever_came_before_it(caplog, first, trailer):
    for second in KINDS:
        stream = encoded(PICTURES[0], first) + trailer + encoded(PICTURES[1], second)
        assert [Image.open(io.BytesIO(file)).format for file in split(stream)] == [first, second]
    assert ("are no picture" in caplog.text) == (len(trailer) > 1)


def test_a_jpeg_that_has_lost_the_preview_that_it_lists_swallows_no_other():
    first, preview, second = map(Image.fromarray, PICTURES)
    photo = encoded(first, "MPO", save_all=True, append_images=[preview])
    files = [photo[: photo.index(b"\xff\xd9") + 2], encoded(second), encoded(second, "JPEG")]
    assert split(b"".join(files)) == files


@pytest.mark.posix
def test_piped_pictures_of_other_sizes_are_fitted_into_the_first(convert, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    stream = b"".join(encoded(np.full((20, width, 3), 200, np.uint8)) for width in (30, 10))
    threading.Thread(target=pipe.write_bytes, args=[stream], daemon=True).start()
    _, second = (np.asarray(frame) for frame in ImageSequence.Iterator(Image.open(convert(pipe))))
    assert second[10, :, 0].tolist() == [0] * 10 + [200] * 10 + [0] * 10
