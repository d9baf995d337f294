"""Trained models, against a plain script on the official package."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from ortc.style import Styler

from support import data
from support.networks import pixels

UNIT, SIGNED, BYTES = (0, 255), (127.5, 127.5), (0, 1)  # a mean and a deviation, in levels
IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]) * 255


def same(y):
    return y


def all_but_first(logits):
    return 1 - np.exp(logits[..., :1]) / np.exp(logits).sum(-1, keepdims=True)


# The height and width, the input's scale, what makes shares of the result, and the options.
MODELS = {
    "zoo/janai_span_2x_fp16": ((41, 50), UNIT, same, {}),
    "zoo/janai_superultra_2x": ((41, 50), UNIT, same, {}),
    "zoo/lyt_net": ((240, 320), SIGNED, lambda y: (y + 1) / 2, {}),
    "zoo/mediapipe": ((144, 256), UNIT, all_but_first, {}),
    "zoo/sci_medium": ((512, 512), UNIT, same, {}),
    "zoo/selfie_segmentation": ((256, 256), UNIT, same, {}),
    "zoo/tbefn": ((180, 320), UNIT, same, {}),
    "zoo/uretinex_net_180x320": ((180, 320), UNIT, same, {"feed": {"exposure_ratio_3to5": [4]}}),
    "zoo/zero_dce_180x320": ((180, 320), UNIT, lambda y: y / 255, {}),
    "wild/agllnet": ((256, 384), UNIT, lambda y: y[..., 4:7], {"take": "[4:7]"}),
    "wild/deeplab_v3_voc": ((257, 257), SIGNED, all_but_first, {}),
    "wild/ldc_edges": ((360, 640), BYTES, lambda y: 1 / (1 + np.exp(-y)), {}),
    "wild/multistyle26": ((64, 96), UNIT, same, {"feed": {"style_weights": np.eye(26)[3]}}),
    "wild/pan_skin_clothes_hair": ((512, 512), IMAGENET, same, {}),
    "wild/prisma_portrait": ((256, 256), UNIT, same, {}),
    "wild/tcmonodepth": ((192, 320), BYTES, lambda y: (y - y.min()) / np.ptp(y), {}),
}
IN_DOUBT = "deeplab_v3_voc", "pan_skin_clothes_hair", "prisma_portrait", "sci_medium"


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_matches_a_script(name, caplog):
    (size, (mean, std), shares, options), path = MODELS[name], data(f"{name}.onnx")
    portrait = (pixels(data("images/formats/hopper.bmp")) * 0.7).astype(np.uint8)
    picture = np.asarray(Image.fromarray(portrait).resize(size[::-1]))
    session = onnxruntime.InferenceSession(path)
    first = session.get_inputs()[0]
    x = ((picture[None] - np.float32(mean)) / std).astype("f2" if "16" in first.type else "f4")
    feeds = {key: np.float32(numbers) for key, numbers in options.get("feed", {}).items()}
    feeds[first.name] = x.transpose(0, 3, 1, 2) if first.shape[1] == 3 else x
    y = session.run(None, feeds)[-1].astype("f4")
    y = y[0] if y.ndim == 4 else y
    expected = shares(y.transpose(1, 2, 0) if len(y) <= 3 else y).clip(0, 1) * 255
    assert abs(np.atleast_3d(Styler(path, **options)(picture)) - expected).mean() < 0.5
    assert ("guessing" in caplog.text) == name.endswith(IN_DOUBT)


def detail_of(picture):
    grey = Image.fromarray(picture).convert("F")
    return (np.asarray(grey) - np.asarray(grey.reduce(3).resize(grey.size))).ravel()


def test_a_small_network_that_brightens_a_photo_keeps_its_detail():
    night = (pixels(data("images/exif/Landscape_1.jpg")) // 3).astype(np.uint8)
    styler = Styler(data("zoo/lyt_net.onnx"))
    day = styler(night)
    assert np.corrcoef(detail_of(night), detail_of(day))[0, 1] > 0.9
    small_night, small_day = (
        np.asarray(Image.fromarray(each).resize((320, 240), Image.Resampling.LANCZOS))
        for each in (night, day)
    )
    assert abs(styler(small_night) - small_day.astype(int)).mean() < 1.5
