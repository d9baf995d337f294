import asyncio
import base64
import gc
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import pytest

import ortc

from support import data, encodes_with_extensions, package
from support.models import (
    COUNTER,
    FOR_EVER,
    RELU,
    SUM_AND_DIFFERENCE,
    model,
    proto,
    save,
    to_ort_format,
    with_external_data,
)

X = np.float32([-1, 2])


def test_runs_from_a_path_or_bytes(tmp_path):
    path = save(tmp_path / "модель 1.onnx", RELU)
    for source in path, str(path), RELU, bytearray(RELU):
        with ortc.Session(source) as session:
            assert session.run({"x": X})["y"].tolist() == [0, 2]


def test_describes_itself():
    built = proto("(float[N, 3, ?] x, bool flag) => (float[] y) { y = Relu(x) }")
    built.graph.input[0].doc_string = "the picture"
    session = ortc.Session(built.SerializeToString())
    x, flag = session.inputs
    assert (x.name, x.dtype, x.shape, x.description) == (
        "x",
        "float32",
        ("N", 3, None),
        "the picture",
    )
    assert flag.shape == ()
    assert session.inputs == ortc.ModelInfo.load(built.SerializeToString()).inputs
    assert "on cpu: (x: float32[N, 3, ?], flag: bool[]) -> (y: " in repr(session)


def test_outputs_come_in_the_models_order_and_can_be_chosen():
    session, feeds = ortc.Session(SUM_AND_DIFFERENCE), MappingProxyType({"b": X, "a": X})
    assert list(session.run(feeds)) == ["sum", "difference"]
    assert list(session.run(feeds, ["difference", "sum", "sum"])) == ["sum", "difference"]
    assert session.run(feeds, ["difference"])["difference"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("feeds", "outputs", "message"),
    [
        ({"a": X}, None, "missing input 'b' (float32[N]); got ['a']"),
        ({"a": X, "b": X, "c": X}, None, "unknown input 'c'; the model's inputs are 'a'"),
        ({"a": X, "b": X[None]}, None, "input 'b': expected the shape [N], got [1, 2]"),
        ({"a": X, "b": None}, None, "input 'b': expected float32[N], got None"),
        ({"a": X, "b": X}, ["z"], "unknown output 'z'; the model's outputs are 'sum'"),
        ({"a": X, "b": X}, [], "no output was asked for"),
    ],
)
def test_a_wrong_call_says_what_was_expected(feeds, outputs, message):
    with pytest.raises(ortc.InvalidArgument, match=re.escape(message)):
        ortc.Session(SUM_AND_DIFFERENCE).run(feeds, outputs)


def test_misspelt_keywords_and_wrong_kinds_are_type_errors():
    session = ortc.Session(RELU)
    for call in [
        lambda: ortc.Session(RELU, provider="cuda"),
        lambda: ortc.Session(7),
        lambda: ortc.Session(RELU, threads=1.5),
        lambda: session.run({"x": X}, output=["y"]),
        lambda: session.run({"x": X}, "y"),
        lambda: session.run([X]),
    ]:
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 10**6}, {"optimization": "most"}, {"providers": []}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ortc.InvalidArgument, match=next(iter(options))):
        ortc.Session(RELU, **options)


def test_dimensions_are_fixed_by_name():
    assert ortc.Session(RELU, dimensions={"N": 5}).inputs[0].shape == (5,)
    with pytest.raises(ortc.InvalidArgument, match="no input with a dimension 'n'"):
        ortc.Session(RELU, dimensions={"n": 5})


def test_the_optimization_level_and_config_reach_the_runtime():
    source = model("(float[2] x) => (float[2] y) { a = Identity(x) y = Relu(a) }")
    assert len(ortc.Session(source, optimization="none").placement()["cpu"]) == 2
    assert len(ortc.Session(source).placement()["cpu"]) == 1
    config = {"optimization.disable_specified_optimizers": "EliminateIdentity"}
    assert len(ortc.Session(source, config=config).placement()["cpu"]) == 2


