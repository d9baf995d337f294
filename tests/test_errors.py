"""The runtime's messages, without the places in its source that each compiler writes into them."""

import re

import numpy as np
import pytest

from ortc import OrtError, Session
from ortc.errors import plain_message

from support.models import model

WINDOWS_FILES = [
    r"N:\_work\1\s\onnxruntime\core\providers\cpu\tensor\reshape_helper.h:93",
    r"N:\_work\1\s\onnxruntime\core/providers/cpu/math/element_wise_ops.h:563",
    "tensor.cc:57",
]
# Each kind of function name that onnxruntime.dll holds.
WINDOWS_FUNCTIONS = [
    "onnxruntime::ReshapeHelper::ReshapeHelper",
    "onnxruntime::ElementWiseKernel<struct onnxruntime::functors::Neg<signed char> >::Compute",
    "onnxruntime::InferenceSession::ConstructorCommon::<lambda_1>::operator ()",
    "onnxruntime::scan::detail::OutputIterator::operator *",
    "onnxruntime::detail::`anonymous-namespace'::OfferCausalConv::<lambda_2>::operator ()",
    "SafeIntExceptionHandler<class onnxruntime::OnnxRuntimeException>::SafeIntOnOverflow",
]
REASON = "IsScalarOr1ElementVector(k) was false. It must be < 2 and fit std::array<int, 1>::size"


@pytest.mark.parametrize("file", WINDOWS_FILES)
@pytest.mark.parametrize("function", WINDOWS_FUNCTIONS)
def test_microsofts_compiler(file, function):
    message = rf"Load model from C:\models\a.onnx failed:{file} {function} {REASON}" + "\n"
    assert plain_message(OrtError(message)) == rf"Load model from C:\models\a.onnx failed: {REASON}"


@pytest.mark.parametrize(
    "place",
    [
        "/onnxruntime_src/core/bfc_arena.cc:360 void* onnxruntime::BFCArena::Allocate(size_t) ",
        "/src/core/a.h:9 T* onnxruntime::Tensor::Data() const [with T = float] ",
        "matmul_helper.h:61 Compute ",
        "inference_session.cc:2045 operator() ",
        r"D:\a\_work\1\s\onnxruntime\core\providers\dml\src\AbiCustomRegistry.cpp(519)"
        r"\onnxruntime.dll!00007FFC98A186C6: (caller: 00007FFC98A4D69D) Exception(3) tid(3ba0) ",
        r"; file=D:\a\_work\1\s\onnxruntime\core\providers\cuda\cuda_call.cc ; line=280 ",
    ],
)
def test_other_compilers_and_providers(place):
    assert (
        plain_message(OrtError(f"Status Message: {place}{REASON}")) == f"Status Message: {REASON}"
    )


@pytest.mark.parametrize(
    ("node", "sizes", "reason"),
    [
        ("Reshape", [2], "input_shape_size == .* cannot be reshaped"),
        ("Expand", [-2], r"Tensor shape.Size\(\) must be >= 0"),
    ],
)
def test_this_platforms_runtime(node, sizes, reason):
    source = model(f"(float[N] x, int64[1] sizes) => (float[M] y) {{ y = {node}(x, sizes) }}")
    x = np.ones(1, np.float32)
    with pytest.raises(OrtError) as raised:
        Session(source).run({"x": x, "sizes": sizes})
    message = plain_message(raised.value)
    assert re.search(f"Status Message: {reason}", message)
    assert not re.search(r"\.(cc|h):|::", message)
