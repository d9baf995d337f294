"""ortc beside the official package, on ONNX's node tests and a real language model."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import ortc
from ortc.tester.mismatch import find_mismatches
from ortc.tester.tolerances import Tolerance


def plain(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(plain, value))
    if value is None:
        return None
    return np.asarray(value, object if value.dtype.kind in "SU" else None)


def with_ortc(source, feeds):
    with ortc.Session(source, threads=1, log_level=50) as session:
        return list(session.run(feeds).values())


def with_official(source, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def passes(case, run):
    for inputs, expected in case.data_sets:
        feeds = {v.name: plain(x) for v, x in zip(case.model.graph.input, inputs, strict=True)}
        try:
            outputs = run(case.model.SerializeToString(), feeds)
        except ortc.OrtError:
            return False
        except Exception:
            if run is with_ortc:  # it refuses with its own errors only
                raise
            return False
        if any(
            find_mismatches("", outputs, plain(list(expected)), Tolerance(case.atol, case.rtol))
        ):
            return False
    return True


def test_passes_every_node_test_that_the_official_package_passes_and_100_more():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    # Unseeded, these give other results each time.
    cases = [case for case in cases if "bernoulli" not in case.name]
    ours, theirs = ({c.name for c in cases if passes(c, run)} for run in (with_ortc, with_official))
    print(f"of {len(cases)} cases, ortc passes {len(ours)} and the official package {len(theirs)}")
    assert theirs - ours == set()
    assert len(theirs) > 1000
    assert len(ours - theirs) >= 100


@pytest.mark.hub
def test_minilm_gives_the_official_packages_outputs():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(0, 30000, (2, 16))
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    (ours,), (theirs,) = with_ortc(path, feeds), with_official(path, feeds)
    assert ours.shape == (2, 16, 384)
    np.testing.assert_array_equal(ours, theirs, strict=True)
