import numpy as np
import onnxruntime
import pytest

import ortc
from ortc import compat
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
    assert ort.get_device() == ("GPU" if "CUDAExecutionProvider" in available else "CPU")


@pytest.mark.parametrize("name", ["NnapiExecutionProvider", "RknpuExecutionProvider"])
def test_one_that_the_runtime_lacks_is_left_out(ort, name):
    with pytest.warns(UserWarning, match=name):
        session = ort.InferenceSession(RELU, None, [name, CPU], [{}, {}], enable_fallback=False)
    assert session.get_providers() == [CPU]


@pytest.mark.filterwarnings("ignore")
def test_set_providers_refuses_an_unknown_name(ort):
    with pytest.raises(RuntimeError, match="NoSuchProvider"):
        ort.InferenceSession(RELU).set_providers(["NoSuchProvider"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("names", "options"), [([None], None), ([CPU], [{}, {}]), ([CPU], [None]), ({CPU}, None)]
)
def test_malformed_providers_mean_the_cpu_or_without_fallback_an_error(ort, names, options):
    assert ort.InferenceSession(RELU, None, names, options).get_providers() == [CPU]
    with pytest.raises(ValueError, match="provider"):
        ort.InferenceSession(RELU, None, names, options, enable_fallback=False)


def test_malformed_providers_get_a_warning():
    with pytest.warns(UserWarning, match="same length; the session runs on the CPU") as warned:
        compat.InferenceSession(RELU, None, [CPU], [{}, {}])
    assert warned[0].filename == __file__


def test_ortcs_short_names_work_too():
    for name in "cpu", "auto":
        assert compat.InferenceSession(RELU, providers=[name]).get_providers()[-1] == CPU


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

    @pytest.mark.parametrize("order", [1, -1])
    def test_only_the_one_that_fails_is_left_out(self, order):
        working = "AzureExecutionProvider"
        wanted = [(WEBGPU, {"preferredLayout": "sideways"}), working][::order]
        with pytest.warns(UserWarning, match=f"{WEBGPU} is left out") as warned:
            session = compat.InferenceSession(RELU, providers=wanted)
        assert (len(warned), session.get_providers()) == (1, [working, CPU])

    def test_a_plugin_by_its_devices(self):
        import onnxruntime_ep_webgpu as plugin

        compat.register_execution_provider_library("mine", plugin.get_library_path())
        devices = [device for device in compat.get_ep_devices() if device.ep_name == WEBGPU]
        options = compat.SessionOptions()
        options.add_provider_for_devices(devices, {})
        session = compat.InferenceSession(RELU, options)
        kind = devices[0].device.type.name.lower()
        assert session.get_provider_options()[WEBGPU] == {"device_type": kind, "device_id": "0"}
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
