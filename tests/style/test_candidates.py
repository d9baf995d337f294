import logging

import numpy as np
import pytest

from ortc import InvalidArgument
from ortc.style import Styler

from support.models import model
from support.networks import photo

TWO = model(
    """(float[1, 3, H, W] x) => (float[1, 3, H, W] a, float[1, 3, H, W] b)
    { a = Tanh(x) b = Clip(x, low, high) }""",
    low=np.float32(0),
    high=np.float32(1),
)


def test_each_place_on_the_sheet_shows_what_its_keywords_give(caplog):
    caplog.set_level(logging.INFO, "ortc.style")
    picture, styler = photo(100, 376), Styler(TWO, candidates=True, channels="rgb")
    sheet = styler(picture)
    assert sheet.shape[1::-1] == styler.result_size(376, 100)
    places = [record.args for record in caplog.records if record.msg.startswith("row")]
    assert len(places) >= 6
    for row, column, caption in places:
        keywords = {
            keyword: value.strip("'")
            for keyword, value in (word.strip("`").split("=") for word in caption.split())
        }
        top, left = (row - 1) * len(sheet) // places[-1][0] + 4, (column - 1) * 384 + 4
        expected = Styler(TWO, **keywords)(picture)
        np.testing.assert_array_equal(sheet[top : top + 100, left : left + 376], expected)
        assert sheet[top + 100 : top + 120, left : left + 376].min() < 60  # the caption


def test_only_masks_are_candidates_for_a_cutout():
    with pytest.raises(InvalidArgument, match="needs a model that gives a mask"):
        Styler(TWO, candidates=True, cutout=True)
