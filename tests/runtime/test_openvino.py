"""OpenVINO on the CPU. It comes in a build of its own, so each test starts a process."""

import os
import textwrap

import pytest

from ortc.runtime.providers import hardware

from support import missing, python

PRELUDE = """
import numpy as np, ortc, pytest
from support.models import model

CPU = "openvino", {"device_type": "CPU"}
SCALE = model("(float[2] x) => (float[2] y) { m = Mul(x, w) y = Relu(m) }", w=np.float32([3, 4]))

def result(session):
    return [*session.placement(), *session.run({"x": [-1, 2]})["y"].tolist()]
"""


@pytest.fixture
def on_openvino(tmp_path):
    library = os.getenv("ORTC_TEST_OPENVINO") or missing("set ORTC_TEST_OPENVINO to its library")
    options = {"env": {"ORTC_LIBRARY": library}, "cwd": tmp_path}
    return lambda code: python(PRELUDE + textwrap.dedent(code), **options)


def test_options(on_openvino):
    on_openvino("""
        for value in True, False, "True", np.True_:
            provider = "openvino", {"device_type": "CPU", "disable_dynamic_shapes": value}
            assert result(ortc.Session(SCALE, [provider])) == ["openvino", 0, 8]
        with pytest.raises(ortc.EPFail, match="cannot load: Invalid provider_option key: device"):
            ortc.Session(SCALE, [("openvino", {"device": "CPU"})])
    """)


def test_its_plugin_takes_the_chosen_device(on_openvino):
    if not any("intel" in hardware.name_of(p).lower() for p in hardware.processors()):
        pytest.skip("OpenVINO's plugin lists only Intel's processors")
    on_openvino("""
        from ortc._library import library

        plugin = str(library().path.with_name("libonnxruntime_providers_openvino.so"))
        session = ortc.Session(SCALE, [(plugin, {"device_type": "CPU", "device_id": 0})])
        assert result(session) == ["openvino", 0, 8]
        with pytest.raises(ortc.EPFail, match="no npu 3, only .*device_type=cpu,device_id=0"):
            ortc.Session(SCALE, [(plugin, {"device_type": "npu", "device_id": 3})])
    """)


def test_a_picture_model_with_the_old_crop_operator(on_openvino):
    """As Candy has. OpenVINO refuses what follows a Crop, for lack of its rank."""
    on_openvino("""
        from ortc.style import Styler

        graph = '''
        (float[1, 3, 16, 20] x) => (float[1, 3, 16, 20] y) {
            p = Pad<pads = [0, 0, 3, 2, 0, 0, 2, 4], mode = "edge">(x)
            c = Crop<border = [1, 2, 0, 1]>(p)
            r = Relu(c)
            y = Crop<border = [2, 0, 0, 0], scale = [16, 20]>(r)
        }'''
        source = model(graph, opset=7)
        picture = np.random.default_rng(0).integers(0, 256, (16, 20, 3), np.uint8)
        painted = [Styler(source, [p], value_range=(0, 255))(picture) for p in (CPU, "cpu")]
        assert np.array_equal(*painted) and not np.array_equal(painted[0], picture)
    """)


def test_a_compiled_model_either_loads_or_gets_a_warning(on_openvino, tmp_path):
    """1.24.1 cannot load what its CPU device has compiled, in the official package either."""
    done = on_openvino("""
        ortc.compile_model(SCALE, "compiled.onnx", [CPU])
        assert list(ortc.ModelInfo.load("compiled.onnx").operators) == ["com.microsoft.EPContext"]
        try:
            assert result(ortc.Session("compiled.onnx", [CPU])) == ["openvino", 0, 8]
        except ortc.EPFail:
            print("refused")
    """)
    assert ("refused" in done.stdout) == ("compiled.onnx is written, but does not" in done.stderr)
    assert os.listdir(tmp_path) == ["compiled.onnx"]
