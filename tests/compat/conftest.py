import onnxruntime
import pytest

import ortc.compat


@pytest.fixture(params=[onnxruntime, ortc.compat], ids=["official", "ortc"])
def ort(request):
    """Each package in turn, so that a test of ortc.compat is also checked against the original."""
    return request.param
