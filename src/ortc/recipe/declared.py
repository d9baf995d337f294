"""What a model says of itself, in its metadata and its ports. It needs no NumPy and no runtime."""

import re
from contextlib import suppress
from dataclasses import fields
from typing import Any

from ..errors import InvalidArgument
from ..model.info import IMAGE_METADATA, ModelInfo
from ..types import ValueInfo
from .overrides import CHANNELS, KINDS, Overrides, Take, has_input_scale
from .ports import channel_axis, photo_input, picture_outputs, takes_picture
from .scales import BYTES, SIGNED, UNIT, Scale, normalized, numbers, range_scale

FEED_KEY = "Image.Feed."  # and then the input's name
# ONNX defines the first two, and the others are ortc's own.
KEYS = {
    "channels": "Image.BitmapPixelFormat",
    "value_range": "Image.NominalPixelRange",
    "output_range": "Image.OutputPixelRange",
    "normalize": "Image.Normalization",
    "result": "Image.Result",
    "take": "Image.Take",
}
_RANGES = dict(
    zip(IMAGE_METADATA[KEYS["value_range"]], ["0:255", "0:1", "-1:1", "16:235"], strict=True)
)
# For the keys that have a list of values: each one's spelling, and its keyword's value.
_CHOICES = {
    "channels": {f"{order.title()}8": order for order in CHANNELS},
    "value_range": _RANGES,
    "output_range": _RANGES,
    "result": {kind: kind for kind in KINDS},
}


def spelled_key(key: str) -> str:
    """The keys of a recipe match in any case. Any other stays as it is."""
    if key.lower().startswith(FEED_KEY.lower()):
        return FEED_KEY + key[len(FEED_KEY) :]
    return next((known for known in KEYS.values() if known.lower() == key.lower()), key)


def spelled_value(key: str, text: str) -> str:
    """The value as it is stored. Raises InvalidArgument for a bad one under a recipe's key."""
    key = spelled_key(key)
    keyword = next((keyword for keyword in KEYS if KEYS[keyword] == key), None)
    if choices := _CHOICES.get(keyword or ""):
        for spelling, value in choices.items():
            if text.lower() in (spelling.lower(), value):
                return spelling
        if not keyword or not keyword.endswith("range") or not re.fullmatch(r"\S+:\S+", text):
            raise InvalidArgument(f"{key} is one of {', '.join(choices)}, not {text!r}")
        range_scale(text)
    elif keyword == "normalize":
        normalized(UNIT, text)
    elif key.startswith(FEED_KEY):
        try:
            numbers(text)
        except ValueError:
            raise InvalidArgument(
                f"{key} is a number, or several with commas, not {text!r}"
            ) from None
    return text


def with_metadata(given: Overrides, info: ModelInfo) -> Overrides:
    """What is not given comes from the model's metadata, if that has it."""
    said: dict[str, Any] = {field.name: getattr(given, field.name) for field in fields(Overrides)}
    stored = {spelled_key(key): text for key, text in info.metadata.items() if text}

    def read(key: str, keyword: str) -> str:
        try:
            text = spelled_value(key, stored[key])
        except InvalidArgument as error:
            raise InvalidArgument(f"in the model's metadata, {error}: use `{keyword}`") from None
        return _CHOICES.get(keyword, {}).get(text, text)

    outdated = []  # they were stored to go with what is now replaced
    if has_input_scale(given):
        outdated += ["value_range", "normalize"]
    if given.take and given.take != stored.get(KEYS["take"], given.take):
        outdated += ["result", "output_range"]
    for keyword, key in KEYS.items():
        if said[keyword] is None and key in stored and keyword not in outdated:
            said[keyword] = read(key, keyword)
    said["feed"] = feed = dict(given.feed or {})
    for value in info.inputs:
        if value.name not in feed and FEED_KEY + value.name in stored:
            feed[value.name] = numbers(read(FEED_KEY + value.name, "feed"))
    return Overrides(**said)


def channel_order(said: Overrides, value: ValueInfo) -> str | None:
    """As it is said, or else as the input's description has it."""
    words = set(re.findall(r"(?<![a-z])(bgr|rgb)a?(?![a-z])", value.description.lower()))
    if len(words) > 1 and not said.channels:
        raise InvalidArgument("the input's description mentions both RGB and BGR: use `channels`")
    return said.channels or next(iter(words), None)


def input_scale(said: Overrides, value: ValueInfo) -> Scale | None:
    """As it is said, or else as the input's description has it."""
    scale = None if said.value_range is None else range_scale(said.value_range)
    if said.normalize is not None:
        scale = normalized(scale or UNIT, said.normalize)
        if max(scale.mean) > scale.high:
            raise InvalidArgument(
                f"the mean in `normalize` is above the range's top of {scale.high:g}: "
                "add `value_range='0:255'`"
            )
    return scale or described_scale(value)


def described_scale(value: ValueInfo) -> Scale | None:
    """The one range that a description names, as in "0-255", "[0, 1]" or "from -1 to 1"."""
    pattern = r"(?<![\w.-])(-1|0|16)(?:\.0*)? *(?:-|,|:|~|\.\.|to|and) *\+?(1|235|255)(?:\.0*)?"
    pairs = re.findall(pattern + r"(?!\w|[.,] ?\d)", value.description)
    named = {Scale(int(low), int(high)) for low, high in pairs}
    named &= {BYTES, UNIT, SIGNED, Scale(16, 235)}
    return named.pop() if len(named) == 1 else None


def summary(info: ModelInfo) -> dict[str, str] | None:
    """The parts of a recipe that the model states. None if it turns no picture into another."""
    outputs = picture_outputs(info.outputs)
    if not (outputs and any(map(takes_picture, info.inputs))):
        return None
    parts: dict[str, object] = {}
    with suppress(InvalidArgument):  # `ortc-style` names what is wrong, and this shows the rest
        said = with_metadata(Overrides(), info)
        feed = said.feed or {}
        unfed = [value for value in info.inputs if value.name not in feed]
        if photo := photo_input(unfed):
            layout = "NHWC" if channel_axis(photo.shape) == -1 else "NCHW"
            parts |= {"input": photo.name, "layout": layout[-len(photo.shape or layout) :]}
            parts |= {"channels": channel_order(said, photo), "range": input_scale(said, photo)}
        only = outputs[0].name if len(outputs) == 1 else ""
        parts["output"] = (
            (said.take or "") if Take.parse(said.take or "").name else only + (said.take or "")
        )
        parts |= {"result": said.result, "output range": said.output_range}
        parts |= {f"feed {name}": ",".join(map(str, feed[name])) for name in feed}  # type: ignore[arg-type]
    return {name: str(part) for name, part in parts.items() if part}
