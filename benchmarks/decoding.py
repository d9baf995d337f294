"""A token of a language model with a long key-value cache, beside the official package."""

import runpy
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from harness import Row, time_calls

import ortc

PAST, ROOM = 1900, 2048
CONVERTER = Path(__file__).parents[1] / "examples/convert_llama.py"


def decoding() -> Iterator[Row]:
    """SmolLM2 has 30 layers, so 60 cache tensors. Both sides write one position over and over."""
    with TemporaryDirectory() as folder:
        convert = runpy.run_path(str(CONVERTER))["download_and_convert"]
        convert("HuggingFaceTB/SmolLM2-135M-Instruct", Path(folder))
        path = Path(folder, "model.onnx")
        session, peer = ortc.Session(path), onnxruntime.InferenceSession(path)

    random = np.random.default_rng(0)
    names = [value.name for value in session.inputs if value.name.startswith("past.")]
    caches = {name: random.standard_normal((1, 3, ROOM, 64), np.float32) for name in names}
    feeds = {"tokens": np.int64([[42]]), "total": np.int32([PAST + 1])}
    logits, their_logits = np.empty((2, *session.outputs[0].shape), np.float32)

    past = {name: ortc.Value(cache) for name, cache in caches.items()}
    present = {name.replace("past", "present"): value for name, value in past.items()}
    ours = session.bind(feeds | past, {"logits": logits} | present, in_place=True)

    theirs = peer.io_binding()
    for name, array in feeds.items():
        theirs.bind_cpu_input(name, array)
    theirs.bind_ortvalue_output("logits", onnxruntime.OrtValue.ortvalue_from_numpy(their_logits))
    for name, cache in caches.items():
        value = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
        theirs.bind_ortvalue_input(name, value)
        theirs.bind_ortvalue_output(name.replace("past", "present"), value)

    contenders = {"ours": ours.run, "theirs": lambda: peer.run_with_iobinding(theirs)}
    times = time_calls(contenders, calls=5, rounds=41, rest=0.1)
    np.testing.assert_array_equal(logits, their_logits)
    work = f"a token of SmolLM2-135M after {PAST:,}"
    yield Row(work, "IOBinding, in place", **times, target=1, noise=0.03)


GROUPS = [decoding]
