import numpy as np
import onnx
import pytest

import ortc
from ortc.model.tensors import from_proto, to_proto

ELEMENTS = [element for element in ortc.ElementType if element.bits not in (0, 6)]


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)])
def test_agrees_with_onnx_on_raw_and_typed_fields(element, shape):
    values = np.resize(
        [1, 2, 1] if str(element).startswith("u") or element == 24 else [1, -2, 0], shape
    )
    array = values.astype(element.dtype)
    raw = onnx.numpy_helper.from_array(array)
    typed = onnx.helper.make_tensor("", element, shape, array.ravel().tolist())
    assert to_proto(array).raw_data == raw.raw_data
    for tensor in raw, typed:
        np.testing.assert_array_equal(from_proto(tensor), array, strict=True)


def test_strings():
    tensor = to_proto(np.array([["a", "日本"]]))
    assert (
        onnx.numpy_helper.to_array(tensor).tolist()
        == from_proto(tensor).tolist()
        == [["a", "日本"]]
    )


def test_too_few_values_are_an_error():
    with pytest.raises(ortc.InvalidProtobuf, match=r"don't make a float32\[3\]"):
        from_proto(onnx.TensorProto(data_type=1, dims=[3], float_data=[1]))
