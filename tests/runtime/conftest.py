import pytest

import ortc

from support import missing


@pytest.fixture(params=["webgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each provider that has memory of its own."""
    if reason := ortc.check_providers()[request.param]:
        missing(reason)
    return request.param
