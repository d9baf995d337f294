"""Programs that are written for the official package, run unchanged on both."""

import sys
import textwrap

import numpy as np
import pytest

from ortc.runtime.probe import why_unusable

from support import package, python, run
from support.models import RELU, model, save

# The official binding must stay unloaded under ortc, or a comparison would prove nothing.
WHICH = """
import sys, onnxruntime
files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
binding = any("onnxruntime_pybind11_state" in file and not file.endswith(".py") for file in files)
assert binding == (onnxruntime.__name__ == "onnxruntime")
print(onnxruntime.__name__, file=sys.stderr)
"""


def on_ortc(*words, **options):
    return run(sys.executable, "-m", "ortc.compat", *words, **options)


def on_both(folder, code, *args):
    """What `code` prints, which must be the same on both packages."""
    script = folder / "client.py"
    script.write_text(textwrap.dedent(code) + WHICH)
    theirs, ours = (
        run(sys.executable, script, *args, cwd=folder),
        on_ortc(script, *args, cwd=folder),
    )
    assert theirs.stderr.endswith("onnxruntime\n") and ours.stderr.endswith("ortc.compat\n")
    assert ours.stdout == theirs.stdout
    return ours.stdout


def convolution(folder):
    random = np.random.default_rng(0)
    source = model(
        "(float[1, 64, 64, 64] x) => (float[1, 64, 62, 4] y)"
        "{ a = Conv(x, w) b = Relu(a) y = MatMul(b, m) }",
        w=random.normal(size=(64, 64, 3, 3)).astype("f"),
        m=random.normal(size=(62, 4)).astype("f"),
    )
    return save(folder / "model.onnx", source)


@pytest.mark.parametrize(
    "line", ["ortc.compat.install()", "sys.modules['onnxruntime'] = ortc.compat"]
)
def test_it_stands_in_for_the_whole_package(line):
    code = f"""
        import importlib.util, os, sys, ortc.compat
        {line}
        import onnxruntime.capi._pybind_state as C
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, NoSuchFile, NotImplemented
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi import build_and_package_info
        from onnxruntime import datasets
        import onnxruntime, onnxruntime.datasets as again

        assert onnxruntime is ortc.compat and InferenceSession is onnxruntime.InferenceSession
        assert datasets is again and importlib.util.find_spec("onnxruntime")
        assert (Fail, NotImplemented) == (ortc.Fail, ortc.Unimplemented)
        assert C.Fail is onnxruntime.capi.onnxruntime_pybind11_state.Fail is Fail
        assert os.path.isfile(os.path.join(onnxruntime.__path__[0], "capi", "_ld_preload.py"))
        InferenceSession(datasets.get_example("sigmoid.onnx"))
        try:
            InferenceSession("absent.onnx")
        except NoSuchFile:
            print("caught")
    """
    assert python(textwrap.dedent(code) + WHICH).stdout.strip() == "caught"


def test_install_after_the_official_package():
    code = """
        import onnxruntime as official, ortc.compat
        ortc.compat.install()
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        print(Fail is ortc.Fail, official.get_device())
    """
    assert python(code).stdout.split() == ["True", "CPU"]


def test_a_program_that_logs_at_info_gets_only_the_runtimes_warnings(tmp_path):
    source = model("(float x) => (float y) { y = Relu(x) }", unused=[1])
    (tmp_path / "client.py").write_text(
        "import logging, sys, onnxruntime; logging.basicConfig(level='INFO'); "
        f"onnxruntime.InferenceSession({source!r}); assert 'google.protobuf' not in sys.modules"
    )
    (line,) = on_ortc(tmp_path / "client.py").stderr.splitlines()
    assert line.startswith("WARNING") and "unused" in line


