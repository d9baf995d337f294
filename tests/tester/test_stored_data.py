"""What release 0.1.0 wrote keeps opening.

The archive holds a case from its `make_data`, with each kind of value, the pickled ModelInfo of
that case's model, and what its `ortc test case --json` printed.
"""

import pickle
import shutil
from pathlib import Path

import pytest

from ortc import InvalidGraph, ModelInfo

from support.cli import as_json, ortc


@pytest.fixture(autouse=True)
def unpacked(here):
    shutil.unpack_archive(Path(__file__).with_name("written_by_0.1.0.zip"), here)


def test_a_case_passes_and_takes_another_data_set():
    assert as_json("make-data", "case/model.onnx", "case")["data_set"].endswith("test_data_set_2")
    (result,) = as_json("test", "case", "--strict", "--atol", "0", "--rtol", "0")["results"]
    assert result["status"] == "passed"


def test_a_pickled_model_info_equals_a_fresh_one():
    info = pickle.loads(Path("info.pickle").read_bytes())
    assert info == ModelInfo.load("case/model.onnx")
    assert info.image_format.pixel_format == "Bgr8"
    with pytest.raises(InvalidGraph, match="input 'half'"):
        info.ensure_no_float16()


def test_its_json_serves_as_a_baseline():
    done = ortc("test", "case", "--baseline", "results.json")
    assert "change" in done.stdout
    assert "the baseline does not record its versions" in done.stderr
