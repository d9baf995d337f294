import numpy as np
import onnxruntime
import pytest

import ortc
from ortc import compat
from ortc.compat import providers
from ortc.runtime.probe import why_unusable

from support import missing
from support.models import RELU

CPU, WEBGPU = "CPUExecutionProvider", "WebGpuExecutionProvider"
X = np.float32([-1, 2])


@pytest.fixture
def webgpu():
    if reason := why_unusable("webgpu"):
        missing(reason)


def test_the_available_providers_all_load(ort):
    available = ort.get_available_providers()
    assert available[-1] == CPU
    assert set(available) <= set(onnxruntime.get_available_providers())
    assert set(available) <= set(ort.get_all_providers())
    assert ort.InferenceSession(RELU, providers=available).get_providers() == available
    assert ort.get_device() in ("CPU", "GPU")


@pytest.mark.parametrize("name", ["NnapiExecutionProvider", "RknpuExecutionProvider"])
def test_one_that_the_runtime_lacks_is_left_out(ort, name):
    with pytest.warns(UserWarning, match=name):
        session = ort.InferenceSession(RELU, None, [name, CPU], [{}, {}], enable_fallback=False)
    assert session.get_providers() == [CPU]


@pytest.mark.filterwarnings("ignore")
def test_set_providers_refuses_an_unknown_name(ort):
    with pytest.raises(RuntimeError, match="NoSuchProvider"):
        ort.InferenceSession(RELU).set_providers(["NoSuchProvider"])


@pytest.mark.parametrize(("names", "options"), [([3], None), ([CPU], [{}, {}])])
def test_malformed_providers(ort, names, options):
    with pytest.raises(ValueError, match="provider"):
        ort.InferenceSession(RELU, None, names, options, enable_fallback=False)


def test_ortcs_short_names_work_too():
    for name in "cpu", "auto":
        assert compat.InferenceSession(RELU, providers=[name]).get_providers()[-1] == CPU


@pytest.mark.parametrize(("failing", "kept"), [("a", "b"), ("b", "a"), ("ab", "")])
def test_only_those_that_fail_are_left_out(monkeypatch, failing, kept):
    def load(chosen):
        for name in chosen.keys() & failing:
            raise ortc.EPFail(f"{name} failed")

    monkeypatch.setattr(providers, "why_absent", lambda name: None)
    with pytest.warns(UserWarning) as warned:
        _, chosen = providers.load_preferred(load, {"a": {}, "b": {}}, fallback=True)
    assert list(chosen) == list(kept)
    assert [str(w.message) for w in warned] == [f"{n} is left out: {n} failed" for n in failing]


@pytest.mark.usefixtures("webgpu")
class TestOnADevice:
    def test_only_the_users_model_decides(self):
        """A trial run on arrays would fail with this option."""
        session = compat.InferenceSession(RELU, providers=[(WEBGPU, {"enableGraphCapture": 1})])
        assert session.get_providers() == [WEBGPU, CPU]
        assert session.get_provider_options()[WEBGPU]["enableGraphCapture"] == "1"

    def test_a_failure_is_a_warning_or_without_fallback_an_error(self):
        broken = [(WEBGPU, {"preferredLayout": "sideways"})]
        with pytest.warns(UserWarning, match="left out.*sideways") as warned:
            session = compat.InferenceSession(RELU, providers=broken)
        assert (warned[0].filename, session.get_providers()) == (__file__, [CPU])
        session.disable_fallback()
        with pytest.raises(ortc.OrtError, match="sideways"):
            session.set_providers(broken)
        session.set_providers([WEBGPU])
        assert session.get_providers() == [WEBGPU, CPU]

    def test_a_run_that_fails_moves_to_the_cpu(self, monkeypatch):
        def fail(*_):
            raise ortc.EPFail("the device is gone")

        session = compat.InferenceSession(RELU, providers=[WEBGPU])
        monkeypatch.setattr(session.core, "run", fail)
        with pytest.warns(UserWarning, match="the CPU takes over: the device is gone"):
            assert session.run(None, {"x": X})[0].tolist() == [0, 2]
        assert session.get_providers() == [CPU]

    def test_a_plugin_by_its_devices(self):
        import onnxruntime_ep_webgpu as plugin

        compat.register_execution_provider_library("mine", plugin.get_library_path())
        devices = [device for device in compat.get_ep_devices() if device.ep_name == WEBGPU]
        options = compat.SessionOptions()
        options.add_provider_for_devices(devices, {})
        session = compat.InferenceSession(RELU, options)
        assert session.get_providers() == [WEBGPU, CPU]
        assert session.run(None, {"x": X})[0].tolist() == [0, 2]

    def test_values_stay_on_it(self):
        session = compat.InferenceSession(RELU, providers=[WEBGPU])
        x = compat.OrtValue.ortvalue_from_numpy(X, "webgpu")
        binding = session.io_binding()
        binding.bind_input("x", "webgpu", 0, np.float32, [2], x.data_ptr())
        binding.bind_output("y", "webgpu")
        session.run_with_iobinding(binding)
        (y,) = binding.get_outputs()
        assert session.run(None, {"x": y})[0].tolist() == [0, 2]
        del session, binding
        x.update_inplace(y)
        assert (y.device_name(), x.numpy().tolist()) == ("webgpu", [0, 2])
        with pytest.raises(ortc.InvalidArgument, match="which the session does not have"):
            compat.InferenceSession(RELU).run(None, {"x": x})

    def test_a_captured_graph_keeps_its_buffers(self):
        session = compat.InferenceSession(RELU, providers=[(WEBGPU, {"enableGraphCapture": 1})])
        x, y, other = (compat.OrtValue.ortvalue_from_numpy(X, "webgpu") for _ in range(3))
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_ortvalue_output("y", y)
        for scale in 1, 2, 3:
            x.update_inplace(X * scale)
            session.run_with_iobinding(binding)
            assert y.numpy().tolist() == [0, 2 * scale]
        binding.bind_ortvalue_input("x", other)
        with pytest.raises(ortc.InvalidArgument, match="bound first"):
            session.run_with_iobinding(binding)
        with pytest.raises(ortc.InvalidArgument, match="captured graph"):
            session.run(None, {"x": X})