def test_large_arrays_are_not_copied_and_outlive_the_session():
    with ortc.Session(RELU) as session:
        large = session.run({"x": np.ones(10**6, np.float32)})["y"]
        small = session.run({"x": X})["y"]
    del session
    gc.collect()
    assert (large.flags.owndata, small.flags.owndata) == (False, True)
    assert (large.sum(), small.sum()) == (10**6, 2)


def test_use_after_close_is_an_error():
    session = ortc.Session(RELU)
    binding = session.bind({"x": X}, {"y": X.copy()})
    session.close()
    session.close()
    uses = [binding.run, session.placement, lambda: session.handle, lambda: pickle.dumps(session)]
    for use in [*uses, lambda: session.run({"x": X})]:
        with pytest.raises(ortc.InvalidArgument, match="closed"):
            use()
    assert "closed" in repr(session)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"PK\x03\x04abc", "zip archive"),
        (RELU[:-20], "is cut off"),
        (b"hello", "is not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model_is_told_apart(tmp_path, content, cause):
    for load in ortc.Session, ortc.ModelInfo.load:
        with pytest.raises(ortc.InvalidProtobuf, match=f"^m.onnx .*{cause}"):
            load(save(tmp_path / "m.onnx", content))


def test_a_missing_model(tmp_path):
    with pytest.raises(FileNotFoundError, match="there is no model file"):
        ortc.Session(tmp_path / "absent.onnx")
    with pytest.raises(ortc.InvalidArgument, match="is a folder"):
        ortc.Session(tmp_path)


def test_the_ort_format_is_recognised_by_content(tmp_path):
    path = to_ort_format(RELU, tmp_path / "m.ort")
    for source in path, path.read_bytes(), save(tmp_path / "misnamed.onnx", path.read_bytes()):
        assert ortc.Session(source).run({"x": X})["y"].tolist() == [0, 2]


def test_a_cut_off_ort_file(tmp_path):
    whole = to_ort_format(RELU, tmp_path / "m.ort").read_bytes()
    with pytest.raises(ortc.InvalidProtobuf, match="cut-off .ort file"):
        ortc.Session(whole[:300])


@pytest.mark.posix
def test_external_data_behind_links_as_in_the_hugging_face_cache(tmp_path):
    if ortc.compat.__version__ == "1.24.1":
        pytest.skip("runtime 1.24.1 refuses external data that is a link")
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    with_external_data(blobs)
    for name, blob in ("model.onnx", "1f"), ("weights.bin", "2e"):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    y = ortc.Session(snapshot / "model.onnx").run({"x": np.zeros(1024, np.float32)})["y"]
    assert y.tolist() == list(range(1024))


def test_missing_external_data_is_named_and_never_taken_from_elsewhere(tmp_path, monkeypatch):
    path = with_external_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ortc.InvalidArgument, match="keeps its weights in 'weights.bin'"):
        ortc.Session(path.read_bytes())
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ortc.NoSuchFile, match="needs the file 'weights.bin'"):
        ortc.Session(path)


def test_a_model_over_2_gb(tmp_path):
    count = 2**31 + 8
    built = proto("(int64 i) => (uint8 y) { y = Gather(w, i) }")
    weights = built.graph.initializer.add(name="w", dims=[count], data_type=onnx.TensorProto.UINT8)
    weights.data_location = weights.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    with (tmp_path / "w.bin").open("wb") as sparse_file:
        sparse_file.seek(count - 1)
        sparse_file.write(b"\x2a")
    path = save(tmp_path / "m.onnx", built)
    assert ortc.ModelInfo.load(path).weight_bytes == count
    assert ortc.Session(path).run({"i": count - 1})["y"] == 42
    with pytest.raises(ortc.InvalidArgument, match="over 2 GB"):
        ortc.Session(bytes(count))


