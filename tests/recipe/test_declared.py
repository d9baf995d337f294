"""A recipe in a model's metadata."""

import numpy as np
import pytest

import ortc
from ortc.recipe.declared import spelled_value, summary
from ortc.style import Styler

from support import python
from support.models import RELU, save
from support.networks import chain, noise, photo, plain_run, restyle

RECORDED = {
    "Image.Normalization": "0.5/0.25",
    "image.take": "[3:6]",
    "Image.Result": "Picture",
    "Image.OutputPixelRange": "-2:2",
    "Image.BitmapPixelFormat": "Bgr8",
}
SIX = chain("Neg(x)", "Concat<axis = 1>(x, @)", result="float[1, 6, H, W]", metadata=RECORDED)


def test_the_metadata_holds_a_recipe_and_keywords_come_before_it(caplog):
    picture = photo(20, 20)
    np.testing.assert_array_equal(restyle(SIX, picture), 255 - picture)
    np.testing.assert_array_equal(restyle(SIX, picture, take="[0:3]"), picture)
    assert not caplog.messages


def test_the_summary_has_what_the_model_states():
    assert summary(ortc.ModelInfo.load(RELU)) is None
    assert summary(ortc.ModelInfo.load(SIX)) == {
        "input": "x",
        "layout": "NCHW",
        "channels": "bgr",
        "range": "0:1, normalised by 0.5/0.25",
        "output": "y[3:6]",
        "result": "picture",
        "output range": "-2:2",
    }


def test_the_summary_needs_no_numpy_and_no_runtime(tmp_path):
    code = """
        import sys, ortc.recipe.declared
        assert ortc.recipe.declared.summary(ortc.ModelInfo.load(sys.argv[1]))
        assert not {"numpy", "PIL", "ortc.raw"} & set(sys.modules)
    """
    python(code, save(tmp_path / "m.onnx", SIX))


@pytest.mark.parametrize(
    ("key", "text", "keyword"),
    [
        ("Image.Normalization", "caffe", "normalize"),
        ("Image.Result", "sound", "result"),
        ("Image.NominalPixelRange", "Normalized_0_2", "value_range"),
        ("Image.OutputPixelRange", "2:1", "output_range"),
        ("Image.BitmapPixelFormat", "Nv12", "channels"),
        ("Image.Feed.x", "/etc/picture.png", "feed"),
    ],
)
def test_a_bad_value_is_refused(key, text, keyword):
    with pytest.raises(ortc.InvalidArgument):
        spelled_value(key, text)
    with pytest.raises(ortc.InvalidArgument, match=f"metadata.*use `{keyword}`"):
        Styler(chain("Identity(x)", metadata={key: text}))


@pytest.mark.parametrize(
    ("stored", "given", "span"),
    [
        ({"NominalPixelRange": "Normalized_1_1"}, {}, (-1, 1)),
        ({"Normalization": "imagenet"}, {"value_range": "-1:1"}, (-1, 1)),
        ({"NominalPixelRange": "NominalRange_0_255"}, {"normalize": "0.5/0.25"}, (-2, 2)),
    ],
)
def test_a_stored_scale_acts_as_its_flag_and_gives_way_to_any_other(stored, given, span):
    source = chain("Sigmoid(x)", metadata={f"Image.{key}": text for key, text in stored.items()})
    picture = noise(20, 20)
    assert (
        abs(restyle(source, picture, **given) - plain_run(source, picture, span, (0, 1))).max() <= 1
    )


def test_a_mean_in_levels_needs_their_range():
    with pytest.raises(ortc.InvalidArgument, match="0:255"):
        restyle(chain("Identity(x)"), noise(9, 9), normalize="127.5/127.5")