def test_the_program_gets_its_arguments_neighbours_and_exit_status(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour.py").write_text("import onnxruntime")
    (tmp_path / "app/main.py").write_text(
        "import os, sys, neighbour; assert os.path.isabs(__file__); "
        "print(__name__, neighbour.onnxruntime.__name__, *sys.argv[1:]); sys.exit(3)"
    )
    arguments = ["--fastconv", "-h", "--", "-m"]
    expected = ["__main__", "ortc.compat", *arguments]
    assert on_ortc("app/main.py", *arguments, cwd=tmp_path, status=3).stdout.split() == expected
    as_module = on_ortc("-m", "main", *arguments, cwd=tmp_path / "app", status=3)
    assert as_module.stdout.split() == expected
    assert "there is no script absent.py" in on_ortc("absent.py", status=2).stderr


def test_fastconv(tmp_path):
    if reason := why_unusable("fastconv"):
        pytest.skip(reason)
    convolution(tmp_path)
    save(tmp_path / "relu.onnx", RELU)
    code = """
        import numpy as np, onnxruntime as ort
        saving = ort.SessionOptions()
        saving.optimized_model_filepath = "saved.onnx"
        fast = ort.InferenceSession("model.onnx", providers=ort.get_available_providers())
        plain = ort.InferenceSession("model.onnx", saving)
        x = {"x": np.random.default_rng(0).random((1, 64, 64, 64), "f")}
        np.testing.assert_allclose(fast.run(None, x), plain.run(None, x), atol=0.01)
        assert fast.get_providers() == ort.get_available_providers()
        assert ort.InferenceSession("relu.onnx").run(None, {"x": [-1]}) == [0]
        print(fast.core.providers[0], plain.core.providers[0])
    """
    (tmp_path / "client.py").write_text(textwrap.dedent(code))
    assert on_ortc("--fastconv", "client.py", cwd=tmp_path).stdout.split() == ["fastconv", "cpu"]


def test_static_quantisation(tmp_path):
    code = """
        import hashlib, sys, numpy as np, onnx, onnxruntime
        from onnxruntime import backend, quantization

        samples = [{"x": np.random.default_rng(n).random((1, 64, 64, 64), "f")} for n in range(3)]

        class Reader(quantization.CalibrationDataReader):
            def get_next(self, remaining=iter(samples)):
                return next(remaining, None)

        quantization.quantize_static(sys.argv[1], "quantised.onnx", Reader())
        quantised = onnx.load("quantised.onnx")
        (y,) = backend.run(quantised, samples[0]["x"])
        print(hashlib.sha256(quantised.SerializeToString() + y.tobytes()).hexdigest())
        print(*(node.op_type for node in quantised.graph.node))
    """
    assert "QuantizeLinear" in on_both(tmp_path, code, convolution(tmp_path))


def test_magika(tmp_path):
    package("magika")
    code = """
        import argparse, pathlib, magika
        result = magika.Magika().identify_path(pathlib.Path(argparse.__file__))
        print(result.output.label, result.score)
    """
    assert on_both(tmp_path, code).startswith("python 0.9")


def test_onnx_asrs_preprocessor(tmp_path):
    package("onnx_asr")
    code = """
        import hashlib, numpy as np, onnxruntime
        from onnx_asr.preprocessors.preprocessor import OnnxPreprocessor

        options = {"providers": onnxruntime.get_available_providers()}
        noise = np.random.default_rng(0).random((1, 16000), "f")
        features, _ = OnnxPreprocessor("nemo80", options)(noise, np.int64([16000]))
        print(features.shape, hashlib.sha256(features.tobytes()).hexdigest())
    """
    assert on_both(tmp_path, code).startswith("(1, 80, ")


@pytest.mark.hub
def test_fastembed(tmp_path):
    package("fastembed")
    from huggingface_hub import hf_hub_download

    name = "Xenova/all-MiniLM-L6-v2"
    hf_hub_download(name, "onnx/model.onnx")
    for file in "config", "tokenizer", "tokenizer_config", "special_tokens_map":
        path = hf_hub_download(name, f"{file}.json")
    code = f"""
        import os, sys
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        source = ModelSource(hf={name!r})
        TextEmbedding.add_custom_model("mini", PoolingType.MEAN, True, source, 384)
        embedding = TextEmbedding("mini", specific_model_path=os.path.dirname(sys.argv[1]))
        cat, kitten, tax = embedding.embed(["a cat", "a kitten", "income tax"])
        print(cat @ kitten > cat @ tax, cat.tolist())
    """
    assert on_both(tmp_path, code, path).startswith("True")


@pytest.mark.hub
def test_piper(tmp_path):
    package("piper")
    from huggingface_hub import hf_hub_download

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    paths = [hf_hub_download("rhasspy/piper-voices", voice + suffix) for suffix in ("", ".json")]
    code = """
        import hashlib, sys
        from piper import PiperVoice, SynthesisConfig

        noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        (chunk,) = PiperVoice.load(*sys.argv[1:]).synthesize("Nothing changed.", noiseless)
        audio = chunk.audio_int16_array
        print(audio.std() > 1000, hashlib.sha256(audio.tobytes()).hexdigest())
    """
    assert on_both(tmp_path, code, *paths).startswith("True")