def test_a_timeout_stops_the_run_and_the_session_goes_on():
    session = ortc.Session(COUNTER)
    for timeout in 0.05, 0:
        with pytest.raises(TimeoutError):
            session.run(FOR_EVER, timeout=timeout)
        assert session.run({"steps": 3}, timeout=100)["y"] == 3
    with pytest.raises(ortc.InvalidArgument, match="timeout"):
        session.run({"steps": 3}, timeout=float("nan"))


def test_a_timeout_stops_only_its_own_run():
    session, stop = ortc.Session(COUNTER), threading.Event()

    def keep_running():
        while not stop.is_set():
            assert session.run({"steps": 1000})["y"] == 1000

    with ThreadPoolExecutor() as pool:
        other = pool.submit(keep_running)
        for _ in range(20):
            with pytest.raises(TimeoutError):
                session.run(FOR_EVER, timeout=0.002)
        stop.set()
        other.result()


def test_run_async_is_awaited_and_cancelled():
    session = ortc.Session(COUNTER, threads=1)

    async def main():
        for _ in range(40):  # more than there are threads, so a run that went on would block us
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.run_async(FOR_EVER), 0.005)
        with pytest.raises(ortc.InvalidArgument, match="missing input"):
            await session.run_async({})
        runs = asyncio.gather(*(session.run_async({"steps": n}) for n in range(20)))
        return await asyncio.wait_for(runs, 60)

    assert [result["y"] for result in asyncio.run(main())] == list(range(20))


def test_run_asyncs_timeout_includes_the_wait_for_a_thread():
    session = ortc.Session(COUNTER, threads=1)

    async def main():
        busy = [asyncio.ensure_future(session.run_async(FOR_EVER)) for _ in range(32)]
        await asyncio.sleep(0)
        with pytest.raises(TimeoutError, match="timeout"):
            await session.run_async({"steps": 1}, timeout=0.02)
        for task in busy:
            task.cancel()

    asyncio.run(main())


def test_an_array_at_the_same_address_may_have_another_shape():
    session, x = ortc.Session(model("(float[] x) => (float[] y) { y = Neg(x) }")), np.ones(6, "f")
    for view in x, x[:4], x.reshape(2, 3), x.reshape(3, 2), x[:1].reshape(()), x[:0], x:
        x += 1
        assert np.array_equal(session.run({"x": view})["y"], -view)


def test_descriptions_are_those_of_the_model_that_was_loaded(tmp_path):
    built = proto("(float x) => (float y) { y = Relu(x) }")
    built.graph.output[0].doc_string = "the first"
    path = save(tmp_path / "m.onnx", built)
    sessions = ortc.Session(path), ortc.Session(path.read_bytes())
    save(path, RELU)
    for session in sessions:
        session.close()
        assert session.outputs[0].description == "the first"


def test_a_pickle_of_the_first_release_opens():
    """Made by commit 9fce574, from RELU with most of the keywords set."""
    session = pickle.loads(
        base64.b64decode("""
    gASVawEAAAAAAACMCWZ1bmN0b29sc5SMB3BhcnRpYWyUk5SMFG9ydGMucnVudGltZS5zZXNzaW9ulIwHU2Vzc2lvbpST
    lIWUUpQoaAUpfZQojAd0aHJlYWRzlEsBjAxvcHRpbWl6YXRpb26UjAViYXNpY5SMCmRpbWVuc2lvbnOUfZSMAU6USwJz
    jAZjb25maWeUfZSMGnNlc3Npb24uZGlzYWJsZV9wcmVwYWNraW5nlEsBc4wKY3VzdG9tX29wc5RdlIwKZXh0ZW5zaW9u
    c5SJjAlsb2dfbGV2ZWyUSyiMBm9uX2xvZ5SMCGJ1aWx0aW5zlIwEcmVwcpSTlIwJY29uZmlndXJllE51TnSUYkNBCAo6
    NwoOCgF4EgF5IgRSZWx1OgASAWdaEAoBeBILCgkIARIFCgMSAU5iEAoBeRILCgkIARIFCgMSAU5CBAoAEBWUXZSMA2Nw
    dZR9lIwJdXNlX2FyZW5hlIwBMJRzhpRhhpRSlC4=
    """)
    )
    assert session.inputs[0].shape == (2,)
    assert session.run({"x": X})["y"].tolist() == [0, 2]


def test_threads_share_a_session():
    session = ortc.Session(RELU)
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda n: session.run({"x": np.ones(n, "f")})["y"].sum(), range(2000))
    assert list(sums) == list(range(2000))


def test_a_session_pickles_as_its_model_and_options():
    copy = pickle.loads(pickle.dumps(ortc.Session(RELU, dimensions={"N": 2})))
    assert copy.inputs[0].shape == (2,)
    assert copy.run({"x": X})["y"].tolist() == [0, 2]


@encodes_with_extensions
def test_extensions_load_by_keyword_or_path():
    package("onnxruntime_extensions")
    import io

    from PIL import Image

    from ortc.runtime.options import _extensions

    path = data("models/pytorch_superresolution_with_pre_post_processing_op18.onnx")
    with pytest.raises(ortc.OrtError, match="pass extensions=True"):
        ortc.Session(path)
    for options in {"extensions": True}, {"custom_ops": [_extensions()], "extensions": True}:
        session = ortc.Session(path, **options)
        (png,) = session.run({"image": data("images/formats/flower.jpg").read_bytes()}).values()
        assert Image.open(io.BytesIO(png)).size == (672, 672)


def test_a_bad_operator_library_is_named(tmp_path):
    with pytest.raises(ortc.NoSuchFile, match="custom operator library"):
        ortc.Session(RELU, custom_ops=[tmp_path / "ops.so"])
    with pytest.raises(ortc.Fail, match="cannot load ops.so"):
        ortc.Session(RELU, custom_ops=[save(tmp_path / "ops.so", b"text")])


@pytest.mark.parametrize("way", ["run", "bind", "compat", "compat's binding"])
def test_a_failed_run_names_the_inputs_that_disagree(way):
    a, b = np.ones(3, "f"), np.ones(2, "f")
    session = ortc.Session(SUM_AND_DIFFERENCE, log_level=50)
    peer = ortc.compat.InferenceSession(SUM_AND_DIFFERENCE)
    run = {
        "run": lambda: session.run({"a": [1, 2, 3], "b": ortc.Value(b)}),
        "bind": session.bind({"a": a, "b": b}, {"sum": a.copy()}).run,
        "compat": lambda: peer.run(None, {"a": a, "b": b}),
        "compat's binding": lambda: peer.run_with_ort_values(None, {"a": a, "b": b}),
    }[way]
    cause = "^the dimension 'N' is 3 in 'a', but 2 in 'b' .*broadcast"
    with pytest.raises(ortc.OrtError, match=cause) as caught:
        run()
    assert isinstance(caught.value, ortc.InvalidArgument) or "compat" in way
    assert ".h:" not in str(caught.value)
    assert session.run({"a": a, "b": [1]})["sum"].tolist() == [2, 2, 2]  # the runtime allows it


def test_a_harmless_disagreement_hides_no_other():
    session = ortc.Session(
        model("""(float[B, S] a, float[B, S] b, optional(float[B, S]) c) => (float[B, S] y) {
            d = OptionalGetElement(c) y = Sum(a, b, d)
        }""")
    )
    feeds = {"a": np.ones((1, 4), "f"), "b": np.ones((2, 4), "f"), "c": np.ones((2, 5), "f")}
    with pytest.raises(ortc.InvalidArgument, match="'S' is 4 in 'a' and 'b', but 5 in 'c'"):
        session.run(feeds)
